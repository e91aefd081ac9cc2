import pytest

from naiad.ir import parse_function
from naiad.ir.origins import may_overlap, pointer_origins, written_arguments

PARAMETERS = """func @f(%a: *i32 {alias_group=0}, %b: *i32 {alias_group=0}, %c: *i32 {alias_group=1}, \
%d: *i32, %table: **i32, %n: i32, %flag: i1) {"""


def function_of(body):
    return parse_function(f"{PARAMETERS}\n{body}\n}}")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%q = addptr %a, %n : *i32\n %p = bitcast %q : *f32", {"a"}),
        ("%p = select %flag, %a, %c : *i32", {"a", "c"}),
        ("%p = if %flag : *i32 then {\n yield %a\n} otherwise {\n yield %b\n}", {"a", "b"}),
        (
            """%p, %q, %r, %s = for %n, %n, %n, [%a, %b, %c, %d] : *i32, *i32, *i32, *i32 \
            body(%i: i32, %w: *i32, %x: *i32, %y: *i32, %z: *i32) {
              yield %x, %y, %y, %w
            }""",
            {"a", "b", "c"},
        ),
        (
            """%r = while [%a] : *i32 test(%p: *i32) {
              yield %flag
            } body(%q: *i32) {
              yield %c
            }""",
            {"a", "c"},
        ),
        ("%p = map [%n] : *i32 body(%e: i32) {\n yield %b\n}", {"b"}),
        ("%p = load %table : *i32", None),
        ("%i = bitcast %a : u64\n %q = bitcast %i : *i32\n %p = select %flag, %q, %b : *i32", None),
    ],
)
def test_origins(body, expected):
    (found,) = [o for value, o in pointer_origins(function_of(body)).items() if value.name == "p"]
    assert (found and {argument.name for argument in found}) == expected


def test_only_different_groups_cannot_overlap():
    function = function_of("")
    a, b, c, d = (frozenset([argument]) for argument in function.body.arguments[:4])
    assert not may_overlap(function, a | b, c)
    for first, second in [(a, a), (a, b), (a, d), (d, c), (None, c), (a | c, b)]:
        assert may_overlap(function, first, second)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%v = load %a volatile=true : i32\n %w = atomic_load %b : i32\n store %c, %v", {2}),
        ("%v = atomic add %b, %n : i32", {1}),
        ("%p = select %flag, %a, %d : *i32\n store %p, %n", {0, 3}),
        ("%p = load %table : *i32\n store %p, %n", set()),
        ("%i = bitcast %a : u64\n %p = bitcast %i : *i32\n store %p, %n", {0}),
        ("%i = bitcast %a : u64\n store %b, %n", {1}),
        ("store %table, %c\n %p = load %table : *i32\n store %p, %n", {2, 4}),
        ("%v = extern f [%b] returns=i32 pure=false : i32", {1}),
        ("%v = extern f [%b] returns=i32 : i32", set()),
    ],
)
def test_written_arguments(body, expected):
    assert written_arguments(function_of(body)) == expected

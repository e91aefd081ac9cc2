"""Each kernel computes an offset `%o` that passes 2^31, and reports the address that it leads to."""

import numpy as np
import pytest

from naiad.ir import parse_function, verify
from naiad.ir.evaluator import run
from naiad.ir.passes import eliminate_dead_code, optimize, widen_offsets
from naiad.ir.types import i32

ROW, STRIDE = 3, 2**30 + 1
TRUE = ROW * STRIDE
WRAPPED = i32.wrap(TRUE)


def stored_by(body):
    """What the kernel stores to `%out`. `%x` is the null pointer, so an address is its offset."""
    text = f"""func @f(%out: *i64, %x: *i8, %row: i32, %stride: i32, %limit: i64) {{
      %zero = constant 0 : i32
      %one = constant 1 : i32
      %big = binary mul %row, %stride : i32
      {body}
    }}""".replace(";", "\n")
    outcomes = set()
    for widen in (widen_offsets, lambda function: optimize(function, wide_offsets=True)):
        function, out = parse_function(text), np.zeros(1, np.int64)
        widen(function)
        verify(function)
        run(function, (1,), [out, 0, ROW, STRIDE, 2**31 + 5])
        outcomes.add(int(out[0]))
    (outcome,) = outcomes
    return outcome


REPORT = "%p = addptr %x, %o : *i8; %address = bitcast %p : i64; store %out, %address"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%o = binary add %big, %one : i32", TRUE + 1),
        ("%o = binary sub %one, %big : i32", 1 - TRUE),
        ("%o = unary neg %big : i32", -TRUE),
        ("%o = binary div %big, %row : i32", STRIDE),
        ("%c = compare gt %big, %zero : i1; %o = select %c, %big, %one : i32", TRUE),
        ("%o = hint %big kind=multiple_of amounts=[1] : i32", TRUE),
        ("%w = cast %big promotion=true : i64; %o = binary add %w, %limit : i64", TRUE + 2**31 + 5),
        ("%c = constant 1073741824 : i32; %o = binary add %c, %c : i32", 2**31),
        (
            (
                "%a = broadcast %big : i32[2, 1]; %b = transpose %a order=[1, 0] : i32[1, 2];"
                "%c = slice %b axis=1 start=1 size=1 : i32[1, 1]; %o = reshape %c : i32"
            ),
            TRUE,
        ),
        (
            (
                "%o = for %zero, %row, %one, [%zero] : i32 body(%i: i32, %c: i32) {;"
                "%d = binary add %c, %stride : i32; yield %d;}"
            ),
            TRUE,
        ),
        (
            (
                "%o, %n = while [%zero, %zero] : i32, i32 test(%c: i32, %i: i32) {;"
                "%more = compare lt %i, %row : i1; yield %more;} body(%c: i32, %i: i32) {;"
                "%d = binary add %c, %stride : i32; %j = binary add %i, %one : i32; yield %d, %j;}"
            ),
            TRUE,
        ),
        (
            (
                "%stop = binary add %big, %row : i32;"
                "%o = for %big, %stop, %one, [%zero] : i32 body(%i: i32, %c: i32) {; yield %i;}"
            ),
            TRUE + ROW - 1,
        ),
        (
            (
                "%c = compare gt %row, %zero : i1;"
                "%o = if %c : i32 then {; yield %big;} otherwise {; yield %one;}"
            ),
            TRUE,
        ),
        ("%o = binary rem %big, %stride : i32", WRAPPED),
        ("%o = binary xor %big, %zero : i32", WRAPPED),
        ("%o = binary shr %big, %one : i32", WRAPPED >> 1),
        ("%o = binary min %big, %zero : i32", WRAPPED),
        ("%o = cast %big : i64", WRAPPED),
        ("%w = cast %big : i64; %o = cast %w : i32", WRAPPED),
        ("%u = cast %big promotion=true : u32; %o = binary add %u, %u : u32", 2 * TRUE % 2**32),
        ("%h = binary and %big, %big : i32; %o = binary mul %h, %row : i32", WRAPPED * ROW),
    ],
)
def test_offsets(body, expected):
    assert stored_by(f"{body}; {REPORT}") == expected


def test_a_mask_compares_the_true_value():
    body = """%w = cast %big promotion=true : i64; %inside = compare lt %w, %limit : i1
    %also = compare gt %row, %zero : i1; %mask = binary and %inside, %also : i1
    store %out, %limit mask=%mask"""
    assert stored_by(body) == 0


def test_every_other_use_sees_the_wrapped_value():
    body = f"""%o = binary add %big, %zero : i32; {REPORT}
    %negative = compare lt %o, %zero : i1; %v = load %out mask=%negative : i64
    %a = cast %o : i64; %b = cast %negative : i64; %c = binary add %a, %b : i64
    %d = binary add %c, %v : i64; store %out, %d"""
    assert stored_by(body) == WRAPPED + 1


def test_only_what_could_wrap_gets_a_twin(golden):
    before = """func @f(%x: *f32, %n: i32, %v: f32) {
      %square = binary mul %n, %n : i32
      %p = addptr %x, %square : *f32
      %q = addptr %p, %n : *f32
      store %q, %v
    }"""
    after = """func @f(%x: *f32, %n: i32, %v: f32) {
      %wide = cast %n : i64
      %square = binary mul %wide, %wide : i64
      %p = addptr %x, %square : *f32
      %q = addptr %p, %n : *f32
      store %q, %v
    }"""
    golden(widen_offsets, eliminate_dead_code, before=before, after=after)

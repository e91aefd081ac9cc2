"""Tiles, control flow and memory in the evaluator, against plain Python."""

import ctypes
import itertools

import numpy as np
import pytest

from naiad.ir import parse_function
from naiad.ir.errors import (
    CompilationError,
    DeviceAssertionError,
    NaiadError,
    OutOfBoundsError,
    OutOfBoundsWarning,
)
from naiad.ir.evaluator import Program, run

pytestmark = pytest.mark.filterwarnings("error")


def ints(*values):
    return np.array(values, np.int32)


def result_of(body, **tiles):
    """The value of `%r`, as lists. Each named array is a tile of the same name."""
    names = {"int32": "i32", "float32": "f32", "float16": "f16", "bool": "i1", "int8": "i8"}
    lines = []
    for name, array in tiles.items():
        element = names[array.dtype.name]
        lines.append(f"%{name}.0 = constant {0.0 if element[0] == 'f' else 0} : {element}")
        lines.append(f"%{name} = broadcast %{name}.0 : {element}{list(array.shape)}")
    function = parse_function("\n".join(["func @f() {", *lines, body, "}"]))
    given, members = function.body.ops[1 : len(lines) : 2], function.body.ops[len(lines) :]
    program = Program()
    program.values.update(zip((op.result for op in given), tiles.values()))
    for op in members:
        program.evaluate(op)
    (wanted,) = [value for op in members for value in op.results if value.name == "r"]
    return program[wanted].tolist()


def launch(parameters, body, *arguments, grid=(1,), **options):
    run(parse_function(f"func @f({parameters}) {{\n{body}\n}}"), grid, arguments, **options)


APPEND_DIGITS = """combiner(%a: i32, %scale_a: i32, %b: i32, %scale_b: i32) {
  %shifted = binary mul %a, %scale_b : i32
  %digits = binary add %shifted, %b : i32
  %scale = binary mul %scale_a, %scale_b : i32
  yield %digits, %scale
}"""


@pytest.mark.parametrize("size", [1, 2, 3, 7, 8])
def test_scans_and_reductions_keep_the_order_of_elements(size):
    tiles = {"x": ints(*range(1, size + 1)), "tens": ints(*[10] * size)}
    digits, types = "12345678"[:size], f"i32[{size}], i32[{size}]"
    scan = f"%r, %s = scan [%x, %tens] axis=0 reverse=REVERSE : {types} {APPEND_DIGITS}"
    forwards = [int(digits[: n + 1]) for n in range(size)]
    assert result_of(scan.replace("REVERSE", "false"), **tiles) == forwards
    backwards = [int(digits[n:][::-1]) for n in range(size)]
    assert result_of(scan.replace("REVERSE", "true"), **tiles) == backwards
    reduce = f"%r, %s = reduce [%x, %tens] axis=0 : i32, i32 {APPEND_DIGITS}"
    assert result_of(reduce, **tiles) == int(digits)


@pytest.mark.parametrize("axis", range(3))
def test_a_combiner_that_branches_runs_for_each_element(axis):
    x = np.random.default_rng(0).integers(-99, 99, (3, 3, 3), np.int32)
    body = f"""%r = reduce [%x] axis={axis} : i32[3, 3] combiner(%a: i32, %b: i32) {{
      %greater = compare gt %a, %b : i1
      %most = if %greater : i32 then {{
        yield %a
      }} otherwise {{
        yield %b
      }}
      yield %most
    }}"""
    assert result_of(body, x=x) == x.max(axis).tolist()


def test_a_map_takes_consecutive_elements_as_a_pack():
    body = """%s, %r = map [%x, %y] pack=2 : i32[4], i32[4] body(%a: i32, %b: i32, %c: i32, %d: i32) {
      yield %a, %a, %d, %b
    }"""
    assert result_of(body, x=ints(1, 2, 3, 4), y=ints(5, 6, 7, 8)) == [6, 2, 8, 4]


def test_sort_orders_zeros_and_nan():
    x = np.array([np.nan, 0.0, -np.inf, -0.0, -np.nan, np.inf, 1], np.float16)
    ascending = "[-inf, -0.0, 0.0, 1.0, inf, nan, nan]"
    assert str(result_of("%r = sort %x : f16[7]", x=x)) == ascending
    assert str(result_of("%r = sort %x descending=true : f16[7]", x=x)[::-1]) == ascending


def test_histogram_skips_masked_and_outside_values():
    tiles = {"x": ints(0, 2, 2, 3, -1, 2), "m": ints(1, 1, 0, 1, 1, 1) > 0}
    assert result_of("%r = histogram %x bins=3 mask=%m : i32[3]", **tiles) == [1, 0, 2]


def test_gather_gives_zero_outside_the_axis():
    tiles = {"x": ints([1, 2], [3, 4]), "i": ints([1, -1, 0], [2, 0, 1])}
    assert result_of("%r = gather %x, %i axis=1 : i32[2, 3]", **tiles) == [[2, 0, 1], [0, 3, 4]]


def test_moves():
    x = ints([1, 2, 3], [4, 5, 6])
    assert result_of("%r = slice %x axis=1 start=1 size=2 : i32[2, 2]", x=x) == [[2, 3], [5, 6]]
    assert result_of("%r = concat %x, %x axis=1 : i32[2, 6]", x=x)[1] == [4, 5, 6, 4, 5, 6]
    rotate = "%r = transpose %x order=[1, 2, 0] : i32[3, 1, 2]"
    assert result_of(rotate, x=x.reshape(2, 3, 1)) == [[[1, 4]], [[2, 5]], [[3, 6]]]


def test_dot_computes_in_the_type_of_its_accumulator_or_in_f32():
    a, b = np.array([[-128, 127]], np.int8), np.array([[-128], [127]], np.int8)
    dot = "%r = dot %a, %b, %acc : i32[1, 1]"
    assert result_of(dot, a=a, b=b, acc=ints([2**31 - 1])) == [[128**2 + 127**2 - 1 - 2**31]]
    a, b = np.array([[2048, 1, 1]], np.float16), np.ones((3, 1), np.float16)
    assert result_of(dot.replace("i32", "f16"), a=a, b=b, acc=b[:1] * 0) == [[2050]]


@pytest.mark.parametrize(
    "bounds", [(0, 5, 2), (5, 0, -2), (3, 3, 1), (0, 5, -1), (0, 5, 0), (120, 127, 5)]
)
def test_for_follows_range_and_never_wraps(bounds, capsys):
    body = "for %a, %b, %c, [] body(%i: i8) {\n print i values=[%i]\n}"
    launch("%a: i8, %b: i8, %c: i8", body, *bounds)
    seen = [int(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert seen == (list(range(*bounds)) if bounds[2] else [])


def test_while_swaps_its_carried_values_at_once():
    body = """%a = constant 1071 : i32
    %b = constant 462 : i32
    %zero = constant 0 : i32
    %r, %s = while [%a, %b] : i32, i32 test(%x: i32, %y: i32) {
      %more = compare ne %y, %zero : i1
      yield %more
    } body(%x: i32, %y: i32) {
      %rest = binary rem %x, %y : i32
      yield %y, %rest
    }"""
    assert result_of(body) == 21


def test_programs_run_in_order_and_see_the_grid(capsys):
    launch("", "%n = num_programs 1 : i32\n print n values=[%n]", grid=(2, 3, 2))
    order = itertools.product(range(2), range(3), range(2))
    expected = [f"pid ({x}, {y}, {z}) idx () n: 3" for z, y, x in order]
    assert capsys.readouterr().out.splitlines() == expected


FOUR_POINTERS = """%i = iota 4 : i32[4]
%bases = broadcast %x : *i32[4]
%p = addptr %bases, %i : *i32[4]
"""


def test_a_load_outside_gives_zero_and_warns_once():
    body = f"""{FOUR_POINTERS}
    %v = load %p : i32[4] loc("kernel.py", 7, 0, 0, "f")
    %outs = broadcast %out : *i32[4]
    %q = addptr %outs, %i : *i32[4]
    store %q, %v"""
    out = ints(9, 9, 9, 9)
    with pytest.warns(OutOfBoundsWarning, match=r"kernel.py:7:1.*`x`") as caught:
        launch("%x: *i32, %out: *i32", body, ints(5, 6), out, grid=(3,))
    assert (out.tolist(), len(caught)) == ([5, 6, 0, 0], 1)
    with pytest.raises(OutOfBoundsError, match="load outside"):
        launch("%x: *i32, %out: *i32", body, ints(5, 6), out, strict_loads=True)


@pytest.mark.parametrize(
    "access",
    [
        "store %p, %i",
        "%old = atomic add %p, %i : i32[4]",
        "%q = bitcast %p : *u32[4]\n %u = cast %i : u32[4]\n store %q, %u",
        "%m = cast %i : i1[4]\n %q = select %m, %p, %bases : *i32[4]\n store %q, %i",
        "%q = gather %p, %i axis=0 : *i32[4]\n store %q, %i",
        """%a = constant 0 : i32
        %b = constant 1 : i32
        %q = for %a, %b, %b, [%bases] : *i32[4] body(%n: i32, %carried: *i32[4]) {
          %next = addptr %carried, %i : *i32[4]
          yield %next
        }
        store %q, %i""",
    ],
)
def test_a_write_outside_raises_and_leaves_the_neighbours(access):
    memory = bytearray(16)
    owner = (ctypes.c_int32 * 3).from_buffer(memory)
    with pytest.raises(OutOfBoundsError, match=r"`x` in program \(0, 0, 0\)") as caught:
        launch("%x: *i32", FOUR_POINTERS + access, np.frombuffer(owner, np.int32))
    assert "byte 12 of a storage of 12 bytes" in str(caught.value)
    assert memory[12:] == bytes(4)


def test_an_element_that_straddles_the_end_is_outside():
    with pytest.raises(OutOfBoundsError):
        launch("%x: *i32", FOUR_POINTERS + "store %p, %i", np.zeros(15, np.uint8))


@pytest.mark.parametrize(
    "view",
    [
        lambda memory: np.frombuffer(memory, np.int32)[1:2],
        lambda memory: np.frombuffer(memory, np.int32, count=1, offset=4),
        lambda memory: np.lib.stride_tricks.as_strided(np.frombuffer(memory, np.int32)[1:], (1,)),
    ],
)
def test_bounds_are_those_of_the_storage_not_of_the_view(view):
    memory = bytearray(24)
    launch("%x: *i32", FOUR_POINTERS + "store %p, %i", view(memory))
    assert np.frombuffer(memory, np.int32).tolist() == [0, 0, 1, 2, 3, 0]


def test_masked_lanes_touch_nothing_and_give_other():
    body = f"""{FOUR_POINTERS}
    %one = constant 1 : i32
    %ones = broadcast %one : i32[4]
    %m = compare lt %i, %ones : i1[4]
    %v = load %p mask=%m other=%i : i32[4]
    store %p, %ones mask=%m
    %outs = broadcast %out : *i32[4]
    %q = addptr %outs, %i : *i32[4]
    store %q, %v"""
    x, out = ints(7), ints(9, 9, 9, 9)
    launch("%x: *i32, %out: *i32", body, x, out)
    assert (x.tolist(), out.tolist()) == ([1], [7, 1, 2, 3])


def test_pointers_from_integers_address_real_memory():
    target = ints(0)
    body = "%p = load %table : *i32\n %v = constant 42 : i32\n store %p, %v"
    launch("%table: **i32", body, np.array([target.ctypes.data], np.uint64))
    assert target.tolist() == [42]


def test_a_read_only_array_is_not_written():
    x = ints(9, 9, 9, 9)
    x.flags.writeable = False
    with pytest.raises(NaiadError, match="read-only `x`"):
        launch("%x: *i32", FOUR_POINTERS + "store %p, %i", x)
    assert x.tolist() == [9] * 4


def test_atomic_lanes_that_share_an_address_take_turns():
    body = f"""{FOUR_POINTERS}
    %outs = broadcast %out : *i32[4]
    %old = atomic add %outs, %i : i32[4]
    store %p, %old"""
    olds, total = ints(0, 0, 0, 0), ints(10)
    launch("%x: *i32, %out: *i32", body, olds, total)
    assert (olds.tolist(), total.tolist()) == ([10, 10, 11, 13], [16])


def test_compare_and_swap_compares_bits():
    body = "%new = constant 5.0 : f32\n %old = atomic_cas %x, %expected, %new : f32"
    for held, expected, swapped in [(np.nan, np.nan, True), (0.0, -0.0, False), (1.0, 1.0, True)]:
        x = np.array([held], np.float32)
        launch("%x: *f32, %expected: f32", body, x, expected)
        assert (x[0] == 5) == swapped


def test_a_failed_assertion_names_its_program():
    body = """%id = program_id 0 : i32
    %fine = compare ne %id, %n : i1
    assert %fine message="bad id" """
    with pytest.raises(DeviceAssertionError, match=r"program \(2, 0, 0\): bad id"):
        launch("%n: i32", body, 2, grid=(4,))


def test_foreign_code_is_a_located_error():
    with pytest.raises(CompilationError, match=r"k.py:3:1: error: `extern` runs only in compiled"):
        launch("", '%r = extern f [] returns=f32 : f32 loc("k.py", 3, 0, 0, "f")')


@pytest.mark.parametrize("given", [2**31, 1.5, np.int64(1), ints(1), "1"])
def test_an_argument_of_the_wrong_type_is_refused(given):
    with pytest.raises(TypeError, match="`n` has type i32"):
        launch("%n: i32", "", given)

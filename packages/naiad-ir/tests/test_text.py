"""The printer, the parser, the verifier and cloning."""

import contextlib
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from naiad.ir import IRError, Type, Value, clone, parse_function, print_function, verify
from naiad.ir.core import OPS
from naiad.ir.parser import ParseError
from naiad.ir.types import f32

EVERY_OP = r"""func @"every op"(%x: *f32 {divisibility=16, alias_group=0}, %n: i32) loc("a.py", 1, 0, 3, "k") {
  %0 = constant -0.0 : f32 loc("dir/\"b\".py", 9, 4, 12, "helper") loc("a.py", 2, 4, 9, "k")
  %1 = constant -inf : bf16
  %2 = constant 1e-07 : f64
  %3 = constant -nan : f16
  %größe = iota 4 : i32[4]
  %i = reshape %größe : i32[4, 1]
  %i.1 = broadcast %i : i32[4, 4]
  %4 = transpose %i.1 order=[1, 0] : i32[4, 4]
  %5 = concat %i, %4 axis=1 : i32[4, 5]
  %6 = slice %5 axis=1 start=1 size=4 : i32[4, 4]
  %7 = gather %6, %4 axis=0 : i32[4, 4]
  %8 = dot %6, %7, %4 precision=tf32 : i32[4, 4]
  %9 = sort %8 descending=true : i32[4, 4]
  %10 = histogram %größe bins=3 : i32[3]
  %11 = unary neg %0 : f32
  %12 = fma %0, %11, %0 : f32
  %13 = compare lt %12, %0 : i1
  %14 = select %13, %0, %12 : f32
  %15 = cast %14 rounding=rtz : f8e5
  %16 = bitcast %x : **i8
  %17 = addptr %x, %n : *f32
  %18 = math exp [%14] fast=true : f32
  %19 = hint %n kind=multiple_of amounts=[16] : i32
  %20 = extern "true" [%18] returns=*f32 pure=false library_path="/lib/a b.bc" : *f32
  %21, %22 = asm "mov $0, $2;\n // }" [%n] constraints="=r,=r,r" returns=[i32, f32] : i32, f32
  %23 = load %x mask=%13 other=%0 cache=".cg" volatile=true : f32
  store %x, %23 eviction=evict_last
  %24 = atomic max %x, %0 ordering=relaxed : f32
  %25 = atomic_cas %x, %0, %24 scope=sys : f32
  %26 = atomic_load %x : f32
  barrier
  %corner = block %x, %x, [], [], [] block=[] is_descriptor=true : *f32
  %27 = program_id 0 : i32
  %28 = num_programs 2 : i32
  %29 = clock : i64
  print "x: " values=[%9, %10] hex=true
  assert %13 message="loc"
  assume %13
  %30 = reduce [%größe] axis=0 : i32 combiner(%a: i32, %b: i32) {
    %31 = binary add %a, %b : i32
    yield %31
  }
  %32 = scan [%größe] axis=0 reverse=true : i32[4] combiner(%a.1: i32, %b.1: i32) {
    yield %b.1
  }
  %33 = map [%größe] : f32[4] body(%34: i32) {
    yield %0
  }
  %35 = for %27, %n, %28, [%0] num_stages=0 hoist=false : f32 body(%k: i32, %sum: f32) {
    if %13 loc("a.py", 5, 0, 0, "k") then {
      barrier
    } otherwise {
    }
    yield %sum
  }
  while [] test {
    yield %13
  } body {
  }
}
"""


def test_every_op_prints_as_it_was_read():
    function = parse_function(EVERY_OP)
    verify(function)
    own = {name for name, cls in OPS.items() if cls.__module__.startswith("naiad.ir.ops")}
    assert {op.mnemonic for op in function.body.walk()} == own
    assert print_function(function, locations=True) == EVERY_OP
    assert "loc(" not in print_function(function)


def test_any_name_of_a_value_prints_as_one_that_parses():
    function = parse_function(EVERY_OP)
    for op, name in zip(function.body.ops, ["x", "x.0", "x_0", "1", "a b", "²", "%", "n"]):
        op.result.name = name
    assert len(parse_function(print_function(function)).body.ops) == len(function.body.ops)


def test_a_clone_is_equal_and_shares_nothing():
    function = parse_function(EVERY_OP)
    copy = clone(function)
    verify(copy)
    assert print_function(copy, locations=True) == EVERY_OP
    operands = [{v for op in f.body.walk() for v in op.operands} for f in (function, copy)]
    assert not operands[0] & operands[1]


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("%a = frobnicate %n : i32", 6, "there is no op `frobnicate`"),
        ("%a = binary add %n, %m : i32", 21, "%m is not defined here"),
        ("%a = binary pow %n, %n : i32", 6, "the `kind` of binary cannot be 'pow'"),
        ("%a = binary add %n, %n : f32", 6, "binary gives i32 here, not f32"),
        ("%a = binary add %n %n : i32", 20, "expected `,`, got `%n`"),
        ("%n = constant 1 : i32", 1, "%n is already defined"),
        ("%a = constant 300 : i8", 6, "fits i8"),
        ("%a = load %n : i32", 6, "load needs a pointer, got i32"),
        ("%a = transpose %n : i32", 6, "transpose needs `order`"),
        ("%a = broadcast %n : i32[0]", 21, "sizes of a tile are positive"),
        ("%a = iota 4 size=4 : i32[4]", 13, "iota takes no further `size`"),
        ("%a, %b = iota 4 : i32[4]", 10, "iota has 1 results here, not 2"),
        (r'print "\q"', 7, "JSON"),
        ("%a = bitcast %n : " + "*" * 5000 + "i8", 120, "nesting is limited"),
    ],
)
def test_a_mistake_is_shown_in_place(line, column, message):
    with pytest.raises(ParseError, match=re.escape(message)) as caught:
        parse_function(f"func @f(%n: i32) {{\n{line}\n}}", "edited.ttir")
    assert str(caught.value).startswith(f"edited.ttir:2:{column}: error: ")
    assert f"2 | {line}" in str(caught.value)


PIECES = re.findall(r"\s+|[%\w.]+|.", EVERY_OP)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, len(PIECES)),
    st.integers(0, 3),
    st.sampled_from(sorted({*PIECES, "", "[]", "-1", "none", "9" * 20})) | st.text(max_size=3),
)
def test_any_edit_gives_a_valid_function_or_a_located_error(position, removed, inserted):
    text = "".join([*PIECES[:position], inserted, *PIECES[position + removed :]])
    with contextlib.suppress(ParseError):
        verify(parse_function(text))


def _swap_two_ops(body):
    body.ops[4], body.ops[5] = body.ops[5], body.ops[4]


def _use_a_value_of_a_closed_region(body):
    body.ops[-1].test.yields = (body.ops[-2].carried[0],)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (_swap_two_ops, "not defined there"),
        (_use_a_value_of_a_closed_region, "not defined there"),
        (lambda body: body.ops.append(body.ops[0]), "defined twice"),
        (lambda body: setattr(body.ops[0].result, "producer", None), "wrong producer"),
        (lambda body: setattr(body.ops[4], "size", 5), r"gives \(i32\[5\]\)"),
        (lambda body: setattr(body.ops[5], "shape", [4, 1]), "`shape` of reshape"),
        (lambda body: body.arguments.append(Value(Type(f32, (2,)))), "only scalars"),
        (lambda body: body.arguments.pop(0), "has facts but is no argument"),
    ],
)
def test_the_verifier_finds_damage(damage, message):
    function = parse_function(EVERY_OP)
    damage(function.body)
    with pytest.raises(IRError, match=message):
        verify(function)


def test_building_and_optimising_do_not_import_numpy():
    program = "import sys, naiad.ir, naiad.ir.passes; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)

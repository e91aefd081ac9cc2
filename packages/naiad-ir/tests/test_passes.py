import numpy as np
import pytest

from naiad.ir import parse_function, print_function, verify
from naiad.ir.errors import InternalError
from naiad.ir.evaluator import run
from naiad.ir.passes import (
    eliminate_common_ops,
    eliminate_dead_code,
    fuse_multiply_add,
    hoist_invariants,
    optimize,
    run_pass,
)


def kernel(body):
    return f"func @f(%n: i32, %x: f32, %y: f32, %flag: i1, %p: *f32) {{\n{body}\n}}"


def test_equal_ops_merge_into_nested_regions(golden):
    before = """
        %a = binary add %x, %y : f32
        if %flag then {
          %b = binary add %x, %y : f32
          store %p, %b
        } otherwise {
        }"""
    after = """
        %a = binary add %x, %y : f32
        if %flag then {
          store %p, %a
        } otherwise {
        }"""
    golden(eliminate_common_ops, before=kernel(before), after=kernel(after))


def test_what_only_looks_equal_does_not_merge(golden):
    body = """
        %a = constant 0.0 : f32
        %b = constant -0.0 : f32
        %c = constant 0.0 : f16
        %d = load %p : f32
        store %p, %x
        %e = load %p : f32
        %f = extern next [] returns=f32 pure=false : f32
        %g = extern next [] returns=f32 pure=false : f32
        if %flag then {
          %h = unary neg %x : f32
        } otherwise {
          %h = unary neg %x : f32
        }
        %h = unary neg %x : f32"""
    golden(eliminate_common_ops, before=kernel(body))


def test_dead_loads_carried_values_and_results_go(golden):
    before = """
        %unused = load %p : f32
        %a, %b, %c = for %n, %n, %n, [%x, %x, %y] : f32, f32, f32 body(%i: i32, %u: f32, %v: f32, %w: f32) {
          %only_for_itself = binary add %u, %u : f32
          %s, %t = if %flag : f32, f32 then {
            yield %only_for_itself, %w
          } otherwise {
            yield %x, %y
          }
          yield %s, %t, %x
        }
        for %n, %n, %n, [] body(%i: i32) {
          %also_unused = load %p : f32
        }
        store %p, %b"""
    after = """
        %b, %c = for %n, %n, %n, [%x, %y] : f32, f32 body(%i: i32, %v: f32, %w: f32) {
          %t = if %flag : f32 then {
            yield %w
          } otherwise {
            yield %y
          }
          yield %t, %x
        }
        store %p, %b"""
    golden(eliminate_dead_code, before=kernel(before), after=kernel(after))


def test_effects_and_waiting_loops_are_not_dead(golden):
    body = """
        %a = load %p volatile=true : f32
        %b = atomic add %p, %x : f32
        %i = iota 4 : i32[4]
        %c = reduce [%i] axis=0 : i32 combiner(%u: i32, %v: i32) {
          assert %flag
          yield %u
        }
        while [] test {
          %d = load %p : f32
          %e = compare eq %d, %x : i1
          yield %e
        } body {
        }"""
    golden(eliminate_dead_code, before=kernel(body))


def test_each_invariant_rises_as_far_as_it_can(golden):
    before = """
        for %n, %n, %n, [] body(%i: i32) {
          for %n, %n, %n, [] body(%j: i32) {
            %a = iota 4 : i32[4]
            %b = reduce [%a] axis=0 : i32 combiner(%u: i32, %v: i32) {
              %w = binary add %u, %i : i32
              yield %w
            }
            %c = binary add %b, %j : i32
          }
        }"""
    after = """
        %a = iota 4 : i32[4]
        for %n, %n, %n, [] body(%i: i32) {
          %b = reduce [%a] axis=0 : i32 combiner(%u: i32, %v: i32) {
            %w = binary add %u, %i : i32
            yield %w
          }
          for %n, %n, %n, [] body(%j: i32) {
            %c = binary add %b, %j : i32
          }
        }"""
    golden(hoist_invariants, before=kernel(before), after=kernel(after))


def test_what_must_not_be_hoisted_stays(golden):
    body = """
        for %n, %n, %n, [] body(%i: i32) {
          %a = load %p : f32
          %b = unary neg %a : f32
          %c = extern f [%p] returns=f32 : f32
          %d = if %flag : i32 then {
            %e = unary neg %n : i32
            yield %i
          } otherwise {
            yield %n
          }
          if %flag then {
            store %p, %x
          } otherwise {
          }
          while [] test {
            yield %flag
          } body {
          }
        }
        for %n, %n, %n, [] hoist=false body(%i: i32) {
          %a = unary neg %x : f32
        }"""
    golden(hoist_invariants, before=kernel(body))


@pytest.mark.parametrize(
    ("total", "fused"),
    [
        ("add %m, %x", "%r = fma %x, %y, %x : f32"),
        ("add %y, %m", "%r = fma %x, %y, %y : f32"),
        ("sub %m, %x", "%a = unary neg %x : f32\n %r = fma %x, %y, %a : f32"),
        ("sub %x, %m", "%a = unary neg %y : f32\n %r = fma %x, %a, %x : f32"),
    ],
)
def test_a_product_fuses_with_its_only_use(golden, total, fused):
    before = f"%m = binary mul %x, %y : f32\n %r = binary {total} : f32\n store %p, %r"
    golden(fuse_multiply_add, before=kernel(before), after=kernel(f"{fused}\n store %p, %r"))


def test_other_products_do_not_fuse(golden):
    body = """
        %twice = binary mul %x, %y : f32
        %a = binary sub %twice, %twice : f32
        %integer = binary mul %n, %n : i32
        %b = binary add %integer, %n : i32
        %outside = binary mul %x, %x : f32
        %c = for %n, %n, %n, [%x] : f32 body(%i: i32, %sum: f32) {
          %yielded = binary mul %sum, %y : f32
          %d = binary add %yielded, %outside : f32
          yield %yielded
        }"""
    golden(fuse_multiply_add, before=kernel(body))


SQUARE_MINUS_SQUARE = kernel("""
    %a = binary mul %x, %x : f32
    %b = binary mul %x, %x : f32
    %r = binary sub %a, %b : f32
    store %p, %r""")


def test_a_product_written_twice_rounds_alike():
    function, out = parse_function(SQUARE_MINUS_SQUARE), np.ones(1, np.float32)
    optimize(function)
    run(function, (1,), [0, 0.1, 0.0, 0, out])
    assert out[0] == 0


@pytest.mark.parametrize(
    ("options", "fuses"),
    [
        ({}, True),
        ({"fuse_multiply_add": False}, False),
        ({"disabled": ["fuse_multiply_add"]}, False),
    ],
)
def test_passes_switch_off(options, fuses):
    function = parse_function(SQUARE_MINUS_SQUARE.replace("%b = binary mul", "%b = binary div"))
    optimize(function, **options)
    verify(function)
    assert ("fma" in print_function(function)) == fuses


def test_an_unknown_pass_is_refused():
    with pytest.raises(ValueError, match="no pass `simplfy`.*simplify"):
        optimize(parse_function(kernel("")), disabled=["simplfy"])


def test_a_crash_names_the_pass_and_the_function():
    def count_sheep(function):
        return function.body.ops[0]

    with pytest.raises(InternalError, match="`count_sheep` failed on `f`") as caught:
        run_pass(count_sheep, parse_function(kernel("")))
    assert isinstance(caught.value.__cause__, IndexError)

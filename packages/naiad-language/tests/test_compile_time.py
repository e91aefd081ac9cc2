"""Constants, tuples, calls, aggregates and users' builtins."""

import inspect
import math
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import naiad.language as tl
from naiad.frontend import KernelFunction as jit
from naiad.frontend import Options, constexpr_function, lower
from naiad.ir import Builder, Region, ops
from naiad.language.semantic import TritonSemantic

SCALE = tl.constexpr(3)


@pytest.mark.parametrize(
    "claim",
    [
        "x.shape == [2, 4] and x.shape[-1].value == 4 and x.numel == 8",
        "x.shape[:1] + [3] == (2, 3)",
        "[n * 2 for n in x.shape if n > 2] == [8]",
        "[*x.shape, 1] == (2, 4, 1)",
        "isinstance(x, tl.tensor) and isinstance(N, tl.constexpr) and isinstance(N, int)",
        "isinstance(x.shape, tl.tuple) and not isinstance(x, tl.constexpr)",
        "x.shape.type == tl.constexpr_type((2, 4))",
        "N.value == 6 and N.type == tl.constexpr_type(6)",
        "(x, N).type == tl.tuple_type([tl.block_type(tl.int8, [2, 4]), tl.constexpr_type(6)])",
        "x is not None and 'b' in ('a', 'b') and x.dtype in (tl.int8, tl.int16)",
        "(None or N) == 6 and (() and x) == () and (False and undefined) is False",
        "tl.cdiv(N, 4) == 2 and min(N, 2, 3) == 2 and 2**N == 64 and int(N / 4) == 1",
        "hasattr(x, 'dtype') and getattr(N, 'dtype', None) is None",
        "tl.core.get_int_dtype(16, signed=False) == tl.uint16 and tl.standard._log2(N) == 2",
    ],
)
def test_claims_that_hold_at_compile_time(kernel_of, build, claim, capsys):
    body = f"x = tl.zeros((2, 4), tl.int8)\ntl.static_print({claim})"
    build(kernel_of("N: tl.constexpr", body), N=6)
    assert capsys.readouterr().out == "True\n"


def test_assignment_makes_a_tensor_unless_annotated(kernel_of, build, capsys):
    body = """
        a, (b, *c) = 1, (2.0, True)
        d: tl.constexpr = 1
        e = "text"
        tl.static_print(a, b, c, d, e)
    """
    build(kernel_of("", body))
    assert capsys.readouterr().out == "int32 fp32 (int1,) 1 text\n"


class Closure(NamedTuple):
    function: tl.constexpr
    captured: tuple


class View(NamedTuple):
    base: object
    stride: object


@jit
def affine(x, scale, shift=SCALE):
    return x * scale + shift


@jit
def total(first, *rest):
    if len(rest) == 0:
        return first
    return first + total(*rest)


@constexpr_function
def bits_for(n):
    return math.ceil(math.log2(n))


def test_calls_take_defaults_keywords_functions_and_named_tuples(run):
    @jit
    def kernel(view, F: tl.constexpr):
        closure = Closure(F, (view.stride,))
        tl.store(view.base, closure.function(10, *closure.captured))
        tl.store(view.base + view.stride, total(affine(1, shift=5, scale=2), 1, bits_for(9)))

    out = np.zeros(3, np.int32)
    run(kernel, View(out, 2), F=affine)
    assert out.tolist() == [23, 0, 12]
    assert bits_for(tl.constexpr(9)) == 4


def test_ops_carry_the_chain_of_calls(build):
    @jit
    def kernel(n):
        total(n, n, n)

    inner, _ = [op for op in build(kernel, 1).body.walk() if isinstance(op, ops.Binary)]
    assert [frame.function for frame in inner.location.frames()] == ["total", "total", "kernel"]


@tl.core.aggregate
class Counter:
    count: tl.tensor
    STEP: tl.constexpr = 2

    @jit
    def stepped(self):
        return tl.aggregate_replace(self, count=self.count + self.STEP)

    def __getitem__(self, index, _semantic=None):
        return _semantic.add(self.count, index.value, True)


@tl.core.aggregate
class NamedCounter(Counter):
    NAME: tl.constexpr

    @constexpr_function
    def __init__(self, count, name):
        self.NAME, self.count = name.upper(), count


def test_an_aggregate_is_carried_through_loops_and_branches(run):
    @jit
    def kernel(out, n):
        counter = NamedCounter(n, "trips")
        for i in range(n):
            if i % 2 == 0:
                counter = counter.stepped()
        tl.static_assert(counter.NAME == "TRIPS")
        tl.store(out, counter[100])

    out = np.zeros(1, np.int32)
    run(kernel, out, 5)
    assert out[0] == 111


def test_an_aggregate_checks_its_fields_and_is_immutable():
    @tl.core.aggregate
    class Sizes:
        rows: tl.constexpr
        columns: tl.constexpr = 4

    sizes = Sizes(2)
    assert (sizes.rows.value, sizes.columns.value) == (2, 4)
    with pytest.raises(AttributeError, match="immutable"):
        sizes.rows = 3
    with pytest.raises(TypeError, match="rows"):
        Sizes()
    with pytest.raises(TypeError, match="declared tensor"):
        Counter("many")


@tl.core.builtin
def ramp(size, _semantic=None):
    return tl.arange(0, size.value, _semantic=_semantic).to(tl.float32, _semantic=_semantic)


def test_a_users_builtin_gets_constexprs_and_the_semantic(run):
    @jit
    def kernel(out):
        tl.store(out + tl.arange(0, 4), ramp(4) / 2)

    out = np.zeros(4)
    run(kernel, out)
    assert out.tolist() == [0, 0.5, 1, 1.5]
    assert "_semantic" in inspect.signature(tl.core.view).parameters


def test_foreign_code_becomes_ops_for_the_target(kernel_of):
    body = """
        if tl.target_info.cuda_capability_geq(9):
            tl.extra.cuda.gdc_wait()
        tl.core.extern_elementwise("", "", [n], {(tl.int32,): ("twice", tl.int64)}, is_pure=True)
    """
    kernel = kernel_of("n", body)
    for arch, expected in [(80, ["extern"]), (90, ["asm", "extern"])]:
        options = Options(target=SimpleNamespace(backend="cuda", arch=arch, warp_size=32))
        function = lower(kernel, {"n": "i32"}, options=options)
        assert [op.mnemonic for op in function.body.ops] == expected


def test_the_language_works_from_plain_python_under_a_semantic():
    region = Region()
    with TritonSemantic(Builder(region), Options()).activate():
        result = (tl.arange(0, 4)[:, None] * 0.5).sum(0)
    assert (result.dtype, result.shape) == (tl.float32, (1,))
    assert result.handle is region.ops[-1].result


def test_nothing_runs_outside_a_kernel():
    with pytest.raises(ValueError, match="inside a kernel"):
        tl.arange(0, 4)
    with pytest.raises(RuntimeError, match="launch it"):
        affine(1, 2)


class Counted:
    """A context manager that adds to memory on entry and doubles it on exit."""

    def __init__(self, pointer, amount, _semantic=None):
        self.pointer, self.amount = pointer, amount.value

    def __enter__(self, _semantic=None):
        return tl.atomic_add(self.pointer, self.amount)

    def __exit__(self, kind, error, trace, _semantic=None):
        tl.store(self.pointer, tl.load(self.pointer) * 2)


def test_a_context_manager_runs_around_its_block(run):
    @jit
    def kernel(out):
        with Counted(out, 3) as old:
            tl.atomic_add(out, old * 10)

    out = np.int32([1])
    run(kernel, out)
    assert out[0] == 28


def test_python_can_introspect_kernels_and_library_functions():
    assert not inspect.isroutine(affine)
    assert list(inspect.signature(tl.extra.libdevice.pow).parameters) == [
        "arg0",
        "arg1",
        "_semantic",
    ]
    assert isinstance(View(1, 2), tl.tuple)


def test_static_print_spells_a_tile_as_triton_does(kernel_of, build, capsys):
    build(kernel_of("n", "tl.static_print(tl.zeros((2, 4), tl.int8), n, 3)"), 1)
    assert capsys.readouterr().out == "int8[constexpr[2], constexpr[4]] int32 3\n"


def test_types_mangle_as_in_triton():
    types = [tl.block_type(tl.int1, [4, 8]), tl.pointer_type(tl.float16), tl.constexpr_type(3)]
    assert tl.tuple_type(types).mangle() == "Tu1S4_8S_Pfp16_c3T"


def test_a_kernel_shows_the_names_that_it_can_reach():
    enclosed = tl.constexpr(3)

    @jit
    def kernel():
        return enclosed

    assert kernel.get_capture_scope() == globals() | {"enclosed": enclosed}
    assert kernel.type == tl.constexpr_type(kernel)

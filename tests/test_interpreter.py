"""TRITON_INTERPRET=1 gives what compiled code gives, and lets Python's tools look inside."""

import importlib.util
import io
import pdb  # noqa: T100
import sys
import textwrap
import warnings

import ml_dtypes
import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.errors import DeviceAssertionError, OutOfBoundsError
from naiad.frontend import CompileTimeAssertionFailure
from naiad.runtime.interpreter import InterpretedFunction, NotCompilableWarning

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def interpreting():
    with knobs.runtime.scope():
        knobs.runtime.interpret = True
        yield


TEMPLATE = """
from typing import NamedTuple
import naiad
import naiad.language as tl
from naiad.language.extra import libdevice

LIMIT = tl.constexpr(3)

class Pair(NamedTuple):
    first: object
    second: object

@naiad.aggregate
class Scaled:
    tile: tl.tensor
    factor: tl.constexpr

    @naiad.jit
    def apply(self):
        return self.tile * self.factor

@naiad.jit
def minus_seven_if(flag):
    if flag:
        return -7
    return 7

@naiad.jit
def tenth_or(flag, value):
    if flag:
        return 0.1
    return value

@naiad.jit
def only_if(flag, value):
    if flag:
        return value

@naiad.jit
def larger_magnitude(a, b):
    if abs(a) > abs(b):
        return a
    return b

@naiad.jit
def first_and_rest(first, *rest, scale=2):
    return first * scale + len(rest)

@naiad.constexpr_function
def doubled(n):
    return 2 * n

@tl.core.builtin
def plus(a, b, _semantic=None):
    return _semantic.add(a, b.value)

@naiad.jit
def kernel(out, data, n, real, N: tl.constexpr):
    p = tl.program_id(0)
    i = tl.arange(0, 8)
    x = tl.load(data + i)
{body}
    r = tl.to_tensor(r)
    out += 10 * p
    tl.store(out, r.dtype.primitive_bitwidth)
    tl.store(out + 1, r.dtype.is_floating())
    tl.store(out + 2 + i, r.to(tl.float64))
"""

BODIES = [
    # A number is a tensor once it is assigned, and a constexpr is not.
    "a = -7; r = a // 2",
    "a: tl.constexpr = -7; r = a // 2",
    "a: tl.constexpr\na = -7\nr = a // 2",
    "a, (b, *c) = -7, (2, 3, -9); r = a % b + c[1] // 2",
    "a = 2**31 - 1; a += 1; r = a",
    "a = 0.1; r = x.to(tl.float16) * a",
    "r = x.to(tl.float16) * 0.1",
    "r = (a := -7) // 2 + a",
    "r = -LIMIT // 2 + N // 2",
    "r = -n // 2",
    "r = x.to(tl.float64) * real",
    # Loop indices.
    "r = 0\nfor k in range(-5, n):\n    r += k // 2",
    "r = 0\nfor k in tl.static_range(-5, 0):\n    r += k // 2",
    "r = 0\nfor k in range(n, 0, -p - 1):\n    r = r * 3 + k",
    "k = 40\nfor k in range(p):\n    pass\nr = k",
    "for k in range(2, 2 + p):\n    pass\nr = k",
    "for k in range(n.to(tl.int64)):\n    pass\nr = k",
    "r = 0\nfor k in range(1, 9, p):\n    r += 1",
    "r = 0\nfor k in range(9):\n    if k == p:\n        continue\n    if k > n:\n        break\n    r += k",
    "r = 0\nwhile tl.condition(r < n):\n    r += 2 + p",
    "r = 0\nfor k, v in enumerate((x, 2.5)):\n    r += (k - 3) // 2",
    "r = [-k // 2 for k in range(4)][3]",
    # A number takes the type of what a path that is not taken gives.
    "r = (-7 if p else 7) // 2",
    "r = 0.1 if p else x.to(tl.float16)",
    "r = (-7 if N else n) // 2",
    "r = minus_seven_if(p) // 2",
    "r = minus_seven_if(True) // 2",
    "r = tenth_or(p, x.to(tl.bfloat16))",
    "r = only_if(p, x)",
    "if p:\n    N = n.to(tl.int64)\nr = N // 2",
    "if LIMIT > 3:\n    N = n\nr = N // 2",
    "for _ in range(p):\n    N = N - 2\nr = N // 2",
    "while N // 2 < -3 - p:\n    N -= 1\nr = N",
    # Python's operators and builtins.
    "r = (i > 2) and (x > 0) or not (i < 7)",
    "r = N and x",
    "r = (i > 3) and N > 0 and undefined",
    "r = 1 < i * 1 <= n",
    "r = max(i, n) + min(N, 2) + abs(-i)",
    "max = max(n, 6); r = max",
    "r = isinstance(N, tl.constexpr) + 2 * isinstance(n, tl.constexpr) + N.value",
    "r = ([x] + (x * 2,))[1][None, :].sum(0)",
    # Functions and records.
    "r = first_and_rest(N, x, x, scale=3) // 2",
    "r = Pair(x, N).second // 2",
    "r = Scaled(x, 3).apply()",
    "r = plus(i, doubled(N))",
    "r = tl.reduce(x, 0, larger_magnitude)",
    "r = tl.associative_scan(x, 0, larger_magnitude)",
    "r = tl.map_elementwise(larger_magnitude, x, real)",
    # Number formats and libraries.
    "r = x.to(tl.bfloat16) * x.to(tl.bfloat16)",
    "r = (x * 300).to(tl.float8e4nv)",
    "r = tl.sum((x + 2048).to(tl.float16) - 1024)",
    "r = libdevice.rint(x * 3) + libdevice.popc(i)",
    "r = tl.rand(n, i)",
    "r = tl.sort(x, descending=True)",
    "r = tl.load(data + i, mask=i < n)",
    "r = tl.load(tl.make_block_ptr(data, (n,), (1,), (0,), (8,), (0,)), boundary_check=(0,))",
]


def import_text(folder, text):
    path = folder / "kernels.py"
    path.write_text(text)
    spec = importlib.util.spec_from_file_location("kernels", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize("body", BODIES)
def test_types_and_values_are_those_of_compiled_code(tmp_path, body):
    kernel = import_text(tmp_path, TEMPLATE.format(body=textwrap.indent(body, "    "))).kernel
    data = np.random.default_rng(0).standard_normal(8, np.float32)
    results = []
    for knobs.runtime.interpret in (True, False):
        results.append(np.full((2, 10), np.nan))
        ran = kernel[(2,)](results[-1], data, 5, 0.1, -7, enable_fp_fusion=False)
        assert ran.is_interpreted == knobs.runtime.interpret
    assert not np.isnan(results[0]).any()
    np.testing.assert_array_equal(*results)


@naiad.jit
def show(x, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tile = tl.load(x + i)
    tl.static_print("once", tile, BLOCK)
    print("tile", tile, f"at {x + i}", repr(i), (tile.max(),), sep="; ")


def test_print_shows_tiles_and_pointers(capsys):
    show[(2,)](np.array([0.5, 1, 2, 3], ml_dtypes.bfloat16), 2)
    assert capsys.readouterr().out.splitlines() == [
        "once bf16[constexpr[2]] 2",
        "tile; [0.5 1. ]; at x + [0 1]; int32[2] [0 1]; (fp32 1.0,)",
        "tile; [2. 3.]; at x + [2 3]; int32[2] [2 3]; (fp32 3.0,)",
    ]


@naiad.jit
def stop_in_second_program(x):
    i = tl.program_id(0) * 2 + tl.arange(0, 2)
    tile = tl.load(x + i)
    if tl.program_id(0) == 1:
        breakpoint()  # noqa: T100
    doubled = tile * 2
    tl.store(x + i, doubled)


def test_the_debugger_stops_in_the_kernel_and_computes_with_its_tiles(monkeypatch):
    # Python 3.13 stops a line earlier than older ones, so `next` would not do.
    store = stop_in_second_program.fn.__code__.co_firstlineno + 7
    commands = f"p tile\np tl.sum(tile + i)\nuntil {store}\n"
    commands += "p doubled.handle.data.tolist()\ncontinue\n"
    output = io.StringIO()
    debugger = pdb.Pdb(stdin=io.StringIO(commands), stdout=output, nosigint=True, readrc=False)
    monkeypatch.setattr(sys, "breakpointhook", lambda: debugger.set_trace(sys._getframe(1)))
    x = np.arange(10, 14, dtype=np.int32)
    stop_in_second_program[(2,)](x)
    assert "stop_in_second_program()" in output.getvalue()
    assert "(Pdb) int32[2] [12 13]\n(Pdb) int32 30\n" in output.getvalue()
    assert "-> tl.store(x + i, doubled)\n(Pdb) [24, 26]\n" in output.getvalue()
    assert x.tolist() == [20, 22, 24, 26]


def test_a_breakpoint_in_compiled_code_names_the_interpreter():
    knobs.runtime.interpret = False
    with pytest.raises(naiad.CompilationError, match="TRITON_INTERPRET=1"):
        stop_in_second_program[(1,)](np.zeros(2, np.int32))


def test_one_kernel_can_be_interpreted_alone(capsys):
    knobs.runtime.interpret = False
    InterpretedFunction(show.fn)[(1,)](np.ones(1, np.int8), 1)
    assert "tile; [1]; at x + [0]" in capsys.readouterr().out


@naiad.jit
def put(x, größe):
    tl.store(x + größe, größe)


@naiad.jit
def put_twice(x, n):
    put(x, n)
    put(x, n * 2)


def test_a_bounds_error_is_that_of_compiled_code_and_ends_in_the_kernel():
    errors = []
    for knobs.runtime.interpret in (True, False):
        with pytest.raises(OutOfBoundsError) as caught:
            put_twice[(1,)](np.zeros(4, np.int32), 3)
        errors.append(caught)
    assert str(errors[0].value) == str(errors[1].value)
    assert str(errors[0].traceback[-1].locals["größe"]) == "6"


def test_a_broken_rule_has_the_compilers_message_and_its_cause():
    @naiad.jit
    def kernel(x):
        i, j = tl.arange(0, 4), tl.arange(0, 8)
        tl.store(x + i, i + j)

    with pytest.raises(naiad.InterpreterError) as interpreted:
        kernel[(1,)](np.zeros(8))
    knobs.runtime.interpret = False
    with pytest.raises(naiad.CompilationError) as compiled:
        kernel[(1,)](np.zeros(8))
    assert str(interpreted.value) == str(compiled.value)
    assert "cannot broadcast" in str(interpreted.value.__cause__)


def test_any_python_runs_with_one_warning_that_it_does_not_compile():
    seen = []

    @naiad.jit
    def kernel(x):
        import statistics

        tile = tl.load(x + tl.arange(0, 4))
        seen.append(statistics.mean(tile.handle.data) + int(tl.program_id(0)))

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            kernel[(2,)](np.arange(4.0))
    assert seen == [1.5, 2.5] * 2
    assert [warning.category for warning in caught] == [NotCompilableWarning]
    assert "import statistics" in str(caught[0].message)


def test_a_rule_about_all_paths_is_reported():
    @naiad.jit
    def kernel(x, n):
        total = 0
        for _ in range(n):
            total += tl.load(x)
        tl.store(x, total)

    with pytest.warns(NotCompilableWarning, match="`total` is int32 before this loop"):
        kernel[(1,)](np.ones(1), 2)


def test_assertions_follow_the_debug_option():
    @naiad.jit
    def kernel(n):
        assert n > 0, "n is positive"

    kernel[(1,)](0)
    with pytest.raises(DeviceAssertionError, match="n is positive"):
        kernel[(1,)](0, debug=True)


def test_autotuning_runs_the_first_configuration_that_compiles_once():
    @naiad.autotune([naiad.Config({"BLOCK": size}) for size in (64, 0, 2, 4)], key=[])
    @naiad.jit
    def kernel(x, BLOCK: tl.constexpr):
        tl.static_assert(BLOCK < 64)
        tl.atomic_add(x + tl.arange(0, BLOCK), 1)

    x = np.zeros(4, np.int32)
    kernel[(1,)](x)
    assert x.tolist() == [1, 1, 0, 0]
    with pytest.raises(CompileTimeAssertionFailure):
        kernel.fn[(1,)](x, 64)


def test_a_cooperative_launch_is_refused_if_a_program_may_wait():
    @naiad.jit
    def waits(flag):
        tl.atomic_poll(flag, 1)

    with pytest.raises(naiad.NaiadError, match="one program at a time"):
        waits[(2,)](np.zeros(1, np.int32), launch_cooperative_grid=True)
    out = np.zeros(4)
    put[(2,)](out, 3, launch_cooperative_grid=True)
    assert out[3] == 3

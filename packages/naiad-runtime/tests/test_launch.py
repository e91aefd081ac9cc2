"""Binding, grids, hooks, and what a warm launch may not do."""

import gc
import os
import sys
import threading
import weakref
from collections import namedtuple

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs

from .kernels import make_add, make_idle, make_put, vectors


def test_positional_keyword_and_default_arguments_share_one_kernel(backend):
    add = make_add()
    for call in (
        lambda x, y, out: add[(1,)](x, y, out, 8),
        lambda x, y, out: add[(1,)](x, y, out, 8, 8),
        lambda x, y, out: add[(1,)](x, BLOCK=8, n=8, out=out, y=y),
        lambda x, y, out: add.run(x, y, out, 8, grid=(1,), warmup=False),
    ):
        x, y, out = vectors()
        assert call(x, y, out).name == "add"
        np.testing.assert_array_equal(out, x + y)
    assert backend.builds == ["add"]


@pytest.mark.parametrize(
    ("rest", "keywords", "message"),
    [
        ((), {}, r"add\(\): argument 'n' is missing"),
        ((8, 8, 8), {}, "takes 5 arguments but 6 were given"),
        ((8,), {"n": 8}, "argument 'n' is given twice"),
        ((8,), {"num_wraps": 4}, "no parameter or option 'num_wraps'"),
        (([8],), {}, "argument 'n' has the type list"),
        (("8",), {}, "argument 'n' has the type str"),
        ((np.complex64(8),), {}, "argument 'n' must be a real number"),
    ],
)
def test_a_wrong_argument_is_named_and_runs_nothing(backend, rest, keywords, message):
    with pytest.raises(TypeError, match=message):
        make_add()[(1,)](*vectors(), *rest, **keywords)
    assert not backend.launches


def test_more_arguments_than_fit_on_the_stack(backend):
    @naiad.jit
    def last(out, values):
        tl.store(out, values[299])

    out = np.zeros(1, np.int32)
    last[(1,)](out, tuple(range(1000, 1300)))
    assert out[0] == 1299


def test_a_tuple_nested_without_end_is_refused():
    nested = ()
    for _ in range(100_000):
        nested = (nested,)
    with pytest.raises(RecursionError):
        make_idle()[(1,)](nested)


def test_tuples_are_flattened_and_keep_their_field_names():
    @naiad.jit
    def pick(out, pair, nested):
        tl.store(out, tl.load(pair.data) * pair.scale + nested[1][0])
        tl.static_assert(nested[0] is None)

    data, out = np.array([3], np.int32), np.zeros(1, np.int32)
    pick[(1,)](out, namedtuple("Pair", "data scale")(data, 5), (None, (100,)))
    assert out[0] == 115
    pick[(1,)](out, namedtuple("Pair", "scale data")(7, data), (None, (200,)))
    assert out[0] == 221


@pytest.mark.parametrize(
    ("grid", "expected"),
    [
        ((2,), (2, 1, 1)),
        ([2, 3], (2, 3, 1)),
        ((np.int64(1), tl.constexpr(2), 3), (1, 2, 3)),
        (lambda meta: (meta["value"], meta["constant"]), (4, 2, 1)),
    ],
)
def test_grid_forms(backend, grid, expected):
    make_idle()[grid](4, constant=2)
    assert backend.launches[0].grid == expected


@pytest.mark.parametrize("grid", [(0,), (2, 0), (1, 1, 0)])
def test_a_zero_grid_compiles_and_runs_nothing(backend, grid):
    assert make_idle()[grid](4).name == "idle"
    assert not backend.launches


@pytest.mark.parametrize("grid", [3, None, (), (1,) * 4, (-1,), (1.0,), (2**31,), (0, 2**64)])
def test_a_bad_grid_is_shown(backend, grid):
    with pytest.raises((TypeError, ValueError), match="idle.*grid") as caught:
        make_idle()[grid](4)
    assert repr(grid) in str(caught.value)
    assert not backend.launches


def python_calls(action):
    """The Python functions that `action` enters, up to the test backend's launch."""
    entered = []

    def record(frame, event, _):
        if event == "call" and "launch" not in entered:
            entered.append(frame.f_code.co_name)

    sys.setprofile(record)
    try:
        action()
    finally:
        sys.setprofile(None)
    return entered[1:]


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_warm_launch_enters_no_python(library):
    import torch

    add = make_add()
    x, y, out = vectors() if library == "numpy" else map(torch.from_numpy, vectors())

    def call():
        add[(1,)](x, y[1:], out, 7, BLOCK=8, num_warps=2)

    assert "_choose" in python_calls(call)
    assert python_calls(call) == ["launch"]


def test_launch_hooks_surround_a_launch_even_if_it_fails():
    @naiad.jit(launch_metadata=lambda grid, kernel, args: {"grid": grid, "at": args["at"]})
    def poke(out, at):
        tl.store(out + at, 1)

    out, events = np.zeros(4, np.int32), []
    poke[(1,)](out, 0)
    knobs.runtime.launch_enter_hook.add(lambda data: events.append((data.get()["at"], out.sum())))
    knobs.runtime.launch_exit_hook.add(lambda data: events.append((data.get()["grid"], out.sum())))
    poke[(1, 2)](out, 2)
    with pytest.raises(naiad.errors.OutOfBoundsError):
        poke[(1,)](out, 9)
    assert events == [(2, 1), ((1, 2, 1), 2), (9, 2), ((1, 1, 1), 2)]


def test_pre_run_hooks_and_a_replaced_run_are_honoured(monkeypatch):
    put, out, seen = make_put(), np.zeros(1, np.int32), []
    put[(1,)](out, 5)
    put.add_pre_run_hook(lambda out, value: seen.append(int(out[0])))
    put[(1,)](out, 6)
    assert (seen, out[0]) == ([5], 6)

    monkeypatch.setattr(naiad.JITFunction, "run", lambda self, *args, **kwargs: kwargs)
    assert make_put()[(3,)](out, 7) == {"grid": (3,), "warmup": False}


def test_jit_hooks_see_each_compile_and_may_decline_it(backend):
    put, out, seen = make_put(), np.zeros(1, np.int32), []
    knobs.runtime.jit_post_compile_hook = lambda **event: seen.append(event)
    knobs.runtime.jit_cache_hook = lambda **event: True
    assert put[(1,)](out, 5) is None
    assert (out[0], backend.builds, seen) == (0, [], [])

    knobs.runtime.jit_cache_hook = None
    put[(1,)](out, 5)
    put[(1,)](out, 6)
    (event,) = seen
    assert event["compile"]["signature"] == {"out": "*i32", "value": "i32"}
    assert event["key"] in put.device_caches[event["compile"]["device"]][0]
    assert event["fn"].jit_function is put


def test_load_hooks_run_once():
    events = []
    knobs.runtime.kernel_load_start_hook.add(lambda module, _, name, *rest: events.append(module))
    knobs.runtime.kernel_load_end_hook.add(lambda module, _, name, *rest: events.append(module))
    idle = make_idle()
    kernel = idle.warmup(3, grid=(1,))
    assert not events
    idle[(1,)](3)
    idle[(1,)](4)
    assert events == [None, kernel.module]


def test_threads_racing_on_a_new_kernel_compile_it_once(backend):
    add, barrier, results = make_add(), threading.Barrier(8), []

    def work(n):
        x, y, out = vectors(n)
        barrier.wait()
        for _ in range(5):
            add[(naiad.cdiv(n, 8),)](x, y, out, n)
        results.append(np.array_equal(out, x + y))

    threads = [threading.Thread(target=work, args=(n,)) for n in range(10, 18)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [True] * 8
    assert backend.builds == ["add"]


@pytest.mark.timeout(60)
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_compile_can_compile():
    compiling, forking = threading.Event(), threading.Event()

    def stall(**_):
        if not compiling.is_set():
            compiling.set()
            forking.wait(0.3)

    knobs.runtime.jit_cache_hook = stall
    other = threading.Thread(target=lambda: make_idle()[(1,)](3))
    other.start()
    compiling.wait()
    if (child := os.fork()) == 0:
        out = np.zeros(1, np.int32)
        try:
            make_put()[(1,)](out, 42)
        finally:
            os._exit(out[0])
    forking.set()
    other.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 42


def test_a_launch_keeps_no_argument_and_a_dropped_kernel_frees_its_code():
    add = make_add()
    x, y, out = vectors()
    count = sys.getrefcount(x)
    loaded = weakref.ref(add[(1,)](x, y, out, 8).module)
    gc.collect()
    assert sys.getrefcount(x) == count
    del add
    gc.collect()
    assert loaded() is None


def test_launching_imports_no_torch(script):
    program = script("""
        import sys, kernels
        kernels.make_add()[(1,)](*kernels.vectors(), 8)
        print("torch" in sys.modules)
    """)
    assert program().communicate()[0] == "False\n"

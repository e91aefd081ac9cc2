"""`AsyncCompileMode`. tests/deployment runs it on other processes."""

import os
import warnings
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import AsyncCompileMode, FutureKernel, knobs
from naiad.compiler import CompiledKernel


class Held(Executor):
    """Runs a job when its result is asked for."""

    def __init__(self):
        self.futures = []

    def submit(self, function, *args):
        class Lazy(Future):
            def result(self):
                if not self.done():
                    self.set_result(function(*args))
                return super().result()

        self.futures.append(Lazy())
        return self.futures[-1]


def make_put():
    @naiad.jit
    def put(out, VALUE: tl.constexpr):
        tl.static_assert(VALUE >= 0, "negative")
        tl.store(out, VALUE)

    return put


def warm_up(kernel, value):
    return kernel.warmup(np.dtype("i4"), value, grid=(1,))


def launched(kernel, value):
    kernel[(1,)](out := np.zeros(1, np.int32), value)
    return out[0]


def test_warm_ups_return_at_once_and_a_launch_waits_for_just_its_own(backend):
    put, executor, events = make_put(), Held(), []
    knobs.runtime.jit_post_compile_hook = lambda **event: events.append(event)
    with AsyncCompileMode(executor):
        futures = [warm_up(put, value) for value in (1, 2, 3, 2)]
        assert all(isinstance(future, FutureKernel) for future in futures)
        assert (len(executor.futures), backend.builds, events) == (3, [], [])
        assert launched(put, 2) == 2
        assert [future.done() for future in executor.futures] == [False, True, False]
        assert futures[0].name == "put"
        assert launched(futures[0], 1) == 1
    assert len(backend.builds) == len(events) == 3
    assert warm_up(put, 3) is futures[2].result()
    with AsyncCompileMode(executor):
        assert isinstance(warm_up(make_put(), 3), CompiledKernel)  # From the disk cache.


def test_threads_compile_while_others_launch(backend):
    put = make_put()
    with ThreadPoolExecutor(2) as pool, ThreadPoolExecutor(4) as users, AsyncCompileMode(pool):
        for value in range(6):
            warm_up(put, value)
        values = [*range(6)] * 3
        assert list(users.map(lambda value: launched(put, value), values)) == values
    assert len(backend.builds) == 6


def test_an_error_is_raised_once_and_spares_the_other_kernels(backend):
    put = make_put()
    with pytest.raises(naiad.CompilationError, match="negative"), AsyncCompileMode(Held()):
        warm_up(put, -1)
        warm_up(put, 1)
    assert backend.builds == ["put"]
    with AsyncCompileMode(Held()), pytest.raises(naiad.CompilationError):
        warm_up(put, -1).result()
    with AsyncCompileMode(Held(), ignore_errors=True):
        failed = warm_up(put, -1)
    assert failed.result(ignore_errors=True) is None
    with pytest.raises(naiad.CompilationError):
        launched(put, -1)


@pytest.mark.parametrize("fault", ["shut down", "lost"])
def test_an_executor_that_fails_costs_one_warning(fault):
    put, executor = make_put(), Held() if fault == "lost" else ThreadPoolExecutor(1)
    executor.shutdown()
    with warnings.catch_warnings(record=True, action="always") as heard, AsyncCompileMode(executor):
        warm_up(put, 1)
        warm_up(put, 2)
        for future in getattr(executor, "futures", ()):
            future.set_exception(ConnectionError("the worker is gone"))
    assert ["executor failed" in str(warning.message) for warning in heard] == [True]
    assert (launched(put, 1), launched(put, 2)) == (1, 2)


def test_ctrl_c_cancels_the_jobs_and_the_kernel_still_works():
    put, executor = make_put(), Held()
    with pytest.raises(KeyboardInterrupt), AsyncCompileMode(executor):
        warm_up(put, 1)
        raise KeyboardInterrupt
    assert executor.futures[0].cancelled()
    assert launched(put, 1) == 1


def test_a_knob_that_changes_meanwhile_mixes_no_kernels_up(backend, monkeypatch):
    put = make_put()
    with AsyncCompileMode(Held()):
        future = warm_up(put, 1)
        monkeypatch.setattr(backend.HostBackend, "version", "2")
        with pytest.warns(RuntimeWarning, match="executor failed"):
            future.result()
    assert future.hash == warm_up(make_put(), 1).hash
    monkeypatch.undo()
    assert future.hash != warm_up(put, 1).hash


def test_a_forked_child_does_not_wait_for_its_parents_executor():
    put, executor = make_put(), Held()
    with AsyncCompileMode(executor):
        warm_up(put, 5)
        if (child := os.fork()) == 0:
            try:
                os._exit(launched(put, 5) + executor.futures[0].done())
            finally:
                os._exit(99)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 5


def test_modes_do_not_nest():
    with AsyncCompileMode(Held()), pytest.raises(RuntimeError, match="active already"):
        AsyncCompileMode(Held()).__enter__()

"""Launches beside other threads, after `fork`, and under Ctrl-C.

The CPU backend has a pool of its own and can run on PyTorch's, so scripts run with each.
"""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import naiad
import naiad.language as tl

from .checks import filled, run_script, same

pytestmark = [pytest.mark.cpu_only, pytest.mark.timeout(150, method="thread")]

both_pools = pytest.mark.parametrize("pool", ["own", "PyTorch"])

PROLOGUE = """
        import os, signal, sys, threading, time
        import numpy as np

        if sys.argv[1] == "PyTorch":
            import torch
            torch.ones(1 << 22).sum()  # Starts its threads.

        @naiad.jit
        def bump(x):
            i = tl.program_id(0) * 256 + tl.arange(0, 256)
            tl.store(x + i, tl.load(x + i) + 1)

        def works():
            x = np.zeros(1 << 20, np.int32)
            for _ in range(20):
                bump[(4096,)](x)
            return bool((x == 20).all())
"""


def test_threads_compile_and_launch_one_kernel_at_once():
    @naiad.jit
    def bump(x, STEP: tl.constexpr):
        i = tl.program_id(0) * 64 + tl.arange(0, 64)
        tl.store(x + i, tl.load(x + i) + STEP)

    start = threading.Barrier(8)

    def work(index):
        x = filled(64 * 100, 0, torch.int32)
        start.wait()
        for _ in range(100):
            bump[(100,)](x, index % 3 + 1)
        return x

    with ThreadPoolExecutor(8) as pool:
        for index, x in enumerate(pool.map(work, range(8))):
            same(x, [100 * (index % 3 + 1)] * 6400)


def test_an_error_in_one_thread_does_not_stop_the_launches_of_another():
    @naiad.jit
    def count(x, trips):
        while trips > 0:
            tl.atomic_add(x + tl.program_id(0), 1)
            trips -= 1

    def fail():
        for _ in range(100):
            with pytest.raises(naiad.NaiadError):
                count[(16,)](filled(8, 0, torch.int32), 50)

    x = filled(16, 0, torch.int32)
    with ThreadPoolExecutor(1) as pool:
        failures = pool.submit(fail)
        for _ in range(100):
            count[(16,)](x, 50)
        failures.result()
    same(x, [5000] * 16)


@both_pools
def test_python_threads_run_and_launch_during_a_launch(tmp_path, pool):
    script = """
        @naiad.jit
        def wait(state):
            tl.atomic_xchg(state, 1)
            while tl.atomic_add(state + 1, 0) == 0:
                pass

        def release():
            while not state[0]:
                time.sleep(0.001)
            print(works())
            state[1] = 1

        state = np.zeros(2, np.int32)
        threading.Thread(target=release).start()
        wait[(4,)](state)
        print("released")
    """
    assert run_script(tmp_path, PROLOGUE + script, pool) == ["True", "released"]


@both_pools
@pytest.mark.parametrize("launched_before", [True, False])
def test_children_and_grandchildren_of_a_fork_can_launch(tmp_path, pool, launched_before):
    script = f"""
        def in_child(function):
            if (child := os.fork()) == 0:
                signal.alarm(50)  # A child that hangs must not outlive the test.
                os._exit(0 if function() else 1)
            return os.waitpid(child, 0)[1] == 0

        if {launched_before}:
            works()
        print(in_child(lambda: works() and in_child(works)), works())
    """
    assert run_script(tmp_path, PROLOGUE + script, pool) == ["True True"]


ENDLESS = {
    "while": ("(1,)", "while tl.atomic_add(state, 0) >= 0: pass"),
    "while in every thread": ("(64,)", "while tl.atomic_add(state, 0) >= 0: pass"),
    "while off the calling thread": (
        "(2,)",
        "while tl.atomic_add(state, 0) * tl.program_id(0) > 0: pass",
    ),
    "long for": ("(1,)", "for _ in range(trips): tl.atomic_max(state, 1)"),
    "huge grid": ("(2**31 - 1, 60000)", "pass"),
}


@both_pools
@pytest.mark.parametrize("kind", ENDLESS)
def test_ctrl_c_stops_an_endless_launch(tmp_path, pool, kind):
    grid, statement = ENDLESS[kind]
    script = f"""
        @naiad.jit
        def endless(state, trips):
            tl.atomic_xchg(state, 1)
            {statement}

        def press_ctrl_c():
            while not state[0]:
                time.sleep(0.001)
            time.sleep(0.05)
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        state = np.zeros(1, np.int32)
        threading.Thread(target=press_ctrl_c, daemon=True).start()
        try:
            endless[{grid}](state, 2**62)
        except KeyboardInterrupt:
            print("interrupted", works())
    """
    assert run_script(tmp_path, PROLOGUE + script, pool) == ["interrupted True"]


@both_pools
@pytest.mark.parametrize("trips", [100, 2**62])
def test_the_process_exits_cleanly_while_a_daemon_thread_launches(tmp_path, pool, trips):
    script = f"""
        @naiad.jit
        def busy(state, trips):
            for _ in range(trips):
                tl.atomic_max(state, 1)

        def launch_forever():
            while True:
                busy[(2,)](state, {trips})

        class Lingers:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)  # The thread then asks for the lock of an interpreter that is exiting.

        state, sys.lingers = np.zeros(1, np.int32), Lingers()
        threading.Thread(target=launch_forever, daemon=True).start()
        while not state[0]:
            time.sleep(0.001)
        print("done")
    """
    assert run_script(tmp_path, PROLOGUE + script, pool) == ["done"]

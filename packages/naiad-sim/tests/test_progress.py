"""Kernels that can finish do, and those that cannot are stopped."""

import signal

import numpy as np
import pytest

from naiad import sim

GRID_BARRIER = """
    red.global.add.u32 [%x], 1; mov.u32 %r1, %nctaid.x;
    poll: ld.volatile.global.u32 %r0, [%x]; setp.lt.u32 %p0, %r0, %r1; @%p0 bra poll;
    red.global.add.u32 [%x+4], 1;"""


def test_lock_that_all_lanes_contend_for(kernel):
    body = """
        acquire: atom.acquire.global.cas.b32 %r0, [%x], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra acquire;
        ld.global.u32 %r1, [%x+4]; add.u32 %r1, %r1, 1; st.global.u32 [%x+4], %r1;
        st.release.gpu.global.u32 [%x], 0;"""
    x = np.zeros(2, np.int32)
    kernel(body, ["x"]).run(3, 64, x)
    assert x.tolist() == [0, 192]


@pytest.mark.parametrize(("programs", "cooperative"), [(20, False), (150, True)])
def test_programs_that_wait_for_each_other(kernel, programs, cooperative):
    x = np.zeros(2, np.int32)
    kernel(GRID_BARRIER, ["x"]).run(programs, 1, x, cooperative=cooperative)
    assert x.tolist() == [programs, programs]


def test_more_waiting_programs_than_a_gpu_holds(kernel):
    with pytest.raises(sim.DeadlockError, match="cooperative"):
        kernel(GRID_BARRIER, ["x"]).run(150, 1, np.zeros(2, np.int32))


@pytest.mark.parametrize(
    "body",
    [
        "shr.u32 %r0, %t, 5; bar.sync %r0;",
        "bar.sync 0, 96;",
        "setp.lt.u32 %p0, %t, 16; @%p0 bra other; bar.sync 0; ret; other: bar.sync 0;",
        "setp.lt.u32 %p0, %t, 16; @%p0 bra other; barrier.sync 0; ret; other: bar.warp.sync -1;",
        "again: atom.global.cas.b32 %r0, [%y], 1, 2; bar.sync 0; setp.eq.u32 %p0, %r0, 0; @%p0 bra again;",
    ],
)
def test_deadlock(run, body):
    with pytest.raises(sim.DeadlockError):
        run(body)


def test_a_long_quiet_loop_is_no_deadlock(run):
    body = """mov.u32 %r0, 0;
        again: bar.sync 0; add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 5000; @%p0 bra again;
        st.global.u32 [%y_t], %r0;"""
    assert run(body) == [5000] * 64


def test_a_signal_stops_a_kernel(run):
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            run("mov.u64 %d0, 0; again: add.u64 %d0, %d0, 1; bra again;")
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


@pytest.mark.parametrize("body", ["trap;", "mov.u32 %r0, 16; bar.sync %r0;"])
def test_traps(run, body):
    with pytest.raises(sim.KernelError, match="trap|invalid value"):
        run(body)

"""Barriers, waits and hints to the scheduler.

`s_barrier` only makes the waves meet. It orders those accesses that a wave has waited for, which is
what a releasing fence does.
"""

from __future__ import annotations

from naiad.sim.amdgpu.chips import CDNA
from naiad.sim.amdgpu.intrinsics import intrinsic
from naiad.sim.amdgpu.translator import Translator
from naiad.sim.amdgpu.types import Type
from naiad.sim.code import ZERO, form
from naiad.sim.errors import Invalid

_WHOLE_PROGRAM = 0xFFFF


def release(t: Translator, acquire: bool = False) -> None:
    t.emit(form("fence", acquire=acquire, release=True))
    t.is_fenced = True


@intrinsic("amdgcn.wave.barrier", "void <-")
def order_lanes(t: Translator, _: Type | None = None) -> None:
    t.emit(form("warp_barrier"), members=t.apply(form("ballot"), t.constant(1)))


@intrinsic("amdgcn.s.barrier", "void <-")
def barrier(t: Translator, _: Type | None = None) -> None:
    t.emit(form("barrier"), (), (ZERO, ZERO, ZERO), members=t.whole_wave)


@intrinsic("amdgcn.s.barrier.signal", "void <- #", ["gfx1201"])
def signal(t: Translator, _: Type, number: int) -> None:
    """The waves meet at the wait that follows."""
    if number & _WHOLE_PROGRAM != _WHOLE_PROGRAM:
        raise Invalid("the simulator knows only barrier -1, of the whole program")


@intrinsic("amdgcn.s.barrier.wait", "void <- #", ["gfx1201"])
def wait_for_signals(t: Translator, result: Type, number: int) -> None:
    signal(t, result, number)
    barrier(t)


@intrinsic("amdgcn.asyncmark", "void <-")
def mark_copies(t: Translator, _: Type) -> None:
    t.emit(form("commit_copies"))


@intrinsic("amdgcn.wait.asyncmark", "void <- #")
def wait_for_copies(t: Translator, _: Type | None, pending: int) -> None:
    t.emit(form("wait_copies"), immediate=pending % 2**16)
    order_lanes(t)
    if t.is_fenced:
        release(t)


@intrinsic("amdgcn.s.wait.dscnt", "void <- #", ["gfx1201"])
def wait_for_shared(t: Translator, _: Type | None, pending: int) -> None:
    if pending == 0:
        release(t)
        order_lanes(t)


def wait_for_counts(t: Translator, vector_memory: int | None, shared: int | None) -> None:
    """Each copy to shared memory is a group of its own.

    Loads count on the hardware too, but LLVM may move them past the wait.
    """
    if vector_memory is not None and t.fences_wait_for_copies:
        wait_for_copies(t, None, vector_memory)
    if shared is not None:
        wait_for_shared(t, None, shared)


@intrinsic("amdgcn.s.waitcnt", "void <- #", [*CDNA, "gfx1100"])
def wait(t: Translator, _: Type, counts: int) -> None:
    if t.chip.name in CDNA:
        wait_for_counts(t, counts & 0xF | counts >> 10 & 0x30, counts >> 8 & 0xF)
    else:
        wait_for_counts(t, counts >> 10 & 0x3F, counts >> 4 & 0x3F)


@intrinsic("amdgcn.s.wait.loadcnt", "void <- #", ["gfx1201"])
@intrinsic("amdgcn.s.wait.storecnt", "void <- #", ["gfx1201"])
@intrinsic("amdgcn.s.wait.kmcnt", "void <- #", ["gfx1201"])
@intrinsic("amdgcn.sched.barrier", "void <- #")
@intrinsic("amdgcn.sched.group.barrier", "void <- # # #")
@intrinsic("amdgcn.iglp.opt", "void <- #")
@intrinsic("amdgcn.s.setprio", "void <- #")
@intrinsic("amdgcn.s.sleep", "void <- #")
@intrinsic("amdgcn.s.nop", "void <- #")
@intrinsic("assume", "void <- i1")
@intrinsic("donothing", "void <-")
@intrinsic("sideeffect", "void <-")
@intrinsic("lifetime.start", "void <- P")
@intrinsic("lifetime.end", "void <- P")
def hint(t: Translator, _: Type, *arguments: object) -> None:
    """These change no result."""

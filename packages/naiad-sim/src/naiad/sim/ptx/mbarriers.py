"""Barriers in shared memory. The state that an arrival returns is the number of its phase."""

from __future__ import annotations

from naiad.sim.code import ZERO, Register, form
from naiad.sim.ptx.statement import Statement, decodes
from naiad.sim.ptx.syntax import Operand
from naiad.sim.ptx.translator import SHARED, Translator


def locate(t: Translator, s: Statement, address: Operand) -> tuple[str, Register]:
    s.need(("b64",))
    return t.pointer(address, "shared" if s.take(SHARED) else "generic")


def _is_relaxed(s: Statement, default: str) -> bool:
    s.take(("cta", "cluster"))
    return s.take((default, "relaxed")) == "relaxed"


@decodes("mbarrier")
def mbarrier(t: Translator, s: Statement) -> None:
    action = s.need(
        ("init", "inval", "arrive", "arrive_drop", "expect_tx", "test_wait", "try_wait")
    )
    if action in ("init", "inval"):
        address, *count = s.expect(2 if action == "init" else 1)
        space, barrier = locate(t, s, address)
        t.emit(form("initialise_barrier", space=space), (), (barrier, *map(t.source, count)))
    elif action == "expect_tx":
        _is_relaxed(s, "relaxed")
        address, size = s.expect(2)
        space, barrier = locate(t, s, address)
        sources = barrier, ZERO, t.source(size), ZERO
        t.emit(form("arrive_at_barrier", space=space, strong=True), (), sources)
    elif action.startswith("arrive"):
        _arrive(t, s, drops=action == "arrive_drop")
    else:
        _test(t, s, may_suspend=action == "try_wait")


def _arrive(t: Translator, s: Statement, drops: bool) -> None:
    expects, releases = s.flag("expect_tx"), not _is_relaxed(s, "release")
    state, address, *given = s.expect(3) if expects or s.flag("noComplete") else s.expect(2, 3)
    space, barrier = locate(t, s, address)
    arrivals = t.source(given[0]) if given and not expects else t.constant(1)
    t.emit(
        form("arrive_at_barrier", space=space, strong=True, release=releases),
        (t.result(state),),
        (barrier, arrivals, t.source(given[0]) if expects else ZERO, arrivals if drops else ZERO),
    )


def _test(t: Translator, s: Statement, may_suspend: bool) -> None:
    s.flag("parity")
    acquires = not _is_relaxed(s, "acquire")
    over, address, phase, *time_limit = s.expect(3, 4) if may_suspend else s.expect(3)
    for each in time_limit:
        t.source(each)
    space, barrier = locate(t, s, address)
    test = form("test_barrier", space=space, strong=True, acquire=acquires)
    t.emit(test, (t.result(over),), (barrier, t.source(phase)))


def arrive_after_copies(t: Translator, s: Statement) -> None:
    """`cp.async.mbarrier.arrive`. Without `.noinc`, it adds the arrival that it makes."""
    s.need(("arrive",))
    counts = s.flag("noinc")
    space, barrier = locate(t, s, s.expect(1)[0])
    t.emit(form("arrive_after_copies", space=space, strong=True), (), (barrier,), counts)

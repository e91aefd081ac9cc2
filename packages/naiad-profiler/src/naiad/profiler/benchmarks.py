"""The times of kernels alone, for `naiad.testing`."""

from __future__ import annotations

from collections.abc import Callable

from naiad.profiler.errors import ProfilerError
from naiad.profiler.metrics import TIME
from naiad.profiler.recording.hub import hub
from naiad.profiler.recording.session import Session
from naiad.profiler.recording.tree import Node
from naiad.profiler.scopes import scope

_PREFIX = "__naiad_sample_"

Sample = Callable[[int, Callable[[], object]], None]


def _sample(number: int, call: Callable[[], object]) -> None:
    with scope(f"{_PREFIX}{number}"):
        call()


def kernel_times(work: Callable[[Sample], object]) -> list[float]:
    """Call `work`, and give the milliseconds of the kernels of each sample that it takes."""
    session = Session("", "shadow", "tree", None, None, None)
    if session.backend == "simulator":
        raise ProfilerError("the simulator counts, and takes no times")
    hub.open(session, numbered=False)
    try:
        work(_sample)
    finally:
        hub.close([session])
    totals: dict[int, float] = {}
    pending: list[tuple[Node, int | None]] = [(session.store(0).tree.root, None)]
    while pending:
        node, number = pending.pop()
        if number is not None and TIME in node.metrics:
            totals[number] = totals.get(number, 0) + node.metrics[TIME] / 1e6
        for name, child in node.children.items():
            pending.append(
                (child, int(name[len(_PREFIX) :]) if name.startswith(_PREFIX) else number)
            )
    if not totals:
        raise ProfilerError("the function launched no kernel; on the CPU only naiad's are seen")
    return [totals[number] for number in sorted(totals)]

"""Files what the native recorder has added up under the profiles that were active."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from naiad.profiler.metrics import BYTES, COUNT, FLOPS, TIME, split_name
from naiad.profiler.recording.devices import CPU, Device
from naiad.profiler.recording.kernels import Kernel, by_line
from naiad.profiler.recording.session import Session, Site
from naiad.profiler.recording.store import Store
from naiad.profiler.recording.trace import EVENT, Kind
from naiad.profiler.recording.tree import finite
from naiad.profiler.recording.vendors import Vendor

#: As `Event` in `native/recorder.h`.
_NATIVE_EVENT = np.dtype(
    [("site", "i4"), ("row", "i4"), ("start", "i8"), ("end", "i8"), ("lane", "i8")]
)

Recipients = Callable[[int], Sequence[tuple[Session, Store]]]


@dataclass
class _Totals:
    site: Site
    first: int
    #: For each shape: its launches, its nanoseconds, then the shape.
    rows: NDArray[np.int64]
    samples: Mapping[tuple[int, str], int]
    kernel: Kernel | None
    device: Device | None
    #: The metrics of one launch of each shape, and whether nothing in them depends on data.
    work: dict[str, NDArray[Any]] = field(default_factory=dict)
    is_exact: bool = True


def file_harvest(
    harvest: tuple[list[Any], bytes],
    kernels: Mapping[int, Kernel],
    vendor: Vendor | None,
    recipients: Recipients,
) -> None:
    sites, raw_events = harvest
    every = []
    for described, first, count, words, samples in sites:
        site = Site(*described)
        rows = np.frombuffer(words, np.int64).reshape(count, -1 if count else 2)
        kernel = kernels.get(site.kernel)
        foreign = vendor.device(site.device) if vendor and not site.is_scope else None
        every.append(
            _Totals(site, first, rows, samples, kernel, kernel.device if kernel else foreign)
        )
    _derive_work(every)

    members: dict[tuple[Session, Store], list[int]] = defaultdict(list)
    for position, totals in enumerate(every):
        for session, store in recipients(totals.site.epoch):
            _add_totals(totals, session, store)
            members[session, store].append(position)
    events = np.frombuffer(raw_events, _NATIVE_EVENT)
    for (session, store), positions in members.items():
        if not session.instruments:
            _add_events(events[np.isin(events["site"], positions)], every, session, store)


def _derive_work(every: list[_Totals]) -> None:
    """One evaluation serves all the sites of a kernel."""
    by_kernel: dict[Kernel, list[_Totals]] = defaultdict(list)
    for totals in every:
        if totals.kernel and totals.kernel.costs and len(totals.rows):
            by_kernel[totals.kernel].append(totals)
    for kernel, group in by_kernel.items():
        assert kernel.costs
        metrics, is_exact = kernel.costs.evaluate(np.concatenate([t.rows[:, 2:] for t in group]))
        start = 0
        for totals in group:
            end = start + len(totals.rows)
            totals.work = {name: values[start:end] for name, values in metrics.items()}
            totals.is_exact, start = is_exact, end


def _add_totals(totals: _Totals, session: Session, store: Store) -> None:
    site, kernel, device, tree = totals.site, totals.kernel, totals.device, store.tree
    count, nanoseconds = totals.rows[:, :2].sum(axis=0).tolist()
    path = session.path_of(site, kernel)
    if site.is_scope and not (count and (site.note or session.context == "shadow")):
        return
    node = tree.root.below(path, totals.first)
    if site.note and count and (site.is_scope or session.hook):
        tree.add_note(node, site.note, count)
    if device is None:
        return
    store.devices.add(device)
    node.metrics.update(device_type=device.type, device_id=str(device.number))
    tree.add(node, {COUNT: count, TIME: nanoseconds} if nanoseconds else {COUNT: count})
    for name, values in totals.work.items():
        total = float(values @ totals.rows[:, 0])
        node.derived[name] = node.derived.get(name, 0) + (round(total) if name == BYTES else total)
    if totals.work and node.metrics.get("work") != "guessed":
        node.metrics["work"] = "derived" if totals.is_exact else "guessed"
    if totals.samples and session.samples:
        store.add_lines(path, by_line(totals.samples, kernel))


def _add_events(native: NDArray[Any], every: list[_Totals], session: Session, store: Store) -> None:
    if store.trace.room is not None:
        native = native[: store.trace.room + 1]
    events = np.empty(len(native), EVENT)
    for name in ("start", "end", "lane"):
        events[name] = native[name]
    keys = native["site"].astype(np.int64) << 32 | native["row"]
    distinct, events["kind"] = np.unique(keys, return_inverse=True)
    kinds = [_kind(every[key >> 32], key & 0xFFFFFFFF, session) for key in distinct.tolist()]
    store.trace.add(kinds, events)


def _kind(totals: _Totals, row: int, session: Session) -> Kind:
    site, device = totals.site, totals.device
    path = session.path_of(site, totals.kernel)
    metrics = {name: totals.work[name][row].item() for name in (FLOPS, BYTES) if totals.work}
    if site.note and (site.is_scope or session.hook):
        metrics |= {split_name(name)[0]: finite(v) for name, v in json.loads(site.note).items()}
    arguments = {"call_stack": ["ROOT", *path], **({"metrics": metrics} if metrics else {})}
    if device is None:
        return Kind(site.name, "scope", CPU, "thread", arguments)
    return Kind(
        path[-1], "kernel", str(device), "thread" if device.type == CPU else "stream", arguments
    )

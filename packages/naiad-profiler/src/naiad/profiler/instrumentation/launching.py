"""Gives an instrumented launch its log, and files what the log holds afterwards."""

from __future__ import annotations

import math
import time
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from naiad import knobs
from naiad.backends.python import NO_END
from naiad.profiler import _native
from naiad.profiler.errors import ProfilerError
from naiad.profiler.instrumentation.decoding import Array, Intervals, decode
from naiad.profiler.instrumentation.layout import WORD, Header, Layout
from naiad.profiler.recording.devices import CPU, SIMULATOR
from naiad.profiler.recording.hub import hub
from naiad.profiler.recording.kernels import Kernel
from naiad.profiler.recording.session import Site
from naiad.profiler.recording.store import Path, Store
from naiad.profiler.recording.trace import EVENT, Kind

if TYPE_CHECKING:
    from naiad.profiler.recording.probes import Grid, Run

_UNBOUNDED = 0, NO_END
#: Copying one more piece from a device takes as long as this many more words.
_WORDS_A_COPY = 1 << 13
#: AMD's shared clock runs at 100 MHz.
_NANOSECONDS_A_TICK = {"HIP": 10}


@cache
def _cpu_cycle() -> float:
    """The nanoseconds in a tick of the CPU's counter."""
    before = time.monotonic_ns(), _native.cycle_counter()
    time.sleep(0.02)
    return (time.monotonic_ns() - before[0]) / (_native.cycle_counter() - before[1])


class Launcher:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.device = kernel, kernel.device
        self.layout = Layout(**kernel.metadata.log)
        self.scopes: list[Path] = list(map(tuple, kernel.metadata.scopes))
        #: The simulator's clock counts the instructions of the whole launch.
        self.unit = "ticks (count)" if self.device.type == SIMULATOR else "cycles"

    def __call__(self, grid: Grid, run: Run) -> Any:
        if hub.instrumentation != self.kernel.metadata.instrumentation_mode:
            return run([(0, *_UNBOUNDED)] * 3)
        total, units = math.prod(grid), len(self.layout.units)
        programs, room = self._divide_memory(total)
        on, number = self.device.driver, self.device.number
        size = programs * units * (len(Header) + room) * WORD
        with on.borrow_memory(size, number) as address:
            began = time.monotonic_ns()
            found = run(
                [(address, address, address + size), *((n, *_UNBOUNDED) for n in (programs, room))]
            )
            on.synchronize(number)
            headers, records = self._read(address, programs * units, room)
        if found is None:
            return None
        intervals, dropped = decode(self.layout, headers, records)
        site = Site(*found)
        with hub.lock:
            for session, store in hub.recipients(site.epoch):
                if session.instruments:
                    path = session.path_of(site, self.kernel)
                    self._add_totals(store, path, intervals, len(headers))
                    self._add_losses(store, path, dropped, total - programs)
                    self._add_events(store, path, intervals, headers, began)
        return found

    def _divide_memory(self, programs: int) -> tuple[int, int]:
        """How many programs record, and the room for each unit's records."""
        layout, size = self.layout, knobs.proton.profile_buffer_size
        words = size // WORD // len(layout.units)
        room = layout.capacity
        if layout.flushes and not layout.is_bounded:
            room = min(max(words // programs - len(Header), room), 2**31 - 1)
        if words < len(Header) + room:
            least = (len(Header) + room) * WORD * len(layout.units)
            raise ProfilerError(
                f"TRITON_PROFILE_BUFFER_SIZE is {size}, but a program of {self.kernel.name} "
                f"needs {least} bytes"
            )
        return min(programs, words // (len(Header) + room), 2**31 - 1), room

    def _read(self, address: int, units: int, room: int) -> tuple[Array, Array]:
        def fetch(into: Array, source: int) -> Array:
            self.device.driver.copy_memory(
                into.ctypes.data, source, into.nbytes, self.device.number
            )
            return into

        headers = fetch(np.empty((units, len(Header)), np.int64), address)
        address += headers.nbytes
        used = min(int(headers[:, Header.COUNT].max()), room)
        if room - used < _WORDS_A_COPY:
            return headers, fetch(np.empty((units, room), np.int64), address)
        records = np.empty((units, used), np.int64)
        for unit, row in enumerate(records if used else ()):
            fetch(row, address + unit * room * WORD)
        return headers, records

    def _add_totals(self, store: Store, path: Path, intervals: Intervals, units: int) -> None:
        now = time.monotonic_ns()
        top = store.tree.root.below(path, now)
        runs = np.bincount(intervals.scope, minlength=len(self.scopes)).tolist()
        sums = np.bincount(intervals.scope, intervals.cycles, len(self.scopes)).tolist()
        for number, (scope, count, cycles) in enumerate(zip(self.scopes, runs, sums, strict=True)):
            if count:
                metrics = {self.unit: int(cycles), f"normalized_{self.unit}": cycles / units}
                # A scope's cycles include those of the scopes inside it, so they do not add up.
                node = top.below(scope, now + number)
                store.tree.add(node, metrics | {"runs": count}, inclusive=False)

    def _add_losses(self, store: Store, path: Path, records: int, programs: int) -> None:
        node, name = store.tree.root.below(path, time.monotonic_ns()), self.kernel.name
        if records:
            larger = "TRITON_PROFILE_BUFFER_SIZE" if self.layout.flushes else "buffer_size"
            store.tree.add(node, {"dropped_records": records})
            store.losses[f"records of {name}, which need a larger {larger}"] += records
        if programs:
            store.tree.add(node, {"dropped_programs": programs})
            store.losses[f"programs of {name}, which need a larger TRITON_PROFILE_BUFFER_SIZE"] += (
                programs
            )

    def _add_events(
        self, store: Store, path: Path, intervals: Intervals, headers: Array, began: int
    ) -> None:
        if store.trace.room is not None:
            intervals = Intervals(*(each[: store.trace.room + 1] for each in intervals))
        cycle, tick = self._nanoseconds()
        times = headers[:, Header.TIME]
        starts = ((times - times.min()) * tick)[intervals.unit] + intervals.start * cycle
        events = np.empty(len(starts), EVENT)
        events["start"] = began + starts.astype(np.int64)
        events["end"] = began + (starts + intervals.cycles * cycle).astype(np.int64)
        program, slot = np.divmod(intervals.unit, len(self.layout.units))
        events["lane"] = np.array(self.layout.units)[slot] * self.layout.warps
        cores = headers[:, Header.PROCESSOR]
        if self.device.type == CPU:
            cores = np.unique(cores, return_inverse=True)[1]
        columns = np.stack([cores[intervals.unit], program, intervals.scope], axis=1)
        distinct, events["kind"] = np.unique(columns, axis=0, return_inverse=True)
        arguments = {"call_stack": ["ROOT", *path], f"ns for each of {self.unit}": cycle}
        kinds = [
            Kind(
                self.scopes[scope][-1],
                path[-1],
                f"{path[-1]} Core{core} CTA{cta}",
                "warp",
                arguments,
            )
            for core, cta, scope in distinct.tolist()
        ]
        store.trace.add(kinds, events)

    def _nanoseconds(self) -> tuple[float, float]:
        """Of one cycle, and of one tick of the clock that all processors share."""
        if self.device.type == CPU:
            return _cpu_cycle(), _cpu_cycle()
        if self.device.type == SIMULATOR:
            return 1, 1
        return 1e6 / self.device.describe()["clock_rate"], _NANOSECONDS_A_TICK.get(
            self.device.type, 1
        )

"""The open profiles, and everything in the process that follows from which of them are active.

Each set of active profiles, with their phases, is an *epoch*. The native recorder notes the epoch
of a launch, so a record finds its profiles however late a GPU delivers it.
"""

from __future__ import annotations

import atexit
import contextlib
import itertools
import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from naiad import knobs
from naiad.profiler import _native
from naiad.profiler.errors import ProfilerError, ProfileWarning, optional_module
from naiad.profiler.hooks.hook import Hook, attach
from naiad.profiler.hooks.launch import LaunchHook
from naiad.profiler.metrics import Notes
from naiad.profiler.mode import PCSampling
from naiad.profiler.recording.session import TIMELINE_EVENTS, Session
from naiad.profiler.recording.store import Store
from naiad.profiler.recording.vendors import BACKENDS, Vendor
from naiad.runtime import profiling

if TYPE_CHECKING:
    from naiad.profiler.recording.kernels import Kernel

_IDLE, _EVERY_EVENT = -1, 1 << 62
#: Microseconds. More frequent signals would leave a thread no time for its kernel.
_SHORTEST_INTERVAL = 20

_Epoch = tuple[tuple[Session, int], ...]


def _needs_vendor(session: Session) -> bool:
    return BACKENDS.get(session.backend) in ("CUDA", "HIP")


class Hub:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.sessions: dict[int, Session] = {}
        #: The profile of `naiad profile`, which the script's own do not disturb.
        self.command: Session | None = None
        #: Whether a profile is active, whether one has the hook "triton", and how one instruments.
        self.is_recording = self.is_labelling = False
        self.instrumentation = ""
        self._numbers, self._epoch_numbers = itertools.count(), itertools.count()
        self._open: list[Session] = []
        self._epochs: dict[_Epoch, int] = {}
        self._members: dict[int, _Epoch] = {}
        self._kernels: dict[int, Kernel] = {}
        self._notes = Notes()
        self._vendor: Vendor | None = None
        self._hooks: list[Hook] = []
        #: What TRITON_INSTRUMENTATION_MODE was before a profile set it.
        self._own_mode: str | None = None
        _native.connect(self.harvest, self._kernels)

    def chosen(self, number: int | None) -> list[Session]:
        """The profile of that number, or all. A script with none of its own means the command's."""
        if number in self.sessions:
            return [self.sessions[number]]
        if number is None and self.sessions:
            return list(self.sessions.values())
        if self.command and not number:
            return [self.command]
        if number is None or knobs.proton.disable:
            return []
        raise ProfilerError(f"Session has not been initialized: {number}")

    def open(self, session: Session, *, numbered: bool = True) -> int | None:
        with self.lock:
            for number, other in self.sessions.items():
                if other.path == session.path:
                    self.set_active([other], True)
                    return number
            self._check(session)
            if self.command and self.command.path == session.path:
                self.command.path += ".command"  # Or it would overwrite the script's at the end.
            if _needs_vendor(session):
                self._vendor = self._vendor or Vendor(session.backend, session.mode)
                self._vendor.check_serves(session.backend, session.mode)
            if not self._open:
                _native.lead()
                # Exit handlers run last to first, so this precedes those of what is imported now.
                atexit.register(self.close_all)
            self._open.append(session)
            self.set_active([session], True)
            if not numbered:
                return None
            self.sessions[number := next(self._numbers)] = session
            return number

    def _check(self, session: Session) -> None:
        if session.path:
            session.check_writable()
        session.check_format(session.format)
        if session.backend == "simulator" and not knobs.runtime.simulate:
            raise ProfilerError("the backend simulator needs NAIAD_SIMULATE")
        if session.instruments or (session.samples and session.backend == "cpu"):
            optional_module("elftools", "a profile of the inside of kernels")
        if isinstance(session.mode, PCSampling) and session.backend == "cpu":  # noqa: SIM102
            if session.mode.interval < _SHORTEST_INTERVAL:
                raise ValueError(
                    f"the CPU's interval is at least {_SHORTEST_INTERVAL} microseconds"
                )
        for other in self._open:
            if session.instruments and other.instruments and other.mode != session.mode:
                raise ProfilerError(f"kernels are being instrumented in another mode: {other.mode}")

    def set_active(self, sessions: Sequence[Session], is_active: bool) -> None:
        with self.lock:
            for session in sessions:
                session.is_active = is_active
            self._apply()

    def advance_phase(self, session: Session) -> int:
        with self.lock:
            session.store(session.phase)
            session.phase += 1
            self._apply()
            if session.is_periodic or not session.is_active or not self._vendor:
                self.flush()
            if session.is_periodic:
                # The last phase stays for `data.get`.
                session.write(below=session.phase - 1)
            return session.phase

    def close(self, sessions: Sequence[Session], format: str | None = None) -> None:
        """A profile that cannot be written stays open, so that it can be tried again."""
        with self.lock:
            for session in sessions:
                session.check_format(format or session.format)
            self.set_active(sessions, False)
            try:
                self.flush()
            finally:  # After a kernel's fault the GPU refuses to wait, but has earlier records.
                for session in sessions:
                    _warn_of_losses(session)
                    if session.path:
                        session.write(format or "")
                    self._remove(session)

    def _remove(self, session: Session) -> None:
        self._open.remove(session)
        self.sessions = {n: other for n, other in self.sessions.items() if other is not session}
        if self._vendor and not any(map(_needs_vendor, self._open)):
            self._vendor.stop()
            self._vendor = None
        if not self._open:
            atexit.unregister(self.close_all)
            self._clear()
        self._apply()

    def _clear(self) -> None:
        for table in (self._epochs, self._members, self._kernels):
            table.clear()
        self._notes = Notes()

    def close_all(self) -> None:
        """One that fails does not keep the others from being written."""
        with contextlib.ExitStack() as closing:
            for session in self._open:
                closing.callback(self.close, [session])

    def abandon(self) -> None:
        """The child of a fork must not write its parent's profiles, or call the parent's GPU."""
        self.lock = threading.RLock()
        if self._open:
            self._open, self.sessions, self.command, self._vendor = [], {}, None, None
            self._clear()
            self._apply()
            _native.harvest()

    # What follows from the active profiles

    def _apply(self) -> None:
        active = [session for session in self._open if session.is_active]
        key = tuple((session, session.phase) for session in active)
        if active and key not in self._epochs:
            self._epochs[key] = next(self._epoch_numbers)
            self._members[self._epochs[key]] = key
        # A GPU may still deliver events for a profile that is no longer active.
        is_traced = any(s.is_trace and not s.instruments for s in self._open)
        rooms = [session.store(session.phase).trace.room for session in self._open]
        events = _EVERY_EVENT if is_traced else (TIMELINE_EVENTS + 1) * any(rooms)
        reads_frames = any(session.context == "python" for session in active)
        _native.begin_epoch(self._epochs[key] if active else _IDLE, reads_frames, events)
        self.is_recording = bool(active)
        self.is_labelling = any(isinstance(session.hook, LaunchHook) for session in active)
        how = "labelling" if self.is_labelling else "recording" if active else ""
        if profiling.watching != how:
            profiling.watch(how)

        sampling = [s.mode for s in active if isinstance(s.mode, PCSampling) and s.backend == "cpu"]
        _native.set_sampling_interval(1000 * min((mode.interval for mode in sampling), default=0))
        self.instrumentation = next((str(s.mode) for s in active if s.instruments), "")
        self._compile_for(self.instrumentation or (PCSampling.name if sampling else ""))

        hooks = list(dict.fromkeys(session.hook for session in active if session.hook))
        before, self._hooks = self._hooks, hooks
        for hook in dict.fromkeys([*before, *hooks]):
            if (hook in before) != (hook in hooks):
                attach(hook, hook in hooks)

    def _compile_for(self, mode: str) -> None:
        settings = knobs.compilation
        if mode and self._own_mode is None:
            self._own_mode = settings.instrumentation_mode
        if self._own_mode is not None:
            settings.instrumentation_mode = mode or self._own_mode
            if not mode:
                self._own_mode = None

    # Records

    def note(self, metrics: Mapping[str, Any]) -> str:
        """Reading a tensor waits for its device, so nothing is read unless a profile is active."""
        return self._notes.of(metrics) if self.is_recording else ""

    def recipients(self, epoch: int) -> list[tuple[Session, Store]]:
        members = self._members.get(epoch, ())
        return [(s, s.store(phase)) for s, phase in members if s in self._open]

    def harvest(self) -> None:
        from naiad.profiler.recording.filing import file_harvest

        with self.lock:
            file_harvest(_native.harvest(), self._kernels, self._vendor, self.recipients)
            losses = self._vendor.take_losses() if self._vendor else {}
            for session in filter(_needs_vendor, self._open):
                session.store(session.phase).losses.update(losses)

    def flush(self) -> None:
        """Wait for the GPUs, and file all that has happened."""
        with self.lock:
            try:
                if self._vendor:
                    self._vendor.flush()
            finally:
                self.harvest()
            for session in self._open:
                session.complete_phases = session.phase


def _warn_of_losses(session: Session) -> None:
    for store in session.stores.values():
        for what, count in store.losses.items():
            warnings.warn(f"{session.file()} lacks {count} {what}", ProfileWarning, stacklevel=4)


hub = Hub()
os.register_at_fork(after_in_child=hub.abandon)

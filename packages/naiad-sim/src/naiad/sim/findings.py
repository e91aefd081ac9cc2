"""Words the engine's findings as errors and warnings at the kernel's source lines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from naiad.ir.errors import Diagnostic, OutOfBoundsError, OutOfBoundsWarning
from naiad.sim import errors
from naiad.sim._engine import Event, Finding
from naiad.sim.code import Dimensions, Executable


@dataclass(frozen=True)
class MemoryRange:
    """Host memory that a kernel may use as global memory: the storage of one argument."""

    address: int
    size: int
    name: str
    writable: bool = True
    #: The index of the parameter that points into it. By default, any whose value lies in it.
    parameter: int | None = None


@dataclass(frozen=True)
class _Wording:
    error: type[Diagnostic]
    message: str
    #: What the thread that was caught does, and what the others in the finding do.
    action: str
    other_action: str = ""
    help: str = ""


_BARRIER = "put a barrier between the two accesses"
_WAIT = "wait for the copy first; if another thread made it, put a barrier after the wait"
_WORDINGS = {
    "read_after_write": _Wording(errors.RaceError, "race on {place}", "reads", "wrote", _BARRIER),
    "write_after_read": _Wording(errors.RaceError, "race on {place}", "writes", "read", _BARRIER),
    "write_after_write": _Wording(
        errors.RaceError, "race on {place}", "writes", "wrote another value", _BARRIER
    ),
    "read_before_wait": _Wording(
        errors.MissingWaitError,
        "read of {place} while a copy to it is in flight",
        "reads",
        "started the copy",
        _WAIT,
    ),
    "write_before_wait": _Wording(
        errors.MissingWaitError,
        "write to {place} while a copy to it is in flight",
        "writes",
        "started the copy",
        _WAIT,
    ),
    "uninitialised": _Wording(
        errors.UninitialisedError, "read of {place}, which nothing has written", "reads"
    ),
    "misaligned": _Wording(
        errors.MisalignedError, "misaligned {size}-byte access to {place}", "accesses it"
    ),
    "load_out_of_bounds": _Wording(errors.AddressError, "load out of bounds at {place}", "reads"),
    "store_out_of_bounds": _Wording(
        errors.AddressError, "store out of bounds at {place}", "writes"
    ),
    "read_only": _Wording(errors.AddressError, "store to {place}, which is read-only", "writes"),
    "deadlock": _Wording(
        errors.DeadlockError,
        "deadlock",
        "waits",
        "waits",
        "all the threads that a barrier or an instruction of the warp names must reach it",
    ),
    "endless_loop": _Wording(
        errors.DeadlockError,
        "endless loop",
        "loops",
        "is",
        "release what it waits for; programs that wait for later ones need a cooperative launch",
    ),
    "divergence": _Wording(
        errors.DivergenceError,
        "the lanes that run an instruction of the warp are not those that it names",
        "is missing or not named",
    ),
    "bad_operand": _Wording(errors.KernelError, "an operand has an invalid value", "passes it"),
    "trap": _Wording(errors.KernelError, "trap", "traps"),
    "register_in_flight": _Wording(
        errors.MissingWaitError,
        "{detail} while its product is in flight",
        "touches the register",
        "started the product",
        "commit the product and wait for it first",
    ),
    "missing_product_fence": _Wording(
        errors.MissingFenceError,
        "a product starts with no fence for its registers",
        "starts it",
        "changed a register",
        "put `wgmma.fence` before the first product, and after each change to its registers",
    ),
    "missing_proxy_fence": _Wording(
        errors.MissingFenceError,
        "asynchronous use of {place} with no proxy fence since a thread wrote it",
        "starts the product or copy",
        "wrote",
        "put `fence.proxy.async` after the write, then the barrier",
    ),
    "missing_tensor_map_fence": _Wording(
        errors.MissingFenceError,
        "use of the tensor map at {place} with no fences since it was written",
        "starts the copy",
        "wrote",
        "release the map, then acquire it with `fence.proxy.tensormap`",
    ),
    "group_divergence": _Wording(
        errors.DivergenceError, "an instruction of a warp group diverges: {detail}", "runs it"
    ),
    "read_before_barrier": _Wording(
        errors.MissingWaitError,
        "read of {place} while a copy to it is in flight",
        "reads",
        "started the copy",
        "wait for the phase of the mbarrier that the copy signals",
    ),
    "early_reuse": _Wording(
        errors.EarlyReuseError,
        "write to {place} while it may still be read",
        "writes or starts a copy",
        "read it or started the work that does",
        "wait for the reader; if another thread waits, put a barrier after its wait",
    ),
    "unfinished_copy": _Wording(
        errors.MissingWaitError,
        "a copy may still use shared memory after the last thread ends",
        "started it",
        help="wait for every bulk copy before the end",
    ),
    "wrong_phase": _Wording(
        errors.BarrierError,
        "wait for the wrong phase of an mbarrier, before a read of {place}",
        "waits for a phase that was over already",
        "started the copy",
        "the parity starts at 0 and flips each time that the barrier completes",
    ),
    "phase_overrun": _Wording(
        errors.BarrierError,
        "an mbarrier is signalled before its last phase is known to be over",
        "signals it",
        "made the last arrival",
        "check the barrier's count, and wait for each phase before signalling the next",
    ),
    "endless_phase": _Wording(
        errors.BarrierError,
        "wait for an mbarrier that never completes: {detail}",
        "waits",
        "waits",
        "check the parity of the wait, and the barrier's count",
    ),
    "missed_phase": _Wording(
        errors.BarrierError,
        "a wait for an mbarrier may hang, since the next phase can end before it",
        "waits",
        "made the last arrival of the next phase",
        "let every warp that waits arrive at a barrier before the next phase is signalled",
    ),
    "byte_count": _Wording(
        errors.BarrierError, "an mbarrier {detail}", "set the count", "started a copy"
    ),
    "bad_barrier": _Wording(
        errors.BarrierError, "invalid use of an mbarrier: {detail}", "uses it", "started the copy"
    ),
    "bad_tensor_map": _Wording(errors.KernelError, "invalid tensor map: {detail}", "uses it"),
    "bad_copy": _Wording(errors.KernelError, "invalid bulk copy: {detail}", "starts it"),
}


def describe(
    finding: Finding, executable: Executable, memory: Sequence[MemoryRange], *, warning: bool
) -> Diagnostic:
    x, y, z = finding.program
    program: Dimensions = x, y, z
    location = executable.origins[finding.event.pc].location
    storage = memory[finding.range] if finding.range >= 0 else None

    def note(event: Event, action: str) -> str:
        origin = executable.origins[event.pc]
        place = f"{origin.location} ({executable.language} line {origin.line}: {origin.text})"
        return f"thread {event.thread} {action} at {place}"

    wording = _WORDINGS[finding.problem]
    notes = [note(finding.event, wording.action)]
    if storage and finding.problem.endswith("out_of_bounds"):
        kind = OutOfBoundsWarning if warning else OutOfBoundsError
        access, offset = finding.problem.split("_")[0], finding.address - storage.address
        outside = kind(location, program, storage.name, access, offset, storage.size)
        outside.notes += notes
        return outside

    if storage:
        place = f"byte {finding.address - storage.address} of `{storage.name}`"
    elif finding.space == "global":
        place = f"address {finding.address:#x}"
    else:
        place = f"byte {finding.address} of {finding.space} memory"
    notes += [note(other, wording.other_action) for other in finding.others]
    if finding.use:
        notes.append(note(finding.use, "depends on the value"))
    if warning:
        message = f"one store gives {place} different values in program {program}"
        return errors.ScatterWarning(location, message, notes, "use an atomic, or mask all but one")
    message = wording.message.format(place=place, size=finding.size, detail=finding.detail)
    if finding.detail and "{detail}" not in wording.message:
        notes.append(finding.detail)
    return wording.error(location, f"{message} in program {program}", notes, wording.help)

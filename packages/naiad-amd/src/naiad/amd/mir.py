"""LLVM's machine IR just before instructions are scheduled, for tuning their order by hand."""

from __future__ import annotations

import hashlib
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from naiad import knobs
from naiad.amd import toolkit
from naiad.amd.architectures import Architecture
from naiad.runtime.cache import write_atomically

if TYPE_CHECKING:
    from naiad.llvm.machine import Machine

_PASS = "machine-scheduler"


def fingerprint() -> object:
    """What the knobs add to the key of every kernel, so that they act on cached ones too."""
    folder = knobs.amd.swap_mir
    files = sorted(Path(folder).glob("*.mir")) if folder else []
    digests = [(path.name, hashlib.sha256(path.read_bytes()).hexdigest()) for path in files]
    return knobs.amd.dump_mir, folder, digests


def dump(machine: Machine, llir: str, path: Path) -> None:
    from naiad.llvm.guards import call_in_child

    write_atomically(str(path), call_in_child(_stop_early, machine, llir))


def _stop_early(machine: Machine, llir: str) -> bytes:
    """The option holds for the whole process, so this runs in one of its own."""
    from llvmlite import binding

    binding.set_option("naiad", f"-stop-before={_PASS}")
    return machine.to_assembly(llir).encode()


def resume(architecture: Architecture, path: Path) -> str | None:
    """The assembly of the file's instructions, in the order that it has them."""
    if not path.is_file():
        warnings.warn(f"TRITON_SWAP_MIR is set, but there is no {path}", RuntimeWarning, 1)
        return None
    target = [f"-mtriple={toolkit.TRIPLE}", f"-mcpu={architecture.name}"]
    passes = [f"-start-before={_PASS}", "-enable-misched=false", "-enable-post-misched=false"]
    text = path.read_text(encoding="utf-8-sig")
    return toolkit.run_program("llc", "swapping MIR", [*target, *passes, "-x=mir"], text).decode()

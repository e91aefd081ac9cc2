"""Assembles PTX into a cubin with NVIDIA's `ptxas`."""

from __future__ import annotations

import re
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from naiad.nvidia import toolkit
from naiad.nvidia.architectures import Architecture
from naiad.runtime.errors import PTXASError

#: The newest PTX that each release of CUDA 12 reads. Those of 13 all read 9.0.
_PTX_OF_CUDA_12 = (80, 81, 82, 83, 84, 85, 85, 86, 87, 88)
_SOURCE, _BINARY = "kernel.ptx", "kernel.cubin"
_ERRORS_SHOWN = 5
#: What a thread has at the highest occupancy, on any of the chips.
_FEWEST_REGISTERS = 40


@dataclass(frozen=True)
class Assembled:
    cubin: bytes
    registers: int
    #: The 32-bit words that a thread stores to local memory for want of registers.
    spills: int
    log: str

    @property
    def has_given_up(self) -> bool:
        """When too much would be spilled, `ptxas` aims at the highest occupancy and spills all."""
        return self.registers <= _FEWEST_REGISTERS < self.spills


def newest_ptx(architecture: Architecture) -> int:
    """The newest version of PTX that the `ptxas` for `architecture` is known to read."""
    major, minor = toolkit.release(toolkit.ptxas_for(architecture))
    return _PTX_OF_CUDA_12[minor] if major == 12 else 90


def assemble(ptx: str, architecture: Architecture, flags: Sequence[str] = ()) -> Assembled:
    path = toolkit.ptxas_for(architecture).path
    command = [path, "--verbose", f"--gpu-name={architecture.name}", *flags, _SOURCE, "-o", _BINARY]
    with tempfile.TemporaryDirectory(prefix="naiad-ptxas-") as folder:
        # Relative names keep the folder out of the cubin, which is then the same every time.
        Path(folder, _SOURCE).write_text(ptx, encoding="utf-8")
        run = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        binary = Path(folder, _BINARY)
        if run.returncode or not binary.exists():
            raise PTXASError(_explain(command, run.returncode, run.stdout, ptx))
        cubin = binary.read_bytes()
    registers = re.findall(r"Used (\d+) registers", run.stdout)
    spilt_bytes = re.findall(r"(\d+) bytes spill stores", run.stdout)
    return Assembled(
        cubin, max(map(int, registers), default=0), sum(map(int, spilt_bytes)) // 4, run.stdout
    )


def _explain(command: list[str], status: int, log: str, ptx: str) -> str:
    outcome = f"was killed: {signal.strsignal(-status)}" if status < 0 else "failed"
    lines = [f"{shlex.join(command)} {outcome}"]
    complaints = [line for line in log.splitlines() if not line.startswith("ptxas info")]
    for complaint in complaints[:_ERRORS_SHOWN]:
        lines.append(f"  {complaint}")
        if place := re.search(rf"{_SOURCE}, line (\d+)", complaint):
            lines += _quote(ptx, int(place[1]))
    lines.append(
        "help: check the kernel's inline assembly, extern_libs, maxnreg, ptx_options and "
        "PTXAS_OPTIONS, if it has any. Otherwise this is a fault in naiad or ptxas: "
        "TRITON_PTXAS_PATH chooses another ptxas, and NVPTX_ENABLE_DUMP=1 prints the PTX."
    )
    return "\n".join(lines)


def _quote(ptx: str, number: int) -> list[str]:
    """A line of PTX, and the line of the kernel that it comes from."""
    before = ptx.split("\n")[:number]
    quoted = [f"      {line.strip()}" for line in before[-1:]]
    files = dict(re.findall(r'^\s*\.file\s+(\d+)\s+"(.*)"', ptx, re.MULTILINE))
    for file, line in re.findall(r"^\s*\.loc\s+(\d+)\s+(\d+)", "\n".join(before), re.MULTILINE)[
        -1:
    ]:
        if file in files:
            quoted.append(f"      from {files[file]}:{line}")
    return quoted

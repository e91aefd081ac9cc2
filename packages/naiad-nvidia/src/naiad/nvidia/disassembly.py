"""Reads cubins with NVIDIA's `cuobjdump` and `nvdisasm`."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from pathlib import Path

from naiad.ir.errors import NaiadError
from naiad.nvidia import toolkit

_ENCODING = re.compile(r"\s*/\* 0x[0-9a-f]{16} \*/")


class DisassemblyError(NaiadError):
    """A disassembler could not read a cubin."""


def sass(cubin: bytes) -> str:
    """The machine instructions with their addresses, one on each line."""
    return _ENCODING.sub("", sass_with_encodings(cubin))


def sass_with_encodings(cubin: bytes) -> str:
    return _run("cuobjdump", ["--dump-sass"], cubin, helper="nvdisasm")


def sass_with_lines(cubin: bytes) -> str:
    """The machine instructions with labels, under the source lines that they come from."""
    return _run("nvdisasm", ["--print-code", "--print-line-info"], cubin)


def sass_with_call_chains(cubin: bytes) -> str:
    """As `sass_with_lines`, with a comment for each inlined call too, innermost first."""
    return _run("nvdisasm", ["--print-code", "--print-line-info-inline"], cubin)


def resource_usage(cubin: bytes) -> dict[str, int]:
    """What a cubin's kernel needs: "REG", and bytes of "STACK", "SHARED" and "LOCAL" memory."""
    report = _run("cuobjdump", ["--dump-resource-usage"], cubin).partition("Function")[2]
    return {name: int(amount) for name, amount in re.findall(r"\b([A-Z]+):(\d+)", report)}


def _run(name: str, flags: list[str], cubin: bytes, helper: str | None = None) -> str:
    with tempfile.TemporaryDirectory(prefix="naiad-") as folder:
        # cuobjdump hands the decoding to the program called nvdisasm in NVDISASM_PATH.
        if helper:
            Path(folder, helper).symlink_to(toolkit.program(helper).path)
        tool, file = toolkit.program(name), Path(folder, "kernel.cubin")
        file.write_bytes(cubin)
        run = subprocess.run(
            [tool.path, *flags, file],
            env={**os.environ, "NVDISASM_PATH": folder},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    if run.returncode:
        raise DisassemblyError(
            f"{tool.path} (CUDA {tool.version}) failed: {run.stderr.strip()}\nhelp: it must be at "
            f"least as new as the ptxas that made the cubin; TRITON_{name.upper()}_PATH chooses it"
        )
    return run.stdout

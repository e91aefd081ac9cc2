"""Finds a vendor's shared libraries. A name such as "libcupti.so" stands for all its versions."""

from __future__ import annotations

import os
from pathlib import Path


def loaded_copies(name: str) -> list[Path]:
    """Those in this process. PyTorch brings its own copies, and a process must not have two."""
    maps = Path("/proc/self/maps")
    lines = maps.read_bytes().splitlines() if maps.exists() else []
    paths = (
        Path(os.fsdecode(line.split(maxsplit=5)[-1])) for line in lines if name.encode() in line
    )
    return [path for path in paths if path.name.startswith(name) and path.is_file()]


def copies_in(folder: str | Path, name: str) -> list[Path]:
    """The shortest name comes first."""
    return sorted(Path(folder).glob(f"{name}*"), key=lambda path: (len(path.name), path.name))

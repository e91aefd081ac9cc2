"""Measures the disk cache and keeps it within its bound, by removing what was used longest ago.

Measuring reads every folder, so it must be rare. Writers therefore append to a tally file, whose
length counts the blocks written since the last measurement. When that reaches an eighth of the
bound, one of them prunes the cache to the other seven eighths.
"""

from __future__ import annotations

import contextlib
import math
import os
import re
from typing import NamedTuple

from naiad import knobs

#: Nothing with another name is ever removed, whatever folder the knob points to.
ENTRY_NAME = re.compile(r"[0-9a-f]{64}")

_BLOCK = 4096
_TALLY = "tally"


class Stored(NamedTuple):
    """One key's folder."""

    last_used: float
    size: int
    path: str


def cache_folder() -> str:
    """naiad's part of the cache, where Triton never looks."""
    return os.path.join(os.path.abspath(knobs.cache.dir), "naiad")


def _blocks(size: int) -> int:
    return -(-size // _BLOCK)


def list_entries() -> list[Stored]:
    """Every entry, the least recently used first. Sizes are in whole blocks, as on a disk."""
    found = []
    with contextlib.suppress(FileNotFoundError), os.scandir(cache_folder()) as folders:
        for folder in folders:
            if ENTRY_NAME.fullmatch(folder.name) and folder.is_dir(follow_symlinks=False):
                # Another process may be removing it, or another user may own it.
                with contextlib.suppress(OSError), os.scandir(folder) as files:
                    blocks = sum(_blocks(file.stat().st_size) for file in files)
                    found.append(Stored(folder.stat().st_mtime, blocks * _BLOCK, folder.path))
    return sorted(found)


def prune(size: float, used_since: float = -math.inf, keep: str = "") -> list[Stored]:
    """Remove entries until `size` bytes are left, and all last used before `used_since`."""
    import shutil

    entries = list_entries()
    total = sum(entry.size for entry in entries)
    removed = []
    for entry in entries:
        if entry.path != keep and (total > size or entry.last_used < used_since):
            shutil.rmtree(entry.path, ignore_errors=True)
            if not os.path.exists(entry.path):
                total -= entry.size
                removed.append(entry)
    return removed


def note_written(size: int, folder: str) -> None:
    """Count a file that was written to `folder`, and prune the other entries if it is time to."""
    if limit := knobs.cache.size_limit:
        path = os.path.join(cache_folder(), _TALLY)
        with contextlib.suppress(OSError), open(path, "ab", buffering=0) as tally:
            tally.write(bytes(_blocks(size)))
            if tally.tell() * _BLOCK >= limit / 8:
                tally.truncate(0)
                prune(limit * 7 / 8, keep=folder)

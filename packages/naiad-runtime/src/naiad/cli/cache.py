"""The `naiad cache` subcommand."""

import argparse
import contextlib
import math
import os
import time
from collections.abc import Sequence

from naiad import knobs
from naiad.knobs.descriptors import parse_size
from naiad.runtime.cache.size import Stored, cache_folder, list_entries, prune


def cache(arguments: list[str]) -> int:
    """Show, prune or clear the disk cache. Triton's entries in the same folder are left alone."""
    parser = argparse.ArgumentParser("naiad cache", description=cache.__doc__)
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("show", help="print the folder, its size and its bound (the default)")
    actions.add_parser("list", help="print each entry, the most recently used last")
    pruning = actions.add_parser("prune", help="remove the entries that were used longest ago")
    pruning.add_argument(
        "--size", type=size, help="what to keep, such as 200M (default: the bound)"
    )
    pruning.add_argument("--days", type=days, help="also remove all that are unused for this long")
    actions.add_parser("clear", help="remove every entry")
    chosen = parser.parse_args(arguments)
    try:
        return _act(chosen)
    except (OSError, ValueError) as error:
        parser.exit(1, f"naiad cache: {error}\n")


def size(text: str) -> int:
    return parse_size(text)


def days(text: str) -> float:
    if not float(text) >= 0:
        raise ValueError(text)
    return float(text)


def _act(chosen: argparse.Namespace) -> int:
    if chosen.action == "list":
        for entry in list_entries():
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_used))
            key = os.path.basename(entry.path)[:12]
            print(f"{key}  {when}  {_spell(entry.size):>9}  {_contents(entry)}")
        return 0
    limit = knobs.cache.size_limit
    if chosen.action == "clear":
        print(f"removed {_summary(prune(0, used_since=math.inf))}")
    elif chosen.action == "prune":
        kept = (limit or math.inf) if chosen.size is None else chosen.size
        since = -math.inf if chosen.days is None else time.time() - chosen.days * 86400
        print(f"removed {_summary(prune(kept, since))}")
    entries = list_entries()
    print(f"{cache_folder()}: {_summary(entries)}, bound {_spell(limit) if limit else 'none'}")
    if chosen.action == "clear" and entries:
        raise OSError("some entries could not be removed, or were written meanwhile")
    return 0


def _contents(entry: Stored) -> str:
    with contextlib.suppress(OSError):
        return " ".join(sorted(set(os.listdir(entry.path)) - {"lock"}))
    return ""


def _summary(entries: Sequence[Stored]) -> str:
    noun = "entry" if len(entries) == 1 else "entries"
    return f"{len(entries)} {noun}, {_spell(sum(entry.size for entry in entries))}"


def _spell(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"

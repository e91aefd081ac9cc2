"""Entries with checksums, so that a damaged one reads as absent whichever manager holds it."""

from __future__ import annotations

import hashlib
import json
import time
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from naiad import knobs
from naiad.runtime.cache.managers import CacheWarning, Release, get_cache_manager, release_nothing

_POLL_SECONDS = 0.02


class Entry(NamedTuple):
    record: Any
    files: dict[str, str | bytes]
    #: Where the manager keeps each file, by file name.
    paths: dict[str, str]


def claim_entry(key: str, seconds: float) -> Release | None:
    """Become the one process that builds `key`, waiting for up to `seconds` while another is."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            release = get_cache_manager(key).claim()
        except OSError:
            return release_nothing
        if release or time.monotonic() >= deadline:
            return release
        time.sleep(_POLL_SECONDS)


def _checksum(data: str | bytes) -> str:
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()


def store_entry(
    key: str, name: str, record: object, files: Mapping[str, str | bytes]
) -> dict[str, str]:
    """Store a JSON value and files by extension. Gives their paths, or none if it cannot."""
    listing = {ext: [_checksum(data), isinstance(data, str)] for ext, data in files.items()}
    content = {"key": key, "record": record, "files": listing}
    index = json.dumps({"checksum": _checksum(json.dumps(content)), "content": content})
    paths = {}
    try:
        manager = get_cache_manager(key)
        for ext, data in {**files, "json": index}.items():
            filename = f"{name}.{ext}"
            paths[filename] = manager.put(data, filename, binary=isinstance(data, bytes))
        manager.put_group(f"{name}.json", paths)
    except OSError as error:
        reason = error.strerror or error
        message = f"the kernel cache in {knobs.cache.dir} cannot be written ({reason})"
        warnings.warn(f"{message}; set TRITON_CACHE_DIR to another folder", CacheWarning, 1)
        return {}
    return paths


def load_entry(key: str, name: str) -> Entry | None:
    """What `store_entry` stored, or None if any of it is absent or damaged."""
    try:
        paths = get_cache_manager(key).get_group(f"{name}.json")
    except OSError:
        return None
    try:
        return _verified(key, name, paths) if paths else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _verified(key: str, name: str, paths: dict[str, str]) -> Entry | None:
    with open(paths[f"{name}.json"], "rb") as file:
        index = json.load(file)
    content = index["content"]
    if index["checksum"] != _checksum(json.dumps(content)) or content["key"] != key:
        return None
    files: dict[str, str | bytes] = {}
    for ext, (checksum, is_text) in content["files"].items():
        with open(paths[f"{name}.{ext}"], "rb") as file:
            data = file.read()
        if _checksum(data) != checksum:
            return None
        files[ext] = data.decode() if is_text else data
    return Entry(content["record"], files, paths)

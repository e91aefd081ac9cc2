"""The disk cache.

A manager only stores files. `store_entry` and `load_entry` add the checksums, so that a damaged
entry reads as absent whichever manager holds it.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from naiad import knobs
from naiad.backends import source_digest


class CacheWarning(RuntimeWarning):
    """The disk cache cannot be written, so kernels will be compiled again in the next process."""


class CacheManager(ABC):
    """Stores the files of one key. TRITON_CACHE_MANAGER names a subclass to use."""

    def __init__(self, key: str) -> None:
        self.key = key

    @abstractmethod
    def get_file(self, filename: str) -> str | None:
        """The local path of a stored file, or None."""

    @abstractmethod
    def put(self, data: str | bytes, filename: str, binary: bool = True) -> str:
        """Store a file and give its local path. `data`'s type, not `binary`, says what it is."""

    @abstractmethod
    def get_group(self, filename: str) -> dict[str, str] | None:
        """The local paths of a group's files by name, or None unless all are there."""

    @abstractmethod
    def put_group(self, filename: str, group: Mapping[str, str]) -> str:
        """Record that files which are stored already belong together."""


def _plain_name(name: str) -> str:
    if name in ("", ".", "..") or os.path.basename(name) != name:
        raise ValueError(f"a name in the cache must be a plain file name, got {name!r}")
    return name


def write_atomically(path: str, data: str | bytes) -> None:
    """Readers see the old file or the whole new one, whenever the writer dies."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    partial = f"{path}.{os.urandom(8).hex()}.partial"
    try:
        with open(partial, "xb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
        os.replace(partial, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        raise


class FileCacheManager(CacheManager):
    """Keeps each key's files in a folder under `<cache.dir>/naiad`, where Triton never looks."""

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self.cache_dir = os.path.join(os.path.abspath(knobs.cache.dir), "naiad", _plain_name(key))

    def _path(self, filename: str) -> str:
        return os.path.join(self.cache_dir, _plain_name(filename))

    def has_file(self, filename: str) -> bool:
        return os.path.isfile(self._path(filename))

    def get_file(self, filename: str) -> str | None:
        return self._path(filename) if self.has_file(filename) else None

    def put(self, data: str | bytes, filename: str, binary: bool = True) -> str:
        write_atomically(self._path(filename), data)
        return self._path(filename)

    def get_group(self, filename: str) -> dict[str, str] | None:
        try:
            with open(self._path(f"{filename}.group"), "rb") as file:
                paths = {name: self._path(name) for name in json.load(file)}
        except (OSError, ValueError, TypeError):
            return None
        return paths if all(map(os.path.isfile, paths.values())) else None

    def put_group(self, filename: str, group: Mapping[str, str]) -> str:
        return self.put(json.dumps(list(group)), f"{filename}.group")


def get_cache_manager(key: str) -> CacheManager:
    manager: CacheManager = (knobs.cache.manager_class or FileCacheManager)(key)
    return manager


def digest(*parts: object) -> str:
    """A key for values whose `repr` tells them apart."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def triton_key() -> str:
    """Changes with any edit to the part of the compiler that all backends share."""
    packages = ("ir", "language", "frontend", "compiler", "backends", "runtime")
    return source_digest(*(f"naiad.{package}" for package in packages))


class Entry(NamedTuple):
    record: Any
    files: dict[str, str | bytes]
    #: Where the manager keeps each file, by file name.
    paths: dict[str, str]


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

"""The disk cache.

A manager only stores files. `store_entry` and `load_entry` add the checksums, so that a damaged
entry reads as absent whichever manager holds it.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from naiad import knobs
from naiad.backends import source_digest
from naiad.runtime.cache_size import ENTRY_NAME, cache_folder, note_written

#: Ends a claim.
Release = Callable[[], object]

_REMOTE_CLASSES = ("RedisRemoteCacheBackend", "RemoteCacheBackend", "RemoteCacheManager")
_POLL_SECONDS = 0.02


def __getattr__(name: str) -> Any:
    """Settings name the remote classes as members of this module, as in Triton."""
    if name not in _REMOTE_CLASSES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from naiad.runtime import remote_cache

    return getattr(remote_cache, name)


def release_nothing() -> None:
    """Ends a claim that excludes nobody."""


class CacheWarning(RuntimeWarning):
    """A cache cannot be used, so kernels will be compiled again in the next process."""


class CacheManager(ABC):
    """Stores the files of one key. TRITON_CACHE_MANAGER names a subclass to use."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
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

    def claim(self) -> Release | None:
        """Become the one process that builds this key, or give None at once if another is."""
        return release_nothing


def plain_name(name: str) -> str:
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

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        super().__init__(plain_name(key))
        if override or dump:
            root = knobs.cache.dump_dir if dump else knobs.cache.override_dir
            self.cache_dir = os.path.join(os.path.abspath(root), key)
        else:
            name = key if ENTRY_NAME.fullmatch(key) else digest(key)
            self.cache_dir = os.path.join(cache_folder(), name)

    def _path(self, filename: str) -> str:
        return os.path.join(self.cache_dir, plain_name(filename))

    def has_file(self, filename: str) -> bool:
        return os.path.isfile(self._path(filename))

    def get_file(self, filename: str) -> str | None:
        return self._path(filename) if self.has_file(filename) else None

    def put(self, data: str | bytes, filename: str, binary: bool = True) -> str:
        write_atomically(self._path(filename), data)
        note_written(len(data), self.cache_dir)
        return self._path(filename)

    def get_group(self, filename: str) -> dict[str, str] | None:
        try:
            with open(self._path(f"{filename}.group"), "rb") as file:
                paths = {name: self._path(name) for name in json.load(file)}
        except (OSError, ValueError, TypeError):
            return None
        with contextlib.suppress(OSError):
            os.utime(self.cache_dir)  # Pruning goes by this time.
        return paths if all(map(os.path.isfile, paths.values())) else None

    def put_group(self, filename: str, group: Mapping[str, str]) -> str:
        return self.put(json.dumps(list(group)), f"{filename}.group")

    def claim(self) -> Release | None:
        import fcntl

        try:
            os.makedirs(self.cache_dir, exist_ok=True)
            descriptor = os.open(self._path("lock"), os.O_RDWR | os.O_CREAT, 0o666)
        except OSError:
            return release_nothing
        try:
            # The system drops the lock of a process that dies.
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(descriptor)
            # Some file systems have no locks.
            return None if isinstance(error, BlockingIOError) else release_nothing

        def release() -> None:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may share the descriptor.
            os.close(descriptor)

        return release


def get_cache_manager(key: str) -> CacheManager:
    default = FileCacheManager
    if knobs.cache.remote_manager_class:
        default = __getattr__("RemoteCacheManager")
    manager: CacheManager = (knobs.cache.manager_class or default)(key)
    return manager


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

"""Managers, each of which stores the files of one key."""

from __future__ import annotations

import contextlib
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping

from naiad import knobs
from naiad.runtime.cache.keys import digest
from naiad.runtime.cache.size import ENTRY_NAME, cache_folder, note_written

#: Ends a claim.
Release = Callable[[], object]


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


def write_atomically(path: str, data: str | bytes | Iterable[bytes]) -> None:
    """Readers see the old file or the whole new one, whenever the writer dies."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    partial = f"{path}.{os.urandom(8).hex()}.partial"
    try:
        with open(partial, "xb") as file:
            data = data.encode() if isinstance(data, str) else data
            file.writelines([data] if isinstance(data, bytes) else data)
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
    default: type[CacheManager] = FileCacheManager
    if knobs.cache.remote_manager_class:
        from naiad.runtime.cache.remote import RemoteCacheManager

        default = RemoteCacheManager
    manager: CacheManager = (knobs.cache.manager_class or default)(key)
    return manager

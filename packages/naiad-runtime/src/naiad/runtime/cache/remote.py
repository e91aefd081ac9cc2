"""A cache that machines share through a server, such as Redis.

The server is never needed. When it fails or is slow, there is one warning, the disk cache serves in
its place, and it is tried again after a pause.
"""

from __future__ import annotations

import json
import threading
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

from naiad import knobs
from naiad.runtime.cache.managers import (
    CacheManager,
    CacheWarning,
    FileCacheManager,
    Release,
    plain_name,
    release_nothing,
)

T = TypeVar("T")

_PAUSE_SECONDS = 30

#: When to try each server again that has failed and has not answered since.
_outages: dict[object, float] = {}


class RemoteCacheBackend(ABC):
    """Stores the files of one key on a server. TRITON_REMOTE_CACHE_BACKEND names a subclass.

    The methods run on another thread, under a time limit. The constructor should not connect.
    """

    def __init__(self, key: str) -> None:
        self.key = key

    @abstractmethod
    def get(self, filenames: list[str]) -> dict[str, bytes]:
        """The contents of those files that are stored."""

    @abstractmethod
    def put(self, filename: str, data: bytes) -> None: ...

    def claim(self) -> Release | None:
        """As `CacheManager.claim`, across machines."""
        return release_nothing


@cache
def _redis_client(host: str, port: int, password: str | None, timeout: float) -> Any:
    try:
        from redis import Redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry
    except ImportError as error:
        raise ImportError("the Redis cache needs `pip install redis`") from error
    return Redis(
        host,
        port,
        password=password,
        socket_timeout=timeout,
        socket_connect_timeout=timeout,
        retry=Retry(NoBackoff(), 1),  # For a connection from before a restart.
    )


class RedisRemoteCacheBackend(RemoteCacheBackend):
    """The server that `knobs.redis` describes."""

    def __init__(self, key: str) -> None:
        super().__init__(key)
        settings = knobs.redis
        self._format = settings.key_format
        try:
            names = {self._format.format(key=a, filename=b) for a in "01" for b in "01"}
        except (LookupError, ValueError):
            names = set()
        if len(names) != 4:
            raise ValueError("TRITON_REDIS_KEY_FORMAT must use {key} and {filename}, and no other")
        self._redis = _redis_client(
            settings.host, settings.port, settings.password, knobs.cache.remote_timeout
        )

    def _name(self, filename: str) -> str:
        return self._format.format(key=self.key, filename=filename)

    def get(self, filenames: list[str]) -> dict[str, bytes]:
        found = zip(filenames, self._redis.mget(list(map(self._name, filenames))), strict=True)
        return {filename: data for filename, data in found if data is not None}

    def put(self, filename: str, data: bytes) -> None:
        self._redis.set(self._name(filename), data)

    def claim(self) -> Release | None:
        from redis.exceptions import LockError

        # The claim of a process that dies lapses when the others would stop waiting for it.
        lease = max(knobs.cache.wait, 1)
        lock = self._redis.lock(self._name("lock"), timeout=lease, thread_local=False)

        def release() -> None:
            try:
                lock.release()
            except LockError:
                return  # It has lapsed.

        return release if lock.acquire(blocking=False) else None


def _within(seconds: float, call: Callable[[], T]) -> T:
    """A socket's timeout bounds neither a name lookup nor an answer that trickles in."""
    from concurrent.futures import Future

    answer: Future[T] = Future()

    def run() -> None:
        try:
            answer.set_result(call())
        except Exception as error:  # noqa: BLE001 - the caller raises it
            answer.set_exception(error)

    threading.Thread(target=run, name="naiad remote cache", daemon=True).start()
    return answer.result(max(seconds, 0))


class _Unavailable(Exception):
    pass


class RemoteCacheManager(CacheManager):
    """Keeps files on the server of `knobs.cache.remote_manager_class`, with copies on disk."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        super().__init__(key)
        backend_class = knobs.cache.remote_manager_class
        if backend_class is None:
            raise ValueError("RemoteCacheManager needs TRITON_REMOTE_CACHE_BACKEND to be set")
        self._backend_class = backend_class
        self._backend: Any = None
        self._server = backend_class, knobs.redis.host, knobs.redis.port
        self._local = FileCacheManager(key, override, dump)
        self._is_local = override or dump
        self._seconds_left = knobs.cache.remote_timeout

    def _ask(self, request: Callable[[Any], T]) -> T:
        if self._is_local or time.monotonic() < _outages.get(self._server, 0):
            raise _Unavailable
        try:
            if self._backend is None:
                self._backend = self._backend_class(self.key)
            start = time.monotonic()
            answer = _within(self._seconds_left, lambda: request(self._backend))
            self._seconds_left -= time.monotonic() - start
        except Exception as error:
            self._note_outage(error)
            raise _Unavailable from error
        return answer

    def _note_outage(self, error: Exception) -> None:
        is_new = self._server not in _outages
        _outages[self._server] = time.monotonic() + _PAUSE_SECONDS
        if is_new:
            reason = str(error) or f"no answer in {knobs.cache.remote_timeout:g} s"
            message = f"the remote cache is unavailable, so the disk cache serves alone: {reason}"
            warnings.warn(message, CacheWarning, 1)

    def _fetch(self, filenames: list[str]) -> dict[str, str] | None:
        """Copy files to the disk, if the server has them all."""
        found = self._ask(lambda backend: backend.get(filenames))
        if any(found.get(filename) is None for filename in filenames):
            return None
        return {filename: self._local.put(found[filename], filename) for filename in filenames}

    def _send(self, filename: str, data: str | bytes) -> bool:
        content = data.encode() if isinstance(data, str) else data
        try:
            self._ask(lambda backend: backend.put(filename, content))
        except _Unavailable:
            return False
        return True

    def get_file(self, filename: str) -> str | None:
        try:
            return (self._fetch([plain_name(filename)]) or {}).get(filename)
        except _Unavailable:
            return self._local.get_file(filename)

    def put(self, data: str | bytes, filename: str, binary: bool = True) -> str:
        self._send(plain_name(filename), data)
        return self._local.put(data, filename)

    def get_group(self, filename: str) -> dict[str, str] | None:
        listing = f"{filename}.group"
        try:
            text = self._ask(lambda backend: backend.get([listing])).get(listing)
            paths = self._fetch([plain_name(name) for name in json.loads(text)])
        except _Unavailable:
            return self._local.get_group(filename)
        except (ValueError, TypeError):
            return None  # The listing is absent or damaged.
        if paths:
            self._local.put_group(filename, paths)
            _outages.pop(self._server, None)
        return paths

    def put_group(self, filename: str, group: Mapping[str, str]) -> str:
        # Only a whole entry ends an outage: a server that is full or slow answers some requests.
        if self._send(f"{filename}.group", json.dumps(list(group))):
            _outages.pop(self._server, None)
        return self._local.put_group(filename, group)

    def claim(self) -> Release | None:
        if not issubclass(self._backend_class, RemoteCacheBackend) or (
            self._backend_class.claim is RemoteCacheBackend.claim
        ):
            return self._local.claim()
        try:
            release = self._ask(lambda backend: backend.claim())
        except _Unavailable:
            return self._local.claim()

        def release_in_time() -> None:
            try:
                self._ask(lambda _: release())
            except _Unavailable:
                return  # It will lapse.

        return None if release is None else release_in_time

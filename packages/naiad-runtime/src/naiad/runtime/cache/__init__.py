"""The cache of compiled kernels and tuning results, on disk and on a server."""

from typing import TYPE_CHECKING

from naiad import knobs  # PyTorch imports it from here.
from naiad.runtime.cache.entries import Entry, claim_entry, load_entry, store_entry
from naiad.runtime.cache.keys import digest, file_digest, triton_key
from naiad.runtime.cache.managers import (
    CacheManager,
    CacheWarning,
    FileCacheManager,
    Release,
    get_cache_manager,
    release_nothing,
    write_atomically,
)
from naiad.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from naiad.runtime.cache.remote import (
        RedisRemoteCacheBackend,
        RemoteCacheBackend,
        RemoteCacheManager,
    )

__all__ = [
    "CacheManager",
    "CacheWarning",
    "Entry",
    "FileCacheManager",
    "RedisRemoteCacheBackend",
    "Release",
    "RemoteCacheBackend",
    "RemoteCacheManager",
    "claim_entry",
    "digest",
    "file_digest",
    "get_cache_manager",
    "knobs",
    "load_entry",
    "release_nothing",
    "store_entry",
    "triton_key",
    "write_atomically",
]

__getattr__ = lazy_names(
    __name__, {"remote": "RedisRemoteCacheBackend RemoteCacheBackend RemoteCacheManager"}
)

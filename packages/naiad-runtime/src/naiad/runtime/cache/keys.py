"""What the cache's keys are made of."""

from __future__ import annotations

import hashlib

from naiad.backends import source_digest


def digest(*parts: object) -> str:
    """A key for values whose `repr` tells them apart."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def triton_key() -> str:
    """Changes with any edit to the part of the compiler that all backends share."""
    packages = ("ir", "language", "frontend", "compiler", "backends", "runtime")
    return source_digest(*(f"naiad.{package}" for package in packages))


def file_digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

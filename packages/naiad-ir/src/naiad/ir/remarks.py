"""What a compiler says about its choices, for `naiad explain`. With no listener, nothing is kept."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from naiad.ir.core import Op
from naiad.ir.location import Location


class Remark(NamedTuple):
    location: Location
    text: str
    #: Whether the text gives the reason why a fast path was not taken.
    missed: bool


_heard: ContextVar[list[Remark] | None] = ContextVar("naiad.ir.remarks", default=None)


@contextmanager
def listening() -> Iterator[list[Remark]]:
    """Collect the remarks of what this thread compiles. A cached kernel makes none."""
    remarks: list[Remark] = []
    token = _heard.set(remarks)
    try:
        yield remarks
    finally:
        _heard.reset(token)


def are_wanted() -> bool:
    return _heard.get() is not None


def remark(op: Op, text: str, missed: bool = True) -> None:
    """Say why `op` misses a fast path, as in "no pipeline: the loop stores to this tensor"."""
    if (remarks := _heard.get()) is not None:
        remarks.append(Remark(op.location, text, missed))


def describe(op: Op, text: str) -> None:
    """Say how `op` is compiled."""
    remark(op, text, missed=False)

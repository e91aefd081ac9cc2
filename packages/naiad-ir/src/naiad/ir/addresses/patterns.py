"""What is known while compiling about the values of an integer or pointer tile.

Each fact is about *runs*: the stretches along one axis that start at a multiple of their length,
which is a power of two. The last run of an axis may be cut short. Arithmetic wraps, so a contiguous
run may pass from the greatest value of its type to the least.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from naiad.ir.types import Element, Number, Pointer, Type

#: The greatest divisor that is tracked.
LARGEST_DIVISOR = 1 << 30


class Runs(NamedTuple):
    """The facts about one axis."""

    #: In runs of this length each value is one more than the last; for pointers, one element more.
    contiguous: int = 1
    #: In runs of this length all values are equal.
    constant: int = 1
    #: A power of two that divides the first value of each contiguous run; for pointers, in bytes.
    divisor: int = 1
    #: A guess, good only for speed: runs of this length are contiguous but for wraps and clamps.
    nearby: int = 1


class Pattern(NamedTuple):
    """The facts about a value. A scalar counts as one axis of size 1."""

    element: Element
    axes: tuple[Runs, ...]
    low: int
    high: int

    @property
    def known(self) -> int | None:
        """The value of every element, if it is known."""
        return self.low if self.low == self.high else None

    def divisor(self, axis: int, step: int = 1) -> int:
        """A power of two that divides every `step`-th value along an axis."""
        runs = self.axes[axis]
        if step >= runs.contiguous:
            return runs.divisor
        unit = self.element.pointee.bytes if isinstance(self.element, Pointer) else 1
        return min(runs.divisor, step * unit)

    @property
    def common_divisor(self) -> int:
        """A power of two that divides every value."""
        return max(self.divisor(axis) for axis in range(len(self.axes)))

    def aligned(self, axis: int) -> int:
        """The length of runs that are contiguous and start at a multiple of it, so cannot wrap."""
        runs = self.axes[axis]
        unit = self.element.pointee.bytes if isinstance(self.element, Pointer) else 1
        return max(min(runs.contiguous, runs.divisor // unit), 1)

    def unwrapped(self, axis: int) -> int:
        """The length of runs that are contiguous without wrapping."""
        may_wrap = (self.low, self.high) == limits(self.element)
        return self.aligned(axis) if may_wrap else self.axes[axis].contiguous

    def shortened(self, axis: int, length: int) -> Runs:
        """The facts about an axis, for contiguous runs of at most `length`."""
        runs = self.axes[axis]
        length = min(length, runs.contiguous)
        return Runs(length, runs.constant, self.divisor(axis, length), runs.nearby)


def limits(element: Element) -> tuple[int, int]:
    """The least and the greatest value of an integer type, or of an address."""
    return (element.lowest, element.highest) if isinstance(element, Number) else (0, 2**64 - 1)


def power_dividing(number: int) -> int:
    return min(number & -number or LARGEST_DIVISOR, LARGEST_DIVISOR)


def pattern(element: Element, axes: Iterable[Runs], bounds: Iterable[int] = ()) -> Pattern:
    """Facts for values that lie among `bounds` before they wrap into `element`."""
    least, greatest = limits(element)
    ends = list(bounds)
    if ends and least <= min(ends) and max(ends) <= greatest:
        least, greatest = min(ends), max(ends)
    # A run that is aligned to no more than half the type's range holds values of one sign.
    cap = min(1 << element.bits - 1, LARGEST_DIVISOR)
    capped = [runs if runs.divisor <= cap else runs._replace(divisor=cap) for runs in axes]
    return Pattern(element, tuple(capped), least, greatest)


def unknown(type: Type) -> Pattern:
    return Pattern(type.element, (Runs(),) * (len(type.shape) or 1), *limits(type.element))


def either(first: Pattern, second: Pattern, switches: Iterable[int] = ()) -> Pattern:
    """Facts that hold for both. `switches` says in how short runs each axis may mix the two."""
    lengths = list(switches) or [LARGEST_DIVISOR] * len(first.axes)
    axes = []
    for axis, (a, b, length) in enumerate(zip(first.axes, second.axes, lengths, strict=True)):
        contiguous = min(a.contiguous, b.contiguous, length)
        divisor = min(first.divisor(axis, contiguous), second.divisor(axis, contiguous))
        constant = min(a.constant, b.constant, length)
        axes.append(Runs(contiguous, constant, divisor, max(a.nearby, b.nearby)))
    low, high = min(first.low, second.low), max(first.high, second.high)
    return Pattern(first.element, tuple(axes), low, high)

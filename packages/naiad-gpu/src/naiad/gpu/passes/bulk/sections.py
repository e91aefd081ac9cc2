"""Sees an access as a section of a strided array, which is what a bulk copy moves.

Descriptors and block pointers say so themselves. For a tile of pointers the address analysis gives
strides and limits, from which an array is made up that has the same addresses and bounds.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from naiad.gpu import ops as gpu
from naiad.gpu.passes.bulk.sums import is_polynomial, regrouped, sources
from naiad.gpu.passes.sampling import sample
from naiad.gpu.recipes import monomial_of
from naiad.ir import Builder, Function, Number, Shape, Value, ops
from naiad.ir.addresses import Patterns, View, find_box
from naiad.ir.addresses.boxes import LARGEST_STRIDE, Box, Everywhere, Limit, OneQuotient, Within
from naiad.ir.addresses.strides import Stride, Strides, known_stride
from naiad.ir.addresses.views import long_axes
from naiad.ir.idioms import against, like, with_number
from naiad.ir.types import i32, i64, u64


class Axis(NamedTuple):
    """All are `i64`, and the stride counts bytes."""

    of_tile: int
    size: Value
    stride: Value
    start: Value


@dataclass
class Section:
    #: The array begins `shift` bytes from `base`.
    base: Value
    shift: Value
    #: Innermost first.
    axes: list[Axis] = field(default_factory=list)
    #: The section is the access only if all of these hold.
    guards: list[Value] = field(default_factory=list)
    #: Unless all of these hold, every lane is masked.
    conditions: list[Value] = field(default_factory=list)
    #: Whether the mask also leaves out what lies before the array.
    is_bounded_below: bool = False


class Tests:
    """Builds tests of scalars, except those whose outcome is known."""

    def __init__(self, b: Builder, patterns: Patterns) -> None:
        self.b, self.patterns = b, patterns

    def between(self, value: Value, low: int, high: int) -> list[Value]:
        b, known = self.b, self.patterns[value]
        if low <= known.low and known.high <= high:
            return []
        distance = b.cast(with_number(b, "sub", value, low), u64)
        return [against(b, "le", distance, high - low)]

    def multiple(self, value: Value, factor: int) -> list[Value]:
        if self.patterns[value].common_divisor >= factor:
            return []
        return [against(self.b, "eq", with_number(self.b, "and", value, factor - 1), 0)]


def marked_section(tests: Tests, access: gpu.Spread, mark: ops.Block) -> Section:
    b, shape = tests.b, mark.result.shape
    inner = len(shape) - 1 if mark.is_descriptor else access.axis
    section = Section(mark.base, b.constant(0, i64), is_bounded_below=True)
    section.guards += tests.between(b.cast(mark.strides[inner], i64), 1, 1)
    for axis in _innermost_first(range(len(shape)), inner):
        stride = with_number(b, "mul", b.cast(mark.strides[axis], i64), access.element_bytes)
        size, start = b.cast(mark.sizes[axis], i64), b.cast(mark.starts[axis], i64)
        if axis not in mark.checked:
            section.shift = b.binary("add", section.shift, b.binary("mul", start, stride))
            size, start = b.constant(shape[axis], i64), b.constant(0, i64)
        if axis in mark.checked or shape[axis] > 1:
            section.axes.append(Axis(axis, size, stride, start))
    return section


def _innermost_first(axes: range | list[int], inner: int) -> list[int]:
    return [inner, *(axis for axis in reversed(axes) if axis != inner)]


def plain_pointer(access: gpu.Spread) -> Value:
    """The pointers as they were written, without the twin that a guard chooses."""
    choice = access.pointer.producer
    return choice.if_false if access.guarded and type(choice) is ops.Select else access.pointer


def box_of_load(load: gpu.Load) -> Box | None:
    return find_box(plain_pointer(load), load.mask, tuple(long_axes(load.pointer.shape)))


def edge_tiles(box: Box) -> list[Value]:
    """The tiles that say whether indices wrap or are clamped, as they do at an array's edge."""
    views: list[View] = []
    for guard in box.guards:
        if type(guard) is OneQuotient:
            views += guard.dividend, guard.divisor
        elif type(guard) is Everywhere:
            views += [*guard.conditions, *(end for limit in guard.limits for end in limit[:2])]
    return [view.value for view in views]


def edge_tests(tests: Tests, box: Box, shape: Shape) -> list[Value]:
    """Whether they do not, provided that nothing overflows."""
    b, found = tests.b, []
    for guard in box.guards:
        if type(guard) is OneQuotient:
            narrow = [_at_corner(b, view) for view in (guard.dividend, guard.divisor)]
            first, divisor = (b.cast(each, i64) for each in narrow)
            reach, steps_are_small = _reach(tests, guard.strides, shape)
            last = b.binary("add", b.cast(b.binary("rem", *narrow), i64), reach)
            found += [against(b, "ge", first, 0), b.compare("lt", last, divisor), *steps_are_small]
            found.append(against(b, "gt", divisor, 0))
        elif type(guard) is Everywhere:
            found += (_at_corner(b, condition) for condition in guard.conditions)
            for limit in guard.limits:
                worst = max(limit.slope * (shape[limit.axis] - 1), 0)
                found.append(against(b, "gt", _room(b, limit), worst))
    return found


def _room(b: Builder, limit: Limit) -> Value:
    """The limit holds where `slope * index` is less than this."""
    ends = (b.cast(_at_corner(b, end), i64) for end in (limit.greater, limit.lesser))
    return with_number(b, "add", b.binary("sub", *ends), limit.slack)


def found_section(
    tests: Tests, load: gpu.Load, function: Function, loop: ops.For
) -> Section | None:
    """The section of a computable load in `loop`."""
    b, shape, box = tests.b, load.pointer.shape, box_of_load(load)
    if not box or known_stride(box.strides.get(load.axis, ())) != load.element_bytes:
        return None
    bounds = [limit for limit in box.limits if not _always_holds(limit, tests.patterns)]
    limits = {limit.axis: limit for limit in bounds if limit.slope == 1}
    if len(limits) < len(bounds):
        return None
    section = Section(_at_corner(b, View.of(plain_pointer(load))), b.constant(0, i64))
    moving = sources(section.base, is_polynomial)
    if not moving.isdisjoint(loop.body.arguments):
        moving.update(loop.body.arguments)
    section.conditions += (_at_corner(b, condition) for condition in box.conditions)
    for axis in _innermost_first(long_axes(shape), load.axis):
        stride = _evaluated(b, box.strides.get(axis, ()))
        size, start = b.constant(shape[axis], i64), b.constant(0, i64)
        if limit := limits.get(axis):
            live = _room(b, limit)
            found = _size_behind(b, live, function, moving)
            if found is None:
                return None
            size, start = found, regrouped(b, b.binary("sub", found, live), ())
            section.shift = b.binary("sub", section.shift, b.binary("mul", start, stride))
        section.axes.append(Axis(axis, size, stride, start))
    section.guards += edge_tests(tests, box, shape)
    for guard in box.guards:
        if type(guard) is Within:
            section.guards += _does_not_wrap(tests, guard, shape)
    return section


def _always_holds(limit: Limit, patterns: Patterns) -> bool:
    return patterns[limit.lesser.value].high - patterns[limit.greater.value].low < limit.slack


def _at_corner(b: Builder, view: View) -> Value:
    value = view.value
    return sample(b, value, [b.constant(0, i32)] * len(value.shape)) if value.shape else value


def _evaluated(b: Builder, stride: Stride) -> Value:
    total = b.constant(0, i64)
    for coefficient, factors in stride:
        term = b.constant(coefficient, i64)
        for factor in factors:
            term = b.binary("mul", term, b.cast(_at_corner(b, factor), i64))
        total = b.binary("add", total, term)
    return total


def _terms(value: Value, sign: int = 1) -> Iterator[tuple[int, Value]]:
    match value.producer:
        case ops.Binary(kind="add" | "sub" as kind, lhs=lhs, rhs=rhs):
            yield from _terms(lhs, sign)
            yield from _terms(rhs, sign if kind == "add" else -sign)
        case ops.Cast(source=source) if source.element.is_integer:
            yield from _terms(source, sign)
        case _:
            yield sign, value


def _size_behind(b: Builder, live: Value, function: Function, moving: set[Value]) -> Value | None:
    """The array's size, if `live` is one that a launch knows less a position of the pointers.

    Any size gives the right result. With another kind of position, the array would often begin
    before its argument, and every copy would take the slow path.
    """
    sizes, constant = [], 0
    for sign, term in _terms(live):
        if type(term.producer) is ops.Constant:
            constant += sign * int(term.producer.value)
        elif sign > 0:
            sizes.append(term)
        elif not sources(term, is_polynomial) <= moving:
            return None
    if not sizes:
        return b.constant(constant, i64) if constant > 0 else None
    is_known = len(sizes) == 1 and constant <= 0 and monomial_of(sizes[0], function)
    return b.cast(sizes[0], i64) if is_known else None


def _does_not_wrap(tests: Tests, guard: Within, shape: Shape) -> list[Value]:
    b, tile = tests.b, guard.tile.value
    known, axes = tests.patterns[tile], long_axes(tile.shape)
    assert isinstance(tile.element, Number)
    is_narrower = (known.low, known.high) != (tile.element.lowest, tile.element.highest)
    if is_narrower and guard.low <= known.low and known.high <= guard.high:
        return []
    is_ramp = len(axes) == 1 and known.unwrapped(axes[0]) >= tile.type.size
    if is_ramp and tile.element.bits < 64:
        return []
    first = b.cast(_at_corner(b, guard.tile), i64)
    reach, found = _reach(tests, guard.strides, shape)
    fits = b.compare("le", first, b.binary("sub", like(b, first, guard.high), reach))
    return [*tests.between(first, guard.low, guard.high), *found, fits]


def _reach(tests: Tests, strides: Strides, shape: Shape) -> tuple[Value, list[Value]]:
    """How far a tile rises from its corner, and the tests that it only rises, and not too fast."""
    b, found = tests.b, []
    reach = b.constant(0, i64)
    for axis, stride in strides.items():
        step = _evaluated(b, stride)
        found += tests.between(step, 0, LARGEST_STRIDE)
        reach = b.binary("add", reach, with_number(b, "mul", step, shape[axis] - 1))
    return reach, found

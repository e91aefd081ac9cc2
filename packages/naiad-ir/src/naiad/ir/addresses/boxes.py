"""Sees an access as a box: addresses that are linear in the index, and a live range on each axis.

Some axes of the access are *free*, and the index along the others is held fixed. With all axes
free the box is the whole tile. With only the last one free it is a row, and loaded row indices and
causal masks are then merely uniform values.

A tile is *linear* if, modulo the width of its type,

    tile[index] = tile[corner] + sum(stride[axis] * index[axis] for axis in free)

where the corner is at zero on every free axis. The corner needs no analysis, since a backend just
evaluates the tile there. `+`, `-` and `*` keep this congruence even when they wrap. Extending,
comparing and dividing do not, so they add *guards*: conditions that a backend tests once for each
box, or proves. A box means nothing unless all its guards hold.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from naiad.ir import ops
from naiad.ir.addresses.strides import Strides, Term, added, known_stride, scaled
from naiad.ir.addresses.views import View
from naiad.ir.core import Value
from naiad.ir.types import Number, Pointer, i1

#: Guards keep values within this magnitude, so that sums and differences fit 64 bits.
LARGEST_VALUE = 1 << 61
#: A backend must also test that no stride of a guard or a box exceeds this magnitude.
LARGEST_STRIDE = 1 << 39
# Deeper expressions count as opaque, which bounds the recursion.
_DEEPEST = 100
# Products of sums, and masks that select by each other, would otherwise grow exponentially.
_MOST_TERMS, _MOST_CHOICES = 64, 32


class Within(NamedTuple):
    """Guard: the linear form of `tile`, computed without wrapping, stays from `low` to `high`."""

    tile: View
    strides: Strides
    low: int
    high: int


class OneQuotient(NamedTuple):
    """Guard: along the axes of `strides`, `dividend` has one quotient by a positive `divisor`.

    It is not negative there either. Along other axes it rises by multiples of the divisor.
    """

    dividend: View
    strides: Strides
    divisor: View


class Limit(NamedTuple):
    """The lanes where `lesser[corner] - greater[corner] + slope * index[axis] < slack`."""

    lesser: View
    greater: View
    axis: int
    slope: int
    slack: int


class Everywhere(NamedTuple):
    """Guard: every lane of the box is inside `limits`, and each of `conditions` is true."""

    limits: list[Limit]
    conditions: list[View]


Guard = Within | OneQuotient | Everywhere


@dataclass
class Box:
    """The lanes inside all `limits` are live, provided that all `conditions` are true."""

    free: tuple[int, ...]
    #: In bytes, from the pointer at the corner.
    strides: Strides = field(default_factory=dict)
    limits: list[Limit] = field(default_factory=list)
    conditions: list[View] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    #: Every tile that a backend may have to evaluate at the corner.
    sampled: list[Value] = field(default_factory=list)


class _Irregular(Exception):
    """The access is no box over these axes."""


def find_box(pointer: Value | None, mask: Value | None, free: tuple[int, ...]) -> Box | None:
    """The box over the `free` axes, or None. A mask can be examined without a pointer."""
    box = Box(free)
    finder = _Finder(box)
    try:
        if pointer:
            box.strides = finder.linear(finder.sample(View.of(pointer)))
        if mask:
            finder.conjunction(View.of(mask), box.limits, box.conditions)
    except _Irregular:
        return None
    return box


def slope_along(tile: Value, axis: int) -> int | None:
    """The constant step of an integer or pointer tile along an axis, under guards that are not kept."""
    try:
        return known_stride(_Finder(Box((axis,))).linear(View.of(tile)).get(axis, ()))
    except _Irregular:
        return None


class _Finder:
    def __init__(self, box: Box) -> None:
        self.box = box
        self.known: dict[View, Strides | None] = {}
        self.guarded: set[View] = set()
        self.depth = self.choices = 0

    def sample(self, view: View) -> View:
        view = view.underlying()
        self.box.sampled.append(view.value)
        return view

    def linear(self, view: View) -> Strides:
        view = view.underlying()
        if not any(axis in self.box.free for axis in view.axes):
            return {}
        if view not in self.known:
            self.known[view] = None
            self.depth += 1
            try:
                self.known[view] = self.derive(view) if self.depth < _DEEPEST else None
            finally:
                self.depth -= 1
        strides = self.known[view]
        if strides is None or any(len(stride) > _MOST_TERMS for stride in strides.values()):
            raise _Irregular
        return strides

    def exact(self, view: View) -> Strides:
        """The strides of an integer tile, under a guard that it does not wrap inside the box."""
        view = view.underlying()
        element, strides = view.value.element, self.linear(view)
        if not isinstance(element, Number) or not element.is_integer or (strides and element is i1):
            raise _Irregular
        proven = type(view.value.producer) is ops.Iota or not (strides or element.bits == 64)
        if not proven and view not in self.guarded:
            self.guarded.add(view)
            low, high = max(element.lowest, -LARGEST_VALUE), min(element.highest, LARGEST_VALUE)
            self.box.guards.append(Within(self.sample(view), strides, low, high))
        return strides

    def extended(self, view: View, bits: int) -> Strides:
        """The strides after a conversion to `bits` bits."""
        strides = self.linear(view)
        return self.exact(view) if strides and view.value.element.bits < bits else strides

    def factor(self, view: View) -> Term:
        constant = view.underlying().value.producer
        if type(constant) is ops.Constant:
            return Term(int(constant.value))
        return Term(1, (self.sample(view),))

    def derive(self, view: View) -> Strides:
        op, at = view.value.producer, view.beside
        whole = not view.value.element.is_float
        match op:
            case ops.Iota():
                assert view.axes[0] is not None
                return {view.axes[0]: (Term(1),)}
            case ops.AddPointer(pointer=pointer, offset=offset):
                assert isinstance(pointer.element, Pointer)
                step = Term(pointer.element.pointee.bytes)
                return added(self.linear(at(pointer)), scaled(self.extended(at(offset), 64), step))
            case ops.Bitcast(source=source) if whole and not source.element.is_float:
                return self.linear(at(source))
            case ops.Cast(source=source, to=to) if whole and source.element.is_integer:
                if to is not i1:
                    return self.extended(at(source), to.bits)
            case ops.Unary(kind="neg", source=source) if whole:
                return scaled(self.linear(at(source)), Term(-1))
            case ops.Binary(kind=kind, lhs=lhs, rhs=rhs) if whole:
                return self.derive_binary(kind, at(lhs), at(rhs))
            case ops.Select(condition=condition, if_true=if_true, if_false=if_false):
                # `where(i < n, i, 0)` clamps indices, and does nothing away from the edge.
                chosen = Everywhere([], [])
                self.conjunction(at(condition), *chosen)
                if chosen.limits or self.linear(at(if_true)) != self.linear(at(if_false)):
                    self.box.guards.append(chosen)
                return self.linear(at(if_true))
            case ops.Load(pointer=pointer, mask=mask, other=other, volatile=False):
                # `load(rows + i // n)` gives one index for a whole run.
                if not any(self.linear(at(operand)) for operand in (pointer, other) if operand):
                    live = Everywhere([], [])
                    if mask:
                        self.conjunction(at(mask), *live)
                    if live.limits:
                        self.box.guards.append(live)
                    return {}
        pure = isinstance(op, ops.Elementwise) and not op.effects
        if op and pure and not any(self.linear(at(operand)) for operand in op.operands):
            return {}
        raise _Irregular

    def derive_binary(self, kind: ops.BinaryKind, lhs: View, rhs: View) -> Strides:
        left, right = self.linear(lhs), self.linear(rhs)
        if not left and not right:
            return {}
        if kind in ("add", "sub"):
            return added(left, scaled(right, Term(1 if kind == "add" else -1)))
        if kind in ("mul", "min", "max") and not left:
            lhs, rhs, left, right = rhs, lhs, right, left
        if right:
            raise _Irregular
        if kind == "mul":
            return scaled(left, self.factor(rhs))
        if kind == "shl":
            amount, unknown = self.factor(rhs)
            if not unknown and 0 <= amount < lhs.value.element.bits:
                return scaled(left, Term(1 << amount))
        if kind in ("div", "rem"):
            return self.divided(kind, lhs, rhs)
        if kind in ("min", "max"):
            unclamped = Everywhere([], [])
            self.compare("le" if kind == "min" else "ge", lhs, rhs, unclamped.limits)
            self.box.guards.append(unclamped)
            return left
        raise _Irregular

    def divided(self, kind: ops.BinaryKind, lhs: View, rhs: View) -> Strides:
        """A step by a multiple of the divisor moves the quotient, and any other the remainder."""
        self.exact(rhs)
        divisor, unknown = self.factor(rhs)
        quotient: Strides = {}
        remainder: Strides = {}
        for axis, stride in self.exact(lhs).items():
            step = known_stride(stride) or 0
            if not unknown and 0 < divisor <= step and step % divisor == 0:
                quotient[axis] = (Term(step // divisor),)
            else:
                remainder[axis] = stride
        self.box.guards.append(OneQuotient(self.sample(lhs), remainder, self.sample(rhs)))
        return remainder if kind == "rem" else quotient

    def conjunction(self, mask: View, limits: list[Limit], conditions: list[View]) -> None:
        pending, seen = [mask], set()
        while pending:
            view = pending.pop().underlying()
            if view in seen:
                continue
            seen.add(view)
            match view.value.producer:
                case _ if not any(axis in self.box.free for axis in view.axes):
                    conditions.append(self.sample(view))
                case ops.Binary(kind="and" | "mul" | "min", lhs=lhs, rhs=rhs):
                    pending += [view.beside(lhs), view.beside(rhs)]
                case ops.Select(condition=condition, if_true=if_true):
                    self.choices += 1
                    if self.choices > _MOST_CHOICES:
                        raise _Irregular
                    chosen = Everywhere([], [])
                    self.conjunction(view.beside(condition), *chosen)
                    self.box.guards.append(chosen)
                    pending.append(view.beside(if_true))
                case ops.Compare(
                    predicate="lt" | "le" | "gt" | "ge" as order, lhs=lhs, rhs=rhs
                ) if lhs.element.is_integer:
                    if not self.compare(order, view.beside(lhs), view.beside(rhs), limits):
                        conditions.append(self.sample(view))
                case _:
                    if self.linear(view):
                        raise _Irregular
                    conditions.append(self.sample(view))

    def compare(self, order: ops.Predicate, lhs: View, rhs: View, limits: list[Limit]) -> bool:
        """Add the limit that a comparison sets. False if the comparison is uniform instead."""
        lesser, greater = (lhs, rhs) if order in ("lt", "le") else (rhs, lhs)
        difference = added(self.exact(lesser), scaled(self.exact(greater), Term(-1)))
        if not difference:
            return False
        (axis, stride), *more = difference.items()
        slope = known_stride(stride)
        if more or not slope or abs(slope) > LARGEST_STRIDE:
            raise _Irregular
        slack = int(order in ("le", "ge"))
        limits.append(Limit(self.sample(lesser), self.sample(greater), axis, slope, slack))
        return True

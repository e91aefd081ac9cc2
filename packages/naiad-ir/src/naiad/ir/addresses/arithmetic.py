"""How integer arithmetic changes a `Pattern`. Every rule holds for wrapped and negative values."""

from __future__ import annotations

from naiad.ir import ops
from naiad.ir.addresses.patterns import Pattern, Runs, either, pattern, power_dividing
from naiad.ir.types import Element, Pointer, i1, i64


def resized(source: Pattern, to: Element) -> Pattern:
    """After an integer is extended or truncated."""
    if to.bits <= source.element.bits:
        return pattern(to, source.axes, (source.low, source.high))
    axes = [source.shortened(axis, source.unwrapped(axis)) for axis in range(len(source.axes))]
    return pattern(to, axes, (source.low, source.high))


def reinterpreted(source: Pattern, to: Element) -> Pattern:
    """After a bitcast between integers and pointers."""
    units = {e.pointee.bytes if isinstance(e, Pointer) else 1 for e in (source.element, to)}
    if len(units) == 1:
        return pattern(to, source.axes, (source.low, source.high))
    return pattern(to, [source.shortened(axis, 1) for axis in range(len(source.axes))])


def advanced(pointer: Pattern, offset: Pattern) -> Pattern:
    """After `addptr`."""
    assert isinstance(pointer.element, Pointer)
    unit = pointer.element.pointee.bytes
    axes = [runs._replace(divisor=runs.divisor * unit) for runs in resized(offset, i64).axes]
    step = pattern(pointer.element, axes)
    return pattern(pointer.element, [_sum(pointer, step, axis) for axis in range(len(axes))])


def compared(predicate: ops.Predicate, lhs: Pattern, rhs: Pattern) -> Pattern:
    """`x < n` cannot change within an aligned run of x if that run's length divides n."""
    ramp, bound = (lhs, rhs) if predicate in ("lt", "ge") else (rhs, lhs)
    axes = []
    for axis, (a, b) in enumerate(zip(ramp.axes, bound.axes, strict=True)):
        constant = min(a.constant, b.constant)
        if predicate not in ("eq", "ne") and not lhs.element.is_pointer:
            constant = max(constant, _undivided(ramp, bound, axis))
        axes.append(Runs(constant=constant))
    return pattern(i1, axes)


def combined(kind: ops.BinaryKind, lhs: Pattern, rhs: Pattern) -> Pattern:
    """After a `binary` op."""
    if kind in ("min", "max"):
        pick = min if kind == "min" else max
        mixed = either(lhs, rhs, [1] * len(lhs.axes))
        pairs = zip(mixed.axes, lhs.axes, rhs.axes, strict=True)
        axes = [runs._replace(constant=min(a.constant, b.constant)) for runs, a, b in pairs]
        return pattern(lhs.element, axes, (pick(lhs.low, rhs.low), pick(lhs.high, rhs.high)))
    if kind in ("and", "or", "xor") and lhs.axes < rhs.axes:
        lhs, rhs = rhs, lhs
    axes = [_runs(kind, lhs, rhs, axis) for axis in range(len(lhs.axes))]
    return pattern(lhs.element, axes, _bounds(kind, lhs, rhs))


def _undivided(ramp: Pattern, step: Pattern, axis: int) -> int:
    """The length of contiguous runs of `ramp` that lie between two multiples of `step`."""
    return min(ramp.aligned(axis), step.axes[axis].constant, step.divisor(axis))


def _sum(lhs: Pattern, rhs: Pattern, axis: int, commutes: bool = True) -> Runs:
    a, b = lhs.axes[axis], rhs.axes[axis]
    contiguous, nearby = min(a.contiguous, b.constant), a.nearby if b.nearby == 1 else 1
    if commutes:
        contiguous = max(contiguous, min(b.contiguous, a.constant))
        nearby = max(nearby, b.nearby if a.nearby == 1 else 1)
    divisor = min(lhs.divisor(axis, contiguous), rhs.divisor(axis, contiguous))
    return Runs(contiguous, min(a.constant, b.constant), divisor, max(nearby, contiguous))


def _shift_amount(amount: Pattern) -> int | None:
    known = amount.known
    return known if known is not None and 0 <= known < amount.element.bits else None


def _runs(kind: ops.BinaryKind, lhs: Pattern, rhs: Pattern, axis: int) -> Runs:
    if kind in ("add", "sub"):
        return _sum(lhs, rhs, axis, commutes=kind == "add")
    a, b = lhs.axes[axis], rhs.axes[axis]
    constant, left, right = min(a.constant, b.constant), lhs.divisor(axis), rhs.divisor(axis)
    match kind:
        case "mul":
            return Runs(1, constant, left * right)
        case "shl":
            return Runs(1, constant, left << (_shift_amount(rhs) or 0))
        case "shr" if (amount := _shift_amount(rhs)) is not None:
            constant = max(constant, min(lhs.aligned(axis), 1 << amount))
            return Runs(1, constant, max(left >> amount, 1))
        case "div":
            # Truncation groups negative values differently: -4 // 4 is not -3 // 4.
            if lhs.low >= 0:
                constant = max(constant, _undivided(lhs, rhs, axis))
            return Runs(1, constant, max(left // right, 1) if rhs.known == right else 1)
        case "rem":
            contiguous = _undivided(lhs, rhs, axis) if lhs.low >= 0 else 1
            divisor = min(lhs.divisor(axis, contiguous), right)
            nearby = min(a.nearby, right) if rhs.known else a.nearby
            return Runs(contiguous, constant, divisor, max(nearby, contiguous))
        case "and":
            kept = 1 if rhs.known is None else power_dividing(rhs.known + 1)
            if (contiguous := min(lhs.aligned(axis), kept)) > 1:
                return Runs(contiguous, 1, lhs.divisor(axis, contiguous), contiguous)
            constant = max(constant, _undivided(lhs, rhs, axis))
            return Runs(1, constant, max(left, right), min(a.nearby, kept))
        case "or" | "xor":
            contiguous = _undivided(lhs, rhs, axis)
            return Runs(contiguous, constant, min(lhs.divisor(axis, contiguous), right), contiguous)
    return Runs(constant=constant)


def _bounds(kind: ops.BinaryKind, lhs: Pattern, rhs: Pattern) -> list[int]:
    """Numbers between which the result lies before it wraps, or none."""
    match kind:
        case "add":
            return [lhs.low + rhs.low, lhs.high + rhs.high]
        case "sub":
            return [lhs.low - rhs.high, lhs.high - rhs.low]
        case "mul":
            return [a * b for a in (lhs.low, lhs.high) for b in (rhs.low, rhs.high)]
        case "shl" if (amount := _shift_amount(rhs)) is not None:
            return [lhs.low << amount, lhs.high << amount]
        case "shr" if (amount := _shift_amount(rhs)) is not None:
            return [lhs.low >> amount, lhs.high >> amount]
        case "div" if lhs.low >= 0 and rhs.low >= 0:
            return [0, lhs.high // max(rhs.low, 1)]
        case "rem" if lhs.low >= 0:
            return [0, min(lhs.high, rhs.high - 1) if rhs.low > 0 else lhs.high]
        case "and" if lhs.low >= 0 or rhs.low >= 0:
            return [0, min(side.high for side in (lhs, rhs) if side.low >= 0)]
        case "or" | "xor" if lhs.low >= 0 and rhs.low >= 0:
            return [0, (1 << max(lhs.high, rhs.high).bit_length()) - 1]
    return []

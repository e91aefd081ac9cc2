"""Cuts a failing kernel down, one op at a time, for as long as it still fails."""

import sys
from dataclasses import replace

from naiad.ir import Number, clone, evaluator, ops
from naiad.ir.passes import eliminate_dead_code
from naiad.ir.rewriting import rewrite
from naiad.ir.types import i32


def _stand_in(op, choice, b):
    """Simpler values for the results of `op`, or None if `choice` gives none."""
    if choice == "constant":
        if all(isinstance(result.element, Number) for result in op.results):
            source = op.source.producer if isinstance(op, ops.Broadcast) else op
            if not isinstance(source, ops.Constant):
                return [b.constant(1, result.element, result.shape) for result in op.results]
    elif isinstance(op, ops.If):
        b.region.ops += op.regions[choice].ops
        return op.regions[choice].yields
    elif isinstance(op, ops.For | ops.While):
        return op.inits if choice == 0 else None
    elif len(op.results) == 1:
        # A float's clamp is what keeps later sums exact.
        clamps = isinstance(op, ops.Binary) and op.kind in ("min", "max", "rem")
        alike = [operand for operand in op.operands if operand.type == op.result.type]
        if choice < len(alike) and not (clamps and op.result.element.is_float):
            return alike[choice]
    return None


def _edited(case, position, choice):
    function = clone(case.function)
    target = list(function.body.walk())[position]
    combiners = [op.combiner for op in function.body.walk() if isinstance(op, ops.Combining)]
    if any(target in combiner.walk() for combiner in combiners):
        return None  # It might no longer be associative.
    if choice == "unmask":
        if not getattr(target, "mask", None):
            return None
        target.mask = None
    else:
        rewrite(function.body, lambda op, b: _stand_in(op, choice, b) if op is target else None)
        if target in function.body.walk():
            return None
    eliminate_dead_code(function)
    return replace(case, function=function)


def _run_with_lanes_reversed(function, grid, arguments):
    def reverse(op, b):
        if isinstance(op, ops.Store | ops.Atomic) and op.pointer.shape:
            shape, size = op.pointer.shape, op.pointer.type.size
            order = b.binary("sub", b.constant(size - 1, i32, (size,)), b.emit(ops.Iota(size)))

            def flip(x):
                return b.reshape(b.emit(ops.Gather(b.reshape(x, (size,)), order, 0)), shape)

            flipped = replace(op)
            flipped.map_operands(flip)
            return [flip(result) for result in b.append(flipped)]
        return None

    rewrite(function.body, reverse)
    evaluator.run(function, grid, arguments)


def has_one_right_result(case):
    """Whether the lanes of each write may act in any order. An edit can make them collide."""
    return not case.differences(_run_with_lanes_reversed)


def _sweep(case, still_fails, wanted):
    """Try to simplify each wanted op. Later ops come first, since they take earlier ones along."""
    position = sys.maxsize
    while (position := min(position, len(members := list(case.function.body.walk()))) - 1) >= 0:
        for choice in ("constant", 0, 1, "unmask") if wanted(members[position]) else ():
            smaller = _edited(case, position, choice)
            if smaller and still_fails(smaller):
                case = smaller
                break
    return case


def shrink(case, still_fails):
    if still_fails(single := replace(case, grid=(1,))):
        case = single
    # Each try compiles, so first get rid of whole statements.
    case = _sweep(case, still_fails, lambda op: op.effects or op.regions)
    while (smaller := _sweep(case, still_fails, lambda op: True)) is not case:
        case = smaller
    return case

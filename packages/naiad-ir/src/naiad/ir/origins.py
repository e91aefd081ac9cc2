"""Which of a function's arguments each pointer derives from.

Pointers flow along the edges of a graph, from operands to results and from yields to whatever
receives them. Each argument, and the mark for an unknown origin, floods that graph once.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from naiad.ir import ops
from naiad.ir.core import Effect, Function, Op, Value

#: The arguments that a pointer may derive from. None if it may be made from an integer or loaded.
Origins = frozenset[Value] | None
#: The same arguments, beside None if there is also an unknown origin.
Roots = set[Value | None]


def _pointers(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if value.type.element.is_pointer]


def _flows(op: Op) -> Iterator[tuple[Value | None, Value]]:
    """Pairs of a source, or None for an unknown one, and a value that may get its pointers."""
    if isinstance(op, ops.If):
        for region in op.regions:
            yield from zip(region.yields, op.results, strict=True)
    elif isinstance(op, ops.For | ops.While):
        receivers = [
            op.carried,
            op.results,
            *([op.test.arguments] if type(op) is ops.While else []),
        ]
        for values in receivers:
            yield from zip(op.inits, values, strict=True)
            yield from zip(op.body.yields, values, strict=True)
    else:
        targets, given = _pointers(op.results), op.operands
        for region in op.regions:
            targets += _pointers(region.arguments)
            given += region.yields
        if targets:
            sources = _pointers(given)
            opaque = not sources or isinstance(op, ops.Access | ops.Foreign)
            for target in targets:
                yield from [(None, target)] if opaque else [(s, target) for s in sources]


def pointer_roots(function: Function) -> dict[Value, Roots]:
    """The roots of every pointer and pointer tile in `function`."""
    successors: dict[Value | None, list[Value]] = defaultdict(list)
    for op in function.body.walk():
        for source, target in _flows(op):
            if target.type.element.is_pointer:
                successors[source].append(target)
    reached: dict[Value, set[Value | None]] = defaultdict(set)
    for root in [None, *_pointers(function.body.arguments)]:
        pending = list(successors[None]) if root is None else [root]
        while pending:
            value = pending.pop()
            if root not in reached[value]:
                reached[value].add(root)
                pending += successors[value]
    return reached


def as_origins(roots: Roots) -> Origins:
    return None if None in roots else frozenset(filter(None, roots))


def pointer_origins(function: Function) -> dict[Value, Origins]:
    """The origins of every pointer and pointer tile in `function`."""
    return {value: as_origins(roots) for value, roots in pointer_roots(function).items()}


def may_overlap(function: Function, first: Origins, second: Origins) -> bool:
    """Whether accesses with these origins may touch the same written memory."""
    if first is None or second is None or first & second:
        return True
    first_groups = {function.facts_of(argument).alias_group for argument in first}
    second_groups = {function.facts_of(argument).alias_group for argument in second}
    return None in first_groups or None in second_groups or bool(first_groups & second_groups)


def written_arguments(function: Function) -> frozenset[int]:
    """The positions of the arguments through which `function` may write.

    A write through a pointer of unknown origin counts against each argument whose address the
    function turns into an integer, stores, or hands to foreign code.
    """
    reached = pointer_roots(function)
    written: set[Value | None] = set()
    escaped: set[Value | None] = set()
    for op in function.body.walk():
        if isinstance(op, ops.Access):
            if Effect.WRITE in op.effects:
                written |= reached[op.pointer]
            leaked = [operand for operand in op.operands if operand is not op.pointer]
        elif isinstance(op, ops.Foreign):
            if not op.pure:
                written.add(None)
            leaked = op.operands
        elif type(op) is ops.Bitcast and not op.to.is_pointer:
            leaked = [op.source]
        else:
            continue
        for pointer in _pointers(leaked):
            escaped |= reached[pointer]
    if None in written:
        written |= escaped
    arguments = enumerate(function.body.arguments)
    return frozenset(position for position, argument in arguments if argument in written)

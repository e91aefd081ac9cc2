"""Questions that passes ask about an op or a region. The IR keeps no use lists, so each is a walk."""

from collections import Counter
from collections.abc import Iterator

from naiad.ir import ops
from naiad.ir.core import Op, Region, Value


def within(op: Op) -> Iterator[Op]:
    """`op`, and then everything inside it."""
    yield op
    for region in op.regions:
        yield from region.walk()


def uses(op: Op) -> list[Value]:
    """The operands of `op` and of everything inside it."""
    return op.operands + [value for region in op.regions for value in used_values(region)]


def used_values(region: Region) -> set[Value]:
    return {value for op in region.ops for value in uses(op)}.union(region.yields)


def count_uses(region: Region) -> Counter[Value]:
    """How often each value is an operand or is yielded."""
    used = list(region.yields)
    for op in region.walk():
        used += op.operands
        for nested in op.regions:
            used += nested.yields
    return Counter(used)


def defined_values(region: Region) -> set[Value]:
    found = set(region.arguments)
    for op in region.ops:
        found.update(op.results, *map(defined_values, op.regions))
    return found


def loops_in(region: Region) -> Iterator[ops.For | ops.While]:
    return (op for op in region.walk() if isinstance(op, ops.For | ops.While))


def is_innermost(loop: ops.For | ops.While) -> bool:
    return not any(loops_in(loop.body))


def ops_in_loops(region: Region) -> set[Op]:
    """Those in the body of a loop."""
    return {op for loop in loops_in(region) for op in loop.body.walk()}

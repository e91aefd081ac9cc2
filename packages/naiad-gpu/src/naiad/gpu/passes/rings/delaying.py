"""Delays a loop's last dot by one trip, so that it runs beside the work on the next tile.

In attention a trip computes scores, their softmax, and its product with the values. Afterwards it
starts the new scores and the old product together, and does the softmax while that product runs.
The loop carries the dot's left operand, and its accumulator as it was before the dot. The first
trip skips the dot, and one more follows the loop.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from naiad.gpu import ops as gpu
from naiad.gpu.async_ops import OptionalDot
from naiad.gpu.isa import Isa
from naiad.gpu.layouts.groups import is_group_dot
from naiad.gpu.layouts.registers import Threads
from naiad.gpu.passes.rings.run_ahead import view_chain
from naiad.ir import Builder, Op, Region, Value, ops
from naiad.ir.cloning import clone_op
from naiad.ir.idioms import remade
from naiad.ir.queries import uses
from naiad.ir.rewriting import substitute

#: Registers for addresses, counters and the statistics of rows.
_OTHER_REGISTERS = 56


@dataclass
class Delay:
    loop: ops.For
    dot: ops.Dot
    #: The dot before it, the load of its right operand, and the position of its result.
    leader: Op
    load: Op
    position: int

    def apply(self, is_later: Value) -> None:
        """Rearrange the body, in which a read has replaced the load. It carries one more value."""
        body, dot, total = self.loop.body, self.dot, self.loop.carried[self.position]
        chain, last = view_chain(dot.b), _dependents(body, total)
        # The new operand can take the old one's registers only once the dot is complete.
        source = dot.a.producer
        if type(source) is ops.Cast and _dependents(body, dot.a) == [dot]:
            last.append(source)
        operand = Value(dot.a.type, name=dot.a.name)
        late = Builder(Region(ops=list(chain)), dot.location)
        result = late.emit(remade(dot, OptionalDot, a=operand, acc=total, enabled=is_later))
        rest = [op for op in body.ops if op not in chain and op not in last]
        yields = (*body.yields[: self.position], dot.acc, *body.yields[self.position + 1 :], dot.a)
        ending = Region([], [op for op in last if op is not dot], yields)
        substitute(ending, {total: result})
        after = rest.index(self.leader) + 1
        body.ops = [*rest[:after], *late.region.ops, *rest[after:], *ending.ops]
        body.arguments.append(operand)
        body.yields = ending.yields

    def finish(self, b: Builder, results: Sequence[Value], view: Value, ran: Value) -> Value:
        """The last trip's dot, given the loop's results and the view of its operand."""
        read, *views = view_chain(self.dot.b)
        copies = {read.result: b.emit(gpu.Read(view))}
        b.region.ops += [clone_op(op, copies) for op in views]
        given = {"a": results[-1], "b": copies[self.dot.b], "acc": results[self.position]}
        return b.emit(remade(self.dot, OptionalDot, **given, enabled=ran))


def _dependents(body: Region, value: Value) -> list[Op]:
    reached, found = {value}, []
    for op in body.ops:
        if not reached.isdisjoint(uses(op)):
            reached.update(op.results)
            found.append(op)
    return found


def find_delay(loop: ops.For, loads: Sequence[Op], isa: Isa, threads: Threads) -> Delay | None:
    body = loop.body
    dots = [op for op in body.ops if type(op) is ops.Dot]
    if len(dots) < 2 or not all(is_group_dot(op, isa, threads) for op in dots):
        return None
    *_, leader, dot = dots
    assert isa.group_products
    counts = Counter([*(value for op in body.ops for value in uses(op)), *body.yields])
    chain = view_chain(dot.b)
    if not chain or chain[0] not in loads or getattr(chain[0], "other", None):
        return None
    if dot.result not in body.yields or any(counts[op.result] > 1 for op in (*chain, dot)):
        return None
    if dot.a.producer not in _dependents(body, leader.result):
        return None
    position = body.yields.index(dot.result)
    last = _dependents(body, loop.carried[position])
    if dot.a.producer in last or any(op.effects or op in dots[:-1] for op in last):
        return None
    # An operand that must be transposed first would be read in the first trip too.
    if not isa.group_products.transposes(dot.b.element):
        return None
    tiles = [leader.result, dot.a, *loop.carried]
    registers = sum(tile.type.size * tile.element.bytes for tile in tiles) // (4 * threads.count)
    if registers + _OTHER_REGISTERS > isa.registers_among(threads.count):
        return None
    return Delay(loop, dot, leader, chain[0], position)

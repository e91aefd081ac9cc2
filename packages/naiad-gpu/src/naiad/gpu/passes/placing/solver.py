"""Chooses the layout in which each op computes.

Dots and accesses have a layout that they prefer. Taking them from the most to the least costly to
disappoint, a worklist spreads each preference over the ops around it that have no layout yet and
do not object. Every op is settled once, and conversions appear where two such floods meet.

Index arithmetic and broadcasts are *flexible*: they cost less to repeat than to convert, so they
get no layout here and are computed again in each one that a user asks for.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterator

from naiad.gpu import ops as gpu
from naiad.gpu.isa import Isa
from naiad.gpu.layouts.coalescing import blocked, crosswise, stretch
from naiad.gpu.layouts.groups import GroupProduct, product_for
from naiad.gpu.layouts.moves import MOVES, result_layout, source_layout
from naiad.gpu.layouts.products import Product
from naiad.gpu.layouts.registers import Layout, Threads
from naiad.gpu.passes.sampling import DEEPEST
from naiad.ir import Function, Op, Region, Shape, Value, ops
from naiad.llvm.arithmetic import LOWERED_OPS

#: What has one layout: an op, or a result of control flow with the arguments that stand for it.
Node = Op | Value

CONTROL_FLOW = (ops.If, ops.For, ops.While)
#: How many neighbours a thread takes when nothing decides.
_DEFAULT_VECTOR = 4


def register_operands(op: Op) -> list[Value]:
    """The tiles that `op` needs in its own layout, or in the one that follows from it."""
    if isinstance(op, ops.Dot):
        return [op.acc]
    return [value for value in op.operands if value.type.shape and not gpu.buffer_of(value)]


class Solver:
    def __init__(self, function: Function, isa: Isa, threads: Threads) -> None:
        self.isa, self.threads = isa, threads
        #: For a reduction this is the layout of its sources, and otherwise of the results.
        self.layouts: dict[Node, Layout] = {}
        #: Each flexible op, with the length of the longest chain of them that ends in it.
        self.flexible: dict[Node, int] = {}
        self._shapes: dict[Node, Shape] = {}
        self._nodes: dict[Value, Node] = {}
        self._inputs: dict[Node, list[Value]] = {}
        self._users: dict[Node, list[Node]] = defaultdict(list)
        self._products: dict[Node, Product] = {}
        self._chained: set[Op] = set()
        self._passed: set[tuple[Node, Layout]] = set()
        self._survey(function.body)
        for node, inputs in self._inputs.items():
            for value in inputs:
                self._users[self._nodes[value]].append(node)
        self._solve()

    def layout_of(self, value: Value) -> Layout | None:
        """The layout in which `value` is computed, unless it is flexible."""
        node = self._nodes[value]
        layout = self.layouts.get(node)
        return result_layout(node, layout) if layout and type(node) is ops.Reduce else layout

    def _survey(self, region: Region) -> None:
        for op in region.ops:
            if isinstance(op, CONTROL_FLOW):
                self._survey_control_flow(op)
                continue
            inputs = register_operands(op)
            tiles = [value for value in op.results if value.type.shape]
            if isinstance(op, gpu.Allocate | gpu.Acquire | gpu.Wait) or not (inputs or tiles):
                continue
            model = inputs[0] if not tiles or type(op) is ops.Reduce else tiles[0]
            self._shapes[op], self._inputs[op] = model.shape, inputs
            self._nodes.update(dict.fromkeys(op.results, op))
            if tiles:
                self._note_flexibility(op, inputs)
            if isinstance(op, ops.Dot):
                self._products[op] = product_for(op, self.isa, self.threads)
                self._note_chain(op)

    def _survey_control_flow(self, op: ops.If | ops.For | ops.While) -> None:
        for region in op.regions:
            self._nodes.update(zip(region.arguments[::-1], op.results[::-1], strict=False))
            self._survey(region)
        sides = (
            [r.yields for r in op.regions] if isinstance(op, ops.If) else [op.inits, op.body.yields]
        )
        for result, *inputs in zip(op.results, *sides, strict=True):
            if result.shape:
                self._nodes[result] = result
                self._shapes[result], self._inputs[result] = result.shape, inputs

    def _note_flexibility(self, op: Op, inputs: list[Value]) -> None:
        depths = [self.flexible.get(self._nodes[value]) for value in inputs]
        if type(op) is ops.Broadcast:
            self.flexible[op] = (depths[0] or 0) + 1 if depths else 1
        elif isinstance(op, (ops.Iota, *MOVES, *LOWERED_OPS)) and None not in depths:
            depth = max(filter(None, depths), default=0) + 1
            if depth <= DEEPEST:
                self.flexible[op] = depth

    def _note_chain(self, dot: ops.Dot) -> None:
        """A result that becomes a left operand stays in registers if warps hold whole rows."""
        pending, seen = [dot.a], set()
        while pending:
            op = pending.pop().producer
            if isinstance(op, ops.Dot):
                self._chained |= {dot, op}
            elif isinstance(op, ops.Elementwise) and op not in seen:
                seen.add(op)
                pending += op.operands

    def _solve(self) -> None:
        dots = [node for node in self._products if isinstance(node, ops.Dot)]

        def urgency(dot: ops.Dot) -> tuple[bool, ...]:
            product = self._products[dot]
            return type(product) is GroupProduct, bool(product.instruction), dot in self._chained

        for dot in sorted(dots, key=urgency, reverse=True):
            self._flood(dot, self._products[dot].preferred(self.threads, dot in self._chained))
        for _, node, layout in sorted(self._wishes(dots), key=lambda wish: wish[0]):
            if node not in self.layouts:
                self._flood(node, layout or self._default(node))

    def _wishes(self, dots: list[ops.Dot]) -> Iterator[tuple[tuple[int, ...], Node, Layout | None]]:
        """Large tiles come first, since a small one follows from a large one."""
        for node, shape in self._shapes.items():
            size = math.prod(shape)
            if isinstance(node, gpu.Spread) and (node.nearby > 1 or type(node) is gpu.Copy):
                # A layout for short vectors coalesces the other accesses too, but not the reverse.
                yield (-size, 0, node.vector), node, self._coalesced(node)
            elif node not in self.flexible:
                yield (-size, 2), node, None
        for dot in dots:
            if self._products[dot].instruction:
                layouts = self._products[dot].operand_layouts(self.layouts[dot])
                operands = (dot.a,) if type(self._products[dot]) is GroupProduct else (dot.a, dot.b)
                for operand, layout in zip(operands, layouts, strict=False):
                    node = self._nodes[operand]
                    if node not in self.flexible and type(node) is not ops.Reduce:
                        yield (-operand.type.size, 1), node, layout

    def _default(self, node: Node) -> Layout:
        shape = self._shapes[node]
        return blocked(self.threads, shape, len(shape) - 1, _DEFAULT_VECTOR)

    def _coalesced(self, access: gpu.Spread) -> Layout:
        if access.across is not None and access.vector > 1:
            return crosswise(self.threads, access, access.across)
        least = self.isa.least_copy_bytes if type(access) is gpu.Copy else 1
        least = max(least // access.element_bytes, 1)
        return blocked(self.threads, access.pointer.shape, access.axis, access.vector, least)

    def _accepts(self, node: Node, layout: Layout) -> bool:
        if node in self._products:
            return self._products[node].accepts(layout)
        if not isinstance(node, gpu.Spread):
            return True
        best, reads = self._coalesced(node), type(node) is gpu.Load
        if type(node) is gpu.Copy:
            return layout == best
        # A conversion and its barrier cost more than a few sectors.
        is_small = node.pointer.type.size <= (self.threads.count if reads else self.isa.warp_size)
        repeats = reads and layout.warps.count(0) > best.warps.count(0)
        return is_small or (not repeats and stretch(node, layout) >= stretch(node, best))

    def _flood(self, start: Node, layout: Layout) -> None:
        queue = deque([(start, layout)])
        while queue:
            node, layout = entry = queue.popleft()
            if node in self.flexible:
                if entry in self._passed:
                    continue
                self._passed.add(entry)
            elif node in self.layouts or not self._accepts(node, layout):
                continue
            else:
                self.layouts[node] = layout
                given = result_layout(node, layout) if type(node) is ops.Reduce else layout
                for user in self._users[node]:
                    if user not in self.flexible:
                        moved = result_layout(user, given) if isinstance(user, MOVES) else given
                        queue.append((user, moved))
            wanted = source_layout(node, layout) if isinstance(node, Op) else layout
            for value in self._inputs[node]:
                # The layout of a reduction's result says too little about that of its sources.
                if type(source := self._nodes[value]) is not ops.Reduce:
                    queue.append((source, wanted))

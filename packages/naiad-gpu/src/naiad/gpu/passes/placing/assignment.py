"""Gives every tile its layout, and inserts each conversion once.

One forward walk asks for each operand in the layout that its user needs. Flexible ops, views and
reads of a ring are built only then, once for each layout asked for. What is built goes to the end
of the region that defines the value, so it is outside the loops that do not change it.
"""

from __future__ import annotations

from collections.abc import Sequence

from naiad.gpu import ops as gpu
from naiad.gpu.async_ops import GroupDot, OptionalDot
from naiad.gpu.isa import Isa
from naiad.gpu.layouts.groups import GroupProduct, operand_swizzles, panel_writer, product_for
from naiad.gpu.layouts.linear import apply, bits, inverse, union
from naiad.gpu.layouts.moves import VIEWS, source_layout, to_source, without
from naiad.gpu.layouts.panels import PANEL_ALIGNMENT
from naiad.gpu.layouts.products import Product
from naiad.gpu.layouts.registers import Layout, Threads, axis_bits, laid_out, words_of
from naiad.gpu.layouts.scans import totals_bits
from naiad.gpu.layouts.swizzles import cost_of, straight_bits
from naiad.gpu.layouts.visits import all_registers, writing
from naiad.gpu.passes.placing.conversions import LayoutBuilder
from naiad.gpu.passes.placing.solver import CONTROL_FLOW, Solver, register_operands
from naiad.ir import Function, Op, Region, Value, ops
from naiad.ir.cloning import clone_op, clone_region
from naiad.ir.idioms import remade
from naiad.ir.passes import eliminate_dead_code
from naiad.ir.passes.constants import is_zero_bits
from naiad.ir.queries import used_values

#: A thread combines the partial results of this many warps alone. More are shared among lanes.
_WARPS_IN_REGISTERS = 4
#: Registers that a loop needs for addresses, counters and the operands of a step.
_WORKING_REGISTERS = 80


def assign_layouts(function: Function, isa: Isa, threads: Threads) -> None:
    _Assigner(function, isa, threads).visit(function.body)
    eliminate_dead_code(function)


class _Assigner:
    def __init__(self, function: Function, isa: Isa, threads: Threads) -> None:
        self.function, self.isa, self.threads = function, isa, threads
        self.solver = Solver(function, isa, threads)
        self.used = used_values(function.body)
        self.homes: dict[Value, Region] = {}
        self.owners = {region: op for op in function.body.walk() for region in op.regions}
        self.deferred: dict[Value, Op] = {}
        self.versions: dict[tuple[Value, Layout, Region], Value] = {}
        self.staged: dict[Value, Value] = {}
        copies = (op for op in function.body.walk() if type(op) is gpu.Copy)
        self.copies = {gpu.buffer_of(op.view): op for op in copies}
        #: The open regions, and for those that are loops the registers still free in them.
        self.open: list[Region] = []
        self.spare: dict[Region, int] = {}
        #: The outermost region in which flexible ops may be built.
        self.floor = function.body

    def visit(self, region: Region, yields: Sequence[Value] = ()) -> None:
        """Rebuild `region`, and have it yield tiles in the layouts of `yields`."""
        self.open.append(region)
        self.homes.update(dict.fromkeys(region.arguments, region))
        pending, region.ops = region.ops, []
        for op in pending:
            self.homes.update(dict.fromkeys(op.results, region))
            first_new = len(region.ops)
            self.assign(op, LayoutBuilder(region, op.location, self.threads))
            # A result may now be a view of a new value, which a dot then asks for.
            for made in region.ops[first_new:]:
                self.homes.update(dict.fromkeys(made.results, region))
        if yields:
            region.yields = self.fetch_like(region.yields, yields)
        self.open.pop()

    def assign(self, op: Op, b: LayoutBuilder) -> None:
        layout = self.solver.layouts.get(op)
        if isinstance(op, CONTROL_FLOW):
            self.control_flow(op)
        elif op in self.solver.flexible or (isinstance(op, VIEWS) and op.result.shape):
            self.deferred[op.result] = op
            return
        elif type(op) is gpu.Read:
            # The op stays as a mark of where the view is valid, and is dead in the end.
            self.deferred[op.result] = op
        elif layout is None:
            b.region.ops.append(op)
            self.share_results(op, b)
            return
        elif isinstance(op, ops.Dot):
            product = product_for(op, self.isa, self.threads)
            if isinstance(product, GroupProduct):
                self.group_dot(op, product, layout, b)
                return
            self.dot(op, layout)
        else:
            self.plain(op, layout, b)
            return
        b.region.ops.append(op)

    def plain(self, op: Op, layout: Layout, b: LayoutBuilder) -> None:
        wanted, tiles = source_layout(op, layout), register_operands(op)
        op.map_operands(lambda value: self.fetch(value, wanted) if value in tiles else value)
        if type(op) is ops.Reduce:
            _hand_over(op.results, _reduce(b, op, layout), b)
        elif type(op) is ops.Scan:
            _hand_over(op.results, _scan(b, op, layout), b)
        elif type(op) is gpu.Exchange:
            _hand_over(op.results, [b.convert(op.source, layout, op.flip)], b)
        else:
            for result in op.results:
                result.type = laid_out(result.type, layout)
            b.region.ops.append(op)
            self.share_results(op, b)

    def share_results(self, op: Op, b: LayoutBuilder) -> None:
        """Send what only the owners have computed to the threads that hold copies."""
        if not op.results or not gpu.runs_in_owners(op) or self.used.isdisjoint(op.results):
            return
        layout = self.threads.layout_of(op.results[0])
        if layout.copies:
            wanted, op.results = op.results, tuple(Value(v.type, op) for v in op.results)
            _hand_over(wanted, [b.read(b.stage(value), layout) for value in op.results], b)

    def control_flow(self, op: ops.If | ops.For | ops.While) -> None:
        for result in op.results:
            if result.shape:
                result.type = laid_out(result.type, self.solver.layouts[result])
        floor = self.floor
        if not isinstance(op, ops.If):
            op.inits = self.fetch_like(op.inits, op.results)
            self.spare[op.body] = self.spare_registers(op)
            # What left a loop around a loop of dots would hold registers all through that one.
            inner = (each for each in op.body.walk() if isinstance(each, ops.For))
            op.hoist &= not any(isinstance(x, ops.Dot) for loop in inner for x in loop.body.ops)
        for region in op.regions:
            if not isinstance(op, ops.If) and not op.hoist:
                self.floor = region
            for argument, result in zip(region.arguments[::-1], op.results[::-1], strict=False):
                argument.type = result.type
            is_test = isinstance(op, ops.While) and region is op.test
            self.visit(region, () if is_test else op.results)
        self.floor = floor

    # Operands

    def builder_at(self, value: Value) -> LayoutBuilder:
        home = self.homes[value]
        owner = value.producer or self.owners.get(home) or self.function
        return LayoutBuilder(home, owner.location, self.threads)

    def fetch_like(self, values: Sequence[Value], models: Sequence[Value]) -> tuple[Value, ...]:
        pairs = zip(values, map(self.threads.layout_of, models), strict=True)
        return tuple(self.fetch(value, layout) for value, layout in pairs)

    def fetch(self, value: Value, layout: Layout) -> Value:
        if not value.type.shape or (value not in self.deferred and value.type.layout == layout):
            return value
        b = self.builder_at(value)
        if value in self.deferred and type(value.producer) is not gpu.Read:
            b.region = max(b.region, self.floor, key=self.open.index)
        key = value, layout, b.region
        if key not in self.versions:
            self.versions[key] = self.build(b, value, layout)
        return self.versions[key]

    def build(self, b: LayoutBuilder, value: Value, layout: Layout) -> Value:
        op = self.deferred.get(value)
        if op is None:
            if value in self.staged:
                return b.read(self.staged[value], layout)
            return b.convert(value, layout)
        if type(op) is gpu.Read:
            tile = b.read(op.view, layout)
            b.region.ops.insert(b.region.ops.index(op), b.region.ops.pop())
        else:
            wanted = source_layout(op, layout)
            operands = {operand: self.fetch(operand, wanted) for operand in op.operands}
            (tile,) = b.place(clone_op(op, operands), layout)
        tile.name = value.name
        return tile

    # Dots

    def dot(self, op: ops.Dot, layout: Layout) -> None:
        product = Product(op, self.isa.matrix_instruction(op))
        held = self.solver.layout_of(op.a)
        # With one element to a register, or no matrix loads, any order of the inner axis will do.
        any_order = op.a.element.bits == 32 or not self.isa.matrix_loads
        if held and any_order and op.a not in self.deferred:
            product.follow(held)
            if product.operand_layouts(layout)[0] != held:
                product = Product(op, product.instruction)
        op.acc = self.fetch(op.acc, layout)
        layouts = product.operand_layouts(layout)
        op.a, op.b = (
            self.operand(v, wanted, product)
            for v, wanted in zip((op.a, op.b), layouts, strict=True)
        )
        op.result.type = laid_out(op.result.type, layout)

    def operand(self, value: Value, layout: Layout, product: Product) -> Value:
        """An operand of a dot: in registers if it is there or may stay there, else a view."""
        root, wanted = gpu.slot_of(value), layout.mapped(to_source(value))
        b = self.builder_at(root)
        if slot := self.slot_behind(root):
            shared = slot
        elif (
            root in self.deferred
            or not root.shape
            # A thread that multiplies alone needs the whole inner axis, which is best read in steps.
            or (product.instruction and self.suits_registers(b, root, wanted))
        ):
            return self.fetch(value, layout)
        else:
            if root not in self.staged:
                self.staged[root] = b.stage(root)
            shared = self.staged[root]
        return self.viewed_like(value, shared)

    def slot_behind(self, value: Value) -> Value | None:
        read = self.deferred.get(value)
        return (
            read.view if type(read) is gpu.Read and type(read.view.producer) is gpu.Wait else None
        )

    def viewed_like(self, value: Value, shared: Value) -> Value:
        """Repeat the reshapes and transposes that lead to `value`, on a view of their source."""
        if not isinstance(op := value.producer, VIEWS):
            return shared
        copy = clone_op(op, {op.source: self.viewed_like(op.source, shared)})
        return self.builder_at(value).place(copy, None)[0]

    def group_dot(
        self, op: ops.Dot, product: GroupProduct, layout: Layout, b: LayoutBuilder
    ) -> None:
        enabled = op.enabled if type(op) is OptionalDot else None
        acc = self.fetch(op.acc, layout) if enabled or not is_zero_bits(op.acc) else None
        left, wanted = self.in_panels(op.a, 0, product), product.operand_layouts(layout)[0]
        root, seen = gpu.slot_of(op.a), wanted.mapped(to_source(op.a))
        is_near = root in self.deferred or not root.shape
        if not left and (
            is_near or b.stays_in_warps(root.type, self.threads.layout_of(root), seen)
        ):
            left = self.fetch(op.a, wanted)
        left = left or self.stage_panels(op.a, 0, product)
        right = self.in_panels(op.b, 1, product) or self.stage_panels(op.b, 1, product)
        dot = GroupDot(left, right, op.acc.element, acc, enabled, product.precise_every)
        _hand_over(op.results, b.place(dot, layout), b)

    def in_panels(self, value: Value, side: int, product: GroupProduct) -> Value | None:
        """An operand as a view, if it is in shared memory in a way that a group dot can read."""
        root = gpu.slot_of(value)
        for shared in filter(None, (self.slot_behind(root), self.staged.get(root))):
            buffer = gpu.buffer_of(shared)
            assert buffer
            copy = self.copies.get(buffer)
            copied = tuple(axis_bits(root.shape, copy.axis, copy.vector)) if copy else ()
            for swizzle in operand_swizzles(product.unit, value, side):
                is_whole = straight_bits(swizzle, value.element.bytes)[: len(copied)] == copied
                if is_whole and buffer.swizzle in ((), swizzle):
                    buffer.swizzle, buffer.alignment = swizzle, PANEL_ALIGNMENT
                    return self.viewed_like(value, shared)
        return None

    def stage_panels(self, value: Value, side: int, product: GroupProduct) -> Value:
        """Write an operand to a new buffer, with rows along the axis that suits its layout."""
        root, size = gpu.slot_of(value), value.element.bytes
        swizzles = operand_swizzles(product.unit, value, side)
        if root in self.deferred:
            copy = self.copies.get(gpu.buffer_of(self.slot_behind(root) or root))
            read = axis_bits(root.shape, copy.axis if copy else len(root.shape) - 1)
            tile = self.fetch(root, panel_writer(self.threads, swizzles[0], size, read))
        else:
            tile = root
        layout = self.threads.layout_of(tile)
        visit = writing(self.isa, layout, all_registers(tile, layout))
        shared = self.staged[root] = self.builder_at(root).stage(tile)
        buffer = gpu.buffer_of(shared)
        assert buffer
        buffer.swizzle = min(swizzles, key=lambda swizzle: cost_of(visit, swizzle, size))
        buffer.alignment = PANEL_ALIGNMENT
        return self.viewed_like(value, shared)

    def suits_registers(self, b: LayoutBuilder, value: Value, layout: Layout) -> bool:
        is_near = b.stays_in_warps(value.type, self.threads.layout_of(value), layout)
        return is_near or self.keeps_in_registers(value, layout)

    def keeps_in_registers(self, value: Value, layout: Layout) -> bool:
        """Whether a loop that does not change `value` has room for it, which this then takes."""
        inner = self.open[self.open.index(self.homes[value]) + 1 :]
        loops = [region for region in inner if region in self.spare]
        needed = words_of(value, layout)
        may_reside = value.type.size * value.element.bytes <= self.isa.most_resident_bytes
        if not loops or (may_reside and any(self.spare[loop] < needed for loop in loops)):
            return False
        for loop in loops:
            self.spare[loop] -= needed
        return True

    def spare_registers(self, loop: ops.For | ops.While) -> int:
        carried = sum(words_of(value, self.threads.layout_of(value)) for value in loop.results)
        fresh = [
            words_of(op.result, self.solver.layouts[op])
            for op in loop.body.walk()
            if isinstance(op, ops.Dot) and op.acc.producer in self.solver.flexible
        ]
        available = self.isa.registers_among(self.threads.count)
        return available - _WORKING_REGISTERS - carried - sum(fresh)


def _hand_over(results: Sequence[Value], built: Sequence[Value], b: LayoutBuilder) -> None:
    """Make `results` the results of what has been built, so that their uses need no update."""
    for result, value in zip(results, built, strict=True):
        made = b.reshaped(value, result.shape)
        op = made.producer
        assert op
        op.results = tuple(result if each is made else each for each in op.results)
        result.type, result.producer = made.type, op


def _reduce(b: LayoutBuilder, op: ops.Reduce, layout: Layout) -> Sequence[Value]:
    """Fold within each warp, give every warp the partial results of the others, and fold again."""
    size, axis = op.sources[0].type.size, union(axis_bits(op.sources[0].shape, op.axis))
    local = axis & ~union(layout.warps)
    layout, values = without(layout, local, size), op.sources
    if local or local == axis:
        values = b.place(gpu.Fold(values, local, clone_region(op.combiner, {})), layout)
    if local == axis:
        return values
    rest = apply(inverse(bits(size - 1 & ~local), size), axis)
    size >>= local.bit_count()
    shared_out = iter(bits(rest)[_WARPS_IN_REGISTERS.bit_length() - 1 :])
    gathered = Layout(
        tuple(base or next(shared_out, 0) for base in layout.lanes),
        tuple(base & ~rest for base in layout.warps),
    )
    views = [b.stage(value) for value in values]
    values = tuple(b.read(view, gathered) for view in views)
    return b.place(gpu.Fold(values, rest, op.combiner), without(gathered, rest, size))


def _scan(b: LayoutBuilder, op: ops.Scan, layout: Layout) -> Sequence[Value]:
    scratch: list[Value] = []
    if kept := totals_bits(op, layout):
        for source in op.sources:
            scratch += b.place(gpu.Allocate(1, source.element, (1 << kept.bit_count(),)), None)
    return b.place(remade(op, gpu.Scan, scratch=tuple(scratch)), layout)

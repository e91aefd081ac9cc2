"""Turns accesses to sections into accesses to boxes, which the copy engine moves.

That is every access through a descriptor, and each load of a loop that goes straight to a group
dot. The launch makes the map if it can work out the array's sizes and strides: an offset from the
argument then becomes one more axis. Otherwise a descriptor's map is made in the kernel, and any
other access stays as it is.

What the engine needs and cannot be proven is tested at run time, and if that fails one warp does
the original access element by element. So no result depends on which way the data goes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce

from naiad.gpu import async_ops
from naiad.gpu import ops as gpu
from naiad.gpu.isa import VECTOR_BYTES, Isa
from naiad.gpu.layouts.panels import PANEL_ALIGNMENT, box_of, panel_swizzle, swizzled_bytes
from naiad.gpu.layouts.registers import Threads
from naiad.gpu.passes.addressing.guards import steady_guards, take_fast_path
from naiad.gpu.passes.bulk.sections import (
    Axis,
    Section,
    Tests,
    box_of_load,
    edge_tests,
    edge_tiles,
    found_section,
    marked_section,
    plain_pointer,
)
from naiad.gpu.passes.bulk.storing import order_stores
from naiad.gpu.passes.bulk.sums import all_of, regrouped
from naiad.gpu.passes.rings.run_ahead import loads_of_group_dots, stages_of
from naiad.gpu.passes.sampling import is_computable, sample
from naiad.gpu.recipes import monomial_of
from naiad.ir import Builder, Element, Function, Op, Region, Type, Value, new_region, ops
from naiad.ir.addresses import Patterns, uniform_scalar
from naiad.ir.cloning import clone_op
from naiad.ir.idioms import UNSIGNED, like, remade, unravel, with_number
from naiad.ir.origins import pointer_origins
from naiad.ir.passes import eliminate_common_ops, eliminate_dead_code, hoist_invariants
from naiad.ir.passes.constants import constant_of
from naiad.ir.passes.rules import SimplifyingBuilder
from naiad.ir.queries import defined_values, loops_in, used_values, within
from naiad.ir.remarks import describe, listening, remark
from naiad.ir.rewriting import rewrite
from naiad.ir.types import bf16, f16, f32, f64, i1, i32, i64, u8

_PADDED_WITH_NAN = (f16, bf16, f32, f64)


def use_bulk_copies(function: Function, isa: Isa, threads: Threads, num_stages: int) -> None:
    marks: dict[Op, ops.Block] = {}
    in_loops: dict[Op, ops.For] = {}

    def unmark(op: Op, _: Builder) -> Value | None:
        return op.source if type(op) is ops.Block else None

    if any(type(op) is ops.Block for op in function.body.walk()):
        for op in function.body.walk():
            if isinstance(op, gpu.Spread) and type(mark := op.pointer.producer) is ops.Block:
                marks[op] = mark
        rewrite(function.body, unmark)
    if not isa.bulk_copies:
        return
    for op in function.body.walk():
        if type(op) is ops.For and isa.bulk_copies.takes_pointers and stages_of(op, num_stages) > 1:
            in_loops.update(dict.fromkeys(loads_of_group_dots(op, isa, threads), op))
    if marks or in_loops:
        hoist_invariants(function)
        boxer = _Boxer(function, isa, marks, in_loops)
        rewrite(function.body, boxer.avoid_edges)
        rewrite(function.body, boxer.rule)
        function.body.ops[1:1] = boxer.top.region.ops
        for step in (hoist_invariants, eliminate_common_ops, eliminate_dead_code, order_stores):
            step(function)


def panel_buffer(slots: int, tile: Type, axis: int) -> gpu.Allocate:
    swizzle = panel_swizzle(tile.shape, axis, tile.element.bytes)
    return gpu.Allocate(slots, tile.element, tile.shape, swizzle, alignment=PANEL_ALIGNMENT)


class _Boxer:
    def __init__(
        self, function: Function, isa: Isa, marks: dict[Op, ops.Block], in_loops: dict[Op, ops.For]
    ) -> None:
        assert isa.bulk_copies
        self.function, self.unit = function, isa.bulk_copies
        self.marks, self.in_loops = marks, in_loops
        self.patterns, self.origins = Patterns(function), pointer_origins(function)
        self.used = used_values(function.body)
        loops = loops_in(function.body)
        innermost = (op for op in loops if not any(type(x) is ops.For for x in op.body.walk()))
        self.changing = {value for loop in innermost for value in defined_values(loop.body)}
        asking = (op for op in function.body.walk() if type(op) is ops.For)
        outer = [op for op in asking if op.flatten or op.warp_specialize]
        self.continued = {op for loop in outer for op in within(loop)}
        self.top = Builder(new_region(), function.location)
        self.stagings: dict[tuple[Value, ...], Value] = {}

    def avoid_edges(self, loop: Op, builder: Builder) -> Sequence[Value] | None:
        """Compile a loop twice if its indices wrap or are clamped, for the programs in which they do."""
        loads = [op for op, home in self.in_loops.items() if home is loop and op not in self.marks]
        found = {op: box_of_load(op) for op in loads if type(op) is gpu.Load}
        boxes = {op: box for op, box in found.items() if box and edge_tiles(box)}
        if not boxes or type(loop) is not ops.For:
            return None
        tiles = [tile for box in boxes.values() for tile in edge_tiles(box)]
        is_steady = defined_values(loop.body).isdisjoint(tiles)
        # Both kinds of loop would need rings at once, since loads there start ahead of the branch.
        if not is_steady or loop in self.continued or not all(map(self.would_box, boxes)):
            for op in boxes:
                _refuse(op, "its indices wrap around or are clamped")
                del self.in_loops[op]
            return None
        b = SimplifyingBuilder(builder.region, builder.location)
        tests = Tests(b, self.patterns)
        inside = [x for op, box in boxes.items() for x in edge_tests(tests, box, op.pointer.shape)]
        results, at_edge = loop.results, clone_op(loop, {})
        stays = all_of(b, inside)
        if guards := steady_guards(loop):
            # The boxes' slow path can serve as that of these guards, and save a third loop.
            stays = b.binary("or", stays, with_number(b, "xor", all_of(b, guards), 1))
            rewrite(at_edge.regions[0], take_fast_path)
        loop.results = tuple(Value(value.type, loop) for value in results)
        arms = (Region([], [each], each.results) for each in (loop, at_edge))
        builder.append(branch := ops.If(stays, *arms))
        branch.results = results
        for value in results:
            value.producer = branch
        return results

    def would_box(self, load: Op) -> bool:
        with listening():
            return self.rule(load, Builder(Region())) is not None

    def rule(self, op: Op, builder: Builder) -> Sequence[Value] | None:
        """What this builds in vain is dead code."""
        mark = self.marks.get(op)
        described = bool(mark and mark.is_descriptor)
        if not isinstance(op, gpu.Spread) or not (described or op in self.in_loops):
            return None
        b = SimplifyingBuilder(builder.region, builder.location)
        tests, shape = Tests(b, self.patterns), op.pointer.shape
        if mark and mark.block != shape:
            return _refuse(op, "the block's sizes are not all powers of two")
        if reason := self.objection(op, described):
            return _refuse(op, reason)
        if mark:
            section: Section | None = marked_section(tests, op, mark)
        else:
            assert type(op) is gpu.Load
            section = found_section(tests, op, self.function, self.in_loops[op])
        if not section or len(section.axes) > self.unit.most_axes:
            return _refuse(op, "the pointers and the mask are no box of an array of known sizes")
        nan = _nan_flag(b, op.other) if type(op) is gpu.Load and op.other else None
        if type(op) is gpu.Load and op.other and not (nan and described):
            return _refuse(op, "it pads with something other than zero")
        staging = None
        if not self.leave_to_launch(b, op, section, nan):
            if not mark or not described:
                return _refuse(op, "the launch cannot work out the array from the arguments")
            staging = self.staging_for(mark)
        describe(op, f"a bulk copy, with a map that the {'kernel' if staging else 'launch'} makes")
        return self.build(tests, op, section, nan, staging)

    def objection(self, op: gpu.Spread, described: bool) -> str:
        tile, size = plain_pointer(op), op.element_bytes
        if not all(map(is_computable, filter(None, (tile, op.mask)))):
            return "its indices are loaded"
        # Only a descriptor promises alignment. Without it, others are better off as they are.
        row = tile.shape[-1] if described else op.vector
        if row * size < VECTOR_BYTES or tile.type.size * size < self.unit.shared_alignment:
            return "its rows are not known to be aligned, or it is too small"
        if type(op) is gpu.AtomicUpdate:
            exists = self.unit.reduces(op.kind, op.value.element) and op.result not in self.used
            return "" if exists else "the engine lacks this update"
        is_plain = type(op) is gpu.Store or (type(op) is gpu.Load and not op.volatile)
        return "" if is_plain else "it is volatile"

    def staging_for(self, mark: ops.Block) -> Value:
        """One buffer for each array, so that equal maps are merged."""
        key = mark.base, *mark.sizes, *mark.strides
        if key not in self.stagings:
            size = self.unit.map_bytes
            self.stagings[key] = self.top.emit(gpu.Allocate(1, u8, (size,), alignment=size))
        return self.stagings[key]

    def leave_to_launch(
        self, b: Builder, op: gpu.Spread, section: Section, nan: Value | None
    ) -> bool:
        """Restate the section in terms of the kernel's arguments, if that is possible."""
        function, unit, origins = self.function, self.unit, self.origins.get(op.pointer)
        numbers = [value for axis in section.axes for value in (axis.size, axis.stride)]
        products = [monomial_of(value, function) for value in [*numbers, *filter(None, [nan])]]
        if not all(products) or not origins or len(origins) > 1:
            return False
        if any(product and product.coefficient < 0 for product in products):
            return False
        (root,) = origins
        is_moved = section.base is not root or constant_of(section.shift) != 0
        if is_moved and not (unit.spans_arguments and len(section.axes) < unit.most_axes):
            return False
        exact = {}
        for value, product in zip(numbers, filter(None, products), strict=False):
            factors = (b.cast(argument, i64) for argument in product.arguments)
            exact[value] = reduce(
                partial(b.binary, "mul"), factors, like(b, value, product.coefficient)
            )
            if len(product.arguments) + (product.coefficient != 1) > 1 and _may_wrap(value):
                section.guards.append(b.compare("eq", exact[value], value))
        section.axes = [
            a._replace(size=exact[a.size], stride=exact[a.stride]) for a in section.axes
        ]
        if is_moved:
            here, there = (b.emit(ops.Bitcast(each, i64)) for each in (section.base, root))
            offset = b.binary("add", b.binary("sub", here, there), section.shift)
            offset = regrouped(b, offset, self.changing)
            tests, step = Tests(b, self.patterns), unit.alignment
            # An aligned run of every row shows that a tile of pointers starts aligned.
            if op.vector * op.element_bytes < step or self.patterns[root].common_divisor < step:
                section.guards += tests.multiple(offset, step)
            section.guards += tests.between(offset, 0, (i32.highest - 1) * step)
            start = with_number(b, "shr", offset, step.bit_length() - 1)
            section.axes.append(Axis(-1, like(b, start, i32.highest), like(b, start, step), start))
        section.base = root
        return True

    def build(
        self,
        tests: Tests,
        op: gpu.Spread,
        section: Section,
        nan: Value | None,
        staging: Value | None,
    ) -> Sequence[Value]:
        b, tile, inner = tests.b, op.accessed_type(), section.axes[0].of_tile
        guards = section.guards
        if nan and tile.element not in _PADDED_WITH_NAN:
            guards, nan = [*guards, with_number(b, "xor", nan, 1)], None
        described = self.map_of(tests, op, section, nan, staging)
        guards = [described.valid, *guards, *self.corner_tests(tests, op, section)]
        corner = [b.cast(axis.start, i32) for axis in section.axes]
        if section.conditions:
            outside = like(b, corner[0], -tile.shape[inner])
            corner[0] = b.select(all_of(b, section.conditions), corner[0], outside)
        axes = tuple(axis.of_tile for axis in section.axes)
        with b.inside(new_region([Type(i32)])) as slowly:
            coordinates = unravel(b, slowly.arguments[0], tile.shape)
            alone = {"axis": 0, "nearby": 1, "contiguous": 1, "vector": 1}
            single = remade(op, type(op), pointer=plain_pointer(op), guarded=False, **alone)
            if isinstance(single, gpu.Store | gpu.AtomicUpdate):
                single.value = Value(Type(tile.element))
                slowly.arguments.append(single.value)
            single.map_operands(lambda v: sample(b, v, coordinates) if v.shape else v)
            results = Builder(slowly, b.location).append(single)
        common = described.result, tuple(corner), all_of(b, guards, self.changing), axes, slowly
        if isinstance(op, gpu.Store | gpu.AtomicUpdate):
            view = b.emit(panel_buffer(1, tile, inner))
            b.append(gpu.Write(view, op.value))
            b.append(async_ops.BulkStore(*common, view, getattr(op, "kind", "")))
            return [op.value] * len(op.results)  # Nothing uses an update's result.
        slowly.yields = results
        return b.append(async_ops.BoxLoad(*common, tile.shape))

    def map_of(
        self,
        tests: Tests,
        op: gpu.Spread,
        section: Section,
        nan: Value | None,
        staging: Value | None,
    ) -> async_ops.Map:
        """The map. A launch makes the same tests before it encodes one."""
        b, unit, tile, inner = tests.b, self.unit, op.accessed_type(), section.axes[0].of_tile
        address = b.emit(ops.Bitcast(section.base, i64))
        checks = [*tests.multiple(address, unit.alignment), *tests.between(address, 1, i64.highest)]
        for axis in section.axes:
            checks += tests.between(axis.size, 1, i32.highest)
        strides = tuple(axis.stride for axis in section.axes[1:])
        for stride in strides:
            checks += tests.between(stride, 0, unit.largest_stride)
            checks += tests.multiple(stride, unit.alignment)
        box = box_of(tile.shape, inner, op.element_bytes, unit.largest_box)
        described = async_ops.Map(
            section.base,
            tuple(axis.size for axis in section.axes),
            strides,
            all_of(b, checks),
            tile.element if nan else _mapped_element(op),
            tuple(box[axis.of_tile] if axis.of_tile >= 0 else 1 for axis in section.axes),
            swizzled_bytes(tile.shape, inner, op.element_bytes),
            nan,
            staging,
        )
        b.append(described)
        return described

    def corner_tests(self, tests: Tests, op: gpu.Spread, section: Section) -> list[Value]:
        b, row, is_load = tests.b, section.axes[0], type(op) is gpu.Load
        count = self.unit.alignment // op.element_bytes
        found = tests.multiple(row.start, count)
        for axis in section.axes:
            if axis.of_tile >= 0:
                # Only a load may begin before the array.
                lowest = i32.lowest if is_load and section.is_bounded_below else 0
                found += tests.between(axis.start, lowest, i32.highest)
        if not is_load and (ends_evenly := tests.multiple(row.size, count)):
            # The manual does not say that a store leaves the rest of a row's last piece alone.
            end = with_number(b, "add", row.start, op.pointer.shape[row.of_tile])
            found.append(b.binary("or", ends_evenly[0], b.compare("le", end, row.size)))
        return found


def _refuse(op: Op, reason: str) -> Sequence[Value] | None:
    remark(op, f"no bulk copy: {reason}")
    return None


def _may_wrap(value: Value) -> bool:
    """Whether a product has a part that is computed in fewer than 64 bits."""
    op = value.producer
    if type(op) is ops.Binary and value.element.bits < 64:
        return True
    return bool(op and any(map(_may_wrap, op.operands)))


def _nan_flag(b: Builder, other: Value) -> Value | None:
    """A flag that is true where `other` is NaN, if it is zero otherwise."""

    def is_nan(value: Value) -> bool:
        return math.isnan(constant_of(value) or 0)

    value = uniform_scalar(other)
    while value and type(value.producer) is ops.Cast and value.producer.source.element.is_float:
        value = value.producer.source
    if value and type(choice := value.producer) is ops.Select:
        is_flag = is_nan(choice.if_true) and constant_of(choice.if_false) == 0
        return choice.condition if is_flag else None
    return b.constant(1, i1) if value and is_nan(value) else None


def _mapped_element(op: gpu.Spread) -> Element:
    """Only arithmetic needs to know more than the size."""
    if type(op) is gpu.AtomicUpdate and (op.value.element.is_float or op.kind in ("min", "max")):
        return op.value.element
    return UNSIGNED[8 * op.element_bytes]

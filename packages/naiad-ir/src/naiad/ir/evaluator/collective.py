"""The ops that combine elements, or run a scalar region over a tile."""

from collections.abc import Sequence

import numpy as np

from naiad.ir import formats, ops
from naiad.ir.core import Region
from naiad.ir.evaluator import arithmetic
from naiad.ir.evaluator.elementwise import number_of
from naiad.ir.evaluator.memory import dtype_of
from naiad.ir.evaluator.program import Program, meaning
from naiad.ir.formats import Array
from naiad.ir.types import f32, f64, i1, u64


def _runs_on_whole_arrays(region: Region) -> bool:
    return all(
        isinstance(op, ops.Elementwise | ops.Constant)
        and not (op.regions or op.effects or any(result.shape for result in op.results))
        for op in region.ops
    )


def _call_on_each(program: Program, region: Region, arguments: Sequence[Array]) -> list[Array]:
    """Run a scalar region at every index of arrays that have one shape."""
    shape = arguments[0].shape
    if _runs_on_whole_arrays(region):
        return [np.broadcast_to(result, shape) for result in program.call(region, arguments)]
    results = [np.empty(shape, dtype_of(value.element)) for value in region.yields]
    for index in np.ndindex(shape):
        scalars = program.call(region, [argument[(*index, ...)] for argument in arguments])
        for result, scalar in zip(results, scalars, strict=True):
            result[index] = scalar
    return results


def _rows(arrays: Sequence[Array], part: slice) -> list[Array]:
    return [array[part] for array in arrays]


def _joined(firsts: Sequence[Array], seconds: Sequence[Array]) -> list[Array]:
    return [np.concatenate(pair) for pair in zip(firsts, seconds, strict=True)]


@meaning(ops.Reduce)
def _reduce(op: ops.Reduce, program: Program) -> list[Array]:
    """Combine neighbours until one row is left."""
    rows = [np.moveaxis(source, op.axis, 0) for source in program.arrays(op.sources)]
    while len(rows[0]) > 1:
        paired = len(rows[0]) // 2 * 2
        pairs = _rows(rows, slice(0, paired, 2)) + _rows(rows, slice(1, paired, 2))
        rows = _joined(_call_on_each(program, op.combiner, pairs), _rows(rows, slice(paired, None)))
    return [row[0, ...] for row in rows]


@meaning(ops.Scan)
def _scan(op: ops.Scan, program: Program) -> list[Array]:
    """Each round doubles the number of elements that a row has combined."""
    direction = slice(None, None, -1 if op.reverse else 1)
    rows = [np.moveaxis(source, op.axis, 0)[direction] for source in program.arrays(op.sources)]
    reach = 1
    while reach < len(rows[0]):
        pairs = _rows(rows, slice(-reach)) + _rows(rows, slice(reach, None))
        rows = _joined(_rows(rows, slice(reach)), _call_on_each(program, op.combiner, pairs))
        reach *= 2
    return [np.moveaxis(row[direction], 0, op.axis) for row in rows]


@meaning(ops.Map)
def _map(op: ops.Map, program: Program) -> list[Array]:
    packs = [source.reshape(-1, op.pack) for source in program.arrays(op.sources)]
    columns = _call_on_each(program, op.body, [column for pack in packs for column in pack.T])
    return [
        np.stack(columns[first : first + op.pack], axis=-1).reshape(op.sources[0].shape)
        for first in range(0, len(columns), op.pack)
    ]


@meaning(ops.Sort)
def _sort(op: ops.Sort, program: Program) -> Array:
    source, number = program[op.source], number_of(op.source)
    values = arithmetic.native(source, number)
    order = np.lexsort((~np.signbit(values), values) if number.is_float else (values,))
    return np.take_along_axis(source, order[..., ::-1] if op.descending else order, -1)


@meaning(ops.Histogram)
def _histogram(op: ops.Histogram, program: Program) -> Array:
    values = program[op.source].astype(np.int64)
    counted = (values >= 0) & (values < op.bins) & (program[op.mask] if op.mask else True)
    return np.bincount(values[counted], minlength=op.bins).astype(np.int32)


@meaning(ops.Dot)
def _dot(op: ops.Dot, program: Program) -> Array:
    result = number_of(op.acc)
    working = u64 if result.is_integer else f64 if result is f64 or op.wide_sums else f32
    a, b, acc = (formats.convert(program[v], number_of(v), working) for v in (op.a, op.b, op.acc))
    total = acc + a @ b
    return formats.convert(total & 1 if result is i1 else total, working, result)

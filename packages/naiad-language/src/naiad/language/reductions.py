"""Reductions, scans, sorting and counting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from naiad.ir import Region, ops
from naiad.ir.ops.shapes import replace_axis
from naiad.language import dtypes, math, operators, rules, shapes
from naiad.language.constants import Tuple, as_tuple
from naiad.language.context import Builtin, current, warn
from naiad.language.errors import RuleError
from naiad.language.tensors import emit, method, tensor, typed


def _sources(input: Any, name: str) -> list[tensor]:
    given = as_tuple(input)
    sources = [rules.require_tensor(each, f"the input of {name}") for each in given]
    if len({source.handle.shape for source in sources}) != 1:
        raise RuleError(f"{name} needs inputs of one shape, got {list(given)}")
    return sources


def _numbers(input: Any, name: str) -> tensor:
    source = rules.to_tensor(input)
    if source.dtype.is_ptr():
        raise RuleError(f"{name} needs numbers, got {source}")
    return source


def _integers(input: Any, name: str) -> tensor:
    source = rules.to_tensor(input)
    if not source.dtype.is_int():
        raise RuleError(f"{name} needs integers, got {source}")
    return source


def _custom_combiner(sources: Sequence[tensor], function: Any) -> Region:
    wanted = [source.dtype for source in sources]

    def combine(arguments: list[tensor]) -> list[tensor]:
        returned = current().call(function, arguments, {})
        given = as_tuple(returned)
        results = [rules.to_tensor(each) for each in given]
        if [result.type for result in results] != wanted:
            raise RuleError(
                f"the combining function must return {', '.join(map(str, wanted))}, "
                f"got {', '.join(map(str, results))}"
            )
        return results

    return current().scalar_region(wanted * 2, combine)


def _simple_combiner(source: tensor, kind: ops.BinaryKind) -> Region:
    return current().scalar_region([source.dtype] * 2, lambda ab: [operators.apply(kind, *ab)])


def _reduce(sources: Sequence[tensor], axis: Any, combiner: Region, keep_dims: bool) -> Tuple:
    shape = sources[0].handle.shape
    if axis is None:
        sources = [rules.reshape(source, (int(source.numel),)) for source in sources]
        along, kept = 0, (1,) * len(shape)
    else:
        along = rules.require_axis(axis, len(shape))
        kept = replace_axis(shape, along, 1)
    op = ops.Reduce(tuple(source.handle for source in sources), along, combiner)
    results = map(typed, current().builder.append(op), [source.dtype for source in sources])
    return Tuple(rules.reshape(result, kept) if keep_dims else result for result in results)


def _fold(source: tensor, kind: ops.BinaryKind, axis: Any, keep_dims: bool) -> tensor:
    folded: tensor = _reduce([source], axis, _simple_combiner(source, kind), keep_dims)[0]
    return folded


def _scan(sources: Sequence[tensor], axis: Any, combiner: Region, reverse: bool) -> Tuple:
    along = rules.require_axis(axis, len(sources[0].shape))
    op = ops.Scan(tuple(source.handle for source in sources), along, combiner, bool(reverse))
    return Tuple(map(typed, current().builder.append(op), [source.dtype for source in sources]))


@method
def reduce(input: Any, axis: int | None, combine_fn: Any, keep_dims: bool = False) -> Any:
    """Combine the elements along `axis`, or all of them, in any order.

    `input` is a tensor or a tuple of tensors. `combine_fn` takes one scalar of each, then another
    of each, and returns one of each.
    """
    sources = _sources(input, "reduce")
    results = _reduce(sources, axis, _custom_combiner(sources, combine_fn), keep_dims)
    return results if isinstance(input, tuple) else results[0]


@method
def associative_scan(input: Any, axis: int, combine_fn: Any, reverse: bool = False) -> Any:
    """Combine every prefix along `axis`. The first arguments of `combine_fn` come earlier."""
    sources = _sources(input, "associative_scan")
    results = _scan(sources, axis, _custom_combiner(sources, combine_fn), reverse)
    return results if isinstance(input, tuple) else results[0]


def _accumulated(input: Any, dtype: dtypes.dtype | None, name: str) -> tuple[tensor, dtypes.dtype]:
    """The terms in the type that they accumulate in, and the type of the result."""
    source = _numbers(input, name)
    result = source.dtype if dtype is None else dtypes.require_dtype(dtype)
    if result.primitive_bitwidth < 32:
        if result.is_floating():
            return rules.cast(rules.cast(source, result), dtypes.float32), result
        if dtype is None:
            result = dtypes.get_int_dtype(32, result.is_int_signed())
    return rules.cast(source, result), result


@method
def sum(
    input: Any, axis: int | None = None, keep_dims: bool = False, dtype: dtypes.dtype | None = None
) -> tensor:
    """The sum along `axis`, or of all elements, after converting them to `dtype`.

    Without `dtype`, narrow integers widen to 32 bits. Narrow floats accumulate in fp32.
    """
    terms, result = _accumulated(input, dtype, "sum")
    return rules.cast(_fold(terms, "add", axis, keep_dims), result)


def _cumulative(
    kind: ops.BinaryKind, input: Any, axis: int, reverse: bool, dtype: dtypes.dtype | None
) -> tensor:
    terms, result = _accumulated(input, dtype, "a scan")
    return rules.cast(_scan([terms], axis, _simple_combiner(terms, kind), reverse)[0], result)


@method
def cumsum(
    input: Any, axis: int = 0, reverse: bool = False, dtype: dtypes.dtype | None = None
) -> tensor:
    """The running sum along `axis`, with the types of `sum`."""
    return _cumulative("add", input, axis, reverse, dtype)


@method
def cumprod(
    input: Any, axis: int = 0, reverse: bool = False, dtype: dtypes.dtype | None = None
) -> tensor:
    """The running product along `axis`, with the types of `sum`."""
    return _cumulative("mul", input, axis, reverse, dtype)


@method
def xor_sum(input: Any, axis: int | None = None, keep_dims: bool = False) -> tensor:
    """The bitwise exclusive or along `axis`, or of all elements."""
    return _fold(_integers(input, "xor_sum"), "xor", axis, keep_dims)


@method
def reduce_or(input: Any, axis: int | None, keep_dims: bool = False) -> tensor:
    """The bitwise or along `axis`, or of all elements."""
    return _fold(_integers(input, "reduce_or"), "or", axis, keep_dims)


def _widened(source: tensor) -> tensor:
    if source.dtype.primitive_bitwidth >= 32:
        return source
    return rules.cast(source, dtypes.float32 if source.dtype.is_floating() else dtypes.int32)


def _extreme(
    kind: ops.BinaryKind, input: Any, axis: int | None, with_index: bool, keep_dims: bool
) -> Any:
    source = _numbers(input, kind)
    wide = _widened(source)
    if not with_index:
        return _fold(wide, kind, axis, keep_dims)
    shape = source.handle.shape
    if axis is None:
        wide, along, result = shapes.ravel(wide), 0, (1,) * len(shape) * bool(keep_dims)
    else:
        along = rules.require_axis(axis, len(shape))
        result = replace_axis(shape, along, *[1] * bool(keep_dims))
    # Two plain reductions vectorise better than one over pairs. Only a row of NaNs has no match.
    best, size = _fold(wide, kind, along, keep_dims=True), wide.shape[along]
    matches = operators.select(wide == best, shapes.positions(wide.handle.shape, along), size)
    first = _fold(matches, "min", along, keep_dims=True)
    index = operators.select(first == size, 0, first)
    return Tuple(rules.reshape(each, result) for each in (rules.cast(best, source.dtype), index))


@method
def max(
    input: Any,
    axis: int | None = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """The greatest element along `axis`, or of all, skipping NaN. Narrow types widen to 32 bits.

    With `return_indices`, a pair: that element in its own type, and its first index.
    """
    return _extreme("max", input, axis, return_indices, keep_dims)


@method
def min(
    input: Any,
    axis: int | None = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """The least element along `axis`, or of all, skipping NaN. Otherwise like `max`."""
    return _extreme("min", input, axis, return_indices, keep_dims)


@method
def argmax(
    input: Any, axis: int | None, tie_break_left: bool = True, keep_dims: bool = False
) -> Any:
    """The first index of the greatest element, skipping NaN. It is 0 if all are NaN."""
    return _extreme("max", input, axis, True, keep_dims)[1]


@method
def argmin(
    input: Any, axis: int | None, tie_break_left: bool = True, keep_dims: bool = False
) -> Any:
    """The first index of the least element, skipping NaN. It is 0 if all are NaN."""
    return _extreme("min", input, axis, True, keep_dims)[1]


@method
def softmax(
    x: Any, dim: int | None = None, *, keep_dims: bool | None = None, ieee_rounding: bool = False
) -> tensor:
    """Normalise the exponentials along `dim`, by default the first axis. The shape stays."""
    if keep_dims is not None:
        warn("softmax ignores keep_dims: the result has the input's shape")
    axis = 0 if dim is None else dim
    powers = math.exp(x - max(x, axis, keep_dims=True))
    return math.fdiv(powers, sum(powers, axis, keep_dims=True), ieee_rounding)


def _sorted(x: Any, dim: int | None, descending: bool, count: int | None = None) -> tensor:
    source = _numbers(x, "sorting")
    rank = len(source.shape)
    axis = rules.require_axis(-1 if dim is None else dim, rank)
    order = list(range(rank))
    order[axis], order[-1] = order[-1], axis
    result = emit(ops.Sort(shapes.permute(source, order).handle, bool(descending)))
    if count is not None and count != source.shape[axis]:
        if not 0 < count < source.shape[axis]:
            raise RuleError(f"topk needs a k from 1 to {source.shape[axis]}, got {count}")
        result = emit(ops.Slice(result.handle, rank - 1, 0, count))
    return shapes.permute(result, order)


@method
def sort(x: Any, dim: int | None = None, descending: bool = False) -> tensor:
    """Sort along `dim`, by default the last axis. NaN is greater than every number."""
    return _sorted(x, dim, descending)


@Builtin
def bitonic_merge(x: Any, dim: int | None = None, descending: bool = False) -> tensor:
    """Sort sequences that rise and then fall, or the reverse."""
    return _sorted(x, dim, descending)


@Builtin
def topk(x: Any, k: int, dim: int | None = None, descending: bool = True) -> tensor:
    """The first `k` elements of `sort`: by default the greatest, in descending order."""
    return _sorted(x, dim, descending, rules.require_int(k, "the k of topk"))


@method
def histogram(input: Any, num_bins: int, mask: Any = None) -> tensor:
    """How often each of 0, ..., `num_bins` - 1 occurs where `mask` holds."""
    source = _integers(input, "histogram")
    (bins,) = dtypes.check_shape((num_bins,))
    live = None
    if mask is not None:
        live = shapes.ravel(rules.broadcast_to(rules.truth(mask), source.handle.shape)).handle
    return emit(ops.Histogram(shapes.ravel(source).handle, bins, live))

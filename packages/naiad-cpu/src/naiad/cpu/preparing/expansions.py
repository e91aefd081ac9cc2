"""Spells out ops in terms of simpler ones, so that each needs only one lowering."""

from collections import defaultdict
from functools import partial

from naiad.cpu.ops import SortKeys
from naiad.ir import Builder, Function, Number, Op, Type, Value, ops
from naiad.ir.addresses import uniform_scalar
from naiad.ir.idioms import UNSIGNED, reduced, with_number
from naiad.ir.rewriting import rewrite
from naiad.ir.types import f32, f64, i64, u64

_TOP_BIT = 1 << 63


def drop_promises(function: Function) -> None:
    """Remove hints and assumptions. Tests at run time find the same facts, and cannot be wrong."""

    def rule(op: Op, b: Builder) -> Value | list[Value] | None:
        if type(op) is ops.Hint:
            return op.source
        return [] if type(op) is ops.Assume else None

    rewrite(function.body, rule)


def expand(function: Function) -> None:
    """Afterwards a load's `other` is uniform, an assertion is scalar, and a sort is of `u64` keys."""
    rewrite(function.body, partial(_expand, _lengths_read(function)))


def _lengths_read(function: Function) -> dict[Value, int]:
    """How much of each row of a sorted tile is read. `tl.topk` reads only the start."""
    lengths: dict[Value, int] = defaultdict(int)
    for op in function.body.walk():
        for value in [*op.operands, *(v for region in op.regions for v in region.yields)]:
            if type(value.producer) is ops.Sort:
                length = value.shape[-1]
                if type(op) is ops.Slice and op.axis == len(value.shape) - 1:
                    length = op.start + op.size
                lengths[value] = max(lengths[value], length)
    return lengths


def _expand(lengths_read: dict[Value, int], op: Op, b: Builder) -> Value | None:
    match op:
        case ops.Load(mask=None):
            op.other = None
        case ops.Load(mask=Value() as mask, other=Value() as other) if not uniform_scalar(other):
            loaded = b.emit(ops.Load(op.pointer, mask, volatile=op.volatile))
            return b.select(mask, loaded, other)
        case ops.Assert():
            while op.condition.shape:
                op.condition = reduced(b, "and", op.condition, 0)
        case ops.Sort(source=source):
            keys = _sort_keys(b, source)
            flip = b.constant(-1 if op.descending else 0, u64, source.shape)
            keys = b.emit(SortKeys(b.binary("xor", keys, flip), lengths_read[op.result]))
            return _from_sort_keys(b, b.binary("xor", keys, flip), source.type)
    return None


def _reverse_negatives(b: Builder, bits: Value) -> Value:
    """Between a float's sign and magnitude and an `i64` of the same order. Its own inverse."""
    return b.binary(
        "xor", bits, with_number(b, "and", with_number(b, "shr", bits, 63), _TOP_BIT - 1)
    )


def _sort_keys(b: Builder, source: Value) -> Value:
    """Unsigned keys in the order of `source`, from which its bits can be had back."""
    element = source.element
    assert isinstance(element, Number)
    if element.is_integer:
        return with_number(b, "xor", b.cast(source, u64), _TOP_BIT if element.is_signed else 0)
    wide = b.cast(b.cast(source, f32) if element.bits < 32 else source, f64)
    wide = b.select(b.compare("ne", wide, wide), b.emit(ops.Unary("abs", wide)), wide)
    ordered = _reverse_negatives(b, b.emit(ops.Bitcast(wide, i64)))
    keys = with_number(b, "xor", b.cast(ordered, u64), _TOP_BIT)
    if element.bits >= 32:
        return keys
    # Converting back would saturate an infinity, so the original rides in the unused low bits.
    original = b.cast(b.emit(ops.Bitcast(source, UNSIGNED[element.bits])), u64)
    return b.binary("or", with_number(b, "and", keys, -1 << element.bits), original)


def _from_sort_keys(b: Builder, keys: Value, type: Type) -> Value:
    element = type.element
    assert isinstance(element, Number)
    if element.is_integer:
        return b.cast(with_number(b, "xor", keys, _TOP_BIT if element.is_signed else 0), element)
    if element.bits < 32:
        return b.emit(ops.Bitcast(b.cast(keys, UNSIGNED[element.bits]), element))
    bits = _reverse_negatives(b, b.cast(with_number(b, "xor", keys, _TOP_BIT), i64))
    return b.cast(b.emit(ops.Bitcast(bits, f64)), element)

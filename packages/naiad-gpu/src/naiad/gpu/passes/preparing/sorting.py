"""Sorts with a bitonic network of exchanges, on unsigned keys that keep the elements' bits."""

from __future__ import annotations

from naiad.gpu import ops as gpu
from naiad.gpu.layouts.linear import bits
from naiad.ir import Builder, Number, Value, ops
from naiad.ir.float_codes import WITHOUT_NEGATIVE_ZERO
from naiad.ir.idioms import UNSIGNED, against, along, like, with_number
from naiad.ir.ops.shapes import replace_axis
from naiad.ir.types import i1, u32


def expand_sort(b: Builder, op: ops.Sort) -> Value:
    element, shape = op.source.element, op.source.shape
    assert isinstance(element, Number)
    axis, length = len(shape) - 1, shape[-1]
    keys = _to_keys(b, op.source, element)
    keys = b.cast(keys, u32) if element.bits < 32 else keys
    keys = with_number(b, "xor", keys, -1) if op.descending else keys
    if missing := (1 << (length - 1).bit_length()) - length:
        assert isinstance(keys.element, Number)
        last = b.constant(-1, keys.element, replace_axis(shape, axis, missing))
        keys = b.emit(ops.Concat(keys, last, axis))
    keys = _network(b, keys)
    keys = b.emit(ops.Slice(keys, axis, 0, length)) if missing else keys
    keys = with_number(b, "xor", keys, -1) if op.descending else keys
    return _from_keys(b, b.cast(keys, UNSIGNED[element.bits]), element)


def _network(b: Builder, keys: Value) -> Value:
    """Merge ever longer runs. A merge first pairs each element with its mirror image."""
    shape, length = keys.shape, keys.shape[-1]
    position = b.emit(ops.Iota(length))
    for half in bits(length - 1):
        for bit in reversed(bits(2 * half - 1)):
            partner = b.emit(gpu.Exchange(keys, 2 * half - 1 if bit == half else bit))
            is_upper = against(b, "ne", with_number(b, "and", position, bit), 0)
            greater, lesser = b.binary("max", keys, partner), b.binary("min", keys, partner)
            keys = b.select(along(b, is_upper, shape, len(shape) - 1), greater, lesser)
    return keys


def _rotation(element: Number) -> int:
    """How many negative NaNs there are. Their keys start out least, and must wrap round to last."""
    has_infinity = element.bits > 8 or element is Number.f8e5
    return (1 << element.mantissa_bits) - 1 if has_infinity else 1


def _to_keys(b: Builder, source: Value, element: Number) -> Value:
    unsigned, sign = UNSIGNED[element.bits], 1 << element.bits - 1
    if element.is_integer:
        return with_number(b, "xor", b.cast(source, unsigned), sign * element.is_signed)
    word = b.emit(ops.Bitcast(source, unsigned))
    negative = against(b, "ge", word, sign)
    if element in WITHOUT_NEGATIVE_ZERO:
        # The place of -0.0 holds NaN, which is sent to the end.
        keys = b.select(
            negative, with_number(b, "xor", word, -1), with_number(b, "add", word, sign - 1)
        )
        return b.select(against(b, "eq", word, sign), like(b, word, -1), keys)
    keys = b.binary("xor", word, b.select(negative, like(b, word, -1), like(b, word, sign)))
    return with_number(b, "sub", keys, _rotation(element))


def _from_keys(b: Builder, keys: Value, element: Number) -> Value:
    sign = 1 << element.bits - 1
    if element is i1:
        return b.cast(keys, i1)
    if element.is_integer:
        return b.cast(with_number(b, "xor", keys, sign * element.is_signed), element)
    if element in WITHOUT_NEGATIVE_ZERO:
        negative = against(b, "lt", keys, sign - 1)
        word = b.select(
            negative, with_number(b, "xor", keys, -1), with_number(b, "sub", keys, sign - 1)
        )
    else:
        keys = with_number(b, "add", keys, _rotation(element))
        negative = against(b, "lt", keys, sign)
        word = b.binary("xor", keys, b.select(negative, like(b, keys, -1), like(b, keys, sign)))
    return b.emit(ops.Bitcast(word, element))

"""Matrix products."""

from __future__ import annotations

from typing import Any

from naiad.ir import ops
from naiad.language import dtypes, operators, rules, shapes
from naiad.language.context import Builtin, current
from naiad.language.dtypes import bfloat16, float16, float32, uint8, uint16
from naiad.language.errors import RuleError
from naiad.language.tensors import emit, tensor


def _matrices(input: Any, other: Any) -> tuple[tensor, tensor]:
    a = rules.require_tensor(input, "an operand of dot")
    b = rules.require_tensor(other, "an operand of dot")
    if not 2 <= len(a.shape) == len(b.shape) or a.shape[:-2] != b.shape[:-2]:
        raise RuleError(f"dot needs two matrices, or two batches of one size, got {a} and {b}")
    return a, b


def _result_dtype(a: dtypes.dtype, b: dtypes.dtype, wanted: dtypes.dtype) -> dtypes.dtype:
    if a != b and not (a.is_fp8() and b.is_fp8()):
        raise RuleError(
            f"dot needs operands of one type, got {a} and {b}", "convert one of them with .to(...)"
        )
    if a in (dtypes.int8, uint8):
        return dtypes.int32
    if not a.is_floating():
        raise RuleError(f"dot needs floats or 8-bit integers, got {a}")
    if wanted == bfloat16:
        raise RuleError(
            "dot cannot accumulate in bf16", "accumulate in tl.float32 and convert the result"
        )
    if a == dtypes.float64:
        return a
    return float16 if wanted == float16 and (a == float16 or a.is_fp8()) else float32


def _precision(input_precision: Any, allow_tf32: bool | None) -> Any:
    options = current().options
    if input_precision is not None and allow_tf32 is not None:
        raise RuleError("dot takes input_precision or allow_tf32, not both")
    if input_precision is not None:
        name = input_precision.lower() if isinstance(input_precision, str) else input_precision
        return rules.require_choice(name, options.allowed_dot_input_precisions, "input_precision")
    if allow_tf32 is None:
        return options.default_dot_input_precision
    return "tf32" if allow_tf32 and "tf32" in options.allowed_dot_input_precisions else "ieee"


@Builtin
def dot(
    input: Any,
    other: Any,
    acc: tensor | None = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: dtypes.dtype | None = None,
) -> tensor:
    """`acc + input @ other` over the last two axes. Those before them are a batch.

    The result is int32 for integers, fp64 for fp64 and otherwise fp32; fp16 and fp8 operands may
    ask for fp16 with `out_dtype` or `acc`. `input_precision` is the least that fp32 operands get:
    "ieee", "tf32", "tf32x3", "bf16x3" or "bf16x6".
    """
    return emit(
        _product(input, other, acc, input_precision, allow_tf32, max_num_imprecise_acc, out_dtype)
    )


def _product(
    input: Any,
    other: Any,
    acc: tensor | None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: dtypes.dtype | None = None,
) -> ops.Dot:
    a, b = _matrices(input, other)
    inner = a.shape[-1]
    if inner != b.shape[-2]:
        raise RuleError(
            f"dot needs equal inner dimensions, got {inner} and {b.shape[-2]}",
            "to multiply by the transpose, write tl.dot(a, b.T)" * (inner == b.shape[-1]),
        )
    if acc is not None:
        acc = rules.require_tensor(acc, "the accumulator of dot")
    wanted = out_dtype or (float32 if acc is None else acc.dtype)
    result = _result_dtype(a.dtype, b.dtype, dtypes.require_dtype(wanted))
    shape = dtypes.check_shape((*a.shape[:-1], b.shape[-1]))
    if acc is None:
        acc = rules.constant(0, result, shape)
    elif acc.dtype != result or acc.shape != shape:
        raise RuleError(f"the accumulator of this dot must be {result}{list(shape)}, got {acc}")
    imprecise = 0
    if a.dtype.is_fp8():
        imprecise = current().options.max_num_imprecise_acc_default
        if max_num_imprecise_acc is not None:
            imprecise = rules.require_int(max_num_imprecise_acc, "max_num_imprecise_acc")
            if imprecise > inner:
                raise RuleError(f"max_num_imprecise_acc is {imprecise}, more than K, {inner}")
    precision = _precision(input_precision, allow_tf32)
    if a.dtype != float32:
        precision = "ieee"
    return ops.Dot(a.handle, b.handle, acc.handle, precision, imprecise)


_FORMATS = {
    "e2m1": uint8, "e4m3": dtypes.float8e4nv, "e5m2": dtypes.float8e5, "bf16": bfloat16,
    "fp16": float16,
}  # fmt: skip


def _decode_e2m1(codes: tensor) -> tensor:
    """Placed in an fp16's sign, lowest exponent and highest mantissa bits, a code is 2^14 too small."""
    wide = rules.cast(codes, uint16)
    return rules.bitcast((wide & 8) << 12 | (wide & 7) << 9, float16) * 2.0**14


def _decode(operand: tensor, format: Any, packed_axis: int, to: dtypes.dtype) -> tensor:
    stored = _FORMATS[rules.require_choice(format, list(_FORMATS), "a format of dot_scaled")]
    raw = operand.dtype.is_int() and operand.dtype.primitive_bitwidth == stored.primitive_bitwidth
    if operand.dtype != stored and not raw:
        raise RuleError(f"an operand in {format} must be {stored} or its bits, got {operand}")
    values = rules.bitcast(operand, stored)
    if format == "e2m1":
        values = values if packed_axis == -1 else values.T
        values = shapes.interleave(_decode_e2m1(values), _decode_e2m1(values >> 4))
        values = values if packed_axis == -1 else values.T
    return rules.cast(values, to)


def _factors(scale: Any, rows: tuple[int, ...], inner: int) -> tensor:
    """The fp32 factor of each element of an operand whose last axis is K."""
    given = rules.require_tensor(scale, "a scale of dot_scaled")
    if inner % 16:
        raise RuleError(f"scales need a K that is a multiple of 16, got {inner}")
    if given.shape[:-1] != rows or inner / given.shape[-1] not in (32, 16):
        raise RuleError(f"expected scales of shape {[*rows, inner // 32]}, got {given}")
    if given.dtype.is_floating():
        factors = rules.cast(given, float32)
    elif given.dtype.primitive_bitwidth == 8:
        exponent = rules.cast(rules.bitcast(given, uint8), dtypes.int32)
        # E8M0 has no zero: its least value, 2^-127, is an fp32 subnormal.
        bits = operators.select(exponent == 0, 1 << 22, exponent << 23)
        factors = operators.select(exponent == 255, float("nan"), rules.bitcast(bits, float32))
    else:
        raise RuleError(f"scales must be floats or E8M0 bytes, got {given}")
    groups = given.shape[-1]
    repeated = shapes.broadcast_to(shapes.expand_dims(factors, -1), *rows, groups, inner // groups)
    return shapes.reshape(repeated, *rows, inner)


@Builtin
def dot_scaled(
    lhs: Any,
    lhs_scale: Any,
    lhs_format: str,
    rhs: Any,
    rhs_scale: Any,
    rhs_format: str,
    acc: tensor | None = None,
    fast_math: bool = False,
    lhs_k_pack: bool = True,
    rhs_k_pack: bool = True,
    out_dtype: dtypes.dtype = float32,
) -> tensor:
    """`dot` of operands in the OCP microscaling formats, which it first scales into 16-bit floats.

    A format is "e2m1" (two to a byte, low bits first, along K unless `*_k_pack` is false), "e4m3",
    "e5m2", "bf16" or "fp16". A scale is None, or has shape [M, K / 32] for `lhs` and [N, K / 32]
    for `rhs`; groups of 16 work too.
    """
    a, b = _matrices(lhs, rhs)
    working = float16 if "fp16" in (lhs_format, rhs_format) else bfloat16
    a = _decode(a, lhs_format, -1 if lhs_k_pack else -2, working)
    b = _decode(b, rhs_format, -2 if rhs_k_pack else -1, working)
    inner = a.shape[-1]
    if inner != b.shape[-2]:
        raise RuleError(f"dot_scaled needs equal inner dimensions, got {inner} and {b.shape[-2]}")
    if lhs_scale is not None:
        a = rules.cast(a * _factors(lhs_scale, a.shape[:-1], inner), working)
    if rhs_scale is not None:
        b = rules.cast(b * _factors(rhs_scale, (*b.shape[:-2], b.shape[-1]), inner).T, working)
    if (
        lhs_scale is not None
        and rhs_scale is not None
        and lhs_scale.shape[-1] != rhs_scale.shape[-1]
    ):
        raise RuleError(
            f"both scales must have groups of one size, got {lhs_scale} and {rhs_scale}"
        )
    product = _product(a, b, acc, out_dtype=out_dtype)
    # Scales spread the terms over many binades, and a product of fp16 nearly fills an fp32.
    product.wide_sums = working == float16
    return emit(product)

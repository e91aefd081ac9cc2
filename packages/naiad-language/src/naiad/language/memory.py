"""Loads and stores."""

from __future__ import annotations

from typing import Any

from naiad.ir import Value, ops
from naiad.language import dtypes, rules, windows
from naiad.language.block_pointers import BlockPointer
from naiad.language.context import Builtin, current
from naiad.language.errors import RuleError
from naiad.language.tensors import emit, method, tensor

_EVICTIONS: tuple[ops.Eviction, ...] = ("", "evict_first", "evict_last")
_LOAD_CACHES: tuple[Any, ...] = ("", ".ca", ".cg", ".cs", ".cv")
_STORE_CACHES: tuple[Any, ...] = ("", ".wb", ".cg", ".cs", ".wt")


def pointee_of(pointer: Any, writes: bool = False) -> dtypes.dtype:
    if not isinstance(pointer, tensor) or not isinstance(pointer.dtype, dtypes.pointer_type):
        raise RuleError(
            f"expected a pointer, got {rules.describe(pointer)}",
            "a kernel's pointers are the arrays and tensors that it is launched with",
        )
    if writes and pointer.dtype.const:
        raise RuleError(f"cannot store through a constant pointer, got {pointer}")
    return pointer.dtype.element_ty


def spread_mask(pointer: tensor, mask: Any) -> tuple[tensor, Value | None]:
    """The pointers and the mask in their common shape."""
    if mask is None or mask is True:
        return pointer, None
    live = rules.to_tensor(mask)
    if not live.dtype.is_bool():
        raise RuleError(f"a mask must be boolean, got {live}", "compare it with zero")
    if live.shape and not pointer.shape:
        raise RuleError(f"a scalar pointer needs a scalar mask, got {live}")
    pointer, live = rules.broadcast(pointer, live)
    return pointer, live.handle


def spread_data(pointer: tensor, value: Any) -> Value:
    """`value` in the pointers' shape and the type that they point at."""
    data = rules.cast(value, pointee_of(pointer))
    return rules.broadcast_to(data, pointer.handle.shape).handle


def _eviction(policy: Any) -> ops.Eviction:
    given = "" if policy in (None, "evict_normal") else policy
    return rules.require_choice(given, _EVICTIONS, "eviction_policy")


def _refuse_block_options(*options: Any) -> None:
    if any(options):
        raise RuleError("boundary_check and padding_option are for block pointers", "pass a mask")


@Builtin
def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
) -> tensor:
    """Read through a pointer or a tile of pointers. Where `mask` is false, give `other` or zero.

    A block pointer takes no mask. Outside the axes in `boundary_check` it gives `padding_option`,
    "zero" or "nan". `cache_modifier` and `eviction_policy` are hints to a GPU.
    """
    if isinstance(pointer, BlockPointer):
        if mask is not None or other is not None:
            raise RuleError("a block pointer takes no mask or other", "pass boundary_check")
        nan = windows.pads_with_nan(padding_option or "", pointee_of(pointer.base))
        pointer, mask = pointer.address(boundary_check)
        other = float("nan") if nan else None
    else:
        _refuse_block_options(boundary_check, padding_option)
        if mask is None and other is not None:
            raise RuleError("`other` needs a `mask`, which says where to use it")
    pointee = pointee_of(pointer)
    pointer, live = spread_mask(pointer, mask)
    fill = None if other is None or live is None else spread_data(pointer, other)
    cache = rules.require_choice(cache_modifier or "", _LOAD_CACHES, "cache_modifier")
    op = ops.Load(pointer.handle, live, fill, cache, _eviction(eviction_policy), bool(volatile))
    return emit(op, pointee)


@method
def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    """Write `value`, converted to the pointers' type, where `mask` holds.

    A block pointer takes no mask, and writes nothing outside the axes in `boundary_check`.
    """
    if isinstance(pointer, BlockPointer):
        if mask is not None:
            raise RuleError("a block pointer takes no mask", "pass boundary_check")
        pointer, mask = pointer.address(boundary_check)
    else:
        _refuse_block_options(boundary_check)
    pointee_of(pointer, writes=True)
    pointer, live = spread_mask(pointer, mask)
    cache = rules.require_choice(cache_modifier or "", _STORE_CACHES, "cache_modifier")
    data = spread_data(pointer, value)
    current().builder.append(
        ops.Store(pointer.handle, data, live, cache, _eviction(eviction_policy))
    )


BlockPointer.load, BlockPointer.store = load, store  # type: ignore[attr-defined]

"""Atomic accesses.

`sem` is the memory ordering: "relaxed", "acquire", "release" or "acq_rel". `scope` says who is
ordered: "cta" (the program), "gpu" (the device, by default) or "sys".
"""

from __future__ import annotations

from typing import Any

from naiad.ir import Region, Value, ops
from naiad.language import dtypes, reductions, rules, target_info
from naiad.language.context import Builtin, current
from naiad.language.errors import RuleError
from naiad.language.memory import pointee_of, spread_data, spread_mask
from naiad.language.tensors import emit, emit_all, method, tensor, typed

_SCOPES: tuple[ops.Scope, ...] = ("gpu", "cta", "sys")
_ORDERINGS: tuple[ops.Ordering, ...] = ("acq_rel", "acquire", "release", "relaxed")


def _order(
    sem: Any, scope: Any, allowed: tuple[ops.Ordering, ...] = _ORDERINGS
) -> tuple[ops.Ordering, ops.Scope]:
    return (
        rules.require_choice(sem or allowed[0], allowed, "sem"),
        rules.require_choice(scope or "gpu", _SCOPES, "scope"),
    )


def _require_support(kind: str, pointee: dtypes.dtype) -> None:
    """Every target has the 32-bit and 64-bit atomics, and a few of 16 bits."""
    bits, is_float = pointee.primitive_bitwidth, pointee.is_floating()
    if kind in ("and", "or", "xor"):
        supported = pointee.is_int() and bits >= 32
    elif kind in ("add", "min", "max"):
        supported = not pointee.is_ptr() and (bits >= 32 or (bits == 16 and is_float))
    else:
        supported = bits >= 16
    if not supported:
        raise RuleError(f"atomic_{kind} does not support {pointee}")


def _update(kind: ops.AtomicKind, meaning: str) -> Builtin[tensor]:
    def function(
        pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
    ) -> tensor:
        pointee = pointee_of(pointer, writes=True)
        _require_support(kind, pointee)
        pointer, live = spread_mask(pointer, mask)
        data = spread_data(pointer, val)
        return emit(
            ops.AtomicUpdate(kind, pointer.handle, data, live, *_order(sem, scope)), pointee
        )

    function.__name__ = function.__qualname__ = f"atomic_{kind}"
    function.__doc__ = f"Atomically {meaning} where `mask` holds, and give the old values."
    return method(function)


atomic_add = _update("add", "add `val` to memory")
atomic_max = _update("max", "keep the greater of `val` and memory")
atomic_min = _update("min", "keep the lesser of `val` and memory")
atomic_and = _update("and", "keep the bitwise and of `val` and memory")
atomic_or = _update("or", "keep the bitwise or of `val` and memory")
atomic_xor = _update("xor", "keep the bitwise exclusive or of `val` and memory")
atomic_xchg = _update("xchg", "write `val`")


@method
def atomic_cas(
    pointer: Any, cmp: Any, val: Any, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Atomically write `val` where memory has the bits of `cmp`, and give the old values."""
    pointee = pointee_of(pointer, writes=True)
    _require_support("cas", pointee)
    expected, data = spread_data(pointer, cmp), spread_data(pointer, val)
    op = ops.AtomicCompareSwap(pointer.handle, expected, data, None, *_order(sem, scope))
    return emit(op, pointee)


@method
def atomic_load(
    pointer: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Read atomically. `sem` is "acquire", the default, or "relaxed"."""
    pointee = pointee_of(pointer)
    pointer, live = spread_mask(pointer, mask)
    order = _order(sem, scope, ("acquire", "relaxed"))
    return emit(ops.AtomicLoad(pointer.handle, live, *order), pointee)


@method
def atomic_store(
    pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> None:
    """Write atomically. `sem` is "release", the default, or "relaxed"."""
    atomic_xchg(pointer, val, mask, *_order(sem, scope, ("release", "relaxed")))


def _now() -> tensor:
    if target_info.is_cuda():
        read = ops.InlineAsm("mov.u64 $0, %globaltimer;", "=l", (), (dtypes.int64.element,), False)
        return emit(read)
    return emit(ops.Clock())


@method
def atomic_poll(
    pointer: Any,
    expected_value: Any,
    sem: str | None = None,
    scope: str | None = None,
    timeout_ns: Any = None,
) -> tensor:
    """Wait until each integer in memory has equalled `expected_value`, and give which have.

    Only NVIDIA GPUs have a nanosecond timer: elsewhere `timeout_ns` counts ticks of the clock.
    """
    pointee = pointee_of(pointer)
    if not pointee.is_int():
        raise RuleError(f"atomic_poll needs a pointer to integers, got {pointer}")
    expected = typed(spread_data(pointer, expected_value))
    deadline = None if timeout_ns is None else _now() + rules.cast(timeout_ns, dtypes.int64)
    seen = atomic_load(pointer, None, sem, scope) == expected
    builder = current().builder
    with builder.inside(Region([Value(seen.handle.type)])) as test:
        waits = reductions.reduce_or(~typed(test.arguments[0]), None)
        test.yields = ((waits if deadline is None else waits & (_now() < deadline)).handle,)
    with builder.inside(Region([Value(seen.handle.type)])) as body:
        before = typed(body.arguments[0])
        body.yields = ((before | (atomic_load(pointer, ~before, sem, scope) == expected)).handle,)
    arrived: tensor = emit_all(ops.While((seen.handle,), test, body))[0]
    return arrived

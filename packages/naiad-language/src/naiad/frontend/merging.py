"""Values that meet after a branch or at the head of a loop.

A value is a tree of tuples and composites, with tensors and compile-time values as leaves. Regions
hand on only its tensors, so both sides must agree in everything else.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from naiad.frontend.dependencies import constant_key
from naiad.ir import Location, Value, ops
from naiad.language import dtypes, rules
from naiad.language.aggregates import Aggregate
from naiad.language.constants import tuple_like, unwrap, wrap
from naiad.language.tensors import Composite, tensor, typed


@dataclass(frozen=True)
class Unusable:
    """Stands for a variable that has no one value. Only reading it is an error."""

    location: Location
    reason: str
    help: str = ""


@dataclass(frozen=True)
class Partial:
    """Stands for a variable that has its value only if the block is left in certain ways."""

    value: Any
    #: Why there is none, for each of the other ways.
    gaps: dict[int, Unusable]


def with_gaps(value: Any, gaps: dict[int, Unusable], exits: frozenset[int]) -> Any:
    """What a variable holds where only `exits` are possible."""
    gaps = {exit: gaps[exit] for exit in sorted(exits) if exit in gaps}
    if not gaps:
        return value
    return gaps[min(gaps)] if len(gaps) == len(exits) else Partial(value, gaps)


class Mismatch(Exception):
    """Two values cannot be merged."""


def _parts(value: Any) -> Sequence[Any] | None:
    if isinstance(value, tuple):
        return value
    return [unwrap(part) for part in value.parts()] if isinstance(value, Composite) else None


def _with_parts(model: Any, parts: Sequence[Any]) -> Any:
    if isinstance(model, tuple):
        return tuple_like(model, parts)
    return model.with_parts(wrap(parts) if isinstance(model, Aggregate) else parts)


def tensors_in(value: Any) -> list[tensor]:
    if isinstance(value, tensor):
        return [value]
    return [found for part in _parts(value) or () for found in tensors_in(part)]


def handles_in(values: Sequence[Any]) -> tuple[Value, ...]:
    return tuple(found.handle for value in values for found in tensors_in(value))


def map_tensors(value: Any, change: Callable[[tensor], Any]) -> Any:
    if isinstance(value, tensor):
        return change(value)
    parts = _parts(value)
    return value if parts is None else _with_parts(value, [map_tensors(p, change) for p in parts])


def with_handles(value: Any, handles: Iterator[Value]) -> Any:
    """`value` with its tensors replaced, in order."""
    return map_tensors(value, lambda old: tensor(next(handles), old.type))


def materialize(value: Any) -> Any:
    """What plain assignment makes of a value: its numbers become tensors."""
    if isinstance(value, int | float):
        return rules.to_tensor(value)
    return tuple_like(value, map(materialize, value)) if isinstance(value, tuple) else value


def _number_like(number: Any, model: tensor) -> tensor:
    if not isinstance(number, int | float) or model.dtype.is_ptr():
        raise Mismatch
    if rules.result_dtype((model, number), widens=True) != model.dtype:
        raise Mismatch
    return rules.constant(number, model.dtype, model.handle.shape)


def reconcile(a: Any, b: Any) -> tuple[Any, Any]:
    """Both values in one form. Numbers that differ become tensors, in the current region."""
    if a is b:
        return a, b
    if isinstance(a, tensor):
        if isinstance(b, tensor) and a.type != b.type:
            raise Mismatch
        return a, b if isinstance(b, tensor) else _number_like(b, a)
    if isinstance(b, tensor):
        return _number_like(a, b), b
    left, right = _parts(a), _parts(b)
    if left is not None and right is not None:
        if type(a) is not type(b) or len(left) != len(right):
            raise Mismatch
        pairs = [reconcile(x, y) for x, y in zip(left, right, strict=True)]
        return _with_parts(a, [x for x, _ in pairs]), _with_parts(b, [y for _, y in pairs])
    if left is None and right is None and constant_key(a) == constant_key(b):
        return a, b
    if not isinstance(a, int | float) or not isinstance(b, int | float):
        raise Mismatch
    first, second = rules.unify(a, b)
    return first, second


class Placeholders:
    """Makes values for paths on which they are never read. `arguments` are the kernel's."""

    def __init__(self, arguments: Sequence[Value] = ()) -> None:
        self._arguments = arguments
        self._origins: dict[Value, Value] = {}

    def like(self, value: Any) -> Any:
        """Something of `value`'s type, in the current region."""
        return map_tensors(value, self._like_tensor)

    def _like_tensor(self, model: tensor) -> tensor:
        shape = model.handle.shape
        if not model.dtype.is_ptr():
            return rules.constant(0, model.dtype, shape)
        # A pointer made from an integer would cost the real one its bounds checks.
        origin = self._origin(model.handle)
        start = typed(origin) if origin in self._arguments else rules.constant(0, dtypes.int64)
        return rules.broadcast_to(rules.cast(start, model.dtype), shape)

    def _origin(self, pointer: Value) -> Value:
        path = [pointer]
        while path[-1] not in self._origins and (op := path[-1].producer) is not None:
            sources = [each for each in op.operands if each.element.is_pointer]
            if not sources or isinstance(op, ops.Load):
                break
            path.append(sources[0])
        origin = self._origins.get(path[-1], path[-1])
        self._origins.update(dict.fromkeys(path, origin))
        return origin

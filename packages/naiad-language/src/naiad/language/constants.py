"""Compile-time values.

Inside a kernel they are ordinary Python values. `constexpr` marks them at the borders: on
parameters, on globals, and in the arguments of users' builtins.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self


class base_value:
    """A value with a type in the language."""

    __slots__ = ()


class base_type:
    """The type of a value in the language."""


@dataclass(frozen=True)
class constexpr_type(base_type):
    """The type of a compile-time value, which is the value itself."""

    value: Any

    def __repr__(self) -> str:
        return f"constexpr_type[{self.value}]"

    def mangle(self) -> str:
        return f"c{self.value}"


class tuple_type(base_type):
    """The type of a tuple. `fields` holds the names of a named tuple."""

    def __init__(self, types: Iterable[Any], fields: Iterable[str] | None = None) -> None:
        self.types = list(types)
        self.fields = None if fields is None else list(fields)

    def __getitem__(self, index: int) -> Any:
        return self.types[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.types)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, constexpr_type):
            other = type_of(other.value)
        return isinstance(other, tuple_type) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(self.types))

    def __repr__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return f"[{','.join(map(str, self.types))}]"

    def mangle(self) -> str:
        return f"T{'_'.join(each.mangle() for each in self.types)}T"


class constexpr(base_value):
    """A value known at compile time. As an annotation, it makes a parameter or a variable one."""

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, constexpr) else value

    @property
    def type(self) -> constexpr_type:
        return constexpr_type(self.value)

    def __class_getitem__(cls, _: object) -> Any:
        return cls

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __iter__(self) -> Iterator[Any]:
        yield from self.value

    def __getitem__(self, index: Any) -> Any:
        return self.value[unwrap(index)]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)

    def logical_and(self, other: Any) -> constexpr:
        return constexpr(self.value and unwrap(other))

    def logical_or(self, other: Any) -> constexpr:
        return constexpr(self.value or unwrap(other))


def _forward(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        return wrap(function(*map(unwrap, operands[::-1] if reflected else operands)))

    return method


for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "invert", "abs"):
    setattr(constexpr, f"__{_name}__", _forward(getattr(operator, _name)))
for _name in (
    "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor",
):  # fmt: skip
    setattr(constexpr, f"__{_name}__", _forward(getattr(operator, f"__{_name}__")))
    setattr(constexpr, f"__r{_name}__", _forward(getattr(operator, f"__{_name}__"), reflected=True))


class _AnyTuple(type):
    """Named tuples keep their own class in a kernel, and must still count as `tl.tuple`."""

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, tuple)


class Tuple(tuple[Any, ...], metaclass=_AnyTuple):
    """An immutable sequence of values of any types. In a kernel, lists are these too."""

    __slots__ = ()

    def __new__(cls, args: Iterable[Any] = (), type: tuple_type | None = None) -> Self:
        """`type` follows from the values, and is accepted because Triton takes it."""
        return super().__new__(cls, args)

    @property
    def values(self) -> list[Any]:
        return list(self)

    @property
    def type(self) -> tuple_type:
        return tuple_type(map(type_of, self))

    def __add__(self, other: Iterable[Any]) -> Tuple:
        return Tuple((*self, *other)) if isinstance(other, tuple | list) else NotImplemented

    def __radd__(self, other: Iterable[Any]) -> Tuple:
        return Tuple((*other, *self)) if isinstance(other, tuple | list) else NotImplemented

    def __eq__(self, other: object) -> bool:
        other = other.value if isinstance(other, constexpr) else other
        return isinstance(other, tuple | list) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


def tuple_like(model: Any, items: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple of `items`, with the field names of `model` if it has any."""
    if hasattr(model, "_fields"):
        named: tuple[Any, ...] = model._make(items)
        return named
    return Tuple(items)


def as_tuple(value: Any) -> tuple[Any, ...]:
    """For an argument that is one item or several."""
    return value if isinstance(value, tuple) else (value,)


_PLAIN = frozenset({int, float, bool, str, type(None)})


def unwrap(value: Any) -> Any:
    """The form that a value has inside a kernel: no `constexpr`, list or NumPy scalar."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if isinstance(value, base_value):
        return unwrap(value.value) if isinstance(value, constexpr) else value
    if isinstance(value, tuple | list):
        return tuple_like(value, map(unwrap, value))
    if kind is slice:
        return slice(unwrap(value.start), unwrap(value.stop), unwrap(value.step))
    if kind.__module__ == "numpy" and getattr(value, "shape", None) == ():
        return value.item()
    return value


def wrap(value: Any) -> Any:
    """The form in which users' builtins and aggregates see a value."""
    if isinstance(value, base_value):
        return value
    if isinstance(value, tuple | list):
        return tuple_like(value, map(wrap, value))
    return constexpr(value)


def type_of(value: Any) -> Any:
    """The language's type of any value."""
    if isinstance(value, tuple):
        return tuple_type(map(type_of, value), getattr(value, "_fields", None))
    if isinstance(value, base_value):
        return getattr(value, "type", type(value))
    return constexpr_type(value)

"""Run-time values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

from naiad.ir import Op, Shape, Value
from naiad.language import dtypes
from naiad.language.constants import Tuple, base_value, unwrap
from naiad.language.context import Builtin, Result, current
from naiad.language.errors import RuleError

_SCALAR_SHAPE, _ONE = Tuple(), dtypes.Size(1)


def _operator(symbol: str, reflected: bool = False) -> Callable[[tensor, Any], tensor]:
    if reflected:
        return lambda self, other, _semantic=None: current().binary(symbol, unwrap(other), self)  # type: ignore[misc]
    return lambda self, other, _semantic=None: current().binary(symbol, self, unwrap(other))  # type: ignore[misc]


class Computed(Value):
    """A value whose elements an interpreter knows. Its `str` shows them."""

    __slots__ = ()


class tensor(base_value):
    """A scalar or a tile of numbers or pointers, known only when the kernel runs.

    Most functions that take a tensor first are also its methods: `x.sum(0)` is `tl.sum(x, 0)`.
    """

    __slots__ = ("double", "dtype", "handle", "numel", "shape", "type")

    def __init__(self, handle: Value, type: dtypes.dtype) -> None:
        self.handle = handle
        self.type = type
        #: For a Python float argument, the fp64 value that this fp32 one was rounded from.
        self.double: Value | None = None
        if isinstance(type, dtypes.block_type):
            self.dtype, self.shape, self.numel = type.element_ty, type.shape, type.numel
        else:
            self.dtype, self.shape, self.numel = type, _SCALAR_SHAPE, _ONE

    def __str__(self) -> str:
        return str(self.handle) if isinstance(self.handle, Computed) else self.type.name

    def __repr__(self) -> str:
        if not isinstance(self.handle, Computed):
            return self.type.name
        numbers = str(self.handle)
        return self.type.name + ("\n" if "\n" in numbers else " ") + numbers

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __and__, __rand__ = _operator("&"), _operator("&", True)
    __or__, __ror__ = _operator("|"), _operator("|", True)
    __xor__, __rxor__ = _operator("^"), _operator("^", True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", True)
    __lt__, __le__ = _operator("<"), _operator("<=")
    __gt__, __ge__ = _operator(">"), _operator(">=")
    __eq__: Any = _operator("==")
    __ne__: Any = _operator("!=")
    __hash__ = object.__hash__

    def __neg__(self) -> tensor:
        return current().minus(self)

    def __pos__(self) -> tensor:
        return self

    def __invert__(self) -> tensor:
        return current().invert(self)

    def __getitem__(self, index: Any) -> tensor:
        return current().subscript(self, unwrap(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        raise RuleError("only an assignment statement of a kernel can replace a part of a tile")

    def __iter__(self) -> Any:
        raise RuleError(f"a tensor cannot be iterated or unpacked, got {self}")

    def __bool__(self) -> bool:
        return bool(current().value_of(self))

    def __index__(self) -> int:
        return int(current().value_of(self))

    def __float__(self) -> float:
        return float(current().value_of(self))

    @property
    def T(self) -> tensor:
        """The transpose of the last two axes."""
        transposed: tensor = self.trans()
        return transposed

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """The methods that `method` adds."""


class Composite(base_value):
    """A record of other values. Branches and loops carry it by carrying its parts."""

    def parts(self) -> Sequence[Any]:
        return list(vars(self).values())

    def with_parts(self, parts: Sequence[Any]) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(zip(vars(self), parts, strict=True))
        return copy


def method(function: Callable[..., Result]) -> Builtin[Result]:
    """Declare a function of the language that is also a method of `tensor`."""
    declared = Builtin(function)
    setattr(tensor, function.__name__, declared)
    return declared


_block_type = functools.lru_cache(maxsize=4096)(dtypes.block_type)


def typed(handle: Value, dtype: dtypes.dtype | None = None) -> tensor:
    """The tensor for an IR value. Give `dtype` for pointers: the IR does not record `const`."""
    shape: Shape = handle.type.shape
    scalar = dtype or dtypes.dtype_of(handle.type.element)
    return tensor(handle, _block_type(scalar, shape) if shape else scalar)


def emit(op: Op, dtype: dtypes.dtype | None = None) -> tensor:
    """Add an op that has one result to the kernel."""
    return typed(current().builder.emit(op), dtype)


def emit_all(op: Op) -> Tuple:
    """Add an op that has any number of results."""
    return Tuple(map(typed, current().builder.append(op)))

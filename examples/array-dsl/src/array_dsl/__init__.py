"""Elementwise expressions on fp32 arrays. `fuse` traces a function and makes one kernel of it."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import naiad
from array_dsl.ops import Sigmoid, recognise_silu
from naiad.ir import Builder, Function, Pointer, Type, Value, ops, print_function
from naiad.ir.passes import eliminate_dead_code
from naiad.ir.types import f32, i64

__all__ = ["Array", "fuse", "sigmoid"]

_BLOCK = 1024


def _operator(kind: ops.BinaryKind, reflected: bool = False) -> Callable[[Array, Any], Array]:
    def apply(self: Array, other: Array | float) -> Array:
        tile = other.tile if isinstance(other, Array) else self.b.constant(other, f32, (_BLOCK,))
        lhs, rhs = (tile, self.tile) if reflected else (self.tile, tile)
        return Array(self.b, self.b.binary(kind, lhs, rhs))

    return apply


@dataclass
class Array:
    """Stands for an array while a function is traced. It is one program's tile of it."""

    b: Builder
    tile: Value

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)


def sigmoid(x: Array) -> Array:
    return Array(x.b, x.b.emit(Sigmoid(x.tile)))


def _trace(expression: Callable[..., Array]) -> Function:
    """A function of each input, the output and their size."""
    names = [*inspect.signature(expression).parameters, "out"]
    *inputs, out = pointers = [Value(Type(Pointer(f32)), name=name) for name in names]
    size, function = Value(Type(i64), name="size"), Function(expression.__name__)
    function.body.arguments = [*pointers, size]
    b, shape = Builder(function.body), (_BLOCK,)

    first = b.binary("mul", b.cast(b.emit(ops.ProgramId(0)), i64), b.constant(_BLOCK, i64))
    offsets = b.binary("add", b.broadcast(first, shape), b.cast(b.emit(ops.Iota(_BLOCK)), i64))
    inside = b.compare("lt", offsets, b.broadcast(size, shape))

    def addresses(pointer: Value) -> Value:
        return b.emit(ops.AddPointer(b.broadcast(pointer, shape), offsets))

    result = expression(*(Array(b, b.emit(ops.Load(addresses(each), inside))) for each in inputs))
    b.append(ops.Store(addresses(out), result.tile, inside))
    return function


def _is_contiguous(array: Any) -> bool:
    return bool(array.flags.c_contiguous if hasattr(array, "flags") else array.is_contiguous())


class fuse:
    """Call the result with contiguous NumPy arrays or PyTorch tensors of one shape."""

    def __init__(self, expression: Callable[..., Array]) -> None:
        function = _trace(expression)
        recognise_silu(function)
        eliminate_dead_code(function)
        self.text = print_function(function)
        self.kernel = naiad.jit_ir(function)

    def __call__(self, *inputs: Any, out: Any) -> None:
        if not all(each.shape == out.shape and _is_contiguous(each) for each in (*inputs, out)):
            raise ValueError("the arrays must be contiguous and have one shape")
        size = math.prod(out.shape)
        self.kernel[(naiad.cdiv(size, _BLOCK),)](*inputs, out, size)

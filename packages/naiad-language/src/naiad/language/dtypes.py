"""The types of tensors: numbers, pointers, and blocks of either."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any

from naiad.ir import Element, Number, Pointer, Shape
from naiad.language.constants import Tuple, base_type, unwrap
from naiad.language.errors import RuleError

TRITON_MAX_TENSOR_NUMEL = 1 << 20

_NUMBERS = {
    "int1": Number.i1,
    "int8": Number.i8, "int16": Number.i16, "int32": Number.i32, "int64": Number.i64,
    "uint8": Number.u8, "uint16": Number.u16, "uint32": Number.u32, "uint64": Number.u64,
    "fp8e4b15": Number.f8e4b15, "fp8e4nv": Number.f8e4nv, "fp8e4b8": Number.f8e4b8,
    "fp8e5": Number.f8e5, "fp8e5b16": Number.f8e5b16,
    "fp16": Number.f16, "bf16": Number.bf16, "fp32": Number.f32, "fp64": Number.f64,
}  # fmt: skip


class const:
    """As an annotation, makes a parameter a pointer that the kernel may not store through."""


class dtype(base_type):
    """A number type. Besides the methods below, each has its own test, such as `is_fp16()`."""

    SINT_TYPES = ("int8", "int16", "int32", "int64")
    UINT_TYPES = ("int1", "uint8", "uint16", "uint32", "uint64")
    STANDARD_FP_TYPES = ("fp16", "bf16", "fp32", "fp64")
    FP_TYPES = ("fp8e4b15", "fp8e4nv", "fp8e4b8", "fp8e5", "fp8e5b16", *STANDARD_FP_TYPES)
    OTHER_TYPES = ("void",)

    class SIGNEDNESS(Enum):
        SIGNED = 0
        UNSIGNED = 1

    class KIND(Enum):
        BOOLEAN = 0
        INTEGRAL = 1
        FLOATING = 2

    #: The IR's element type.
    element: Element
    #: The same, for a number type only.
    number: Number

    def __init__(self, name: str) -> None:
        self.name: str = unwrap(name)
        self.primitive_bitwidth = self.itemsize = 0
        if self.name in self.OTHER_TYPES:
            return
        if self.name not in _NUMBERS:
            raise RuleError(f"there is no type called {self.name!r}")
        self.element = self.number = number = _NUMBERS[self.name]
        self.primitive_bitwidth, self.itemsize = number.bits, number.bits // 8
        if number.is_float:
            self.fp_mantissa_width, self.exponent_bias = number.mantissa_bits, number.exponent_bias
        else:
            self.int_bitwidth = number.bits
            self.int_signedness = self.SIGNEDNESS(0 if number.is_signed else 1)

    def is_floating(self) -> bool:
        return self.name in self.FP_TYPES

    def is_standard_floating(self) -> bool:
        return self.name in self.STANDARD_FP_TYPES

    def is_fp8(self) -> bool:
        return self.name.startswith("fp8")

    def is_int_signed(self) -> bool:
        return self.name in self.SINT_TYPES

    def is_int_unsigned(self) -> bool:
        return self.name in self.UINT_TYPES

    def is_int(self) -> bool:
        return self.name in self.SINT_TYPES or self.name in self.UINT_TYPES

    def is_bool(self) -> bool:
        return self.name == "int1"

    def is_block(self) -> bool:
        return False

    def is_ptr(self) -> bool:
        return False

    def is_const(self) -> bool:
        return False

    @staticmethod
    def is_dtype(type_str: str) -> bool:
        return type_str in _NUMBERS or type_str in dtype.OTHER_TYPES

    def kind(self) -> dtype.KIND:
        if self.is_floating():
            return self.KIND.FLOATING
        return self.KIND.BOOLEAN if self.is_bool() else self.KIND.INTEGRAL

    def get_int_max_value(self) -> int:
        return self._integer().highest

    def get_int_min_value(self) -> int:
        return self._integer().lowest

    def _integer(self) -> Number:
        if not self.is_int():
            raise RuleError(f"{self} is not an integer type")
        return self.number

    @property
    def scalar(self) -> dtype:
        return self

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return element_ty

    def codegen_name(self) -> str:
        """The name under which `naiad.language` exports the type."""
        return self.name.replace("fp", "float").replace("bf16", "bfloat16")

    def mangle(self) -> str:
        """A spelling that can be part of an identifier."""
        return spell_dtype(self) if self.is_int() else self.name

    @property
    def cache_key_part(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        other = other if isinstance(other, dtype) else unwrap(other)
        return isinstance(other, dtype) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        # Inductor writes this into the source that it generates.
        return f"triton.language.{self.codegen_name()}"


def _test_for(name: str) -> Callable[[dtype], bool]:
    return lambda self: self.name == name


for _name in (*_NUMBERS, "void"):
    setattr(dtype, f"is_{_name}", _test_for(_name))


class pointer_type(dtype):
    """The address of an `element_ty`. Nothing may be stored through a `const` one."""

    def __init__(self, element_ty: dtype, address_space: Any = 1, const: bool = False) -> None:
        self.element_ty = require_dtype(unwrap(element_ty))
        self.address_space, self.const = unwrap(address_space), bool(const)
        if self.address_space not in (1, "global"):
            raise RuleError(f"pointers address global memory only, got {self.address_space!r}")
        self.name = f"{'const_' if const else ''}pointer<{self.element_ty}>"
        self.element = Pointer(self.element_ty.element)
        self.primitive_bitwidth, self.itemsize = 64, 8

    def is_ptr(self) -> bool:
        return True

    def is_const(self) -> bool:
        return self.const

    def mangle(self) -> str:
        return f"P{self.element_ty.mangle()}"

    def __repr__(self) -> str:
        return self.name


class Size(int):
    """A size of a block. Users' builtins read it as they would a `constexpr`."""

    @property
    def value(self) -> int:
        return int(self)


def check_shape(sizes: Iterable[Any]) -> Shape:
    """The sizes as integers, if a block may have them."""
    shape = tuple(sizes)
    for axis, size in enumerate(shape):
        if not isinstance(size, int):
            raise RuleError(
                f"size {axis} of a shape must be a compile-time integer, got {size}",
                "annotate the parameter or variable that holds it with `: tl.constexpr`",
            )
        if size < 1:
            raise RuleError(f"size {axis} of a shape must be positive, got {size}")
    if math.prod(shape) > TRITON_MAX_TENSOR_NUMEL:
        raise RuleError(
            f"a tile of shape {list(shape)} has {math.prod(shape)} elements, "
            f"and the limit is {TRITON_MAX_TENSOR_NUMEL}"
        )
    return tuple(map(int, shape))


class block_type(dtype):
    """A tile of `element_ty` with a static shape."""

    def __init__(self, element_ty: dtype, shape: Iterable[Any]) -> None:
        self.element_ty = require_dtype(unwrap(element_ty))
        self.shape = Tuple(map(Size, check_shape(unwrap(shape))))
        self.numel = Size(math.prod(self.shape))
        self.name = f"{self.element_ty}{list(self.shape)}"

    def is_block(self) -> bool:
        return True

    def get_block_shapes(self) -> Tuple:
        return self.shape

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    @property
    def nbytes(self) -> int:
        return self.numel * self.element_ty.itemsize

    def with_element_ty(self, scalar_ty: dtype) -> dtype:
        return block_type(scalar_ty, self.shape)

    def mangle(self) -> str:
        return f"{self.element_ty.mangle()}S{'_'.join(map(str, self.shape))}S"

    def __repr__(self) -> str:
        return self.name


def require_dtype(value: Any) -> dtype:
    """`value`, if it is a type that the elements of a tensor can have."""
    if not isinstance(value, dtype) or not hasattr(value, "element"):
        raise RuleError(f"expected an element type such as tl.float32, got {value}")
    return value


void = dtype("void")
_BY_NUMBER = {number: dtype(name) for name, number in _NUMBERS.items()}
int1, int8, int16, int32, int64, uint8, uint16, uint32, uint64 = list(_BY_NUMBER.values())[:9]
float8e4b15, float8e4nv, float8e4b8, float8e5, float8e5b16 = list(_BY_NUMBER.values())[9:14]
float16, bfloat16, float32, float64 = list(_BY_NUMBER.values())[14:]
pi32_t = pointer_type(int32)

_BY_SPELLING = {
    **{found.name: found for found in _BY_NUMBER.values()},
    **{number.name: found for number, found in _BY_NUMBER.items()},
    "u1": int1,
    "B": int1,
}


def dtype_of(element: Element) -> dtype:
    """The language's name for an element type of the IR."""
    if isinstance(element, Pointer):
        return pointer_type(dtype_of(element.pointee))
    return _BY_NUMBER[element]


def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    """The integer type of a width and signedness."""
    bits = unwrap(bitwidth)
    name = f"{'i' if signed else 'u'}{bits}"
    if name not in _BY_SPELLING:
        raise RuleError(f"there is no integer type of {bits} bits")
    return _BY_SPELLING[name]


def parse_dtype(name: str) -> dtype:
    """The type that a signature spells as "fp32", "*i8" or, for a const pointer, "*ki8"."""
    if name.startswith("*"):
        return pointer_type(parse_dtype(name[1:].removeprefix("k")), const=name.startswith("*k"))
    if name not in _BY_SPELLING:
        raise RuleError(f"there is no type called {name!r}")
    return _BY_SPELLING[name]


def spell_dtype(type: dtype) -> str:
    """The inverse of `parse_dtype`."""
    if isinstance(type, pointer_type):
        return f"*{'k' if type.const else ''}{spell_dtype(type.element_ty)}"
    if type.is_bool():
        return "u1"
    return type.number.name if type.is_int() else type.name

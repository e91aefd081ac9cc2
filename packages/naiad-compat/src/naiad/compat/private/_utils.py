"""`triton._utils`: paths into nested arguments, and the spellings of types."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from naiad import language as tl

__all__ = [
    "BITWIDTH_DICT",
    "TRITON_MAX_TENSOR_NUMEL",
    "canonicalize_dtype",
    "find_paths_if",
    "get_iterable_path",
    "get_primitive_bitwidth",
    "is_power_of_two",
    "set_iterable_path",
    "type_canonicalisation_dict",
    "validate_block_shape",
]

TRITON_MAX_TENSOR_NUMEL = tl.TRITON_MAX_TENSOR_NUMEL

type_canonicalisation_dict: dict[str, str] = {}
BITWIDTH_DICT: dict[str, int] = {}


def _declare(canonical: str, bits: int, *others: str) -> None:
    for spelling in (canonical, *others):
        type_canonicalisation_dict[spelling] = canonical
        BITWIDTH_DICT[spelling] = bits


for _bits in (8, 16, 32, 64):
    _declare(f"i{_bits}", _bits, f"int{_bits}")
    _declare(f"u{_bits}", _bits, f"uint{_bits}")
_declare("i32", 32, "int")
_declare("u1", 1, "i1", "int1", "uint1", "bool")
_declare("fp8e4nv", 8, "float8e4nv", "float8_e4m3fn")
_declare("fp8e4b8", 8, "float8e4b8", "float8_e4m3fnuz")
_declare("fp8e4b15", 8, "float8e4b15")
_declare("fp8e5", 8, "float8e5", "float8_e5m2")
_declare("fp8e5b16", 8, "float8e5b16", "float8_e5m2fnuz")
_declare("bf16", 16, "bfloat16")
_declare("fp16", 16, "float16", "half")
_declare("fp32", 32, "float32", "float")
_declare("fp64", 64, "float64", "double")
_declare("void", 0)


def canonicalize_dtype(dtype: object) -> str:
    """Spell a type of PyTorch, NumPy or the language as a signature does."""
    return type_canonicalisation_dict[str(dtype).rpartition(".")[2]]


def get_primitive_bitwidth(dtype: str) -> int:
    return BITWIDTH_DICT[dtype]


def is_power_of_two(x: int) -> bool:
    return x > 0 and x.bit_count() == 1


def validate_block_shape(shape: Sequence[int]) -> int:
    """Check that Triton would accept a tile of this shape, and count its elements."""
    for axis, size in enumerate(shape):
        if not isinstance(size, int):
            raise TypeError(f"axis {axis} of the shape is a {type(size).__name__}, not an int")
        if not is_power_of_two(size):
            raise ValueError(f"axis {axis} of the shape is {size}, but must be a power of 2")
    count = math.prod(shape)
    if count > TRITON_MAX_TENSOR_NUMEL:
        raise ValueError(f"a tile has at most {TRITON_MAX_TENSOR_NUMEL} elements, not {count}")
    return count


def get_iterable_path(iterable: Any, path: Sequence[int]) -> Any:
    for index in path:
        iterable = iterable[index]
    return iterable


def set_iterable_path(iterable: Any, path: Sequence[int], val: object) -> None:
    *outer, last = path
    get_iterable_path(iterable, outer)[last] = val


def find_paths_if(
    iterable: object, pred: Callable[[tuple[int, ...], Any], bool]
) -> list[tuple[int, ...]]:
    """List, depth first, the paths of the leaves of nested lists and tuples that `pred` accepts."""
    return [path for path, leaf in _leaves(iterable, ()) if pred(path, leaf)]


def _leaves(node: object, path: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], object]]:
    if isinstance(node, list | tuple):
        for index, child in enumerate(node):
            yield from _leaves(child, (*path, index))
    else:
        yield path, node

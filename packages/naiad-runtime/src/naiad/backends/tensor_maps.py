"""How a launch makes the tensor maps that a kernel takes after its own arguments.

The compiler lists a recipe for each in `metadata["tensor_maps"]`. Axes come innermost first, and
strides are in bytes and leave out the first axis. Where the hardware cannot hold a tensor, the
kernel gets a map of zeros: it makes the same test, and does without.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

MAP_BYTES = 128
#: Of the base and of each stride.
ALIGNMENT = 16
SIZE_LIMIT, STRIDE_LIMIT = 2**31, 2**40


class Factor(NamedTuple):
    """An integer argument of the kernel."""

    argument: int
    bits: int
    signed: bool

    def value(self, arguments: Sequence[int]) -> int:
        value = arguments[self.argument] % (1 << self.bits)
        return value - (value >> self.bits - 1 << self.bits) * self.signed


class Product(NamedTuple):
    """A number that wraps in 64 bits."""

    coefficient: int
    factors: tuple[Factor, ...]

    def value(self, arguments: Sequence[int]) -> int:
        value = self.coefficient
        for factor in self.factors:
            value *= factor.value(arguments)
        return value % 2**64


class Recipe(NamedTuple):
    #: The argument that holds the tensor's address.
    base: int
    element: str
    sizes: tuple[Product, ...]
    strides: tuple[Product, ...]
    box: tuple[int, ...]
    #: The bytes that it spans, or 0.
    swizzle: int
    nan_fill: Product


def read_recipes(metadata: Mapping[str, Any]) -> list[Recipe]:
    def factor(argument: int) -> Factor:
        type = metadata["argument_types"][argument]
        return Factor(argument, int(type[1:]), type[0] == "i" and type != "i1")

    def product(terms: Sequence[int]) -> Product:
        return Product(terms[0] % 2**64, tuple(map(factor, terms[1:])))

    return [
        Recipe(
            each["base"],
            each["element"],
            tuple(map(product, each["sizes"])),
            tuple(map(product, each["strides"])),
            tuple(each["box"]),
            each["swizzle"],
            product(each["nan_fill"]),
        )
        for each in metadata.get("tensor_maps", ())
    ]


def can_map(address: int, sizes: Sequence[int], strides: Sequence[int]) -> bool:
    return (
        address != 0
        and all(each % ALIGNMENT == 0 for each in (address, *strides))
        and all(0 < size < SIZE_LIMIT for size in sizes)
        and all(stride < STRIDE_LIMIT for stride in strides)
    )

"""The lines that the `print` op writes, in Triton's format."""

from collections.abc import Sequence

import numpy as np

from naiad.ir import formats
from naiad.ir.formats import Array
from naiad.ir.types import Number, Type, f64


def element_texts(type: Type, storage: Array, hex: bool) -> list[str]:
    """The text of each element, in row-major order."""
    element = type.element
    bits = np.ascontiguousarray(storage).reshape(-1).view(formats.bits_dtype(element))
    if not isinstance(element, Number):
        return [f"{address:#x}" for address in bits.tolist()]
    if hex:
        return [f"0x{pattern:0{2 * element.bytes}x}" for pattern in bits.tolist()]
    numbers = formats.from_bits(bits, element)
    if element.is_float:
        return [f"{number:f}" for number in formats.convert(numbers, element, f64).tolist()]
    return [f"{number:d}" for number in numbers.tolist()]


def label_of(prefix: str, operand: int | None) -> str:
    """What stands between an element's index and its value. `operand` counts among several."""
    name = prefix.strip(" ").removesuffix(":")
    return (f" {name}:" if name else ":") + ("" if operand is None else f" (operand {operand})")


def format_lines(
    prefix: str, hex: bool, program_id: Sequence[int], values: Sequence[tuple[Type, Array]]
) -> str:
    """One line, with its newline, for each element of each value.

    `prefix` is as the user wrote it. Each array holds the bytes of its value in row-major order,
    under any dtype; a pointer is its 64-bit address.
    """
    program = f"pid ({', '.join(map(str, program_id))})"
    if not values:
        return f"{program} {prefix.lstrip(' ')}\n"
    lines = []
    for position, (type, storage) in enumerate(values):
        label = label_of(prefix, position if len(values) > 1 else None)
        widths = [len(str(size - 1)) for size in type.shape]
        texts = element_texts(type, storage, hex)
        for index, text in zip(np.ndindex(type.shape), texts, strict=True):
            place = ", ".join(f"{i:{width}}" for i, width in zip(index, widths, strict=True))
            lines.append(f"{program} idx ({place}){label} {text}\n")
    return "".join(lines)

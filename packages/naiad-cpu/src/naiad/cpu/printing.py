"""What `device_print` writes on the CPU: each value whole, as Triton's CPU backend has it.

A GPU writes a line for each element, because its threads print on their own.
"""

from collections.abc import Sequence

import numpy as np

from naiad.ir import formats
from naiad.ir.device_print import element_texts, label_of
from naiad.ir.formats import Array
from naiad.ir.types import Number, Type, f64

_ELEMENTS_IN_A_LINE = 8
#: Four decimals suit the magnitudes between these. Any other gives the whole tile exponents.
_LEAST_PLAIN, _GREATEST_PLAIN = 1e-2, 1e8


def _tile_texts(type: Type, storage: Array, hex: bool) -> list[str]:
    element = type.element
    if hex or not (isinstance(element, Number) and element.is_float):
        return element_texts(type, storage, hex)
    bits = np.ascontiguousarray(storage).reshape(-1).view(formats.bits_dtype(element))
    numbers = formats.convert(formats.from_bits(bits, element), element, f64)
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    is_plain = ((_LEAST_PLAIN <= sizes) & (sizes < _GREATEST_PLAIN)).all()
    return [format(number, ".4f" if is_plain else ".4e") for number in numbers.tolist()]


def _nested(texts: Sequence[str], shape: Sequence[int], column: int) -> str:
    """A tile in brackets, the first of which stands at `column`."""
    step = len(texts) // shape[0] if shape[1:] else _ELEMENTS_IN_A_LINE
    parts = (texts[start : start + step] for start in range(0, len(texts), step))
    rows = (
        _nested(part, shape[1:], column + 1) if shape[1:] else ", ".join(part) for part in parts
    )
    return "[" + (",\n" + " " * (column + 1)).join(rows) + "]"


def format_values(
    prefix: str, hex: bool, program_id: Sequence[int], values: Sequence[tuple[Type, Array]]
) -> str:
    """The text for one `print` op. The arguments are those of `format_lines`."""
    program = f"({', '.join(map(str, program_id))})"
    if not values:
        return f"{program} {prefix.lstrip(' ')}\n"
    heading, lines = f"{program}{label_of(prefix, None)} ", []
    for type, storage in values:
        if type.shape:
            texts = _tile_texts(type, storage, hex)
            width = max(map(len, texts))
            shown = _nested([text.rjust(width) for text in texts], type.shape, len(heading))
        else:
            (shown,) = element_texts(type, storage, hex)
        lines.append(f"{heading}{shown}\n")
    return "".join(lines)

"""Runs a function over a grid."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from naiad.ir import formats
from naiad.ir.core import Function, Value
from naiad.ir.evaluator.memory import Memory, Storage
from naiad.ir.evaluator.program import Program
from naiad.ir.formats import Array
from naiad.ir.types import Number

Argument = Array | np.generic | int | float


def _bind(parameter: Value, name: str, given: Argument, memory: Memory) -> Array:
    element = parameter.element
    if not isinstance(element, Number):
        if isinstance(given, np.ndarray):
            return memory.pointer(given.ctypes.data, Storage.of_array(name, given))
        if isinstance(given, int):
            return memory.pointer(given)
    elif isinstance(given, np.ndarray | np.generic):
        if not given.shape and given.dtype == formats.dtype_of(element):
            return np.array(given)
    elif element.is_float or (isinstance(given, int) and element.wrap(given) == given):
        return formats.scalar(given, element)
    raise TypeError(f"`{name}` has type {element} and cannot take {given!r}")


def run(
    function: Function,
    grid: Sequence[int],
    arguments: Sequence[Argument],
    *,
    strict_loads: bool = False,
) -> None:
    """Run the programs one after another, with axis 0 counting fastest.

    A pointer takes an array, whose storage bounds it, or an address, which is unchecked. A number
    takes a Python number or a NumPy scalar of its own dtype. With `strict_loads`, a load out of
    bounds raises `OutOfBoundsError`.
    """
    parameters = function.body.arguments
    if len(arguments) != len(parameters):
        raise TypeError(f"{function.name} takes {len(parameters)} arguments, got {len(arguments)}")
    if not 1 <= len(grid) <= 3 or min(grid) < 0:
        raise ValueError(f"a grid has 1 to 3 sizes and none is negative, got {tuple(grid)}")
    memory = Memory(strict_loads)
    bound = [
        _bind(parameter, parameter.name or f"argument {position}", given, memory)
        for position, (parameter, given) in enumerate(zip(parameters, arguments, strict=True))
    ]
    width, height, depth = (*grid, 1, 1)[:3]
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                Program(memory, (width, height, depth), (x, y, z)).call(function.body, bound)

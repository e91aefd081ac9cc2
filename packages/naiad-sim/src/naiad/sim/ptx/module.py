"""A loaded PTX module: its variables in memory and its kernels."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from naiad.sim import _engine
from naiad.sim.errors import Invalid
from naiad.sim.findings import MemoryRange
from naiad.sim.kernel import Kernel, Limits, Module

# Importing these registers their decoders.
from naiad.sim.ptx import (  # noqa: F401
    comparisons,
    control,
    conversions,
    floats,
    integers,
    matrices,
    memory,
    warp_groups,
    warps,
)
from naiad.sim.ptx.parser import parse
from naiad.sim.ptx.syntax import TYPE_BITS, Float, Function, Offset, Operand, Source
from naiad.sim.ptx.translator import Translator

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_VARIABLE_BYTES = 2**30


def load_ptx(text: str, name: str = "<ptx>") -> Module:
    """Decode all the kernels in `text`, or raise `DecodeError`. `name` stands for it in messages."""
    source = parse(text, name)
    variables = _allocate_variables(source)
    addresses = {name: array.ctypes.data for name, array in variables.items()}
    ranges = [
        MemoryRange(addresses[name], array.size, name, source.variables[name].space == "global")
        for name, array in variables.items()
    ]
    kernels = {}
    for function in source.functions.values():
        if function.is_kernel and function.body:
            translator = Translator(source, addresses)
            executable = translator.kernel(function)
            kernels[function.name] = Kernel(
                function.name,
                translator.parameters,
                _limits(function),
                executable,
                ranges,
                variables,
            )
    return Module(source.target, kernels, variables)


def _limits(function: Function) -> Limits:
    stated = math.prod(function.directives.get("maxntid", [_engine.MAX_THREADS]))
    x, y, z = [*function.directives.get("reqntid", []), 1, 1, 1][:3]
    block = (x, y, z) if "reqntid" in function.directives else None
    return Limits(MAX_GRID, min(stated, _engine.MAX_THREADS), block)


def _allocate_variables(source: Source) -> dict[str, NDArray[np.uint8]]:
    declared = [each for each in source.variables.values() if each.space != "shared"]
    arrays, total = {}, 0
    for variable in declared:
        total += variable.size
        if total > MAX_VARIABLE_BYTES:
            message = f"the simulator holds at most {MAX_VARIABLE_BYTES} bytes of variables"
            raise source.error(variable.line, message)
        storage = np.zeros(variable.size + variable.alignment, np.uint8)
        start = -storage.ctypes.data % variable.alignment
        arrays[variable.name] = storage[start : start + variable.size]
    for variable in declared:
        bits = TYPE_BITS[variable.type]
        try:
            values = [_initial_bits(each, bits, arrays) % 2**bits for each in variable.initial]
            if len(values) > (variable.elements or 0):
                raise Invalid(f"`{variable.name}` has too many initial values")
        except Invalid as problem:
            raise source.error(variable.line, str(problem)) from None
        arrays[variable.name].view(f"u{bits // 8}")[: len(values)] = np.array(values, np.uint64)
    return arrays


def _initial_bits(value: Operand, bits: int, arrays: Mapping[str, NDArray[np.uint8]]) -> int:
    match value:
        case int():
            return value
        case Float():
            return value.as_width(bits)
        case str() if value in arrays:
            return arrays[value].ctypes.data
        case Offset(name, offset) if name in arrays:
            return arrays[name].ctypes.data + offset
    raise Invalid("an initial value is a number or the address of a global variable")

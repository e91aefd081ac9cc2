"""Places a module's global variables: in host memory, or at an offset in shared memory."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from naiad.sim.amdgpu.source import Source
from naiad.sim.amdgpu.tokens import Tokens, unquote
from naiad.sim.amdgpu.types import Type
from naiad.sim.code import aligned
from naiad.sim.errors import Invalid
from naiad.sim.findings import MemoryRange
from naiad.sim.kernel import MAX_SHARED_BYTES

MAX_VARIABLE_BYTES = 2**30
_SHARED = 3
_CLOSING = {"[": "]", "{": "}", "<": ">"}


@dataclass
class Variables:
    addresses: dict[str, int] = field(default_factory=dict)
    #: The bytes of those in global and constant memory.
    arrays: dict[str, NDArray[np.uint8]] = field(default_factory=dict)
    ranges: list[MemoryRange] = field(default_factory=list)
    static_shared_bytes: int = 0


def plain_name(symbol: str) -> str:
    return unquote(symbol).decode(errors="replace") if '"' in symbol else symbol[1:]


def place_variables(source: Source) -> Variables:
    variables = Variables()
    dynamic: dict[str, int] = {}
    for symbol, line in source.variables.items():
        # Such as `@llvm.used`, which only instructs the linker.
        if symbol.startswith("@llvm."):
            continue
        try:
            _place(variables, dynamic, symbol, source.tokens(line.text))
        except Invalid as problem:
            raise source.error(line.number, str(problem)) from None
    start = aligned(variables.static_shared_bytes, max(dynamic.values(), default=1))
    variables.static_shared_bytes = start
    variables.addresses |= dict.fromkeys(dynamic, start)
    return variables


def _place(variables: Variables, dynamic: dict[str, int], symbol: str, tokens: Tokens) -> None:
    space = 0
    while (word := tokens.take()) not in ("global", "constant"):
        if word == "addrspace":
            tokens.expect("(")
            space = tokens.integer()
    type = tokens.type()
    data = bytearray()
    is_defined = tokens.ahead not in ("", ",")
    if type.size + sum(each.size for each in variables.ranges) > MAX_VARIABLE_BYTES:
        raise Invalid(f"the simulator holds at most {MAX_VARIABLE_BYTES} bytes of variables")
    if is_defined and space != _SHARED:
        data = _initial_bytes(tokens, type, variables)
    alignment = type.alignment
    while tokens.ahead:
        if tokens.take() == "align":
            alignment = tokens.alignment()
    if space == _SHARED and not type.size:
        dynamic[symbol] = alignment
    elif space == _SHARED:
        variables.addresses[symbol] = aligned(variables.static_shared_bytes, alignment)
        variables.static_shared_bytes = variables.addresses[symbol] + type.size
        if variables.static_shared_bytes > MAX_SHARED_BYTES:
            raise Invalid(f"`{symbol}` needs more shared memory than a GPU has")
    elif is_defined:
        storage = np.zeros(type.size + alignment, np.uint8)
        array = storage[-storage.ctypes.data % alignment :][: type.size]
        array[: len(data)] = data
        name = plain_name(symbol)
        variables.arrays[name], variables.addresses[symbol] = array, array.ctypes.data
        variables.ranges.append(MemoryRange(array.ctypes.data, type.size, name, word == "global"))


def _initial_bytes(tokens: Tokens, type: Type, variables: Variables) -> bytearray:
    """May leave out zeros at the end."""
    data = bytearray()
    if tokens.ahead in ("zeroinitializer", "undef", "poison"):
        tokens.take()
    elif tokens.ahead.startswith('c"'):
        data += unquote(tokens.take())
    elif type.kind == "pointer" and tokens.ahead in variables.addresses:
        data += variables.addresses[tokens.take()].to_bytes(8, "little")
    elif type.element or type.kind == "structure":
        packed = type.kind == "structure" and tokens.accept("<")
        for index, _ in enumerate(tokens.items(_CLOSING[tokens.choice(_CLOSING, "a constant")])):
            if index >= (type.length if type.element else len(type.members)):
                raise Invalid(f"there are too many values for `{type}`")
            offset, part = (
                (index * type.element.size, type.element) if type.element else type.members[index]
            )
            if tokens.type() != part:
                raise Invalid(f"this value must have the type `{part}`")
            data += bytes(offset - len(data)) + _initial_bytes(tokens, part, variables)
        if packed:
            tokens.expect(">")
    else:
        data += tokens.literal(type).to_bytes(type.size, "little")
    if len(data) > type.size:
        raise Invalid(f"the initial value is too large for `{type}`")
    return data

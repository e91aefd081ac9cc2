"""Loads a module of LLVM IR for one of AMD's GPUs."""

from __future__ import annotations

import re

from naiad.sim import _engine

# Importing these registers their decoders.
from naiad.sim.amdgpu import (  # noqa: F401
    arithmetic,
    buffers,
    casts,
    functions,
    lanes,
    matrices,
    narrow_floats,
    system,
)
from naiad.sim.amdgpu.chips import CHIPS
from naiad.sim.amdgpu.control import first_origin, translate_function
from naiad.sim.amdgpu.memory import load_value
from naiad.sim.amdgpu.source import Function, parse
from naiad.sim.amdgpu.translator import Translator, Value
from naiad.sim.amdgpu.variables import place_variables, plain_name
from naiad.sim.code import ZERO, aligned, form
from naiad.sim.errors import Invalid, LaunchError
from naiad.sim.kernel import Kernel, Limits, Module, Parameter

MAX_GRID = (2**31 - 1, 65536, 65536)
MAX_GRID_THREADS = 2**32 - 1
MAX_PARAMETER_BYTES = 32768

_UNMARKED_COPY = re.compile(r"load\.(?:to\.)?lds")
_BLOCK_SIZES = re.compile(r"([1-9]\d{0,3}),(\d{1,4})")


def load_amdgpu(text: str, target: str, name: str = "<llir>") -> Module:
    """Decode all the kernels in `text` for a chip such as "gfx942", or raise `DecodeError`.

    `name` stands for the text in messages.
    """
    if target not in CHIPS:
        raise LaunchError(f"the target is one of {', '.join(CHIPS)}, not {target!r}")
    source = parse(text, name)
    variables, kernels = place_variables(source), {}
    for function in source.functions.values():
        if function.is_kernel:
            t = Translator(source, CHIPS[target], variables)
            t.fences_wait_for_copies = bool(_UNMARKED_COPY.search(text))
            try:
                kernel = _kernel(t, function, sets_mode="s.setreg" in text)
            except Invalid as problem:
                raise source.error(function.line, str(problem)) from None
            except RecursionError:
                raise source.error(function.line, "its types are nested too deeply") from None
            kernels[kernel.name] = kernel
    return Module(target, kernels, variables.arrays)


def _kernel(t: Translator, function: Function, sets_mode: bool) -> Kernel:
    t.begin(first_origin(t, function))
    if sets_mode:
        t.saturation_mode = t.apply(form("move"), ZERO)
    parameters, arguments, end = [], [], 0
    for name, type in function.parameters:
        offset = aligned(end, type.alignment)
        if (end := offset + type.size) > MAX_PARAMETER_BYTES:
            raise Invalid(f"a kernel has at most {MAX_PARAMETER_BYTES} bytes of parameters")
        parameters.append(Parameter(plain_name(name), offset, type.size))
        registers = load_value(t, type, ZERO, type.alignment, offset, space="parameter")
        arguments.append(Value(type, registers))
    translate_function(t, function, arguments, None)
    variables = t.variables
    executable = t.finish("LLVM IR", 0, variables.static_shared_bytes, t.local_bytes)
    code = executable.code
    code.lockstep, code.barriers_need_fences, code.banks = True, True, t.chip.banks
    sizes = _BLOCK_SIZES.fullmatch(t.source.attribute(function, "amdgpu-flat-work-group-size"))
    least, most = map(int, sizes.groups()) if sizes else (1, _engine.MAX_THREADS)
    x, y, z = MAX_GRID
    return Kernel(
        plain_name(function.name),
        parameters,
        Limits((min(x, MAX_GRID_THREADS // least), y, z), min(most, _engine.MAX_THREADS)),
        executable,
        variables.ranges,
        variables.arrays,
    )

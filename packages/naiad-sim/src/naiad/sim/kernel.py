"""A loaded kernel and its launches."""

from __future__ import annotations

import math
import struct
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from naiad.ir.evaluator.memory import byte_bounds
from naiad.sim import _engine
from naiad.sim.code import WORD, Dimensions, Executable, HostCall
from naiad.sim.counts import Report, publish
from naiad.sim.errors import LaunchError
from naiad.sim.findings import MemoryRange, describe

Shape: TypeAlias = int | Sequence[int]

#: How many programs of an ordinary launch may be under way at once: about one for each
#: multiprocessor of a large GPU. A kernel that needs more would hang there.
RESIDENT_PROGRAMS = 128
#: As many as an H100 runs at once, if they are small.
MAX_COOPERATIVE_PROGRAMS = 132 * 32
MAX_SHARED_BYTES = 256 * 1024


@dataclass(frozen=True)
class Parameter:
    name: str
    offset: int
    size: int


@dataclass(frozen=True)
class Limits:
    """The launches that a kernel accepts."""

    grid: Dimensions
    threads: int
    block: Dimensions | None = None


@dataclass(frozen=True)
class Kernel:
    name: str
    parameters: Sequence[Parameter]
    limits: Limits
    executable: Executable
    #: The module's own variables, and the object that keeps them alive.
    variables: Sequence[MemoryRange]
    variable_storage: object
    #: The warnings given so far. Each line gets one of a kind, however often it is launched.
    _warned: set[object] = field(default_factory=set, init=False, compare=False)

    @property
    def parameter_bytes(self) -> int:
        return self.parameters[-1].offset + self.parameters[-1].size if self.parameters else 0

    @property
    def static_shared_bytes(self) -> int:
        return self.executable.static_shared_bytes

    def launch(
        self,
        grid: Shape,
        block: Shape,
        parameters: bytes,
        memory: Sequence[MemoryRange] = (),
        *,
        shared_bytes: int = 0,
        cooperative: bool = False,
        strict_loads: bool = False,
    ) -> Report:
        """Run to the end. `parameters` is laid out as `self.parameters` says.

        A parameter that points into a range of `memory` keeps that range's bounds. A load outside
        them gives zero and a warning, or with `strict_loads` an error.
        """
        grid, block = _dimensions("grid", grid), _dimensions("block", block)
        self._check_launch(grid, block, len(parameters), shared_bytes)
        if cooperative and math.prod(grid) > MAX_COOPERATIVE_PROGRAMS:
            limit = f"at most {MAX_COOPERATIVE_PROGRAMS} programs"
            raise LaunchError(f"a cooperative launch has {limit}, got the grid {grid}")
        executable, ranges = self.executable, [*memory, *self.variables]

        def call_host(
            function: int,
            arguments: list[int],
            program: list[int],
            event: _engine.Event,
            read: Callable[[int, int], bytes],
        ) -> int:
            x, y, z = program
            call = HostCall(arguments, (x, y, z), executable.origins[event.pc].location, read)
            return executable.host_functions[function](call) & WORD

        counts, cautions, failure = executable.code.launch(
            grid,
            block,
            shared_bytes,
            bytes(parameters),
            [(each.address, each.size, each.writable, self._offset_of(each)) for each in ranges],
            math.prod(grid) if cooperative else RESIDENT_PROGRAMS,
            strict_loads,
            call_host,
        )
        if failure:
            raise describe(failure, executable, ranges, warning=False)
        for caution in cautions:
            warning = describe(caution, executable, ranges, warning=True)
            assert isinstance(warning, Warning)
            if (subject := (type(warning), warning.location)) not in self._warned:
                self._warned.add(subject)
                warnings.warn(warning, stacklevel=2)
        return publish(Report(self.name, executable.origins, counts))

    def run(self, grid: Shape, block: Shape, *arguments: Any, **options: Any) -> Report:
        """`launch` with one value for each parameter: a NumPy array, a number or raw bytes."""
        parameters = self.pack(arguments)
        memory = [
            _memory_of(argument, self.parameters[index].name, index)
            for index, argument in enumerate(arguments)
            if isinstance(argument, np.ndarray)
        ]
        return self.launch(grid, block, parameters, memory, **options)

    def pack(self, arguments: Sequence[Any]) -> bytes:
        """Lay out one value for each parameter. An array gives its address."""
        if len(arguments) != len(self.parameters):
            count = len(self.parameters)
            raise LaunchError(f"{self.name} takes {count} arguments, got {len(arguments)}")
        packed = bytearray(self.parameter_bytes)
        for parameter, argument in zip(self.parameters, arguments, strict=True):
            raw = _raw_bytes(argument, parameter.size)
            if raw is None or len(raw) != parameter.size:
                message = f"`{parameter.name}` has {parameter.size} bytes and cannot hold"
                raise LaunchError(f"{message} {argument!r}")
            packed[parameter.offset : parameter.offset + parameter.size] = raw
        return bytes(packed)

    def _offset_of(self, memory: MemoryRange) -> int:
        return -1 if memory.parameter is None else self.parameters[memory.parameter].offset

    def _check_launch(
        self, grid: Dimensions, block: Dimensions, parameter_bytes: int, shared_bytes: int
    ) -> None:
        limits = self.limits
        if any(size > limit for size, limit in zip(grid, limits.grid, strict=True)):
            raise LaunchError(f"the grid {grid} exceeds the device's limit of {limits.grid}")
        if math.prod(block) > limits.threads:
            raise LaunchError(f"{self.name} takes at most {limits.threads} threads, got {block}")
        if limits.block not in (None, block):
            raise LaunchError(f"{self.name} needs a block of {limits.block}, got {block}")
        if parameter_bytes != self.parameter_bytes:
            expected = f"{self.name} takes {self.parameter_bytes} bytes of parameters"
            raise LaunchError(f"{expected}, got {parameter_bytes}")
        if not 0 <= shared_bytes <= MAX_SHARED_BYTES - self.static_shared_bytes:
            raise LaunchError(f"{shared_bytes} bytes of shared memory are more than a GPU has")


@dataclass(frozen=True)
class Module:
    #: Such as "sm_80" or "gfx942".
    target: str
    kernels: Mapping[str, Kernel]
    #: The bytes of each variable in global or constant memory.
    variables: Mapping[str, NDArray[np.uint8]]

    def kernel(self, name: str | None = None) -> Kernel:
        """The kernel of that name, or else the only one."""
        if name is None and len(self.kernels) == 1:
            (name,) = self.kernels
        if name is None or name not in self.kernels:
            raise LaunchError(
                f"name one of the module's kernels {list(self.kernels)}, not {name!r}"
            )
        return self.kernels[name]


def _dimensions(name: str, shape: Shape) -> Dimensions:
    sizes = list(shape) if isinstance(shape, Sequence) else [shape]
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise LaunchError(f"a {name} has one to three positive sizes, got {shape}")
    x, y, z = [*sizes, 1, 1][:3]
    return x, y, z


def _memory_of(array: np.ndarray[Any, Any], name: str, parameter: int) -> MemoryRange:
    begin, end = byte_bounds(array)
    return MemoryRange(begin, end - begin, name, array.flags.writeable, parameter)


def _raw_bytes(argument: Any, size: int) -> bytes | None:
    if isinstance(argument, np.ndarray):
        return struct.pack("<Q", argument.ctypes.data)
    if isinstance(argument, np.generic):
        return argument.tobytes()
    if isinstance(argument, float):
        return np.dtype(f"f{size}").type(argument).tobytes() if size in (2, 4, 8) else None
    if isinstance(argument, int) and -(256**size) // 2 <= argument < 256**size:
        return argument.to_bytes(size, "little", signed=argument < 0)
    return argument if isinstance(argument, bytes) else None

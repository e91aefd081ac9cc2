"""What the native dispatcher asks of Python. It remembers the answers that a warm launch needs."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from naiad import knobs
from naiad.frontend import MISSING, KernelFunction, constant_key
from naiad.knobs.descriptors import changed
from naiad.knobs.hooks import is_armed
from naiad.language import constexpr, dtype
from naiad.runtime import profiling
from naiad.runtime.driver import driver
from naiad.runtime.launching.calls import ANYWHERE, HOST, SOME_GPU, Call, Slot
from naiad.runtime.signatures import NUMBERS, element_name
from naiad.runtime.tensors import MockTensor, TensorWrapper
from naiad.tools.tensor_descriptor import TensorDescriptor

if TYPE_CHECKING:
    from naiad.compiler.compiled import CompiledKernel

# Only native code uses the imported names here.
__all__ = ["MISSING", "Call", "Slot", "changed", "constant_key", "element_name"]


class Kind(IntEnum):
    """As in `native/memory.h`."""

    OTHER = 0
    TORCH_TENSOR = 1
    NUMPY_ARRAY = 2
    NUMPY_SCALAR = 3
    WRAPPER = 4
    DESCRIPTOR = 5
    MOCK = 6
    FOREIGN_DTYPE = 7
    DTYPE = 8
    CONSTEXPR = 9
    FUNCTION = 10


def classify(cls: type) -> Kind:
    # A lookup on a type gives it the version tag under which the answer is remembered.
    hasattr(cls, "dtype")
    kinds: dict[type, Kind] = {
        TensorWrapper: Kind.WRAPPER,
        TensorDescriptor: Kind.DESCRIPTOR,
        MockTensor: Kind.MOCK,
        dtype: Kind.DTYPE,
        constexpr: Kind.CONSTEXPR,
        KernelFunction: Kind.FUNCTION,
    }
    # A library that is not imported has made none of the arguments.
    if torch := sys.modules.get("torch"):
        kinds |= {torch.Tensor: Kind.TORCH_TENSOR, torch.dtype: Kind.FOREIGN_DTYPE}
    if numpy := sys.modules.get("numpy"):
        kinds[numpy.ndarray] = Kind.NUMPY_ARRAY
        kinds[numpy.generic] = Kind.NUMPY_SCALAR
        kinds[numpy.dtype] = Kind.FOREIGN_DTYPE
    return next((kinds[base] for base in cls.__mro__ if base in kinds), Kind.OTHER)


def encode_float(value: float, element: str) -> int:
    from naiad.ir import formats

    number = NUMBERS[element]
    return int(formats.to_bits(formats.scalar(value, number), number))


def place_of(device: object) -> int | None:
    """Where a device that prints as PyTorch's do is, or None if no backend serves it."""
    if device is None:
        return ANYWHERE
    kind, _, index = str(device).partition(":")
    if kind in ("cuda", "hip"):
        return int(index) if index else SOME_GPU
    return HOST if kind == "cpu" else None


def choose_place(kernel: str, tensors: list[tuple[str, int, int]]) -> int:
    """Where to run if the tensors, each a name, an address and a place, name no single device."""
    if not tensors:
        active = driver.active
        return HOST if active.takes_host_memory else active.get_current_device()
    gpu = driver.gpu
    names: dict[int, str] = {}
    for name, address, place in tensors:
        # An empty tensor may have no address, and so be anywhere.
        if address and not (place == HOST and gpu.reaches_host_memory(address)):
            names.setdefault(gpu.device_of(address) if place == SOME_GPU else place, name)
    if HOST in names or len(names) > 1:
        where = ", ".join(
            f"'{name}' is on {'the host' if place == HOST else f'GPU {place}'}"
            for place, name in names.items()
        )
        raise ValueError(f"{kernel}(): the tensors must all be on one GPU, but {where}")
    return next(iter(names)) if names else gpu.get_current_device()


def read_settings() -> tuple[str, bool]:
    """Text that changes whenever a launch might choose other code, and whether hooks are set."""
    state: list[object] = [driver.generation, id(knobs.runtime.add_stages_inspection_hook)]
    state.append(profiling.watching)
    for group in knobs.all_groups().values():
        for name, knob in group.knob_descriptors.items():
            if knob.source(group) != "default":
                state += (name, getattr(group, name) if knob.latched else os.environ.get(knob.key))
                state.append(vars(group).get(name))
    hooks = knobs.runtime.launch_enter_hook, knobs.runtime.launch_exit_hook
    return repr(state), any(map(is_armed, hooks))


def enter_launch(
    kernel: CompiledKernel, grid: tuple[int, int, int], place: int, values: tuple[Any, ...]
) -> Callable[[], object]:
    """Call the enter hooks, and return what calls the exit hooks."""
    stream = driver.for_place(place).get_current_stream(max(place, 0))
    metadata = kernel.launch_metadata(grid, stream, *values)
    enter, leave = knobs.runtime.launch_enter_hook, knobs.runtime.launch_exit_hook
    if is_armed(enter):
        enter(metadata)

    def finish() -> None:
        if is_armed(leave):
            leave(metadata)

    return finish

"""What a code object says of its kernel."""

from __future__ import annotations

from typing import Any, NamedTuple

from naiad.amd import elf
from naiad.amd.toolkit import MissingToolError
from naiad.backends import BackendError

_METADATA_NOTE = 32


class Resources(NamedTuple):
    #: Vector registers, with the accumulation registers of CDNA.
    registers: int
    scalar_registers: int
    #: Of each thread. Spilt registers go there.
    scratch_bytes: int
    #: The LDS of a library's variables. The kernel's own is dynamic.
    static_shared: int


def kernel_metadata(code_object: bytes) -> dict[str, Any]:
    """The entry of the metadata note, with keys such as ".args" and ".vgpr_count"."""
    try:
        import msgpack
    except ImportError:
        raise MissingToolError("compiling for AMD's GPUs needs `pip install msgpack`") from None

    for section in elf.read(code_object)[1]:
        for kind, content in elf.notes(section) if section.kind == elf.NOTE else ():
            if kind == _METADATA_NOTE and (kernels := msgpack.unpackb(content)["amdhsa.kernels"]):
                return dict(kernels[0])
    raise BackendError("the code object describes no kernel")


def read_resources(code_object: bytes) -> Resources:
    described = kernel_metadata(code_object)
    keys = "vgpr_count", "sgpr_count", "private_segment_fixed_size", "group_segment_fixed_size"
    return Resources(*(described[f".{key}"] for key in keys))

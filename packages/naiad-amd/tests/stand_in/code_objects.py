"""Reads a code object as HIP does, and checks it against the LLVM IR that the simulator runs."""

import ctypes
import struct

import msgpack

from naiad import sim

#: The low byte of an ELF header's flags.
CHIPS = {0x3F: "gfx90a", 0x4C: "gfx942", 0x4F: "gfx950", 0x41: "gfx1100", 0x4E: "gfx1201"}
#: What the runtime passes to every kernel, and where, from the end of the kernel's own arguments.
#: Others, such as the buffer of host calls, need services that naiad does not ask for.
HIDDEN = {"hidden_grid_dims": 64, "hidden_dynamic_lds_size": 120, "hidden_queue_ptr": 200}
for index, axis in enumerate("xyz"):
    HIDDEN[f"hidden_block_count_{axis}"] = 4 * index
    HIDDEN[f"hidden_group_size_{axis}"] = 12 + 2 * index
    HIDDEN[f"hidden_remainder_{axis}"] = 18 + 2 * index
    HIDDEN[f"hidden_global_offset_{axis}"] = 40 + 8 * index
_NOTE_SEGMENT = 4


def image_at(address):
    """The bytes of the shared object at an address, or None if there is none for a GPU."""
    header = struct.unpack("<4s3xB8xHH20xQ10xHH2x", ctypes.string_at(address, 64))
    if header[:4] != (b"\x7fELF", 64, 3, 224):
        return None
    sections_at, section_size, sections = header[4:]
    return ctypes.string_at(address, sections_at + section_size * sections)


def _metadata(image):
    first, size, count = struct.unpack_from("<32xQ14xHH", image)
    segments = [struct.unpack_from("<I4xQ", image, first + n * size) for n in range(count)]
    (at,) = [offset for kind, offset in segments if kind == _NOTE_SEGMENT]
    name_size, size, kind = struct.unpack_from("<III", image, at)
    assert (image[at + 12 :][:name_size], kind) == (b"AMDGPU\0", 32)
    return msgpack.unpackb(image[at + 20 :][:size])


class CodeObject:
    def __init__(self, image, llir):
        self.chip = CHIPS[image[48]]
        (described,) = _metadata(image)["amdhsa.kernels"]
        self.name, self.lanes = described[".name"], described[".wavefront_size"]
        self.most_threads = described[".max_flat_workgroup_size"]
        self.kernel = sim.load_amdgpu(llir, self.chip).kernel(self.name)

        arguments = [
            (a[".value_kind"], a[".offset"], a[".size"]) for a in described.get(".args", [])
        ]
        #: The offset and the size of each of the kernel's own arguments.
        self.arguments = [place for kind, *place in arguments if not kind.startswith("hidden")]
        assert self.arguments == [[each.offset, each.size] for each in self.kernel.parameters]
        end = self.kernel.parameter_bytes + -self.kernel.parameter_bytes % 8
        hidden = {kind: offset - end for kind, offset, _ in arguments if kind.startswith("hidden")}
        assert hidden.items() <= HIDDEN.items(), hidden
        assert "implicitarg.ptr" not in llir or "hidden_block_count_x" in hidden
        assert described[".kernarg_segment_size"] >= max([0, *(at + n for _, at, n in arguments)])

    def pack(self, values):
        """Copy the arguments, to each of which an entry of the array at `values` points."""
        packed = bytearray(self.kernel.parameter_bytes)
        for index, (offset, size) in enumerate(self.arguments):
            address = ctypes.c_void_p.from_address(values + 8 * index).value
            packed[offset : offset + size] = ctypes.string_at(address, size)
        return bytes(packed)

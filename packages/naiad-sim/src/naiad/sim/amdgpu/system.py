"""What a thread can ask about itself and its launch, and the ways in which it ends."""

from __future__ import annotations

from functools import partial

from naiad.sim import _engine
from naiad.sim.amdgpu.chips import CDNA, RDNA
from naiad.sim.amdgpu.intrinsics import intrinsic
from naiad.sim.amdgpu.translator import Registers, Translator, Value
from naiad.sim.amdgpu.types import Type
from naiad.sim.code import ZERO, Register, form
from naiad.sim.errors import Invalid

#: The field of `s_setreg` that names the bit FP16_OVFL of the register MODE.
_OVERFLOW_MODE = 23 << 6 | 1
_REAL_TIME_MESSAGE = 131
#: HW_ID and XCC_ID, or HW_ID1 and HW_ID2.
_PLACE_REGISTERS = {"gfx90a": [4], "gfx942": [4, 20], "gfx950": [4, 20]}
_PLACE_REGISTERS |= {name: [23, 24] for name in RDNA}
#: The parts of SHADER_CYCLES, from the lowest.
_CYCLE_REGISTERS = {"gfx1100": [29], "gfx1201": [29, 30]}


def _preset(name: str, t: Translator, _: Type) -> Registers:
    return [t.preset(name)]


for _axis in "xyz":
    intrinsic(f"amdgcn.workitem.id.{_axis}", "i32 <-")(partial(_preset, f"thread_{_axis}"))
    intrinsic(f"amdgcn.workgroup.id.{_axis}", "i32 <-")(partial(_preset, f"program_{_axis}"))
intrinsic("amdgcn.wave.id", "i32 <-", ["gfx1201"])(partial(_preset, "warp"))


@intrinsic("amdgcn.wavefrontsize", "i32 <-")
def lanes(t: Translator, _: Type) -> Registers:
    return [t.constant(t.chip.lanes)]


def _packet(t: Translator, size: int, fields: list[tuple[int, str, Register]]) -> Registers:
    """Each thread gets a copy in its local memory, where the other fields are uninitialised."""
    start = t.reserve_local(size, 8)
    for offset, type, value in fields:
        t.emit(form("store", type, space="local"), (), (ZERO, value), start + offset)
    return [t.constant(_engine.window("local") + start)]


@intrinsic("amdgcn.implicitarg.ptr", "ptr addrspace(4) <-")
def hidden_arguments(t: Translator, _: Type) -> Registers:
    """As code objects of version 5 have them: programs, threads, and threads of a partial program."""
    fields = []
    for index, axis in enumerate("xyz"):
        fields.append((4 * index, "u32", t.preset(f"grid_{axis}")))
        fields += [
            (12 + 2 * index, "u16", t.preset(f"block_{axis}")),
            (18 + 2 * index, "u16", ZERO),
        ]
    return _packet(t, 256, fields)


@intrinsic("amdgcn.dispatch.ptr", "ptr addrspace(4) <-")
def dispatch_packet(t: Translator, _: Type) -> Registers:
    fields = [(10, "u16", ZERO)]
    for index, axis in enumerate("xyz"):
        block = t.preset(f"block_{axis}")
        threads = t.apply(form("multiply_add"), block, t.preset(f"grid_{axis}"))
        fields += [(4 + 2 * index, "u16", block), (12 + 4 * index, "u32", threads)]
    return _packet(t, 64, fields)


@intrinsic("amdgcn.kernarg.segment.ptr", "ptr addrspace(4) <-")
def parameters(t: Translator, _: Type) -> Registers:
    return [t.constant(_engine.window("parameter"))]


@intrinsic("readcyclecounter", "i64 <-")
@intrinsic("readsteadycounter", "i64 <-")
@intrinsic("amdgcn.s.memtime", "i64 <-", CDNA)
@intrinsic("amdgcn.s.memrealtime", "i64 <-", CDNA)
def clock(t: Translator, _: Type) -> Registers:
    return [t.apply(form("clock"))]


@intrinsic("amdgcn.s.sendmsg.rtn", "I <- #", RDNA)
def ask(t: Translator, type: Type, message: int) -> Registers:
    if message != _REAL_TIME_MESSAGE:
        raise Invalid("the simulator knows only the message that asks for the real time")
    return clock(t, type)


@intrinsic("amdgcn.s.getreg", "i32 <- #")
def hardware_register(t: Translator, _: Type, field: int) -> Registers:
    """Every wave runs in the first slot of the first compute unit."""
    if field % 64 in _CYCLE_REGISTERS.get(t.chip.name, ()):
        position, length = field >> 6 & 31, (field >> 11 & 31) + 1
        position += 32 * _CYCLE_REGISTERS[t.chip.name].index(field % 64)
        time = t.apply(form("clock"))
        return [t.apply(form("extract_field"), time, t.constant(position), t.constant(length))]
    if field % 64 not in _PLACE_REGISTERS[t.chip.name]:
        raise Invalid(f"the simulator has no hardware register {field % 64} on {t.chip.name}")
    return [ZERO]


@intrinsic("amdgcn.s.setreg", "void <- # i32")
def set_mode(t: Translator, _: Type, field: int, value: Value) -> None:
    if field != _OVERFLOW_MODE or not t.saturation_mode:
        raise Invalid("the simulator sets no hardware register but the bit FP16_OVFL of MODE")
    t.emit(form("move"), (t.saturation_mode,), value.registers)


@intrinsic("trap", "void <-")
def trap(t: Translator, _: Type | None = None) -> None:
    t.emit(form("trap"))


@intrinsic("amdgcn.endpgm", "void <-")
def end(t: Translator, _: Type | None = None) -> None:
    t.emit(form("exit"))


@intrinsic("expect", "I <- I I")
def expect(t: Translator, _: Type, value: Value, likely: Value) -> Registers:
    return value.registers

"""NVIDIA's limits and instructions, from sm_80 on, behind the interface of `naiad.gpu`."""

from __future__ import annotations

from collections.abc import Sequence

from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import Address, Isa, MatrixInstruction, MatrixMove, Native, Regs
from naiad.ir import Element, Op, ops
from naiad.llvm.emitter import Reg, quoted
from naiad.llvm.targets import PROCESSORS
from naiad.nvidia.architectures import HOPPER
from naiad.nvidia.isa import arithmetic, assembly, functions, matrices, memory, services
from naiad.nvidia.isa.ptx import instruction, vector_suffix
from naiad.nvidia.isa.roles import WarpGroups
from naiad.nvidia.isa.tma import Tma
from naiad.nvidia.isa.wgmma import Wgmma

_ALL_LANES = "0xffffffff"
_LAST_LANE = "31"


class Nvidia(Isa):
    warp_size = 32
    least_copy_bytes = 4
    longest_block = 10_000
    matrix_loads = matrices.MATRIX_MOVES

    def __init__(
        self,
        capability: int,
        max_registers: int | None = None,
        flush_subnormals: bool = True,
        wide_offsets: bool = False,
        tma_for_pointers: bool = True,
    ) -> None:
        """`flush_subnormals` applies to approximate functions and to libdevice."""
        self.capability, self.flush_subnormals = capability, flush_subnormals
        self.max_registers = max_registers
        self.registers = min(max_registers or 255, 255)
        self.features = PROCESSORS["sm_80"]
        self.matrix_stores = matrices.MATRIX_MOVES if capability >= 90 else ()
        self._groups = WarpGroups(max_registers)
        if capability == HOPPER:
            self.group_products, self.roles = Wgmma(), self._groups
            self.bulk_copies = Tma(
                spans_arguments=not wide_offsets, takes_pointers=tma_for_pointers
            )

    def fence_engines(self, e: WordEmitter, memory: str) -> None:
        instruction(e, "fence.proxy.async" + (".shared::cta" if memory == "shared" else ""))

    def define(self, e: WordEmitter, name: str, parameters: Regs, threads: int) -> str:
        limits = {"reqntidx": threads, "maxnreg": self._groups.at_launch or self.max_registers}
        stated = "".join(f', !"{key}", i32 {limit}' for key, limit in limits.items() if limit)
        e.declarations["annotations"] = (
            f"!nvvm.annotations = !{{!1000000}}\n!1000000 = !{{ptr @{quoted(name)}{stated}}}\n"
            f"!llvm.module.flags = !{{!1000001}}\n"
            f'!1000001 = !{{i32 4, !"nvvm-reflect-ftz", i32 {int(self.flush_subnormals)}}}'
        )
        return f"define ptx_kernel void @{quoted(name)}({', '.join(map(str, parameters))})"

    def thread_id(self, e: WordEmitter) -> Reg:
        return e.call("llvm.nvvm.read.ptx.sreg.tid.x", "i32", 1)

    def grid_query(self, e: WordEmitter, op: ops.GridQuery) -> Reg:
        register = "ctaid" if isinstance(op, ops.ProgramId) else "nctaid"
        return e.call(f"llvm.nvvm.read.ptx.sreg.{register}.{'xyz'[op.axis]}", "i32", 1)

    def clock(self, e: WordEmitter) -> Reg:
        return instruction(e, "mov.u64", "%clock64", results=["i64"])[0]

    def opaque_number(self, e: WordEmitter) -> tuple[str, str]:
        """`ptxas` would remove a loop that waits for something constant."""
        return "i64", 'call i64 asm sideeffect "mov.u64 $0, %clock64;", "=l"()'

    def barrier(self, e: WordEmitter) -> None:
        instruction(e, "bar.sync", "0")

    def keep_rolled(self, e: WordEmitter) -> None:
        instruction(e, ".pragma", r"\22nounroll\22")

    print = staticmethod(services.print)
    fail = staticmethod(services.fail)

    def native(self, op: Op) -> Native | None:
        if isinstance(op, ops.Binary):
            return arithmetic.binary(op, self.capability, self.features)
        if isinstance(op, ops.AddPointer) and op.result.shape:
            return arithmetic.advance(op)
        if isinstance(op, ops.Cast):
            return arithmetic.cast(op, self.capability, self.features)
        return functions.apply(op, self.flush_subnormals) if isinstance(op, ops.Math) else None

    inline_assembly = staticmethod(assembly.inline_assembly)

    def matrix_instruction(self, dot: ops.Dot) -> MatrixInstruction | None:
        return matrices.find_instruction(dot, self.capability)

    multiply = staticmethod(matrices.multiply)

    def shuffle(self, e: WordEmitter, word: Reg, lane: Reg) -> Reg:
        opcode = "shfl.sync.idx.b32"
        return instruction(e, opcode, word, lane, _LAST_LANE, _ALL_LANES, results=["i32"])[0]

    def shuffle_xor(self, e: WordEmitter, word: Reg, flip: int) -> Reg:
        opcode = "shfl.sync.bfly.b32"
        return instruction(e, opcode, word, str(flip), _LAST_LANE, _ALL_LANES, results=["i32"])[0]

    def reduce_warp(
        self, e: WordEmitter, kind: ops.BinaryKind, element: Element, value: Reg
    ) -> Reg | None:
        if not element.is_integer or element.bits != 32:
            return None
        if kind in ("and", "or", "xor"):
            type = "b32"
        elif kind in ("add", "min", "max"):
            type = "s32" if element.is_signed else "u32"
        else:
            return None
        return instruction(e, f"redux.sync.{kind}.{type}", value, _ALL_LANES, results=["i32"])[0]

    load = staticmethod(memory.load)
    store = staticmethod(memory.store)

    def atomic_width(self, op: ops.AtomicUpdate) -> int:
        return memory.atomic_width(op, self.capability)

    atomic = staticmethod(memory.atomic)
    compare_swap = staticmethod(memory.compare_swap)

    def load_shared(
        self, e: WordEmitter, at: Address, types: Sequence[str], move: MatrixMove | None = None
    ) -> Regs:
        if move:
            opcode = f"ldmatrix.{matrices.move_suffix(move, len(types))}"
            return instruction(e, opcode, at, results=types, braces=True)
        return instruction(e, f"ld.shared{vector_suffix(types)}", at, results=types)

    def store_shared(
        self,
        e: WordEmitter,
        at: Address,
        enabled: Reg | None,
        words: Regs,
        move: MatrixMove | None = None,
    ) -> None:
        if move:
            opcode = f"stmatrix.{matrices.move_suffix(move, len(words))}"
        else:
            opcode = f"st.shared{vector_suffix([word.scalar for word in words])}"
        instruction(e, opcode, at, list(words), braces=bool(move), enabled=enabled)

    def add_shared(self, e: WordEmitter, at: Address, enabled: Reg | None, word: Reg) -> None:
        instruction(e, "red.relaxed.cta.shared.add.u32", at, word, enabled=enabled)

    copy = staticmethod(memory.copy)

    def commit(self, e: WordEmitter) -> None:
        instruction(e, "cp.async.commit_group")

    def wait(self, e: WordEmitter, pending: int) -> None:
        instruction(e, "cp.async.wait_group", str(pending))

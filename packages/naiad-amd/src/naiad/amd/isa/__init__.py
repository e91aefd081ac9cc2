"""AMD's limits and instructions, behind the interface of `naiad.gpu`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial

from naiad.amd.architectures import SIMDS, Architecture
from naiad.amd.compiler import HIPOptions
from naiad.amd.isa import arithmetic, atomics, functions, lanes, memory, services
from naiad.amd.isa.intrinsics import CONSTANT, LOCAL, compute, first_lane, perform, pointer
from naiad.amd.isa.matrices import FP8, Multiplier
from naiad.amd.isa.packing import PermutingEmitter
from naiad.backends.device_log import Message, assertion_message, print_message
from naiad.gpu import ops as gpu
from naiad.gpu.assembly import inline_assembly
from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import (
    Address,
    ColumnLoad,
    Isa,
    MatrixInstruction,
    MatrixMove,
    Native,
    Regs,
    Staging,
)
from naiad.gpu.lowering.exchanges import COMMUTATIVE
from naiad.ir import Element, Location, Number, Op, ops
from naiad.ir.errors import CompilationError
from naiad.llvm.arithmetic import binary
from naiad.llvm.emitter import Reg, bits_of, const, quoted
from naiad.llvm.machine import llvm_release
from naiad.llvm.targets import PROCESSORS

#: What HIP would set up for a kernel. A launch fails where it cannot provide calls to the host.
_UNUSED_SERVICES = [
    "completion-action",
    "default-queue",
    "heap-ptr",
    "hostcall-ptr",
    "multigrid-sync-arg",
]
#: What the hardware would, which costs registers. Only a user's own code may want these.
_UNUSED_INPUTS = ["dispatch-id", "dispatch-ptr", "flat-scratch-init", "lds-kernel-id", "queue-ptr"]
_UNUSED_INPUTS += ["workitem-id-y", "workitem-id-z", *(f"cluster-id-{axis}" for axis in "xyz")]
_ASKED_INPUTS = ("implicitarg.ptr", "workgroup.id.y", "workgroup.id.z")
#: Waits for every access to global memory, and for nothing else. Only CDNA needs it.
_NO_LOADS_PENDING = 0x0F70
#: What may cross a scheduling barrier: all arithmetic, or just scalar and matrix instructions.
_ALU_MAY_CROSS, _PRODUCTS_MAY_CROSS = 0x0406, 0x000C
#: Only scalar instructions.
_SCALARS_MAY_CROSS = 0x0004
#: The waves that a SIMD of RDNA holds when each has all the registers that it can name.
_RDNA_FULL_WAVES = 5
_CONSTRAINT = re.compile(r"[vsar]|\{[vsa](\d+|\[\d+:\d+\])\}")


class Amd(Isa):
    """One chip, for one kernel: it collects the kernel's messages."""

    least_copy_bytes = 4
    registers = 256
    most_operand_bytes = 32 << 10
    longest_block = 1500
    private_pointer = "ptr addrspace(5)"
    has_line_tables = True
    emitter = PermutingEmitter

    def __init__(
        self, chip: Architecture, options: HIPOptions, warps: int, has_several_dots: bool
    ) -> None:
        self.chip, self.options = chip, options
        self.warp_size, self.features = chip.warp_size, PROCESSORS[chip.name]
        self.has_windows = options.use_buffer_ops
        self.trusts_small_tensors = not options.buffer_ops_analyze_small_tensor_range
        self.staging = _staging(chip, options)
        if chip.family == "cdna4":
            self.line_bytes = 256
            if not options.use_in_thread_transpose:
                self.column_load = ColumnLoad(element_bytes=2, size=8, group=16)
        self._copies_directly = self.staging.direct_bytes > 0
        self._filled: set[gpu.Allocate | None] = set()
        self._pairs_singles = chip.is_cdna and not options.scalarize_packed_fops
        self.messages: list[Message] = []
        size, kpack = options.matrix_instr_nonkdim, options.kpack
        self._multiplier = Multiplier(chip, size, kpack, warps, has_several_dots)
        self._least_waves = min(options.waves_per_eu, chip.most_waves)
        self._runs_foreign_code = False
        # RDNA has so little LDS for its registers that such an operand can halve the occupancy.
        fills_simds = not chip.is_cdna and not 0 < options.waves_per_eu < _RDNA_FULL_WAVES
        self.most_resident_bytes = warps << 10 if fills_simds else chip.shared_bytes // 4

    def registers_among(self, threads: int) -> int:
        waves = max(threads // (self.warp_size * SIMDS), self._least_waves, 1)
        return min(self.registers, self.chip.register_file // waves)

    # The program

    def define(self, e: WordEmitter, name: str, parameters: Regs, threads: int) -> str:
        e.declarations["version"] = (
            "!llvm.module.flags = !{!1000000}\n"
            '!1000000 = !{i32 1, !"amdhsa_code_object_version", i32 500}'
        )
        attributes = [f'"amdgpu-flat-work-group-size"="{threads},{threads}"']
        attributes.append('"uniform-work-group-size"="true"')
        attributes += [f'"amdgpu-no-{each}"' for each in _UNUSED_SERVICES]
        if self._least_waves:
            waves = max(self._least_waves, threads // (self.warp_size * SIMDS))
            attributes.append(f'"amdgpu-waves-per-eu"="{waves}"')
        if not self._runs_foreign_code:
            unasked = [
                each for each in _ASKED_INPUTS if f"llvm.amdgcn.{each}" not in e.declarations
            ]
            unused = _UNUSED_INPUTS + [each.replace(".", "-") for each in unasked]
            attributes += [f'"amdgpu-no-{each}"' for each in unused]
            attributes += ['"amdgpu-no-agpr"', '"amdgpu-agpr-alloc"="0"'] * self.chip.is_cdna
        # From CDNA 3 on, the first arguments can arrive in registers.
        is_early = self.chip.family in ("cdna3", "cdna4")
        listed = []
        for parameter in [*parameters, *[services.LOG] * bool(self.messages)]:
            is_early &= bits_of(parameter.scalar) >= 32
            listed.append(f"{parameter.type} {'inreg ' * is_early}{parameter.name}")
        signature = f"@{quoted(name)}({', '.join(listed)})"
        return f"define protected amdgpu_kernel void {signature} nounwind {' '.join(attributes)}"

    def thread_id(self, e: WordEmitter) -> Reg:
        return compute(e, "workitem.id.x", "i32")

    def grid_query(self, e: WordEmitter, op: ops.GridQuery) -> Reg:
        if isinstance(op, ops.ProgramId):
            return services.program_id(e, op.axis)
        # The hidden arguments start with the size of the grid.
        hidden = compute(e, "implicitarg.ptr", CONSTANT)
        count = e.pure(CONSTANT, 1, f"getelementptr i8, {hidden}, i32 {4 * op.axis}", hidden)
        return e.pure("i32", 1, f"load i32, {count}, align 4", count)

    def clock(self, e: WordEmitter) -> Reg:
        return e.effect("i64", 1, e.call_text("llvm.readcyclecounter", "i64", ()))

    def opaque_number(self, e: WordEmitter) -> tuple[str, str]:
        return "i32", e.call_text("llvm.amdgcn.workgroup.id.x", "i32", ())

    def pin_schedule(self, e: WordEmitter) -> None:
        perform(e, "sched.barrier", 0)

    def barrier(self, e: WordEmitter) -> None:
        e.do('fence syncscope("workgroup") release')
        perform(e, "s.barrier")
        e.do('fence syncscope("workgroup") acquire')

    def keep_rolled(self, e: WordEmitter) -> None:
        """None of the passes that run unrolls a loop."""

    def print(self, e: WordEmitter, template: str, arguments: Regs) -> None:
        services.print(e, [const(self._number_of(print_message(template))), *arguments])

    def fail(self, e: WordEmitter, message: str, location: Location) -> None:
        services.fail(e, self._number_of(assertion_message(message, location)))

    def _number_of(self, message: Message) -> int:
        if message not in self.messages:
            self.messages.append(message)
        return self.messages.index(message)

    # Arithmetic

    def native(self, op: Op) -> Native | None:
        match op:
            case ops.ExternCall() if services.is_query(op):
                return Native(1, lambda e, _: [services.query(e, self.chip, op)])
            case ops.ExternCall():
                self._runs_foreign_code = True
                return None
            case ops.Math():
                return functions.apply(op, self.features)
            case ops.Cast():
                return arithmetic.cast(op, self.features, FP8.get(self.chip.family, {}))
            case ops.Binary(kind="rem") if op.lhs.element.is_float:
                assert isinstance(op.lhs.element, Number)
                return arithmetic.exact_remainder(op.lhs.element, self.features)
        return arithmetic.paired(op, self.features, self._pairs_singles)

    def inline_assembly(
        self, e: WordEmitter, op: ops.InlineAsm, packs: Sequence[Regs]
    ) -> list[Regs]:
        def type_for(constraint: str, word: str) -> str | None:
            return f"i{max(bits_of(word), 32)}" if _CONSTRAINT.fullmatch(constraint) else None

        self._runs_foreign_code = True
        return inline_assembly(e, op, packs, type_for)

    def matrix_instruction(self, dot: ops.Dot) -> MatrixInstruction | None:
        return self._multiplier.find(dot)

    def multiply(
        self, e: WordEmitter, product: MatrixInstruction, a: Regs, b: Regs, acc: Regs
    ) -> Regs:
        return self._multiplier.multiply(e, product, a, b, acc)

    # Within a wave

    shuffle = staticmethod(lanes.shuffle)
    uniform = staticmethod(first_lane)

    def shuffle_xor(self, e: WordEmitter, word: Reg, flip: int) -> Reg:
        return lanes.shuffle_xor(e, self.chip, word, flip, self.thread_id(e))

    def reduce_registers(
        self, e: WordEmitter, kind: ops.BinaryKind, element: Element, values: Regs
    ) -> Reg | None:
        return arithmetic.reduce(e, kind, element, values, self.features, self._pairs_singles)

    def reduce_warp(
        self, e: WordEmitter, kind: ops.BinaryKind, element: Element, value: Reg
    ) -> Reg | None:
        if element.bits != 32 or kind not in COMMUTATIVE:
            return None
        combine = partial(binary, e, kind, element, features=self.features)
        return lanes.reduce(e, self.chip, combine, value, self.thread_id(e))

    def prioritize(self, e: WordEmitter, high: bool) -> None:
        self.pin_schedule(e)
        perform(e, "s.setprio", const(high, "i16"))
        self.pin_schedule(e)

    # Global memory

    def takes_window(self, op: gpu.Spread) -> bool:
        if isinstance(op, ops.AtomicUpdate):
            return self.options.use_buffer_atomics and atomics.has_buffer_form(self.chip, op)
        return not isinstance(op, ops.Atomic)

    def load(
        self,
        e: WordEmitter,
        op: ops.Load | ops.AtomicLoad,
        at: Address,
        enabled: Reg | None,
        other: Regs,
    ) -> Regs:
        return memory.load(e, self.chip, op, at, enabled, other)

    def store(
        self, e: WordEmitter, op: ops.Store, at: Address, enabled: Reg | None, words: Regs
    ) -> None:
        memory.store(e, self.chip, op, at, enabled, words)

    atomic_width = staticmethod(atomics.width)
    compare_swap = staticmethod(atomics.compare_swap)
    fence = staticmethod(atomics.fence)

    def atomic(
        self,
        e: WordEmitter,
        op: ops.AtomicUpdate,
        at: Address,
        enabled: Reg | None,
        words: Regs,
        returns: bool,
    ) -> Regs:
        return atomics.update(e, self.chip, op, at, enabled, words)

    # LDS

    def load_shared(
        self, e: WordEmitter, at: Address, types: Sequence[str], move: MatrixMove | None = None
    ) -> Regs:
        return memory.load_shared(e, at, types, self._copies_directly)

    def load_column(self, e: WordEmitter, at: Address) -> Regs:
        return memory.load_column(e, at, self._copies_directly)

    def store_shared(
        self,
        e: WordEmitter,
        at: Address,
        enabled: Reg | None,
        words: Regs,
        move: MatrixMove | None = None,
    ) -> None:
        memory.store_shared(e, at, enabled, words)

    def add_shared(self, e: WordEmitter, at: Address, enabled: Reg | None, word: Reg) -> None:
        target = pointer(e, LOCAL, at.base, at.offset)
        text = f'atomicrmw add {target}, {word} syncscope("workgroup") monotonic, align 4'
        e.when(enabled, lambda: [e.effect("i32", 1, text)][:0])

    def copy(
        self,
        e: WordEmitter,
        op: gpu.Copy,
        to: Address,
        source: Address,
        size: int,
        enabled: Reg | None,
        mask: Reg | None,
    ) -> None:
        if enabled or not (op.direct and self.staging and size == self.staging.direct_bytes):
            raise CompilationError(op.location, f"{self.chip.name} has no such copy to LDS")
        ring = gpu.buffer_of(op.view)
        memory.copy(e, self.chip, op, to, source, size, mask, is_first=ring not in self._filled)
        self._filled.add(ring)

    def before_refill(self, e: WordEmitter) -> None:
        """LLVM would transpose a tile as soon as it is loaded, and so wait for it at once.

        LLVM 20 would also put half of a trip's products off until after that wait.
        """
        perform(
            e, "sched.barrier", _PRODUCTS_MAY_CROSS if llvm_release() > 20 else _SCALARS_MAY_CROSS
        )

    def commit(self, e: WordEmitter) -> None:
        """LLVM would save registers by loading each tile only just before it is written."""
        perform(e, "sched.barrier", _ALU_MAY_CROSS)

    def wait(self, e: WordEmitter, pending: int) -> None:
        """LLVM waits for loads into registers, and at a barrier for all direct copies anyway."""
        if self._copies_directly:
            perform(e, "s.waitcnt", _NO_LOADS_PENDING)


def _staging(chip: Architecture, options: HIPOptions) -> Staging:
    is_cdna4, is_direct = chip.family == "cdna4", options.use_async_copy
    direct_bytes = 16 if is_cdna4 else 4 if chip.is_cdna else 0
    return Staging(
        transposes=options.use_in_thread_transpose,
        direct_bytes=direct_bytes if is_direct or (is_direct is None and is_cdna4) else 0,
        always_direct=bool(is_direct),
        alternates=options.use_block_pingpong if chip.is_cdna else False,
    )

"""The tensor memory accelerator of sm_90, and the `mbarrier` objects that its loads signal."""

from __future__ import annotations

from collections.abc import Sequence

from naiad.gpu.assembly import call_assembly
from naiad.gpu.emitter import WordEmitter
from naiad.gpu.engines import BulkCopies, Regs, TensorMap
from naiad.gpu.isa import Address
from naiad.ir import Element, ops
from naiad.ir.types import bf16, f16, f32, f64, i32, i64, u8, u16, u32, u64
from naiad.llvm.emitter import Reg, const
from naiad.nvidia.isa.ptx import CONSTRAINTS, compute, instruction

#: The codes of `tensormap.replace`, which are not the driver's.
_ELEMENT_TYPES: dict[Element, int] = {
    u8: 0, u16: 1, u32: 2, i32: 3, u64: 4, i64: 5, f16: 6, f32: 7, f64: 9, bf16: 10,
}  # fmt: skip
_SWIZZLE_MODES = {0: 0, 32: 1, 64: 2, 128: 3}
_FULL_WARP = "0xffffffff"


def _statement(e: WordEmitter, text: str, *inputs: Reg) -> None:
    constraints = ",".join(CONSTRAINTS[reg.scalar] for reg in inputs)
    call_assembly(e, f'"{text}"', constraints, (), inputs, pure=False)


def _coordinates(first: int, corner: Regs) -> str:
    return "{" + ", ".join(f"${first + k}" for k in range(len(corner))) + "}"


class Tma(BulkCopies):
    alignment, shared_alignment, map_bytes = 16, 128, 128
    most_axes, largest_box, largest_stride = 5, 256, (1 << 40) - 1

    def __init__(self, spans_arguments: bool, takes_pointers: bool) -> None:
        self.spans_arguments, self.takes_pointers = spans_arguments, takes_pointers

    def reduces(self, kind: ops.AtomicKind, element: Element) -> bool:
        if element.is_integer:
            return kind != "xchg" and element.bits >= 32
        return kind == "add" and element in (f16, bf16, f32)

    def elect(self, e: WordEmitter) -> Reg:
        return call_assembly(e, f'"elect.sync _|$0, {_FULL_WARP};"', "=b", ["i1"], (), False)[0]

    def join_warp(self, e: WordEmitter) -> None:
        instruction(e, "bar.warp.sync", _FULL_WARP)

    def declare_map(self, name: str) -> Reg:
        return Reg(f"ptr byval([{self.map_bytes} x i8]) align 64", 1, name)

    def map_parameter(self, e: WordEmitter, kernel: str, position: int) -> Reg:
        # Versions of LLVM differ in how to ask for this, and otherwise copy the parameter.
        in_parameters = compute(e, "mov.b64", "i64", f"{kernel}_param_{position}")
        return compute(e, "cvta.param.u64", "i64", in_parameters)

    def prefetch(self, e: WordEmitter, address: Reg, enabled: Reg) -> None:
        instruction(e, "prefetch.tensormap", Address(address), enabled=enabled)

    def write_map(self, e: WordEmitter, to: Reg, staging: Reg, described: TensorMap) -> None:
        op, at = described.op, Address(staging)
        lane = e.call("llvm.nvvm.read.ptx.sreg.laneid", "i32", 1)
        word = Address(e.binary("add", staging, e.binary("shl", lane, 2)))
        self.join_warp(e)
        instruction(e, "st.shared.b32", word, const(0, "i32"))
        self.join_warp(e)

        def replace(field: str, *operands: Reg | int, enabled: Reg | None = None) -> None:
            width = 64 if field in ("global_address", "global_stride") else 32
            given = [each if isinstance(each, Reg) else str(each) for each in operands]
            opcode = f"tensormap.replace.tile.{field}.shared::cta.b1024.b{width}"
            instruction(e, opcode, at, *given, enabled=enabled)

        def fill_in() -> None:
            replace("global_address", described.base)
            replace("rank", len(op.box) - 1)
            for axis, (size, length) in enumerate(zip(described.sizes, op.box, strict=True)):
                replace("box_dim", axis, const(length, "i32"))
                replace("global_dim", axis, e.resize(size, "i32"))
                replace("element_stride", axis, const(1, "i32"))
            for axis, stride in enumerate(described.strides):
                replace("global_stride", axis, stride)
            replace("elemtype", _ELEMENT_TYPES[op.element])
            replace("swizzle_mode", _SWIZZLE_MODES[op.swizzle])
            if op.pads_with_nan:
                replace("fill_mode", 1, enabled=described.pads_with_nan)

        e.branch(e.compare("eq", lane, 0), fill_in)
        self.join_warp(e)
        publish = "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu"
        instruction(e, f"{publish}.sync.aligned", Address(to), at, str(self.map_bytes))
        acquire = "fence.proxy.tensormap::generic.acquire.gpu"
        instruction(e, acquire, Address(to), str(self.map_bytes))
        # Triton's code waits like this before it reuses the source, though the manual does not ask.
        self.commit(e)
        self.drain(e, visible=False)

    def load(self, e: WordEmitter, to: Reg, address: Reg, corner: Regs, signal: Reg) -> None:
        spaces = "shared::cluster.global.mbarrier::complete_tx::bytes"
        operands = f"[$0], [$1, {_coordinates(3, corner)}], [$2]"
        text = f"cp.async.bulk.tensor.{len(corner)}d.{spaces} {operands};"
        _statement(e, text, to, address, signal, *corner)

    def store(self, e: WordEmitter, address: Reg, corner: Regs, source: Reg, kind: str) -> None:
        shape = f"async.bulk.tensor.{len(corner)}d.global.shared::cta"
        opcode = f"cp.reduce.{shape}.{kind}" if kind else f"cp.{shape}"
        text = f"{opcode}.bulk_group [$0, {_coordinates(2, corner)}], [$1];"
        _statement(e, text, address, source, *corner)

    def commit(self, e: WordEmitter) -> None:
        instruction(e, "cp.async.bulk.commit_group")

    def drain(self, e: WordEmitter, visible: bool) -> None:
        instruction(e, "cp.async.bulk.wait_group" + ("" if visible else ".read"), "0")

    def start_signals(self, e: WordEmitter, signals: Sequence[tuple[Reg, int]], by: Reg) -> None:
        for signal, count in signals:
            instruction(e, "mbarrier.init.shared::cta.b64", Address(signal), str(count), enabled=by)
        instruction(e, "fence.proxy.async.shared::cta")

    def arrive(
        self, e: WordEmitter, signal: Reg, enabled: Reg | None, expected_bytes: int = 0
    ) -> None:
        opcode = f"mbarrier.arrive{'.expect_tx' if expected_bytes else ''}.shared::cta.b64"
        count = [str(expected_bytes)] if expected_bytes else []
        instruction(e, opcode, "_", Address(signal), *count, enabled=enabled)

    def await_phase(self, e: WordEmitter, signal: Reg, parity: Reg) -> None:
        attempt = "mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1;"
        lines = ["{", ".reg .pred done;", "again:", attempt, "@!done bra.uni again;", "}"]
        _statement(e, r"\0A\09".join(lines), signal, parity)

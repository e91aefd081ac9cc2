"""A warp group of producers, which gives most of its registers away by `setmaxnreg`."""

from __future__ import annotations

from naiad.gpu.emitter import WordEmitter
from naiad.gpu.engines import Roles
from naiad.ir import ops
from naiad.nvidia.architectures import MAX_THREADS, WARP_SIZE
from naiad.nvidia.isa.ptx import instruction

_REGISTER_FILE = 1 << 16
#: Registers are granted to a thread in multiples of this.
_GRAIN = 8
_PRODUCER_REGISTERS = 40
#: `ptxas` wants every instruction to fit the registers at launch, whatever a role gets later.
_SMALL_RESULT = 64


class WarpGroups(Roles):
    producer_warps = 4

    def __init__(self, max_registers: int | None) -> None:
        self.max_registers = max_registers
        #: Once there are roles, the registers with which each thread starts. They share the sum.
        self.at_launch: int | None = None

    def fit(self, consumer_warps: int) -> bool:
        threads = (consumer_warps + self.producer_warps) * WARP_SIZE
        return consumer_warps >= self.producer_warps and threads <= MAX_THREADS

    def tolerates(self, op: ops.InlineAsm) -> bool:
        return "bar" not in op.text and "tid" not in op.text

    def enter(self, e: WordEmitter, consumer_warps: int, largest: int, produces: bool) -> None:
        limit = _REGISTER_FILE // ((consumer_warps + self.producer_warps) * WARP_SIZE)
        if consumer_warps == self.producer_warps and largest <= _SMALL_RESULT:
            limit //= 2  # Two programs then share a multiprocessor.
        each = max(min(self.max_registers or limit, limit, 255) // _GRAIN, 3) * _GRAIN
        self.at_launch = each
        kept = min(each, _PRODUCER_REGISTERS)
        gained = (each - kept) * self.producer_warps // consumer_warps // _GRAIN * _GRAIN
        if produces:
            instruction(e, "setmaxnreg.dec.sync.aligned.u32", str(kept))
        else:
            instruction(e, "setmaxnreg.inc.sync.aligned.u32", str(min(each + gained, 256)))

    def barrier(self, e: WordEmitter, threads: int) -> None:
        instruction(e, "bar.sync", "1", str(threads))

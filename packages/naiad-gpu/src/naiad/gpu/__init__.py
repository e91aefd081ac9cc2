"""The compiler that all GPUs share: from tile IR to per-thread LLVM IR."""

from naiad.gpu.isa import Isa
from naiad.gpu.lowering import Kernel, lower
from naiad.gpu.passes import schedule

__all__ = ["Isa", "Kernel", "lower", "schedule"]

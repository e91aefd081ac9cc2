"""The target-neutral passes. Each changes a function in place."""

from naiad.ir.passes.common_ops import eliminate_common_ops
from naiad.ir.passes.dead_code import eliminate_dead_code
from naiad.ir.passes.fusion import fuse_multiply_add
from naiad.ir.passes.hoisting import hoist_invariants
from naiad.ir.passes.pipeline import PIPELINE, optimize, run_pass
from naiad.ir.passes.simplification import simplify
from naiad.ir.passes.widening import widen_offsets

__all__ = [
    "PIPELINE",
    "eliminate_common_ops",
    "eliminate_dead_code",
    "fuse_multiply_add",
    "hoist_invariants",
    "optimize",
    "run_pass",
    "simplify",
    "widen_offsets",
]

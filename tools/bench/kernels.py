# mypy: ignore-errors
"""The kernels that are not tutorials. Kernels are not typed as Python is."""

import naiad
import naiad.language as tl


@naiad.jit
def swiglu_kernel(gate, up, out, length, BLOCK: tl.constexpr):
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    exists = lanes < length
    g = tl.load(gate + lanes, mask=exists).to(tl.float32)
    tl.store(out + lanes, g * tl.sigmoid(g) * tl.load(up + lanes, mask=exists), mask=exists)


def swiglu(gate, up):
    """Compute silu(gate) * up for contiguous tensors."""
    out = gate.new_empty(gate.shape)
    swiglu_kernel[(naiad.cdiv(out.numel(), 1024),)](gate, up, out, out.numel(), BLOCK=1024)
    return out


@naiad.jit
def copy_one(source, target):
    tl.store(target, tl.load(source))

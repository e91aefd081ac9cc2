"""The reader's program for Triton."""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def step(weights, gradients, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(weights + i, tl.load(weights + i, i < n) - tl.load(gradients + i, i < n), i < n)


weights, gradients = np.zeros(1000, np.float32), np.ones(1000, np.float32)
step[(4,)](weights, gradients, 1000, BLOCK=256)
assert (weights == -1).all()
print("trained with", triton.__name__)

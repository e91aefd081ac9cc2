"""Calls a library of one's own from a kernel. In this folder, run:

python -m naiad.tools.build_extern --lib-path curves.ll --lib-name curves
python main.py
NAIAD_SIMULATE=sm_80 python main.py
"""

from pathlib import Path

import curves
import numpy as np

import naiad
import naiad.language as tl


@naiad.jit
def ease(x, divisors, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, curves.smoothstep(tl.load(x + i, i < n)), i < n)
    tl.store(divisors + i, curves.gcd(i, 12), i < n)


libraries = {"curves": Path(__file__).with_name("curves.ll")}
for dtype in (np.float32, np.float64):
    x, divisors = np.linspace(0, 1, 5, dtype=dtype), np.zeros(5, np.int32)
    kernel = ease[(1,)](x, divisors, 5, BLOCK=64, extern_libs=libraries)
    print(kernel.metadata.target.backend, x.tolist(), divisors.tolist())

# mypy: ignore-errors
"""The least that a program does to get one result from a kernel."""

import numpy as np

import naiad
import naiad.language as tl


@naiad.jit
def add(x, y, out, length, BLOCK: tl.constexpr):
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    exists = lanes < length
    tl.store(out + lanes, tl.load(x + lanes, exists) + tl.load(y + lanes, exists), exists)


if __name__ == "__main__":
    x, y, out = np.arange(3000.0), np.ones(3000), np.zeros(3000)
    add[(naiad.cdiv(3000, 1024),)](x, y, out, 3000, BLOCK=1024)
    if not (out == x + y).all():
        raise SystemExit("the result is wrong")

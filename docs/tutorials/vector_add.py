"""Vector add: programs, tiles and masks.

A launch starts a grid of programs. Each runs the same kernel on its own block of the data, and
works on that block as a whole, as a tile. The last block usually sticks out past the end, so a
mask switches off the lanes that do not exist.
"""

import numpy as np
from support import empty, report, require_contiguous_rows

import naiad
import naiad.language as tl


@naiad.jit
def add_kernel(x, y, out, length, BLOCK: tl.constexpr):
    # An array arrives as a pointer to its first element. A pointer plus a tile of offsets is a
    # tile of pointers. BLOCK is a constexpr because the shape of a tile is fixed when compiling.
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    exists = lanes < length
    total = tl.load(x + lanes, mask=exists) + tl.load(y + lanes, mask=exists)
    tl.store(out + lanes, total, mask=exists)


def add(x, y, out=None, block=4096):
    """Add two vectors."""
    out = empty(x) if out is None else out
    if not (x.ndim == 1 and x.shape == y.shape == out.shape):
        raise ValueError(f"expected vectors of one length, got {x.shape}, {y.shape}, {out.shape}")
    require_contiguous_rows(x, y, out)
    (length,) = x.shape
    add_kernel[(naiad.cdiv(length, block),)](x, y, out, length, BLOCK=block)
    return out


def main():
    x, y = np.random.default_rng(0).standard_normal((2, 4_000_037), dtype=np.float32)
    out = add(x, y)
    np.testing.assert_array_equal(out, x + y)
    print("The sum equals NumPy's.")
    report(f"add, {x.size:,} elements", lambda: add(x, y, out), lambda: np.add(x, y, out=out))


if __name__ == "__main__":
    main()

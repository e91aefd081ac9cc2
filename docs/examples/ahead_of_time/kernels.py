import naiad
import naiad.language as tl


@naiad.jit
def axpy(y, x, a, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    scaled = a * tl.load(x + i, i < n)
    tl.store(y + i, scaled + tl.load(y + i, i < n), i < n)

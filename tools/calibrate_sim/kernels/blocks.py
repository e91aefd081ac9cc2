# mypy: ignore-errors
import triton
import triton.language as tl


@triton.jit
def _rows(ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def scaled_product(
    a, a_scales, b, b_scales, c,
    SIZE: tl.constexpr, K: tl.constexpr, A_FORMAT: tl.constexpr, B_FORMAT: tl.constexpr,
):  # fmt: skip
    """`b` holds the transpose. Each scale serves 32 elements of a row."""
    left = tl.load(a + _rows(SIZE, K // 2 if A_FORMAT == "e2m1" else K))
    right = tl.load(b + _rows(SIZE, K // 2 if B_FORMAT == "e2m1" else K)).T
    scales = _rows(SIZE, K // 32)
    left_scales, right_scales = tl.load(a_scales + scales), tl.load(b_scales + scales)
    total = tl.dot_scaled(left, left_scales, A_FORMAT, right, right_scales, B_FORMAT)
    tl.store(c + _rows(SIZE, SIZE), total)


@triton.jit
def whole_blocks(a, b, c, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """One block of a product, with no masks. `b` holds the transpose."""
    depth = tl.arange(0, BK)
    a += tl.arange(0, BM)[:, None] * k + depth[None, :]
    b += tl.arange(0, BN)[None, :] * k + depth[:, None]
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, k, BK):
        total = tl.dot(tl.load(a), tl.load(b), total)
        a, b = a + BK, b + BK
    tl.store(c + _rows(BM, BN), total)

# mypy: ignore-errors
import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, k, A_ROWS: tl.constexpr, B_ROWS: tl.constexpr, ROLES: tl.constexpr):
    """With `A_ROWS`, `a` describes A, and else its transpose."""
    BM: tl.constexpr = c.block_shape[0]
    BN: tl.constexpr = c.block_shape[1]
    BK: tl.constexpr = a.block_shape[1] if A_ROWS else a.block_shape[0]
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.int32 if c.dtype == tl.int32 else tl.float32)
    for step in tl.range(tl.cdiv(k, BK), warp_specialize=ROLES):
        left = a.load([row, step * BK]) if A_ROWS else a.load([step * BK, row]).T
        right = b.load([step * BK, column]) if B_ROWS else b.load([column, step * BK]).T
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    c.store([row, column], total.to(c.dtype))


@triton.jit
def matmul_by_pointers(a, b, c, m, n, k, BN: tl.constexpr, ROLES: tl.constexpr):
    """Makes its own descriptors. `b` is the transpose of B."""
    a = tl.make_tensor_descriptor(a, [m, k], [k, 1], [128, 64])
    b = tl.make_tensor_descriptor(b, [n, k], [k, 1], [BN, 64])
    c = tl.make_tensor_descriptor(c, [m, n], [n, 1], [128, BN])
    row, column = tl.program_id(0) * 128, tl.program_id(1) * BN
    total = tl.zeros((128, BN), tl.float32)
    for step in tl.range(tl.cdiv(k, 64), warp_specialize=ROLES):
        total = tl.dot(a.load([row, step * 64]), b.load([column, step * 64]).T, total)
    c.store([row, column], total.to(c.dtype))


@triton.jit
def persistent_matmul(a, b, c, m, n, k, FLATTEN: tl.constexpr, ROLES: tl.constexpr):
    a = tl.make_tensor_descriptor(a, [m, k], [k, 1], [128, 64])
    b = tl.make_tensor_descriptor(b, [n, k], [k, 1], [128, 64])
    c = tl.make_tensor_descriptor(c, [m, n], [n, 1], [128, 128])
    across = tl.cdiv(n, 128)
    tiles = tl.cdiv(m, 128) * across
    first, programs = tl.program_id(0), tl.num_programs(0)
    for tile in tl.range(first, tiles, programs, flatten=FLATTEN, warp_specialize=ROLES):
        row, column = tile // across * 128, tile % across * 128
        total = tl.zeros((128, 128), tl.float32)
        for step in range(tl.cdiv(k, 64)):
            total = tl.dot(a.load([row, step * 64]), b.load([column, step * 64]).T, total)
        c.store([row, column], total.to(c.dtype))


@triton.jit
def attention(q, k, v, out, length, D: tl.constexpr, ROLES: tl.constexpr):
    """In base 2."""
    q = tl.make_tensor_descriptor(q, [length, D], [D, 1], [128, D])
    k = tl.make_tensor_descriptor(k, [length, D], [D, 1], [64, D])
    v = tl.make_tensor_descriptor(v, [length, D], [D, 1], [64, D])
    out = tl.make_tensor_descriptor(out, [length, D], [D, 1], [128, D])
    row = tl.program_id(0) * 128
    queries = q.load([row, 0])
    peak = tl.full((128,), -float("inf"), tl.float32)
    weight = tl.zeros((128,), tl.float32)
    total = tl.zeros((128, D), tl.float32)
    for start in tl.range(0, length, 64, warp_specialize=ROLES):
        scores = tl.dot(queries, k.load([start, 0]).T)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        shrink = tl.exp2(peak - new_peak)
        odds = tl.exp2(scores - new_peak[:, None])
        total = tl.dot(odds.to(v.dtype), v.load([start, 0]), total * shrink[:, None])
        weight = weight * shrink + tl.sum(odds, 1)
        peak = new_peak
    out.store([row, 0], (total / weight[:, None]).to(out.dtype))


@triton.jit
def flat_index(SHAPE: tl.constexpr, COUNT: tl.constexpr):
    return tl.arange(0, COUNT).reshape(SHAPE)


@triton.jit
def load_box(source, out, first, last, COUNT: tl.constexpr):
    """The box starts at `last` on the last axis, and at `first` on the others."""
    RANK: tl.constexpr = len(source.block_shape)
    box = source.load([first] * (RANK - 1) + [last])
    tl.store(out + flat_index(source.block_shape, COUNT), box)


@triton.jit
def store_box(target, values, first, last, COUNT: tl.constexpr):
    RANK: tl.constexpr = len(target.block_shape)
    box = tl.load(values + flat_index(target.block_shape, COUNT))
    target.store([first] * (RANK - 1) + [last], box)


@triton.jit
def reduce_boxes(target, values, rows, columns, KIND: tl.constexpr):
    target = tl.make_tensor_descriptor(target, [rows, columns], [columns, 1], [16, 32])
    box = tl.load(values + tl.program_id(0) * 512 + flat_index([16, 32], 512))
    getattr(target, "atomic_" + KIND)([0, 0], box)


@triton.jit
def copy_each(sources, targets, heights, count):
    """Makes new descriptors on each trip."""
    for index in range(count):
        height = tl.load(heights + index)
        source = tl.make_tensor_descriptor(
            sources + index * 1024, [height, 32], [32, 1], [32, 32], padding_option="nan"
        )
        target = tl.make_tensor_descriptor(targets + index * 1024, [32, 32], [32, 1], [32, 32])
        target.store([0, 0], source.load([0, 0]))

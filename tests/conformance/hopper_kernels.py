"""Products and attention, written in each of the ways that can address a tile."""

import naiad
import naiad.language as tl
from naiad.ir import parse_function, verify
from naiad.nvidia import ptxas
from naiad.nvidia.architectures import architecture_of

#: "copies" are tiles of pointers for which TMA is switched off.
WAYS = ("copies", "pointers", "block pointer", "descriptor", "made in the kernel")

_assembled = set()


def options_for(way):
    return {"tma_for_pointers": way != "copies"}


def run(kernel, grid, *arguments, **options):
    """Launch, and check the schedule's text, and that `ptxas` has honoured the asynchrony."""
    compiled = kernel[grid](*arguments, **options)
    if (ptx := compiled.asm["ptx"]) not in _assembled and "wgmma" in ptx:
        assert "Potential Performance Loss" not in ptxas.assemble(ptx, architecture_of(90)).log
        verify(parse_function(compiled.asm["ttgir"]))
        _assembled.add(ptx)
    return compiled


@naiad.jit
def tile_of(x, row, column, height, width, pitch, H, W, WAY, TRANSPOSED):
    """A block of a matrix, of which `x` may hold the transpose."""
    if TRANSPOSED:
        return tile_of(x, column, row, width, height, pitch, W, H, WAY, False).T
    elif WAY == "descriptor":
        return tl.make_tensor_descriptor(x, [height, width], [pitch, 1], [H, W]).load([row, column])
    elif WAY == "made in the kernel":
        sizes = [tl.maximum(height, 0), width]
        return tl.make_tensor_descriptor(x, sizes, [pitch, 1], [H, W]).load([row, column])
    elif WAY == "block pointer":
        block = tl.make_block_ptr(x, (height, width), (pitch, 1), (row, column), (H, W), (1, 0))
        return tl.load(block, boundary_check=(0, 1))
    else:
        rows, columns = row + tl.arange(0, H)[:, None], column + tl.arange(0, W)[None, :]
        return tl.load(x + rows * pitch + columns, (rows < height) & (columns < width), other=0.0)


@naiad.jit
def put_tile(x, row, column, height, width, tile, WAY):
    H: tl.constexpr = tile.shape[0]
    W: tl.constexpr = tile.shape[1]
    if WAY == "descriptor":
        tl.make_tensor_descriptor(x, [height, width], [width, 1], [H, W]).store([row, column], tile)
    else:
        rows, columns = row + tl.arange(0, H)[:, None], column + tl.arange(0, W)[None, :]
        tl.store(x + rows * width + columns, tile, (rows < height) & (columns < width))


@naiad.jit
def matmul(
    a, b, c, M, N, K, a_pitch, b_pitch,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, WAY: tl.constexpr,
    TA: tl.constexpr = False, TB: tl.constexpr = False, IMPRECISE: tl.constexpr = None,
    FLATTEN: tl.constexpr = False, ROLES: tl.constexpr = False,
):  # fmt: skip
    """Persistent: each program takes several blocks of `c`."""
    across = tl.cdiv(N, BN)
    blocks, programs = tl.cdiv(M, BM) * across, tl.num_programs(0)
    total_type: tl.constexpr = tl.int32 if a.dtype.element_ty.is_int() else tl.float32
    for block in tl.range(
        tl.program_id(0), blocks, programs, flatten=FLATTEN, warp_specialize=ROLES
    ):
        row, column = block // across * BM, block % across * BN
        total = tl.zeros((BM, BN), total_type)
        for k in range(0, K, BK):
            left = tile_of(a, row, k, M, K, a_pitch, BM, BK, WAY, TA)
            right = tile_of(b, k, column, K, N, b_pitch, BK, BN, WAY, TB)
            total = tl.dot(left, right, total, max_num_imprecise_acc=IMPRECISE)
        put_tile(c, row, column, M, N, total.to(c.dtype.element_ty), WAY)


@naiad.jit(do_not_specialize=["keys"])
def attention(
    q, k, v, out, queries, keys,
    D: tl.constexpr, BQ: tl.constexpr, BK: tl.constexpr, WAY: tl.constexpr,
    ROLES: tl.constexpr = False,
):  # fmt: skip
    """Whole blocks of keys in one loop, and the rest in another. Axis 1 of the grid counts heads."""
    first, head = tl.program_id(0) * BQ, tl.program_id(1)
    q, out = q + head * queries * D, out + head * queries * D
    k, v = k + head * keys * D, v + head * keys * D
    asked = tile_of(q, first, 0, queries, D, D, BQ, D, WAY, False)
    peak, mass = tl.full((BQ,), -1e30, tl.float32), tl.zeros((BQ,), tl.float32)
    mixture, edge = tl.zeros((BQ, D), tl.float32), keys // BK * BK
    for MASKED in tl.static_range(2):
        for at in tl.range(edge * MASKED, keys if MASKED else edge, BK, warp_specialize=ROLES):
            scores = tl.dot(asked, tile_of(k, 0, at, D, keys, D, D, BK, WAY, True))
            if MASKED:
                scores = tl.where(at + tl.arange(0, BK)[None, :] < keys, scores, -1e30)
            new_peak = tl.maximum(peak, tl.max(scores, 1))
            weights, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
            peak, mass = new_peak, mass * decay + tl.sum(weights, 1)
            values = tile_of(v, at, 0, keys, D, D, BK, D, WAY, False)
            mixture = tl.dot(weights.to(values.dtype), values, mixture * decay[:, None])
    result = mixture / tl.maximum(mass, 1e-30)[:, None]
    put_tile(out, first, 0, queries, D, result.to(out.dtype.element_ty), WAY)

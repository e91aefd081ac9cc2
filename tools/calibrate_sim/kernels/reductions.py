# mypy: ignore-errors
import triton
import triton.language as tl


@triton.jit
def _square(ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + index
    row = tl.load(x + at, index < width, -float("inf")).to(tl.float32)
    odds = tl.exp(row - tl.max(row))
    tl.store(out + at, odds / tl.sum(odds), index < width)


@triton.jit
def layer_norm(x, scale, out, width, BLOCK: tl.constexpr):
    first = tl.program_id(0) * width
    sums, squares = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for start in tl.range(0, width, BLOCK, num_stages=3):
        index = start + tl.arange(0, BLOCK)
        part = tl.load(x + first + index, index < width, 0)
        sums, squares = sums + part, squares + part * part
    mean = tl.sum(sums) / width
    factor = tl.rsqrt(tl.sum(squares) / width - mean * mean)
    for start in range(0, width, BLOCK):
        index = start + tl.arange(0, BLOCK)
        part = (tl.load(x + first + index, index < width) - mean) * factor
        tl.store(out + first + index, part * tl.load(scale + index, index < width), index < width)


@triton.jit
def statistics(x, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr, AXIS: tl.constexpr):
    tile = tl.load(x + _square(ROWS, COLUMNS))
    KEPT: tl.constexpr = ROWS if AXIS == 1 else COLUMNS
    out += tl.arange(0, KEPT)
    tl.store(out, tl.sum(tile, AXIS))
    tl.store(out + KEPT, tl.min(tile, AXIS))
    tl.store(out + 2 * KEPT, tl.max(tile, AXIS))
    tl.store(out + 3 * KEPT, tl.argmax(tile, AXIS))


@triton.jit
def running_sum(
    x, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr, AXIS: tl.constexpr, BACK: tl.constexpr
):
    at = _square(ROWS, COLUMNS)
    tl.store(out + at, tl.cumsum(tl.load(x + at), AXIS, reverse=BACK))


@triton.jit
def _compose(gain, bias, next_gain, next_bias):
    return gain * next_gain, bias * next_gain + next_bias


@triton.jit
def recurrence(gains, biases, out, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    _, states = tl.associative_scan((tl.load(gains + at), tl.load(biases + at)), 0, _compose)
    tl.store(out + at, states)


@triton.jit
def sort_rows(x, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    at = _square(ROWS, COLUMNS)
    tl.store(out + at, tl.flip(tl.sort(tl.load(x + at)), 1))


@triton.jit
def histogram(x, out, BLOCK: tl.constexpr, BINS: tl.constexpr):
    tl.store(out + tl.arange(0, BINS), tl.histogram(tl.load(x + tl.arange(0, BLOCK)), BINS))


@triton.jit
def transpose(x, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    tl.store(out + _square(COLUMNS, ROWS), tl.load(x + _square(ROWS, COLUMNS)).T)


@triton.jit
def rotate_axes(x, out, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
    at = tl.arange(0, A * B * C)
    tl.store(out + at, tl.load(x + at).reshape(A, B, C).permute(2, 0, 1).reshape(A * B * C))


@triton.jit
def gather(x, indices, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr, AXIS: tl.constexpr):
    at = _square(ROWS, COLUMNS)
    tl.store(out + at, tl.gather(tl.load(x + at), tl.load(indices + at), AXIS))

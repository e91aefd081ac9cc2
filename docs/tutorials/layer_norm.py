"""Layer norm and its backward pass: saving statistics, and reducing along either axis.

For a row x with mean m and s = 1 / sqrt(variance + eps), the normalised row is n = (x - m) * s
and the output is y = n * weight + bias. Given the gradient dy, and with g = dy * weight:

    dx      = s * (g - mean(g) - n * mean(g * n))     means along the row
    dweight = sum(dy * n),  dbias = sum(dy)           sums down the columns

So dx takes one program for each row, and the other two take one for each strip of columns. No two
programs write to one place, and the result does not depend on their order.
"""

import numpy as np
from support import empty, report, require_contiguous_rows, strides

import naiad
import naiad.language as tl

EPS = 1e-5


@naiad.jit
def layer_norm_kernel(x, weight, bias, y, means, scales, x_pitch, width, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    exists = columns < width
    values = tl.load(x + row * x_pitch + columns, mask=exists, other=0.0).to(tl.float32)

    mean = tl.sum(values, axis=0) / width
    centred = tl.where(exists, values - mean, 0.0)  # Padding must not add to the variance.
    scale = tl.rsqrt(tl.sum(centred * centred, axis=0) / width + eps)
    tl.store(means + row, mean)
    tl.store(scales + row, scale)

    gain = tl.load(weight + columns, mask=exists)
    shift = tl.load(bias + columns, mask=exists)
    tl.store(y + row * width + columns, centred * scale * gain + shift, mask=exists)


@naiad.jit
def input_gradient_kernel(
    dy, x, weight, means, scales, dx, dy_pitch, x_pitch, width, BLOCK: tl.constexpr
):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    exists = columns < width
    values = tl.load(x + row * x_pitch + columns, mask=exists, other=0.0).to(tl.float32)
    upstream = tl.load(dy + row * dy_pitch + columns, mask=exists, other=0.0).to(tl.float32)

    scale = tl.load(scales + row)
    normalised = (values - tl.load(means + row)) * scale
    g = upstream * tl.load(weight + columns, mask=exists, other=0.0)
    correction = (tl.sum(g, axis=0) + normalised * tl.sum(g * normalised, axis=0)) / width
    tl.store(dx + row * width + columns, scale * (g - correction), mask=exists)


@naiad.jit
def parameter_gradient_kernel(
    dy, x, means, scales, dweight, dbias, dy_pitch, x_pitch, height, width,
    BLOCK_ROWS: tl.constexpr, BLOCK_COLUMNS: tl.constexpr,
):  # fmt: skip
    columns = tl.program_id(0) * BLOCK_COLUMNS + tl.arange(0, BLOCK_COLUMNS)
    weight_sums = tl.zeros((BLOCK_ROWS, BLOCK_COLUMNS), dtype=tl.float32)
    bias_sums = tl.zeros((BLOCK_ROWS, BLOCK_COLUMNS), dtype=tl.float32)

    for top in range(0, height, BLOCK_ROWS):
        rows = top + tl.arange(0, BLOCK_ROWS)
        exists = (rows[:, None] < height) & (columns[None, :] < width)
        values = tl.load(x + rows[:, None] * x_pitch + columns[None, :], mask=exists, other=0.0)
        upstream = tl.load(dy + rows[:, None] * dy_pitch + columns[None, :], mask=exists, other=0.0)
        mean = tl.load(means + rows, mask=rows < height, other=0.0)
        scale = tl.load(scales + rows, mask=rows < height, other=0.0)
        weight_sums += upstream * ((values - mean[:, None]) * scale[:, None])
        bias_sums += upstream

    tl.store(dweight + columns, tl.sum(weight_sums, axis=0), mask=columns < width)
    tl.store(dbias + columns, tl.sum(bias_sums, axis=0), mask=columns < width)


def layer_norm(x, weight, bias):
    """Normalise each row. Also return the statistics that the backward pass needs."""
    require_contiguous_rows(x, weight, bias)
    height, width = x.shape
    if not weight.shape == bias.shape == (width,):
        raise ValueError(f"rows have {width} elements, but got {weight.shape} and {bias.shape}")
    y, means, scales = empty(x), empty(x, (height,), "float32"), empty(x, (height,), "float32")
    block = naiad.next_power_of_2(width)
    layer_norm_kernel[(height,)](
        x, weight, bias, y, means, scales, strides(x)[0], width, EPS, BLOCK=block
    )
    return y, means, scales


def layer_norm_backward(dy, x, weight, means, scales):
    """Return the gradients of x, weight and bias."""
    require_contiguous_rows(dy, x, weight)
    if dy.shape != x.shape:
        raise ValueError(f"the gradient has shape {dy.shape}, but x has {x.shape}")
    height, width = x.shape
    dx, dweight, dbias = empty(x), empty(weight), empty(weight)
    pitches = strides(dy)[0], strides(x)[0]
    input_gradient_kernel[(height,)](
        dy, x, weight, means, scales, dx, *pitches, width, BLOCK=naiad.next_power_of_2(width)
    )
    blocks = {"BLOCK_ROWS": 16, "BLOCK_COLUMNS": 128}
    parameter_gradient_kernel[(naiad.cdiv(width, blocks["BLOCK_COLUMNS"]),)](
        dy, x, means, scales, dweight, dbias, *pitches, height, width, **blocks
    )
    return dx, dweight, dbias


def with_naiad(x, weight, bias, dy):
    y, means, scales = layer_norm(x, weight, bias)
    return y, *layer_norm_backward(dy, x, weight, means, scales)


def with_numpy(x, weight, bias, dy):
    centred = x - x.mean(axis=1, keepdims=True)
    scale = 1 / np.sqrt((centred * centred).mean(axis=1, keepdims=True) + EPS)
    n, g = centred * scale, dy * weight
    dx = scale * (g - g.mean(axis=1, keepdims=True) - n * (g * n).mean(axis=1, keepdims=True))
    return n * weight + bias, dx, (dy * n).sum(axis=0), dy.sum(axis=0)


def main():
    rng = np.random.default_rng(0)
    x, dy = rng.standard_normal((2, 2000, 1000), dtype=np.float32)
    weight, bias = rng.standard_normal((2, 1000), dtype=np.float32)
    inputs = x, weight, bias, dy
    exact = with_numpy(*(array.astype(np.float64) for array in inputs))
    for got, want in zip(with_naiad(*inputs), exact, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)
    print("The output and all three gradients agree with NumPy's.")
    title = "layer norm forward and backward, 2000 x 1000"
    report(title, lambda: with_naiad(*inputs), lambda: with_numpy(*inputs))


if __name__ == "__main__":
    main()

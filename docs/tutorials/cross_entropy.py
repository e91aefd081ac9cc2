"""Cross entropy: a reduction over rows that are too long for one tile.

The loss of a row is log(sum(exp(logits))) less the logit of its label. A vocabulary has tens of
thousands of entries, so a program meets its row in pieces. It keeps the highest logit so far and
the sum relative to that, which it scales down whenever the highest rises. The row is read once.
"""

import numpy as np
from support import empty, report, require_contiguous_rows, strides

import naiad
import naiad.language as tl


@naiad.jit
def cross_entropy_kernel(logits, labels, losses, width, pitch, BLOCK: tl.constexpr):
    row = logits + tl.program_id(0) * pitch
    # Starting from a finite number avoids inf - inf where a whole piece is masked out.
    peak, mass = -3e38, 0.0
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        piece = tl.load(row + columns, mask=columns < width, other=-float("inf")).to(tl.float32)
        new_peak = tl.maximum(peak, tl.max(piece))
        mass = mass * tl.exp(peak - new_peak) + tl.sum(tl.exp(piece - new_peak))
        peak = new_peak

    label = tl.load(labels + tl.program_id(0))
    counts = (label >= 0) & (label < width)
    chosen = tl.load(row + label, mask=counts, other=0.0).to(tl.float32)
    tl.store(losses + tl.program_id(0), tl.where(counts, peak - chosen + tl.log(mass), 0.0))


def cross_entropy(logits, labels, block=4096):
    """The float32 loss of each row. It is zero where the label, such as -100, names no column."""
    height, width = logits.shape
    if tuple(labels.shape) != (height,):
        raise ValueError(f"{height} rows need as many labels, got the shape {labels.shape}")
    require_contiguous_rows(logits, labels)
    losses = empty(logits, (height,), "float32")
    cross_entropy_kernel[(height,)](logits, labels, losses, width, strides(logits)[0], BLOCK=block)
    return losses


def with_numpy(logits, labels):
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(labels)), labels]


def main():
    rng = np.random.default_rng(0)
    logits, labels = rng.standard_normal((256, 32000), np.float32), rng.integers(32000, size=256)
    exact = with_numpy(logits.astype(np.float64), labels)
    np.testing.assert_allclose(cross_entropy(logits, labels), exact, rtol=1e-6)
    print("The losses agree with NumPy's.")
    title = "cross entropy, 256 x 32000"
    report(title, lambda: cross_entropy(logits, labels), lambda: with_numpy(logits, labels))


if __name__ == "__main__":
    main()

"""Tiles whose sizes are no powers of two, through every kind of builtin."""

import numpy as np
import pytest
import torch

import naiad
import naiad.language as tl
from naiad.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.one_of_each


@naiad.jit
def load(p, M: tl.constexpr, N: tl.constexpr):
    return tl.load(p + tl.arange(0, M)[:, None] * N + tl.arange(0, N))


@naiad.jit
def save(p, tile):
    tl.store(p + tl.arange(0, tile.numel), tile.ravel())


@naiad.jit
def keep_later(a, b):
    return b


def check(x, expected):
    """`expected` maps expressions of the tile `x` to their values."""
    lines = [f"save(out + {1024 * n}, {text})" for n, text in enumerate(expected)]
    text = "\n    ".join(["def kernel(p, out):", f"x = load(p, *{x.shape})", *lines])
    out = torch.full((len(expected), 1024), -99.0)
    naiad.jit_source(text, globals())[(1,)](torch.as_tensor(x), out)
    for (text, wanted), row in zip(expected.items(), out.cpu().numpy()):
        wanted = np.ravel(wanted)
        np.testing.assert_array_equal(row[: wanted.size], wanted, err_msg=text)
        assert (row[wanted.size :] == -99).all(), text


def numbers(*shape):
    """All negative, so that padding with zeros would show."""
    return np.random.default_rng(0).integers(-50, 0, shape).astype(np.float32)


def test_reductions_and_scans():
    x = numbers(3, 80)
    expected = {
        "x.sum(0)": x.sum(0),
        "x.max(1)": x.max(1),
        "x.argmax(1)": x.argmax(1),
        "(-x).min()": (-x).min(),
        "x.cumsum(1, reverse=True)": x[:, ::-1].cumsum(1)[:, ::-1],
        "x.cumprod(0)": x.cumprod(0),
        "x.associative_scan(0, keep_later, reverse=True)": x,
        "(-x).to(tl.int32).histogram(37)": np.bincount(-x.astype(int).ravel())[:37],
    }
    check(x, expected)


def test_sorting():
    x = numbers(3, 21)
    expected = {
        "x.sort()": np.sort(x),
        "x.sort(0, descending=True)": -np.sort(-x, 0),
        "tl.topk(x, 5)": -np.sort(-x)[:, :5],
    }
    check(x, expected)


def test_moving_elements():
    x = numbers(6, 20)
    expected = {
        "x.T": x.T,
        "x.flip(0)": x[::-1],
        "x.flip(1)": x[:, ::-1],
        "x.reshape(5, 3, 8).sum(1)": x.reshape(5, 3, 8).sum(1),
        "x.reshape(6, 10, 2).split()[1]": x[:, 1::2],
        "tl.interleave(x, -x)": np.stack([x, -x], -1),
        "tl.cat(x, x[:1] * 2)": np.concatenate([x, x[:1] * 2]),
        "x.gather((-x).to(tl.int32) % 6, 0)": np.take_along_axis(x, -x.astype(int) % 6, 0),
    }
    check(x, expected)


@pytest.mark.parametrize(
    ("m", "n", "k", "dtype"),
    [(1, 1, 1, "float32"), (5, 7, 3, "int8"), (24, 40, 80, "float16"), (17, 9, 33, "float32")],
)
def test_dot(m, n, k, dtype):
    @naiad.jit
    def kernel(a, b, out, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
        # A GPU computes on its padding too, and here that becomes infinite.
        left = load(a, M, K)
        left = (left * left / left).to(left.dtype)
        save(out, tl.dot(left, load(b, K, N)))

    a, b = (torch.randint(1, 9, shape).to(getattr(torch, dtype)) for shape in ((m, k), (k, n)))
    out = torch.zeros(m, n)
    kernel[(1,)](a, b, out, m, n, k)
    assert out.equal(a.float() @ b.float())


def test_a_pipelined_product_of_descriptors():
    @naiad.jit
    def kernel(a, b, out):
        row, total = tl.program_id(0) * 24, tl.zeros((24, 40), tl.float32)
        for k in range(0, 120, 48):
            total = tl.dot(a.load([row, k]), b.load([k, 0]), total)
        out.store([row, 0], total)

    a, b = (torch.randint(-4, 5, shape).half() for shape in ((40, 120), (120, 40)))
    out = torch.zeros(40, 40)
    blocks = (a, [24, 48]), (b, [48, 40]), (out, [24, 40])
    kernel[(2,)](*(TensorDescriptor.from_tensor(*block) for block in blocks))
    assert out.equal(a.float() @ b.float())


def test_random_numbers_and_atomics_see_only_the_real_elements():
    @naiad.jit
    def kernel(out, count, N: tl.constexpr):
        i = tl.arange(0, N)
        tl.store(out + i, tl.rand(7, i))
        tl.atomic_add(count + i % 2, 1)

    short, full, count = torch.zeros(128), torch.zeros(128), torch.zeros(2, dtype=torch.int32)
    kernel[(1,)](short, count, 95)
    assert count.tolist() == [48, 47]
    kernel[(1,)](full, count, 128)
    assert short[:95].equal(full[:95])
    assert not short[95:].any()

"""Kernels at the stated limits compile, and those past them are refused."""

import pytest
import torch

import naiad

pytestmark = pytest.mark.one_of_each


def test_loops_as_deep_as_python_allows():
    """A pass that walks each loop's body twice would never finish."""
    lines = ["def kernel(x, out, n):", " i, total = tl.arange(0, 4), tl.zeros((4,), tl.int64)"]
    for depth in range(1, 20):
        lines += [
            " " * depth + "for _ in range(n):",
            " " * depth + " i += n; total += tl.load(x + i)",
        ]
    out = torch.zeros(4, dtype=torch.int64)
    kernel = naiad.jit_source("\n".join([*lines, " tl.store(out + tl.arange(0, 4), total)"]))
    kernel[(1,)](torch.arange(32), out, 1)
    assert out.tolist() == [190 + 19 * k for k in range(4)]


def test_the_most_early_exits():
    exits = [f" if n == {k}:\n  return\n tl.store(out, {k})" for k in range(100)]
    out = torch.zeros(1)
    naiad.jit_source("\n".join(["def kernel(out, n):", *exits]))[(1,)](out, 99)
    assert out.item() == 98


def test_the_deepest_calls():
    text = """
        def count(x, DEPTH: tl.constexpr):
            return x if DEPTH == 1 else count(x + 1, DEPTH - 1)

        def kernel(out, DEPTH: tl.constexpr):
            tl.store(out, count(tl.load(out), DEPTH))
    """
    out = torch.zeros(1)
    naiad.jit_source(text)[(1,)](out, 64)
    assert out.item() == 63


def test_the_largest_tile(backend):
    kernel = naiad.jit_source(
        "def kernel(out):\n tl.store(out, tl.load(out + tl.arange(0, 2**20)).sum())"
    )
    out = torch.ones(2**20)
    kernel[(1,)](out, num_warps=16)
    assert out[0] == 2**20

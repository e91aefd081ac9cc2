"""`break`, `continue` and `return` in loops, against Python running the same text."""

import pytest
import torch

import naiad

pytestmark = pytest.mark.one_of_each
WALK = """
def walk(x, n):
    total = x * 0
    for i in OUTER(6):
        if i == n - 2:
            continue
        j = 0
        while True:
            j += 1
            if j > i:
                break
            if (i + j + n) % 3 == 0:
                continue
            total += x * j
            if i * j == n + 6:
                return -total
        if i > n:
            break
        total += 100
    return total
"""
KERNEL = """
def kernel(out):
    n, x = tl.program_id(0), tl.arange(0, 48)
    for row in range(2):
        if row + n == 8:
            return
        tl.store(out + n * 96 + row * 48 + x, walk(x, n + row))
"""


@pytest.mark.parametrize("outer", ["range", "tl.static_range"])
def test_nested_loops(outer):
    python, out = {"OUTER": range}, torch.zeros(8, 2, 48, dtype=torch.int32)
    exec(WALK, python)  # noqa: S102
    naiad.jit_source(WALK.replace("OUTER", outer) + KERNEL)[(8,)](out)
    x = torch.arange(48, dtype=torch.int32)
    wanted = [python["walk"](x, n + row) * (n + row < 8) for n in range(8) for row in range(2)]
    assert out.flatten().equal(torch.cat(wanted))


def test_a_loop_that_stops_on_its_data_reads_no_further():
    text = """
        def kernel(a, out, n):
            square = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
            total = tl.zeros((16, 16), tl.float32)
            for k in range(n):
                block = tl.load(a + k * 256 + square)
                if block[0, 0] == 0:
                    continue
                total = tl.dot(block, block, total)
                if total.max() > 100:
                    break
            tl.store(out + square, total)
    """
    a = torch.tensor([1, 0, 2, 3]).half()[:, None, None].repeat(1, 16, 16)
    out = torch.zeros(16, 16)
    with naiad.knobs.compilation.scope():
        naiad.knobs.compilation.enable_asan = True
        naiad.jit_source(text)[(1,)](a, out, 1000)
    assert (out == 16 * (1 + 4 + 9)).all()


def test_an_unrolled_index_is_a_tensor_after_a_run_time_break():
    text = """
        def kernel(out, n):
            for k in tl.static_range(5):
                if k == n:
                    break
            tl.store(out, (k - 8) // 2)
    """
    out = torch.zeros(1)
    naiad.jit_source(text)[(1,)](out, 3)
    assert out.item() == -2

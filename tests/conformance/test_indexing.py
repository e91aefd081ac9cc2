"""Indexing, slicing and assignment to a part of a tile, against NumPy running the same text."""

import textwrap

import numpy as np
import pytest
import torch

import naiad
import naiad.language as tl
from naiad.errors import NaiadError

pytestmark = pytest.mark.one_of_each
ROOM = 1024


@naiad.jit
def save(out, slot: tl.constexpr, value, SHAPES: tl.constexpr):
    tl.static_assert(value.shape == SHAPES[slot])
    tl.store(out + slot * 1024 + tl.arange(0, value.numel), value.ravel().to(out.dtype.element_ty))


def launch(body, results, shapes, x, **scalars):
    """Run `body` on the tile `x`, and give the expressions in `results`."""
    saves = [f"save(out, {slot}, {text}, {shapes})" for slot, text in enumerate(results)]
    lines = [f"x = tl.load(p + tl.arange(0, {x.size})).reshape({x.shape})", body, *saves]
    text = f"def kernel(p, out, {', '.join(scalars)}):\n" + textwrap.indent("\n".join(lines), "  ")
    out = torch.zeros(len(results), ROOM, dtype=torch.float64)
    naiad.jit_source(text, {"save": save})[(1,)](torch.as_tensor(x), out, **scalars)
    rows = out.cpu().numpy()
    return [row[: int(np.prod(shape))].reshape(shape) for row, shape in zip(rows, shapes)]


def check(shape, body, *results, dtype=np.float32, **scalars):
    x = (np.arange(np.prod(shape)) % 121 + 1).astype(dtype).reshape(shape)
    body, names = textwrap.dedent(body), {"x": x.copy(), "tl": np, **scalars}
    exec(body, names)  # noqa: S102
    wanted = [np.asarray(eval(text, names)) for text in results]
    got = launch(body, results, tuple(each.shape for each in wanted), x, **scalars)
    for text, mine, theirs in zip(results, got, wanted):
        np.testing.assert_array_equal(mine, theirs, err_msg=text)


@pytest.fixture(params=[(8, 64), (6, 80)], ids=str)
def shape(request):
    return request.param


def test_compile_time_indices(shape):
    check(
        shape, "", "x[2]", "x[-1, -3]", "x[:, 16:32]", "x[..., 5]", "x[1:4, 3:40]", "x[:, 1::2]",
        "x[None, ::-1, 50:2:-7]", "x[2][:1000]", "x[:, 9:30:4]",
    )  # fmt: skip


def test_run_time_indices(shape):
    check(
        shape, "", "x[i]", "x[:, j]", "x[i, j]", "x[-i, -j]", "x[i : i + 2, j : j + 20]",
        "x[:, i * 16 : (i + 1) * 16]", "x[:, j + 9 : j : -2]", "x[:, (tl.arange(0, 5) * j) % 7 - 3]",
        i=3, j=37,
    )  # fmt: skip


def test_assignment(shape):
    body = """
        x[2] = -1
        x[:, 16:32] = x[:, :16] * 2
        x[1:4, 3:40] += x[0, 5:42]
        x[:, 1::2] = x[:, ::2] - x[:, 1::2]
        x[::-2, 50:2:-7] = x[0, :7]
        x[i] = x[i - 1] + 1
        x[:, j : j + 5] -= x[:, None, j]
        x[0][-j] = 7
    """
    check(shape, body, "x", i=3, j=37)


def test_assignment_in_loops_and_branches():
    body = """
        for k in range(1, n):
            x[k] += x[k - 1]
            if k == 3:
                x[k, :4] = 0
        k = 0
        x[k, 0], k, x[k, 1] = x[1, 1], 2, x[5, 5]
    """
    check((6, 20), body, "x", n=6)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.int64, np.bool_])
def test_every_width_of_element(dtype):
    check((3, 40), "x[i, 3:9] = 0", "x[i]", "x[:, i]", "x[:, ::-1]", dtype=dtype, i=1)


def test_a_run_time_index_keeps_every_bit():
    x = np.array([[1, -0.0, np.inf], [np.nan, 2, -np.inf]], np.float32)
    (row,) = launch("", ["x[i].to(tl.int32, bitcast=True)"], ((3,),), x, i=0)
    np.testing.assert_array_equal(row, x[0].view(np.int32))


def test_assignment_changes_only_its_variable():
    x = np.arange(4, dtype=np.float32)
    new, old = launch("y = x\nx[1] = 9", ["x", "y"], ((4,), (4,)), x)
    assert (new.tolist(), old.tolist()) == ([0, 9, 2, 3], [0, 1, 2, 3])


@pytest.mark.parametrize("far", [5, -6, 2**32 + 1, -(2**32)])
def test_positions_outside_read_zero_and_take_nothing(far):
    x = np.arange(1, 6, dtype=np.float32)
    results = ["x[far]", "x[near : near + 4]", "y"]
    body = "y = x\ny[far] = 9\ny[near : near + 3] = x[:3]"
    one, window, y = launch(body, results, ((), (4,), (5,)), x, far=far, near=3)
    assert (one, window.tolist(), y.tolist()) == (0, [4, 5, 0, 0], [1, 2, 3, 1, 2])


@pytest.mark.catches_faults
def test_a_debug_build_reports_a_position_outside():
    text = "def kernel(out, i):\n    tl.store(out, tl.arange(0, 5)[i])"
    kernel, out = naiad.jit_source(text, debug=True), torch.zeros(1, dtype=torch.int32)
    kernel[(1,)](out, -2)
    assert out.item() == 3
    with pytest.raises(NaiadError, match="outside axis 0, which has size 5"):
        kernel[(1,)](out, 5)


def test_parts_of_pointer_tiles():
    @naiad.jit
    def kernel(x, out, i):
        offsets = tl.arange(0, 4)[:, None] * 24 + tl.arange(0, 24)
        tl.store((out + offsets)[0, :8], tl.load((x + offsets)[2, 3:11], (offsets < 56)[2, 3:11]))
        tl.store((out + offsets)[1], tl.load((x + offsets)[i]))

    x, out = torch.arange(96.0), torch.zeros(2, 24)
    kernel[(1,)](x, out, 3)
    assert out[0].tolist() == [51, 52, 53, 54, 55] + [0] * 19
    assert out[1].tolist() == list(range(72, 96))


def test_the_bounds_of_a_slice_may_repeat_any_arithmetic():
    pick = "tl.where(i > 1, 2, 3)"
    slices = ["x[-i : -i + 2]", "x[x[1] : x[1] + 3]", f"x[{pick} : {pick} + 4]"]
    check((9,), "", *slices, dtype=np.int32, i=3)


def test_a_slice_whose_stop_wraps_keeps_its_size():
    x = np.arange(1, 6, dtype=np.float32)
    (window,) = launch("", ["x[i : i + 4]"], ((4,),), x, i=2**31 - 2)
    assert not window.any()

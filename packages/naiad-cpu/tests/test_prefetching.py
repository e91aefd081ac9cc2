"""Which lines a product prefetches. A call that records its address stands in for the instruction."""

import ctypes
import mmap

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.cpu.lowering import prefetch


@pytest.fixture
def fetched(monkeypatch, tmp_path):
    lines = set()
    record = ctypes.CFUNCTYPE(None, ctypes.c_int64)(lambda address: lines.add(address // 64))

    def fetch(cx, address, count):
        callee = ctypes.cast(record, ctypes.c_void_p).value
        cx.e.do(f"call void inttoptr (i64 {callee} to ptr)({address.reg})")

    monkeypatch.setattr(prefetch, "_fetch", fetch)
    with knobs.cache.scope():
        knobs.cache.dir = str(tmp_path)
        yield lines


@pytest.mark.parametrize(("width", "pitch"), [(128, 256), (96, 256), (128, 261)])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_product_fetches_all_of_its_next_tiles(fetched, width, pitch, transposed):
    @naiad.jit
    def product(a, b, out, pitch, b_down, b_across, depth, WIDTH: tl.constexpr):
        rows, columns = tl.arange(0, 128)[:, None], tl.arange(0, WIDTH)
        total = tl.zeros((128, WIDTH), tl.float32)
        for start in range(0, depth, 64):
            k = start + tl.arange(0, 64)
            right = tl.load(b + k[:, None] * b_down + columns * b_across)
            total = tl.dot(tl.load(a + rows * pitch + k), right, total)
        tl.store(out + rows * WIDTH + columns, total)

    whole_pages = mmap.mmap(-1, 2 * 256 * pitch * 4)
    a, b = both = np.frombuffer(whole_pages, np.float32).reshape(2, 256, pitch)
    both[:] = np.random.default_rng(0).integers(-3, 4, both.shape)
    b, out = b.T if transposed else b, np.empty((128, width), np.float32)
    product[(1,)](a, b, out, pitch, *(stride // 4 for stride in b.strides), 256, width)
    np.testing.assert_array_equal(out, a[:128, :256] @ b[:256, :width])
    # The first two trips show the distance.
    for tile in a[:128, 128:256], b[128:256, :width]:
        offsets = np.tensordot(tile.strides, np.indices(tile.shape), 1)
        assert set(((tile.ctypes.data + offsets) // 64).flat) <= fetched

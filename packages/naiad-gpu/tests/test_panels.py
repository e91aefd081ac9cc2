"""Panels and their boxes, against addresses worked out element by element."""

import itertools

import numpy as np
import pytest

from naiad.gpu.layouts.linear import span
from naiad.gpu.layouts.panels import box_of, panel_swizzle, swizzled_bytes

SHAPES = [(64, 64), (8, 256), (512, 16), (4, 32), (2, 8, 64), (16, 1, 512), (1024,), (32, 16, 16)]


@pytest.mark.parametrize(("shape", "size"), [*itertools.product(SHAPES, (1, 2, 8))], ids=str)
def test_each_box_is_dense_and_permuted_by_its_address(shape, size):
    for axis in (axis for axis, length in enumerate(shape) if length * size >= 16):
        offsets = np.reshape(span(panel_swizzle(shape, axis, size)), shape)
        assert sorted(offsets.flat) == list(range(0, offsets.size * size, size))
        box, width = box_of(shape, axis, size, 256), swizzled_bytes(shape, axis, size)
        assert max(box) <= 256 and width in (0, box[axis] * size)
        for corner in itertools.product(*(range(0, n, step) for n, step in zip(shape, box))):
            part = offsets[tuple(slice(at, at + n) for at, n in zip(corner, box))]
            rows = np.moveaxis(part, axis, -1).ravel()
            dense = rows[0] + size * np.arange(rows.size)
            pieces = max(width // 16, 1)
            assert rows[0] % 128 == 0
            assert (rows == dense ^ dense // 128 % pieces * 16).all()

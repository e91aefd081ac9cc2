import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.errors import DeviceAssertionError
from naiad.tools import ragged_tma
from naiad.tools.ragged_tma import create_ragged_descriptor


@naiad.jit
def move(source, target, slices, offsets, DIM: tl.constexpr, ADD: tl.constexpr):
    block = ragged_tma.load_ragged(source, slices[0], slices[1], offsets, DIM)
    if ADD:
        ragged_tma.atomic_add_ragged(target, slices[2], slices[3], offsets, block, DIM)
    else:
        ragged_tma.store_ragged(target, slices[2], slices[3], offsets, block, DIM)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("simulated", [None, "sm_80"])
@pytest.mark.parametrize(
    ("shape", "block", "dim", "add"),
    [((60, 12), (16, 16), 0, False), ((3, 60, 8), (4, 16, 8), -2, True)],
)
def test_a_block_stays_in_its_slice(shape, block, dim, add, simulated):
    source, before = np.random.default_rng(0).integers(1, 99, (2, *shape)).astype(np.float32)
    for start, length, to, room, row in [(5, 7, 41, 11, 0), (30, 30, 0, 22, 16), (9, 0, 3, 9, 2)]:
        target, expected, offsets = before.copy(), before.copy(), [0] * len(shape)
        offsets[dim] = row
        descriptors = [create_ragged_descriptor(each, block, dim) for each in (source, target)]
        with knobs.runtime.scope():
            knobs.runtime.simulate = simulated
            move[(1,)](*descriptors, (start, length, to, room), tuple(offsets), dim, add)
        rows, wanted = np.moveaxis(source, dim, 0), np.moveaxis(expected, dim, 0)
        for i in range(row, min(row + 16, room)):
            wanted[to + i] = add * wanted[to + i] + (rows[start + i] if i < length else 0)
        np.testing.assert_array_equal(target, expected)


def test_offsets_may_be_a_list_and_must_not_be_negative():
    @naiad.jit
    def first(descriptor, out, row):
        tl.store(out, tl.sum(ragged_tma.load_ragged(descriptor, 2, 3, [row, 0])))

    descriptor, out = create_ragged_descriptor(np.ones((8, 4)), [8, 4]), np.zeros(1)
    first[(1,)](descriptor, out, 0, debug=True)
    assert out[0] == 12
    with pytest.raises(DeviceAssertionError, match="must not be negative"):
        first[(1,)](descriptor, out, -1, debug=True)


@pytest.mark.parametrize(
    ("shape", "dim", "message"),
    [((8,), 0, "2 or 3 axes"), ((8, 8), 1, "before the last"), ((2**30 + 1, 8), 0, r"2\*\*30")],
)
def test_what_cannot_be_described_is_refused(shape, dim, message):
    with pytest.raises(ValueError, match=message):
        create_ragged_descriptor(np.broadcast_to(np.zeros(8), shape), [8] * len(shape), dim)

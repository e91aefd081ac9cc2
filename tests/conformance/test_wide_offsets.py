"""Offsets into tensors of 2^31 elements or more do not wrap, and nothing else changes."""

import pytest
import torch

import naiad
import naiad.language as tl

from .checks import filled, same

PITCH = 2**30 + 48


@pytest.fixture
def huge():
    """Over 2 GiB of address space, of which the tests touch a few pages."""
    return torch.empty(2 * PITCH + 16, dtype=torch.int8)


def rows_of(huge):
    return huge.as_strided((3, 16), (PITCH, 1))


def wrapped(value):
    return (value + 2**31) % 2**32 - 2**31


def test_an_index_times_a_stride_reaches_the_far_rows(huge):
    @naiad.jit
    def bump(data, pitch):
        cells = data + tl.program_id(0) * pitch + tl.arange(0, 16)
        tl.store(cells, tl.load(cells) + tl.program_id(0).to(tl.int8))

    # The same kernel first meets a small tensor, whose code must not be reused.
    small = filled((3, 16), 20, torch.int8)
    bump[(3,)](small, 16)
    rows_of(huge).fill_(20)
    bump[(3,)](huge, PITCH)
    same(small, [[20] * 16, [21] * 16, [22] * 16])
    same(rows_of(huge), small)


def test_the_mask_is_widened_with_the_offset(huge):
    @naiad.jit
    def mark(data, pitch, length):
        offsets = tl.program_id(0) * pitch + tl.arange(0, 16)
        tl.store(data + offsets, 1, mask=offsets < length)

    rows_of(huge).zero_()
    mark[(3,)](huge, PITCH, 2 * PITCH + 5)
    same(rows_of(huge), [[1] * 16, [1] * 16, [1] * 5 + [0] * 11])


def test_widening_passes_through_where_subtraction_and_division(huge):
    @naiad.jit
    def fetch(data, out, pitch):
        row = tl.arange(0, 4)
        tl.store(out + row, tl.load(data + tl.where(row < 3, (row * pitch * 2 + 6) // 2 - 1, 0)))

    rows_of(huge).copy_(torch.arange(48).reshape(3, 16))
    out = filled(4, -1, torch.int8)
    fetch[(1,)](huge, out, PITCH)
    same(out, [2, 18, 34, 0])


def test_other_uses_of_an_offset_see_it_wrapped_in_its_own_type(huge):
    @naiad.jit
    def record(data, out, pitch):
        offset = tl.program_id(0) * pitch
        tl.static_assert(offset.dtype == tl.int32)
        tl.store(data + offset, 7)
        tl.store(out + tl.program_id(0), offset)

    rows_of(huge).zero_()
    out = filled(3, 0, torch.int64)
    record[(3,)](huge, out, PITCH)
    same(out, [0, PITCH, wrapped(2 * PITCH)])
    same(rows_of(huge)[:, 0], [7, 7, 7])


@pytest.mark.parametrize("reduction", ["remainder", "shift", "unsigned"])
def test_a_hash_that_picks_a_slot_keeps_its_meaning(huge, reduction):
    @naiad.jit
    def probe(table, out, multiplier, REDUCTION: tl.constexpr):
        keys = tl.arange(0, 16)
        hashes = keys * multiplier
        if REDUCTION == "remainder":
            slots = hashes % 101 + 100
        elif REDUCTION == "shift":
            slots = (hashes >> 26) + 32
        else:
            slots = hashes.to(tl.uint32) // 40_000_000
        tl.store(out + keys, tl.load(table + slots))

    huge[:256] = torch.arange(256).to(torch.int8)
    multiplier = 1_640_531_527
    hashes = wrapped(torch.arange(16) * multiplier)
    slots = {
        "remainder": torch.fmod(hashes, 101) + 100,
        "shift": (hashes >> 26) + 32,
        "unsigned": hashes % 2**32 // 40_000_000,
    }
    out = filled(16, -1, torch.int8)
    probe[(1,)](huge, out, multiplier, reduction)
    same(out, slots[reduction].to(torch.int8))

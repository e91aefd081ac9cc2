"""TMA on sm_90 gives what ordinary accesses would, whether or not its own rules are met."""

import math

import pytest
import torch

import naiad
import naiad.language as tl
from naiad.language.extra import cuda
from naiad.tools import ragged_tma
from naiad.tools.tensor_descriptor import TensorDescriptor

from .hopper_kernels import run

pytestmark = pytest.mark.hopper

LOADS, STORES = "global.mbarrier::complete_tx", "global.shared::cta.bulk_group"


def numbered(*shape, dtype=torch.float):
    return (torch.arange(math.prod(shape)) % 101 + 1).reshape(shape).to(dtype)


def block_of(array, corner, block, padding=0):
    """The block, and the slices of it and of the array that meet."""
    spans = [(max(at, 0), min(at + n, size)) for at, n, size in zip(corner, block, array.shape)]
    inside = tuple(slice(low, max(low, high)) for low, high in spans)
    own = tuple(slice(each.start - at, each.stop - at) for each, at in zip(inside, corner))
    tile = torch.full(block, padding, dtype=array.dtype)
    tile[own] = array[inside]
    return tile, own, inside


@naiad.jit(do_not_specialize=["source_corner", "target_corner"])
def move(source, target, source_corner, target_corner):
    target.store(target_corner, source.load(source_corner))


@pytest.mark.parametrize(
    ("shape", "block", "dtype"),
    [
        ((2000,), (1024,), torch.uint8),
        ((40, 48), (32, 4), torch.float),
        ((40, 48), (4, 32), torch.double),
        ((600, 48), (512, 16), torch.half),
        ((40, 160), (16, 128), torch.bfloat16),
        ((3, 5, 3, 9, 32), (2, 1, 2, 8, 16), torch.int32),
    ],
    ids=str,
)
def test_blocks_of_host_descriptors(shape, block, dtype):
    x, rank = numbered(*shape, dtype=dtype), len(shape)
    aligned, near_end = (0,) * rank, (*(size - 2 for size in shape[:-1]), shape[-1] - 16)
    # A row may begin at any element, and a store before the array, though not in hardware.
    unaligned, before = (*aligned[1:], 3), (*[-1] * (rank - 1), -16)
    for start, to in [
        (aligned, near_end),
        (near_end, aligned),
        (before, unaligned),
        (unaligned, before),
    ]:
        out = torch.full_like(x, 77)
        descriptors = (TensorDescriptor.from_tensor(each, block) for each in (x, out))
        kernel = run(move, (1,), *descriptors, start, to)
        wanted = torch.full_like(x, 77)
        _, own, inside = block_of(wanted, to, block)
        wanted[inside] = block_of(x, start, block)[0][own]
        assert torch.equal(out, wanted)
    assert LOADS in kernel.asm["ptx"] and STORES in kernel.asm["ptx"]


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:, :21],
        lambda x: x[:, 1:25],
        lambda x: x.flatten()[: 20 * 27].view(20, 27),
        lambda x: x[:0],
    ],
    ids=["row ends inside 16 bytes", "unaligned base", "unaligned stride", "empty"],
)
@pytest.mark.parametrize("padding", ["zero", "nan"])
def test_arrays_that_the_hardware_refuses(view, padding):
    x, out = numbered(20, 32), torch.full((20, 32), 77.0)
    tile, wanted = torch.empty(32, 32), out.clone()
    source = TensorDescriptor.from_tensor(view(x), (32, 32), padding)
    run(move, (1,), source, TensorDescriptor.from_tensor(tile, (32, 32)), (0, 0), (0, 0))
    run(move, (1,), source, TensorDescriptor.from_tensor(view(out), (32, 32)), (0, 0), (0, 0))
    padded, _, _ = block_of(view(x), (0, 0), (32, 32), math.nan if padding == "nan" else 0)
    view(wanted).copy_(view(x))
    torch.testing.assert_close((tile, out), (padded, wanted), rtol=0, atol=0, equal_nan=True)


@naiad.jit
def update(source, target, KIND: tl.constexpr):
    getattr(target, KIND)([8, 0], source.load([16 * tl.program_id(0), 0]))


@pytest.mark.parametrize(
    ("kind", "combine", "dtype", "is_bulk"),
    [
        ("add", torch.add, torch.bfloat16, True),
        ("add", torch.add, torch.float, True),
        ("add", torch.add, torch.int64, True),
        ("min", torch.minimum, torch.int32, True),
        ("xor", torch.bitwise_xor, torch.int32, True),
        ("max", torch.maximum, torch.float, False),
    ],
)
def test_reductions(kind, combine, dtype, is_bulk):
    x = numbered(32, 32, dtype=dtype) - 50
    for width in (24, 23):
        out = numbered(20, 32, dtype=dtype).flip(0) - 50
        wanted = out.clone()
        wanted[8:, :width] = combine(combine(out[8:], x[:12]), x[16:28])[:, :width]
        descriptors = (TensorDescriptor.from_tensor(each, (16, 32)) for each in (x, out[:, :width]))
        kernel = run(update, (2,), *descriptors, f"atomic_{kind}")
        assert torch.equal(out, wanted)
    assert ("cp.reduce.async.bulk.tensor" in kernel.asm["ptx"]) == is_bulk


@naiad.jit
def in_order(x, trips):
    cells = x + tl.arange(0, 16)[:, None] * 32 + tl.arange(0, 32)[None, :]
    whole = tl.make_tensor_descriptor(x, [16, 32], [32, 1], [16, 32])
    for _ in range(trips):
        tl.store(cells, tl.flip(tl.load(cells), 0) + 1)
        whole.store([0, 0], whole.load([0, 0]) * 2)
        whole.store([0, 0], whole.load([0, 0]) - 3)


def test_engines_and_threads_keep_the_programs_order():
    x = wanted = numbered(16, 32)
    for _ in range(3):
        wanted = (wanted.flip(0) + 1) * 2 - 3
    kernel = run(in_order, (1,), x, 3)
    assert torch.equal(x, wanted)
    assert LOADS in kernel.asm["ptx"] and STORES in kernel.asm["ptx"]


@naiad.jit
def scale_each(addresses, heights, count, STAGES: tl.constexpr, ROLES: tl.constexpr):
    """Nothing but the kernel knows these arrays."""
    for number in range(tl.program_id(0), count, tl.num_programs(0)):
        height = tl.load(heights + number)
        source = tl.load(addresses + 2 * number).to(tl.pointer_type(tl.float16))
        target = tl.load(addresses + 2 * number + 1).to(tl.pointer_type(tl.float16))
        rows = tl.make_tensor_descriptor(source, [height, 24], [24, 1], [8, 32], "nan")
        out = tl.make_tensor_descriptor(target, [height, 32], [32, 1], [8, 32])
        for top in tl.range(0, height, 8, num_stages=STAGES, warp_specialize=ROLES):
            out.store([top, 0], 2 * rows.load([top, 0]))


@pytest.mark.parametrize(("stages", "roles"), [(1, False), (3, True)])
def test_maps_that_a_loop_makes_again(stages, roles):
    sizes = []
    naiad.set_allocator(lambda size, *_: sizes.append(size) or torch.empty(size, dtype=torch.int8))
    heights = [20, 3, 0, 41, 8]
    pairs = [(numbered(n, 24, dtype=torch.half), torch.zeros(n, 32).half()) for n in heights]
    addresses = torch.tensor([each.data_ptr() for pair in pairs for each in pair])
    arguments = addresses, torch.tensor(heights).int(), len(heights), stages, roles
    kernel = run(scale_each, (2,), *arguments)
    for x, out in pairs:
        assert torch.equal(out[:, :24], 2 * x) and out[:, 24:].isnan().all()
    assert kernel.metadata.global_scratch_size == 2 * 128
    assert len(sizes) == 1 and sizes[0] >= 2 * kernel.metadata.global_scratch_size


@naiad.jit
def scale_rows(
    source, target, height, STAGES: tl.constexpr, ROLES: tl.constexpr, PDL: tl.constexpr
):
    if PDL:
        cuda.gdc_wait()
    for top in tl.range(0, height, 8, num_stages=STAGES, warp_specialize=ROLES):
        target.store([top, 0], 2 * source.load([top, 0]))
    if PDL:
        cuda.gdc_launch_dependents()


@pytest.mark.parametrize("pdl", [False, True], ids=["alone", "dependent"])
@pytest.mark.parametrize(("stages", "roles"), [(2, False), (4, False), (2, True)])
def test_loops_without_dots(pdl, stages, roles):
    for height in (0, 5, 75):
        x, y, z = numbered(75, 32), torch.zeros(75, 32), torch.zeros(75, 32)
        for pair in ((x, y), (y, z)):
            descriptors = (TensorDescriptor.from_tensor(each, (8, 32)) for each in pair)
            compiled = run(
                scale_rows, (1,), *descriptors, height, stages, roles, pdl, launch_pdl=pdl
            )
        x[-(-height // 8) * 8 :] = 0
        assert torch.equal(z, 4 * x)
    assert ("setmaxnreg" in compiled.asm["ptx"]) == roles


@naiad.jit
def move_ragged(source, target, offset, size):
    tile = ragged_tma.load_ragged(source, offset, size, [0, 0])
    ragged_tma.store_ragged(target, offset, size + 2, [0, 0], tile)


def test_ragged_descriptors():
    x, out = numbered(40, 32), torch.full((40, 32), 77.0)
    descriptors = (ragged_tma.create_ragged_descriptor(each, (16, 32)) for each in (x, out))
    assert LOADS in run(move_ragged, (1,), *descriptors, 7, 11).asm["ptx"]
    wanted = torch.full((40, 32), 77.0)
    wanted[7:18], wanted[18:20] = x[7:18], 0
    assert torch.equal(out, wanted)


@naiad.jit(do_not_specialize=["first", "height", "trips", "last_live"])
def sum_of_tiles(x, identity, out, origin, first, pitch, height, trips, last_live):
    rows, columns = first + tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :]
    square = tl.load(identity + tl.arange(0, 32)[:, None] * 32 + columns)
    total = tl.zeros((64, 32), tl.float32)
    for trip in range(trips):
        cells = x + origin + (rows * pitch + columns + 32 * trip)
        total = tl.dot(tl.load(cells, (rows < height) & (trip <= last_live), 0), square, total)
    tl.store(out + tl.arange(0, 64)[:, None] * 32 + columns, total)


@pytest.mark.parametrize(
    ("hidden", "origin", "first", "pitch", "height", "last_live"),
    [
        (0, 256, 3, 128, 50, 9), (0, 0, 0, 128, 50, 1), (0, 0, 0, 0, 50, 9), (0, 0, 0, 128, 0, 9),
        (0, 0, 0, 128, -4, 9), (0, 1280, -10, 128, 50, 9), (0, 64 * 128, 0, -128, 50, 9),
        (1024, -512, 0, 128, 50, 9), (0, 0, 2**25, 128, 2**25 + 40, 9), (0, 0, 70, 128, 50, 9),
    ],
    ids=[
        "plain", "masked whole", "zero stride", "no rows", "negative height", "negative rows",
        "negative stride", "before the argument", "offsets wrap", "beyond the rows",
    ],
)  # fmt: skip
def test_tiles_of_pointers_mean_what_they_say(hidden, origin, first, pitch, height, last_live):
    storage, out = numbered(80 * 128, dtype=torch.half), torch.empty(64, 32)
    numbers = origin, first, pitch, height, 3, last_live
    kernel = run(sum_of_tiles, (1,), storage[hidden:], torch.eye(32).half(), out, *numbers)
    rows, wanted = first + torch.arange(64, dtype=torch.int32)[:, None], torch.zeros(64, 32)
    for trip in range(min(3, last_live + 1)):
        offsets = hidden + origin + rows * pitch + torch.arange(32) + 32 * trip
        wanted += torch.where(rows < height, storage[offsets.clamp(0, len(storage) - 1)], 0)
    assert torch.equal(out, wanted)
    assert LOADS in kernel.asm["ptx"]


@naiad.jit(do_not_specialize=["first", "height"])
def sum_of_edge_tiles(x, identity, out, first, height, CLAMPS: tl.constexpr):
    rows, columns = first + tl.arange(0, 64), tl.arange(0, 32)[None, :]
    rows = tl.where(rows < height, rows, 0) if CLAMPS else rows % height
    square = tl.load(identity + tl.arange(0, 32)[:, None] * 32 + columns)
    total = tl.zeros((64, 32), tl.float32)
    for start in range(0, 96, 32):
        total = tl.dot(tl.load(x + rows[:, None] * 96 + columns + start), square, total)
    tl.store(out + tl.arange(0, 64)[:, None] * 32 + columns, total)


@pytest.mark.parametrize("clamps", [False, True], ids=["wrapped", "clamped"])
def test_tiles_that_reach_an_edge_take_another_loop(clamps):
    x, out = numbered(200, 96, dtype=torch.half), torch.empty(64, 32)
    for first, height in [
        (0, 64),
        (6, 70),
        (7, 70),
        (69, 70),
        (72, 70),
        (0, 5),
        (-3, 70),
        (-80, 90),
    ]:
        kernel = run(
            sum_of_edge_tiles, (1,), x[100:], torch.eye(32).half(), out, first, height, clamps
        )
        rows = first + torch.arange(64)
        rows = rows.where(rows < height, 0) if clamps else rows.fmod(height)
        assert torch.equal(out, x[100 + rows].float().view(64, 3, 32).sum(1))
    assert LOADS in kernel.asm["ptx"] and "cp.async.cg" in kernel.asm["ptx"]

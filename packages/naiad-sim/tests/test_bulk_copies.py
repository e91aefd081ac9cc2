"""Bulk copies, tensor maps and mbarriers, one instruction at a time."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from naiad import sim
from naiad.ir.errors import OutOfBoundsError, OutOfBoundsWarning

BEFORE = ".shared .align 1024 .b8 box[4096]; .shared .align 8 .b64 bar;"
SIGNALLED = "shared::cta.global.mbarrier::complete_tx::bytes"
COMMIT = "cp.async.bulk.commit_group;"
WAIT = "again: mbarrier.try_wait.parity.shared.b64 %p0, [bar], 0; @!%p0 bra again;"


def expect(size):
    return (
        f"mbarrier.init.shared.b64 [bar], 1; mbarrier.arrive.expect_tx.shared.b64 _, [bar], {size};"
    )


def load(size, source="%x"):
    return f"{expect(size)} cp.async.bulk.{SIGNALLED} [box], [{source}], {size}, [bar];"


def store(size, action="cp.async.bulk.global.shared::cta.bulk_group"):
    return f"{action} [%y], [box], {size}; {COMMIT}"


def finish(modifier=""):
    return f"cp.async.bulk.wait_group{modifier} 0;"


def aligned(size):
    memory = np.zeros(size + 128, np.uint8)
    return memory[-memory.ctypes.data % 128 :][:size]


def map_of(array, element, box, **options):
    shape, strides = array.shape[::-1], array.strides[-2::-1]
    held = aligned(128)
    held[:] = list(sim.tensor_map(array.ctypes.data, element, shape, strides, box[::-1], **options))
    return held


@pytest.fixture
def copy(kernel):
    """Run one thread with the arrays `x` and `y`, and the tensor map at `z`."""

    def copy(body, x, y, held=None, threads=1, **options):
        held = aligned(128) if held is None else held
        return kernel(body, "xyz", BEFORE).run(1, threads, x, y, held, **options)

    return copy


def load_box(corner, size):
    coordinates = ", ".join(map(str, corner[::-1]))
    instruction = f"cp.async.bulk.tensor.{len(corner)}d.{SIGNALLED}"
    return f"{expect(size)} {instruction} [box], [%z, {{{coordinates}}}], [bar]; {WAIT}"


def store_box(corner, action="cp.async.bulk.tensor.2d.global.shared::cta.bulk_group"):
    return f"{action} [%z, {{{corner[1]}, {corner[0]}}}], [box]; {COMMIT} {finish()}"


@pytest.mark.parametrize("span", [32, 64, 128])
def test_a_swizzle_exchanges_chunks_by_their_line_of_128_bytes(copy, span):
    x = np.arange(16 * span // 4, dtype=np.int32).reshape(16, -1)
    y = np.zeros_like(x)
    body = load_box((0, 0), x.nbytes) + store(x.nbytes) + finish()
    copy(body, x, y, map_of(x, "s32", x.shape, swizzle=span))
    chunk = np.arange(x.nbytes // 16)
    assert_array_equal(y.reshape(-1, 4)[chunk ^ chunk // 8 % (span // 16)], x.reshape(-1, 4))


@pytest.mark.parametrize("fill", [0, np.nan])
@pytest.mark.parametrize("corner", [(-1, -1, -4), (1, 2, 4), (5, 0, 0)])
def test_what_lies_outside_the_tensor_is_filled(copy, corner, fill):
    x = np.arange(1, 97, dtype=np.float32).reshape(2, 4, 12)[:, :3, :9]
    y = np.ones((2, 4, 8), np.float32)
    body = load_box(corner, y.nbytes) + store(y.nbytes) + finish()
    copy(body, x, y, map_of(x, "f32", y.shape, nan_fill=fill != 0))
    inside = tuple(slice(8 + at, 8 + at + size) for at, size in zip(corner, y.shape))
    assert_array_equal(y, np.pad(x, 8, constant_values=fill)[inside])


def test_a_store_is_clipped_to_whole_chunks_of_the_tensor(copy):
    x, y = np.arange(1, 65, dtype=np.int32).reshape(4, 16), np.zeros((4, 16), np.int32)
    report = copy(load(256) + WAIT + store_box((1, 4)), x, y, map_of(y[:3, :10], "s32", (4, 16)))
    expected = np.zeros_like(y)
    expected[1:3, 4:12] = x[:2, :8]
    assert_array_equal(y, expected)
    assert report.total.global_sectors == 8 + 4


@pytest.mark.parametrize(
    ("name", "element", "dtype", "combine"),
    [
        ("add", "f32", np.float32, np.add),
        ("add", "f64", np.float64, np.add),
        ("min", "f16", np.float16, np.minimum),
        ("max", "s32", np.int32, np.maximum),
        ("max", "u32", np.uint32, np.maximum),
        ("xor", "u64", np.uint64, np.bitwise_xor),
    ],
)
def test_a_reduction_takes_its_type_from_the_map(copy, random, name, element, dtype, combine):
    x, y = random.integers(-9, 9, (2, 4, 8)).astype(dtype)
    expected, action = combine(x, y), f"cp.reduce.async.bulk.tensor.2d.global.shared::cta.{name}"
    body = load(x.nbytes) + WAIT + store_box((0, 0), f"{action}.bulk_group")
    copy(body, x, y, map_of(y, element, y.shape))
    assert_array_equal(y, expected)


def test_reductions_in_flight_may_overlap_and_land_by_the_end(copy):
    x, y = np.arange(16, dtype=np.uint32), np.ones(16, np.uint32)
    add = store(64, "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32")
    copy(load(64) + WAIT + add + add + finish(".read"), x, y)
    assert_array_equal(y, 2 * x + 1)


ROUND_TRIP = load(64) + WAIT + store(64)
READ_BACK = "ld.global.u32 %r0, [%y+8]; st.global.u32 [%x], %r0;"
USE = "ld.shared.u32 %r0, [box]; st.global.u32 [%y], %r0;"
SECOND_PHASE = f"""
    mbarrier.arrive.expect_tx.shared.b64 _, [bar], 64; cp.async.bulk.{SIGNALLED} [box], [%x], 64, [bar];
    mbarrier.try_wait.parity.shared.b64 %p1, [bar], PARITY;
"""


@pytest.mark.parametrize(
    ("good", "bad", "error", "message"),
    [
        (load(64) + WAIT + USE, load(64) + USE + WAIT, sim.MissingWaitError, "in flight"),
        (load(64) + WAIT, load(64), sim.MissingWaitError, "after the last thread"),
        (load(64) + WAIT + SECOND_PHASE.replace("PARITY", "1") + USE,
         load(64) + WAIT + SECOND_PHASE.replace("PARITY", "0") + USE,
         sim.BarrierError, r"(?s)wrong phase.*try_wait.parity.shared.b64 %p1"),
        (ROUND_TRIP + finish() + READ_BACK, ROUND_TRIP + finish(".read") + READ_BACK,
         sim.MissingWaitError, "byte 8 of `y`"),
        (ROUND_TRIP + finish() + store(64) + finish(), ROUND_TRIP + store(64) + finish(),
         sim.MissingWaitError, "write to byte 0 of `y`"),
        (load(64) + WAIT + "st.global.u32 [%x+4], 9;", load(64) + "st.global.u32 [%x+4], 9;" + WAIT,
         sim.EarlyReuseError, "byte 4 of `x`"),
        ("st.global.u32 [%x], 9; fence.proxy.async.global;" + load(64) + WAIT,
         "st.global.u32 [%x], 9; fence.proxy.async.shared::cta;" + load(64) + WAIT,
         sim.MissingFenceError, "byte 0 of `x`"),
        ("st.shared.u32 [box], 9; fence.proxy.async;" + load(64) + WAIT,
         "st.shared.u32 [box], 9;" + load(64) + WAIT, sim.MissingFenceError, "of shared memory"),
        (load(64) + WAIT + "mbarrier.inval.shared.b64 [bar];",
         load(64) + "mbarrier.inval.shared.b64 [bar];", sim.BarrierError, "yet to signal"),
        (load(64) + WAIT, load(64) + "st.shared.u32 [bar], 1;" + WAIT,
         sim.BarrierError, "overwritten"),
        (load(48, "%x+16") + WAIT, load(48, "%x+8") + WAIT, sim.MisalignedError, "byte 8 of `x`"),
        (load(48) + WAIT, load(40) + WAIT, sim.KernelError, "cannot move 40 bytes"),
        (ROUND_TRIP + finish(), load(64) + WAIT + store(80) + finish(), OutOfBoundsError, "`y`"),
        (ROUND_TRIP + finish(), load(48) + WAIT + store(64) + finish(),
         sim.UninitialisedError, "nothing has written"),
    ],
    ids=lambda value: value.__name__ if isinstance(value, type) else "",
)  # fmt: skip
def test_damage_is_caught(copy, good, bad, error, message):
    x, y = np.arange(32, dtype=np.int32).reshape(2, 16)
    copy(good, x.copy(), y.copy())
    with pytest.raises(error, match=message):
        copy(bad, x.copy(), y.copy())


def test_a_load_beyond_the_storage_gives_zero_and_a_warning(copy):
    x, y = np.ones(8, np.int32), np.ones(16, np.int32)
    with pytest.warns(OutOfBoundsWarning):
        copy(ROUND_TRIP + finish(), x, y)
    assert y.tolist() == [1] * 8 + [0] * 8


@pytest.mark.parametrize(
    ("change", "corner", "message"),
    [
        ({"box": (2, 6)}, (0, 0), "a row of its box has 24 bytes"),
        ({"box": (300, 4)}, (0, 0), "axis 1 has the box size 300"),
        ({"swizzle": 64}, (0, 0), "its swizzle spans 64"),
        ({"nan_fill": True}, (0, 0), "only floats"),
        ({"array": np.zeros((4, 9), np.int32)}, (0, 0), "axis 1 has the stride 36"),
        ({"array": np.zeros((4, 8), np.int32)[:0]}, (0, 0), "axis 1 has the size 0"),
        ({"array": np.zeros((4, 8), np.int32)[:, 1:]}, (0, 0), "not aligned"),
        ({"array": np.zeros(8, np.int32), "box": (8,)}, (0, 0), "its rank is 1"),
        ({}, (0, 2), "starts at byte 8 of a row"),
        ({}, (-1, 0), "negative coordinate"),
    ],
)
def test_what_the_hardware_refuses_is_refused(copy, change, corner, message):
    y = np.zeros((4, 8), np.int32)
    held = map_of(**{"array": y, "element": "s32", "box": (4, 8)} | change)
    with pytest.raises(sim.KernelError, match=message):
        copy(store_box(corner), y, y, held)


ACQUIRE = "fence.proxy.tensormap::generic.acquire.gpu [%z], 128;"
PUBLISH = (
    "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned"
    " [%z], [s], 128;"
)
FIELDS = [
    "global_address.shared::cta.b1024.b64 [s], %x",
    "rank.shared::cta.b1024.b32 [s], 1",
    "elemtype.shared::cta.b1024.b32 [s], 3",
    "global_stride.shared::cta.b1024.b64 [s], 0, 32",
    *(
        f"{field}.shared::cta.b1024.b32 [s], {axis}, {value}"
        for field, values in {
            "global_dim": (8, 3),
            "box_dim": (4, 4),
            "element_stride": (1, 1),
        }.items()
        for axis, value in enumerate(values)
    ),
]
MAKE_AND_USE = f"""
    st.shared.u32 [%s_t], 0; bar.warp.sync -1; setp.eq.u32 %p7, %t, 0;
    {"".join(f"@%p7 tensormap.replace.tile.{field};" for field in FIELDS)}
    bar.warp.sync -1; {PUBLISH} {ACQUIRE}
    @!%p7 exit; {load_box((0, 4), 64)} {store(64)} {finish()}
"""


def test_a_kernel_makes_its_own_map(copy):
    x, y = np.arange(24, dtype=np.int32).reshape(3, 8), np.ones((4, 4), np.int32)
    copy(MAKE_AND_USE, x, y, threads=32)
    assert_array_equal(y, [*x[:, 4:], [0] * 4])


RESIZE = "tensormap.replace.tile.global_dim.global.b1024.b32 [%z], 1, 2;"
RELEASE = "fence.proxy.tensormap::generic.release.gpu;"


@pytest.mark.parametrize(
    "fences", ["", RESIZE + ACQUIRE, ACQUIRE + RESIZE + RELEASE, RESIZE + RELEASE + ACQUIRE]
)
def test_a_changed_map_needs_a_release_and_then_an_acquire(copy, fences):
    x, y = np.ones((3, 8), np.int32), np.ones((4, 4), np.int32)
    body = MAKE_AND_USE.replace(ACQUIRE, fences)
    if fences == RESIZE + RELEASE + ACQUIRE:
        copy(body, x, y, threads=32)
        assert y.sum(1).tolist() == [4, 4, 0, 0]
    else:
        with pytest.raises(sim.MissingFenceError, match="tensor map"):
            copy(body, x, y, threads=32)


def test_a_map_must_not_change_under_a_copy(copy):
    x, y = np.ones((3, 8), np.int32), np.ones((4, 4), np.int32)
    with pytest.raises(sim.EarlyReuseError, match="of `z`"):
        copy(MAKE_AND_USE.replace(WAIT, RESIZE + WAIT), x, y, threads=32)


HAND_OVER = """
    setp.eq.u32 %p1, %t, 0; @%p1 mbarrier.init.shared.b64 [bar], 64; bar.sync 0;
    WRITE
    wait: mbarrier.test_wait.shared.b64 %p0, [bar], STATE; @!%p0 bra wait;
    xor.b32 %r0, %s_t, 128; ld.shared.u32 %r1, [%r0]; st.global.u32 [%y_t], %r1;
"""


@pytest.mark.parametrize(
    ("write", "state"),
    [
        ("st.shared.u32 [%s_t], %t; mbarrier.arrive.shared.b64 %d0, [bar];", "%d0"),
        (
            (
                "cp.async.ca.shared.global [%s_t], [%x_t], 4;"
                " cp.async.mbarrier.arrive.noinc.shared.b64 [bar];"
            ),
            "0",
        ),
    ],
)
def test_an_mbarrier_orders_what_comes_before_the_arrivals(run, write, state):
    body = HAND_OVER.replace("WRITE", write).replace("STATE", state)
    assert run(body, before=BEFORE) == [thread ^ 32 for thread in range(64)]
    with pytest.raises(sim.RaceError):
        run(body.replace("test_wait", "test_wait.relaxed.cta"), before=BEFORE)


def test_a_phase_must_not_end_before_every_wait_for_the_last(run):
    body = f"""
        setp.eq.u32 %p1, %t, 32; @%p1 mbarrier.init.shared.b64 [bar], 1;
        @%p1 mbarrier.arrive.shared.b64 _, [bar]; bar.sync 0;
        {WAIT} BETWEEN
        @%p1 mbarrier.arrive.shared.b64 _, [bar];
        next: mbarrier.try_wait.parity.shared.b64 %p0, [bar], 1; @!%p0 bra next;
        st.global.u32 [%y_t], 1;
    """
    assert run(body.replace("BETWEEN", "bar.sync 0;"), before=BEFORE) == [1] * 64
    with pytest.raises(sim.BarrierError, match="may hang"):
        run(body.replace("BETWEEN", ""), before=BEFORE)

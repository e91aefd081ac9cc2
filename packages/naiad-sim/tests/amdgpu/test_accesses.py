"""Buffers, copies to shared memory, and the checks and counts of every access."""

import numpy as np
import pytest

from naiad import sim
from naiad.ir.errors import OutOfBoundsError

NEIGHBOUR = """
    %other = xor i32 %t, {}
    %there = getelementptr i32, shared* @s, i32 %other
    %r = load i32, shared* %there"""


def exchange(between, distance=64):
    return f"store i32 %t, shared* %s_t\n{between}\n{NEIGHBOUR.format(distance)}"


def resource(name, length, flags=0x27000):
    return f"%b = call buffer* @.make.buffer.rsrc.p8.p1(global* %{name}, i16 0, i64 {length}, i32 {flags})"


@pytest.mark.parametrize("wait", ["RELEASE", "call void @.s.waitcnt(i32 49279)"])
def test_a_barrier_orders_what_has_been_waited_for(run, wait):
    assert run(exchange(f"{wait}\nBARRIER"), waves=2) == [n ^ 64 for n in range(128)]


@pytest.mark.parametrize(
    "between",
    [
        "BARRIER",
        "BARRIER\nRELEASE",
        'fence syncscope("workgroup") acquire\nBARRIER',
        "call void @.s.waitcnt(i32 3952)\nBARRIER",
    ],
)
def test_a_barrier_alone_orders_nothing(run, between):
    with pytest.raises(sim.RaceError):
        run(exchange(between), waves=2)


def test_the_lanes_of_a_wave_need_a_barrier_of_their_own(run):
    assert run(exchange("call void @.wave.barrier()", 1)) == [n ^ 1 for n in range(64)]
    with pytest.raises(sim.RaceError):
        run(exchange("", 1))


def test_an_error_names_the_source_line_and_its_caller(run):
    after = """
        !1 = !DIFile(filename: "caf\\C3\\A9; 1.py", directory: "/src")
        !2 = distinct !DISubprogram(name: "test", scope: !1, file: !1)
        !3 = !DILocation(line: 7, column: 5, scope: !2, inlinedAt: !4)
        !4 = !DILocation(line: 20, scope: !2)"""
    with pytest.raises(
        sim.UninitialisedError, match=r"(?s)café; 1.py:7:5: .*LLVM IR line 9.*1.py:20"
    ):
        run('%r = load i32, shared* %s_t, !a !{!"b"}, !dbg !3 ; comment', after=after)


def test_an_access_is_as_aligned_as_it_says(run):
    code = "%v = load <4 x i32>, global* %x_t, align {}\n%r = extractelement <4 x i32> %v, i32 3"
    assert run(code.format(4)) == [*range(3, 67)]
    with pytest.raises(sim.MisalignedError, match="16-byte"):
        run(code.format(16))


def test_private_memory_belongs_to_one_thread(run):
    code = """
        %m = alloca [4 x i32], align 4, addrspace(5)
        %flat = addrspacecast ptr addrspace(5) %m to ptr
        call void @llvm.memcpy.p0.p1.i64(ptr %flat, global* %x_t, i64 12, i1 false)
        %at = getelementptr [4 x i32], ptr addrspace(5) %m, i32 0, i32 {}
        %r = load i32, ptr addrspace(5) %at"""
    assert run(code.format(2)) == [*range(2, 66)]
    with pytest.raises(sim.UninitialisedError, match="local"):
        run(code.format(3))


def test_a_buffer_checks_each_word_and_not_the_scalar_offset(run):
    code = f"""
        {resource("x", 24)}
        %at = shl i32 %t, 4
        %v = call <4 x i32> @.raw.ptr.buffer.load.v4i32(buffer* %b, i32 %at, i32 400, i32 0)
        %r = call i32 @llvm.vector.reduce.add.v4i32(<4 x i32> %v)"""
    assert run(code) == [100 + 101 + 102 + 103, 104 + 105] + [0] * 62


def test_a_buffer_drops_what_lies_beyond_it_and_keeps_the_tensors_bounds(run):
    code = """
        %at = shl i32 %t, 3
        call void @.raw.ptr.buffer.store.i32(i32 5, buffer* %b, i32 %at, i32 0, i32 0)
        %old = call i32 @.raw.ptr.buffer.atomic.smin.i32(i32 -2, buffer* %b, i32 %at, i32 4, i32 0)"""
    assert run(resource("y", 16) + code) == [5, -2, 5, -2] + [0] * 60
    with pytest.raises(OutOfBoundsError, match="`y`"):
        run(resource("y", 2**31) + code)


@pytest.mark.parametrize(("chip", "flags"), [("gfx942", 0), ("gfx1100", 0x27000)])
def test_a_resource_needs_the_flags_of_its_chip(run, chip, flags):
    with pytest.raises(sim.DecodeError, match="no raw buffer"):
        run(resource("x", 16, flags), chip)


def two_copies(wait, read):
    """The second copy's lanes are out of range from the fifth on."""
    return f"""
        {resource("x", 16)}
        %at = shl i32 %t, 2
        call void @.global.load.lds(global* %x_t, shared* @s, i32 4, i32 0, i32 0)
        call void @.raw.ptr.buffer.load.lds(buffer* %b, shared* getelementptr (i8, shared* @s, i32 256), i32 4, i32 %at, i32 40, i32 0, i32 0)
        {wait}
        {NEIGHBOUR.format(read)}"""


def test_copies_land_in_order_at_their_wait(run):
    one_left = 'call void asm sideeffect "s_waitcnt vmcnt(1)", ""()'
    assert run(two_copies(one_left, 1)) == [n ^ 1 for n in range(64)]
    assert run(two_copies("call void @.s.waitcnt(i32 3952)", 64)) == [10, 11, 12, 13] + [0] * 60
    with pytest.raises(sim.MissingWaitError):
        run(two_copies(one_left, 64))


def test_a_transposing_read_gives_each_lane_a_column(run):
    code = """
        %wide = mul i32 %t, 131074
        %pair = add i32 %wide, 65536
        store i32 %pair, shared* %s_t
        %later = add i32 %pair, 8388736
        %second = getelementptr i32, shared* %s_t, i32 64
        store i32 %later, shared* %second
        call void @.wave.barrier()
        %at = getelementptr i64, shared* @s, i32 %t
        %v = call <4 x i16> @.ds.read.tr16.b64.v4i16(shared* %at)
        %row = extractelement <4 x i16> %v, i32 2
        %r = zext i16 %row to i32"""
    assert run(code, "gfx950") == [n // 16 * 64 + 32 + n % 16 for n in range(64)]


@pytest.mark.parametrize(("chip", "conflicts"), [("gfx942", 4 * 3), ("gfx950", 2 * 3)])
def test_counts(run, chip, conflicts):
    code = """
        %v = load <1 x i32>, global* %x_t
        %same = extractelement <1 x i32> %v, i32 0
        %at = getelementptr [4 x i32], shared* @s, i32 %same
        store i32 %t, shared* %at
        BARRIER"""
    with sim.record() as reports:
        run(code, chip, waves=2)
    # The parameters, four addresses, the load, the store, the barrier and the return.
    assert reports[0].total == sim.Counts(2 * 9, 16, conflicts, 1)


def test_atomics_on_pairs_of_halves(run):
    code = "%old = atomicrmw fadd global* %y, <2 x half> <half 1.0, half 0.5> monotonic"
    assert np.int32(run(code)[:1]).view(np.float16).tolist() == [64, 32]

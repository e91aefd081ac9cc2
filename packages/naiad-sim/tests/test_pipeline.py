"""A warp-specialised Hopper matmul runs clean, and each kind of damage to it is caught at its line."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from naiad import sim

SUMS = "{%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}"
PRODUCT = "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16"

# C[64, 16] = A[64, 128] B[16, 128]^T in 4 steps through 2 stages of 5 KiB. Warp 4 is the producer.
PTX = f"""
.version 8.8
.target sm_90a
.address_size 64
.visible .entry matmul(.param .align 64 .b8 a[128], .param .align 64 .b8 b[128],
                       .param .align 64 .b8 c[128]) {{
.reg .pred %leads, %produces, %p;
.reg .b32 %r<8>, %t, %step, %stage, %parity, %full, %empty, %left, %right, %k, %at, %x;
.reg .b64 %a, %b;
.shared .align 1024 .b8 ring[10240];
.shared .align 128 .b8 tile[4096];
.shared .align 8 .b64 full[2], empty[2];
mov.u32 %t, %tid.x; setp.eq.u32 %leads, %t, 0; setp.ge.u32 %produces, %t, 128;
@%leads mbarrier.init.shared.b64 [full], 1; @%leads mbarrier.init.shared.b64 [full+8], 1;
@%leads mbarrier.init.shared.b64 [empty], 1; @%leads mbarrier.init.shared.b64 [empty+8], 1;
bar.sync 0;
setp.gt.u32 %p, %t, 128; @%p exit;
mov.u32 %step, 0;
trip:
and.b32 %stage, %step, 1; shr.u32 %parity, %step, 1;
mad.lo.u32 %full, %stage, 8, full; mad.lo.u32 %empty, %stage, 8, empty;
mad.lo.u32 %left, %stage, 5120, ring; add.u32 %right, %left, 4096;
@%produces bra produce;

filled:
mbarrier.try_wait.parity.shared.b64 %p, [%full], %parity; @!%p bra filled;
shr.u32 %x, %left, 4; mov.b64 %a, {{%x, 0x80000020}};
shr.u32 %x, %right, 4; mov.b64 %b, {{%x, 0x80000020}};
setp.ne.u32 %p, %step, 0;
wgmma.fence.sync.aligned;
{PRODUCT} {SUMS}, %a, %b, %p, 1, 1, 0, 0;
add.u64 %a, %a, 2; add.u64 %b, %b, 2;
{PRODUCT} {SUMS}, %a, %b, 1, 1, 1, 0, 0;
wgmma.commit_group.sync.aligned;
wgmma.wait_group.sync.aligned 1;
xor.b32 %empty, %empty, 8; setp.ne.and.u32 %p, %step, 0, %leads;
@%p mbarrier.arrive.shared.b64 _, [%empty];
bra next;

produce:
xor.b32 %x, %parity, 1;
emptied:
mbarrier.try_wait.parity.shared.b64 %p, [%empty], %x; @!%p bra emptied;
mbarrier.arrive.expect_tx.shared.b64 _, [%full], 5120;
mul.lo.u32 %k, %step, 32;
cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes [%left], [a, {{%k, 0}}], [%full];
cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes [%right], [b, {{%k, 0}}], [%full];

next:
add.u32 %step, %step, 1; setp.lt.u32 %p, %step, 4; @%p bra trip;
@%produces exit;

wgmma.wait_group.sync.aligned 0;
shr.u32 %x, %t, 5; mad.lo.u32 %at, %x, 1024, tile;
bfe.u32 %x, %t, 2, 3; mad.lo.u32 %at, %x, 64, %at;
and.b32 %x, %t, 3; mad.lo.u32 %at, %x, 8, %at;
st.shared.v2.b32 [%at], {{%r0, %r1}}; st.shared.v2.b32 [%at+512], {{%r2, %r3}};
st.shared.v2.b32 [%at+32], {{%r4, %r5}}; st.shared.v2.b32 [%at+544], {{%r6, %r7}};
fence.proxy.async.shared::cta;
bar.sync 1, 128;
@%leads cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [c, {{0, 0}}], [tile];
cp.async.bulk.commit_group;
cp.async.bulk.wait_group.read 0;
ret;
}}
"""


def multiply(ptx):
    random = np.random.default_rng(0)
    a, b = (random.integers(-4, 5, (rows, 128)).astype(np.float16) for rows in (64, 16))
    c = np.zeros((64, 16), np.float32)
    maps = [
        sim.tensor_map(a.ctypes.data, "f16", (128, 64), (256,), (32, 64), swizzle=64),
        sim.tensor_map(b.ctypes.data, "f16", (128, 16), (256,), (32, 16), swizzle=64),
        sim.tensor_map(c.ctypes.data, "f32", (16, 64), (64,), (16, 64)),
    ]
    memory = [sim.MemoryRange(x.ctypes.data, x.nbytes, name) for x, name in zip((a, b, c), "abc")]
    report = sim.load_ptx(ptx).kernel().launch(1, 160, b"".join(maps), memory)
    assert_array_equal(c, a.astype(np.float32) @ b.T.astype(np.float32))
    return report


def test_it_multiplies_and_moves_each_sector_once():
    report = multiply(PTX)
    assert report.total.global_sectors == (80 * 128 * 2 + 64 * 16 * 4) // 32
    conflicts = {
        origin.text[:9] for origin, row in report.by_instruction.items() if row.bank_conflicts
    }
    assert conflicts == {"st.shared"}


def test_a_move_may_pass_on_an_accumulator_in_flight():
    commit = "wgmma.commit_group.sync.aligned;"
    multiply(PTX.replace(commit, f"{commit} mov.b32 %k, %r3; mov.b32 %r3, %k;"))


WAIT_ALL = "wgmma.wait_group.sync.aligned 0;"
WAIT_ONE = "wgmma.wait_group.sync.aligned 1;"
FENCE = "fence.proxy.async.shared::cta;"
FIRST_STORE, STORE, LOAD = "[%at], {", "[c, {0, 0}]", "[%left], [a"
DAMAGE = {
    "no final wait": (WAIT_ALL, "", sim.MissingWaitError, "read of an accumulator", FIRST_STORE),
    "no commit": (
        "wgmma.commit_group.sync.aligned;", "", sim.EarlyReuseError, "may still be read", LOAD
    ),
    "accumulator scaled in flight": (
        WAIT_ONE, f"{WAIT_ONE} add.f32 %r2, %r2, %r2;", sim.MissingWaitError,
        "read of an accumulator", "add.f32",
    ),
    "accumulator cleared in flight": (
        WAIT_ONE, f"{WAIT_ONE} mov.b32 %r2, 0;", sim.MissingWaitError,
        "write to an accumulator", "mov.b32 %r2",
    ),
    "copy of an accumulator in flight": (
        WAIT_ONE, f"{WAIT_ONE} mov.b32 %k, %r2;\nneg.f32 %k, %k;", sim.MissingWaitError,
        "read of an accumulator", "neg.f32",
    ),
    "no wgmma fence": (
        "wgmma.fence.sync.aligned;", "", sim.MissingFenceError, "no fence for its", "%b, %p, 1"
    ),
    "no proxy fence": (FENCE, "", sim.MissingFenceError, "no proxy fence", STORE),
    "fence for the other space": (
        FENCE, "fence.proxy.async.global;", sim.MissingFenceError, "no proxy fence", STORE
    ),
    "fence by one warp only": (
        FENCE, f"@%leads {FENCE}", sim.MissingFenceError, "no proxy fence", STORE
    ),
    "no barrier before the store": (
        "bar.sync 1, 128;", "", sim.RaceError, "race on byte", STORE
    ),
    "no barrier after the initialisation": (
        "bar.sync 0;", "", sim.RaceError, "race on byte", "bra filled"
    ),
    "no wait for the data": (
        "mbarrier.try_wait.parity.shared.b64 %p, [%full], %parity; @!%p bra filled;", "",
        sim.EarlyReuseError, "may still be read", LOAD,
    ),
    "consumer's parity never flips": (
        "[%full], %parity;", "[%full], 0;", sim.EarlyReuseError, "may still be read", LOAD
    ),
    "producer's parity inverted": (
        "%x, %parity, 1;", "%x, %parity, 0;", sim.BarrierError,
        "never completes: phase 0 lacks 1 of its 1 arrivals", "bra filled",
    ),
    "producer's parity never flips": (
        "[%empty], %x;", "[%empty], 1;", sim.BarrierError, "before its last phase", "expect_tx"
    ),
    "too few bytes": (
        "[%full], 5120", "[%full], 4096", sim.BarrierError,
        "expects 4096 bytes, but its copies bring 5120", "expect_tx",
    ),
    "too many bytes": (
        "[%full], 5120", "[%full], 5136", sim.BarrierError,
        "expects 5136 bytes, but its copies bring 5120", "expect_tx",
    ),
    "too many arrivals": (
        "%step, 0, %leads;", "%step, 0, !%produces;", sim.BarrierError,
        "before its last phase", "_, [%empty]",
    ),
    "too few arrivals": (
        "[empty], 1;", "[empty], 2;", sim.BarrierError, "lacks 1 of its 2 arrivals", "bra emptied"
    ),
    "barrier not initialised": (
        "@%leads mbarrier.init.shared.b64 [empty+8], 1;", "", sim.BarrierError,
        "not initialised", "bra emptied",
    ),
    "stage released one product early": (
        WAIT_ONE, "wgmma.wait_group.sync.aligned 2;", sim.EarlyReuseError, "may still be read", LOAD
    ),
    "tile reused under its store": (
        "cp.async.bulk.commit_group;", "cp.async.bulk.commit_group; st.shared.b32 [%at+4], 77;",
        sim.EarlyReuseError, "may still be read", ", 77",
    ),
    "no wait for the store": (
        "cp.async.bulk.wait_group.read 0;", "", sim.MissingWaitError, "after the last thread", STORE
    ),
    "warps disagree": (
        "add.u64 %a, %a, 2;", "setp.lt.u32 %p, %t, 32; @%p add.u64 %a, %a, 2;",
        sim.DivergenceError, "different products", "%b, 1, 1, 1",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_caught(name):
    good, bad, error, message, place = DAMAGE[name]
    assert PTX.count(good) == 1
    damaged = PTX.replace(good, bad)
    with pytest.raises(error, match=message) as caught:
        multiply(damaged)
    assert place in damaged.split("\n")[caught.value.location.line - 1]

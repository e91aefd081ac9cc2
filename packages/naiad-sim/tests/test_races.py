"""Good PTX runs clean, and the same PTX with its synchronisation removed is caught."""

import numpy as np
import pytest

from naiad import sim

STORE = "st.global.u32 [%y_t], %r0;"
REVERSED = [63 - t for t in range(64)]


def exchange(distance, barrier, space="shared"):
    """Each thread writes its number and reads that of thread `t ^ distance`."""
    if space == "shared":
        return f"""st.shared.u32 [%s_t], %t; {barrier}
            xor.b32 %r1, %s_t, {4 * distance}; ld.shared.u32 %r0, [%r1]; {STORE}"""
    return f"""add.u32 %r2, %t, 100; st.global.u32 [%x_t], %r2; {barrier}
        xor.b32 %r1, %t, {distance}; mad.wide.u32 %d0, %r1, 4, %x; ld.global.u32 %r0, [%d0];
        sub.u32 %r0, %r0, 100; {STORE}"""


# Filling shared memory first leaves the race as the only fault.
FILL = "st.shared.u32 [%s_t], -1; bar.sync 0;"


@pytest.mark.parametrize("space", ["shared", "global"])
@pytest.mark.parametrize(
    ("distance", "enough", "too_little"),
    [
        (63, "bar.sync 0;", ""),
        (63, "barrier.sync 3, 64;", "bar.warp.sync -1;"),
        (32, "bar.sync 0;", "membar.cta;"),
        (1, "bar.warp.sync -1;", ""),
        (1, "bar.warp.sync -1;", "shfl.sync.bfly.b32 %r5, %t, 1, 31, -1;"),
    ],
)
def test_read_after_write(run, space, distance, enough, too_little):
    assert run(FILL + exchange(distance, enough, space)) == [t ^ distance for t in range(64)]
    with pytest.raises(sim.RaceError):
        run(FILL + exchange(distance, too_little, space))


def test_barrier_of_half_a_warp(run):
    halves = "and.b32 %r5, %t, 16; shl.b32 %r5, 0xffff, %r5; bar.warp.sync %r5;"
    assert run(exchange(15, halves)) == [t ^ 15 for t in range(64)]
    with pytest.raises(sim.RaceError):
        run(exchange(16, halves))


@pytest.mark.parametrize("writer", [0, 31, 40])
@pytest.mark.parametrize("barrier", ["", "bar.warp.sync -1;"])
def test_write_after_many_reads(run, writer, barrier):
    body = f"""{FILL} ld.shared.u32 %r0, [s]; {STORE} BARRIER
        setp.eq.u32 %p0, %t, {writer}; @%p0 st.shared.u32 [s], 7;"""
    assert run(body.replace("BARRIER", "bar.sync 0;")) == [-1] * 64
    with pytest.raises(sim.RaceError):
        run(body.replace("BARRIER", barrier))


def test_the_report_names_both_source_lines(run, tmp_path):
    source = tmp_path / "kernel.py"
    source.write_text("first = produce()\nsecond = consume(first)\n")
    body = """.loc 1 1 9
        st.shared.u32 [%s_t], %t;
        .loc 1 2 10
        ld.shared.u32 %r0, [s+12];"""
    with pytest.raises(sim.RaceError) as caught:
        run(body, before=f'.file 1 "{source}"')
    assert str(caught.value).replace(f"{tmp_path}/", "").splitlines() == [
        "kernel.py:2:10: error: race on byte 12 of shared memory in program (0, 0, 0)",
        "    2 | second = consume(first)",
        "      |          ^",
        "  note: thread 0 reads at kernel.py:2:10 (PTX line 17: ld.shared.u32 %r0, [s+12];)",
        "  note: thread 3 wrote at kernel.py:1:9 (PTX line 15: st.shared.u32 [%s_t], %t;)",
        "  help: put a barrier between the two accesses",
    ]


def test_writes_of_one_value_do_not_race(run):
    body = f"st.shared.u32 [s], VALUE; ld.shared.u32 %r0, [s]; {STORE}"
    assert run(body.replace("VALUE", "5")) == [5] * 64
    with pytest.raises(sim.RaceError, match="wrote another value"):
        run(body.replace("VALUE", "%t"))


def test_a_warp_that_did_not_replicate_a_write_races_with_it(run):
    with pytest.raises(sim.RaceError):
        run("setp.lt.u32 %p0, %t, 32; @%p0 st.shared.u32 [s], 5; ld.shared.u32 %r0, [s];")


def test_neighbouring_bytes_do_not_race(run):
    body = f"mov.u32 %r1, s; add.u32 %r1, %r1, %t; st.shared.u8 [%r1], %t; ld.shared.u8 %r0, [%r1]; {STORE}"
    assert run(body) == list(range(64))


def test_replicas_of_an_updated_value_race_only_if_they_are_used(run):
    update = "ld.global.u32 %r0, [%y]; add.u32 %r0, %r0, 1; setp.eq.u32 %p0, %t, 0; @%p0 st.global.u32 [%y], %r0;"
    assert run(update)[0] == 1
    with pytest.raises(sim.RaceError, match="depends on the value"):
        run(update + "st.global.u32 [%x_t], %r0;")


def test_shift_in_place(run):
    with pytest.raises(sim.RaceError, match="of `x`"):
        run("ld.global.u32 %r0, [%x_t+4]; ld.global.u32 %r1, [%x_t]; st.global.u32 [%x_t], %r0;")


def test_a_race_is_found_after_more_traffic_than_the_history_holds(kernel):
    body = """mov.u64 %d0, 0;
        again: add.u64 %d1, %x_t, %d0; ld.global.u32 %r0, [%d1];
        add.u64 %d0, %d0, 128; setp.lt.u64 %p0, %d0, 5000000; @%p0 bra again;
        ld.global.u32 %r0, [%y_t+4]; st.global.u32 [%y_t], 1;"""
    with pytest.raises(sim.RaceError, match="of `y`"):
        kernel(body).run(1, 2, np.zeros(5001000, np.uint8), np.zeros(3, np.int32))


def test_two_stores_to_one_place(run):
    with pytest.raises(sim.RaceError, match="wrote another value"):
        run("st.global.u32 [%y_t], 1;\nst.global.u32 [%y+4], 2;")


def test_a_scatter_with_repeated_addresses_only_warns(run):
    with pytest.warns(sim.ScatterWarning) as caught:
        assert run("add.u32 %r0, %t, 1; st.global.u32 [%y], %r0;")[0] in range(1, 65)
    assert len(caught) == 1


def test_atomics_race_only_with_plain_accesses(run):
    body = f"setp.eq.u32 %p0, %t, 0; @%p0 st.shared.u32 [s], 0; ONE red.shared.add.u32 [s], 2; TWO ld.shared.u32 %r0, [s]; {STORE}"
    assert run(body.replace("ONE", "bar.sync 0;").replace("TWO", "bar.sync 0;")) == [128] * 64
    for kept, removed in [("ONE", "TWO"), ("TWO", "ONE")]:
        with pytest.raises(sim.RaceError):
            run(body.replace(kept, "bar.sync 0;").replace(removed, ""))


@pytest.mark.parametrize(
    ("signal", "wait", "ordered"),
    [
        ("st.release.cta.u32 [%x], 1;", "ld.acquire.cta.u32 %r1, [%x];", True),
        ("membar.cta; st.volatile.u32 [%x], 1;", "ld.volatile.u32 %r1, [%x]; membar.cta;", True),
        ("atom.release.exch.b32 _, [%x], 1;", "atom.acquire.or.b32 %r1, [%x], 0;", True),
        ("st.relaxed.cta.u32 [%x], 1;", "ld.acquire.cta.u32 %r1, [%x];", False),
        ("st.release.cta.u32 [%x], 1;", "ld.relaxed.cta.u32 %r1, [%x];", False),
    ],
)
def test_message_from_a_later_warp(run, signal, wait, ordered):
    body = f"""
        setp.eq.u32 %p0, %t, 32; @%p0 bra send; setp.ne.u32 %p0, %t, 0; @%p0 ret;
        poll: {wait} setp.eq.u32 %p0, %r1, 0; @%p0 bra poll; ld.shared.u32 %r0, [s]; {STORE} ret;
        send: st.shared.u32 [s], 42; {signal}"""
    if ordered:
        assert run(body)[0] == 42
    else:
        with pytest.raises(sim.RaceError):
            run(body)


def test_named_barrier_orders_only_its_warps(run):
    body = f"""
        shr.u32 %r1, %t, 5; setp.eq.u32 %p0, %r1, 0; setp.eq.u32 %p1, %r1, 1;
        @%p0 st.shared.u32 [%s_t], %t; @%p0 bar.arrive 1, 64; @%p1 bar.sync 1, 64;
        setp.ne.u32 %p2, %r1, READER; @%p2 ret; and.b32 %r2, %s_t, 127; ld.shared.u32 %r0, [%r2]; {STORE}"""
    assert run(body.replace("READER", "1"), threads=96)[32:64] == list(range(32))
    with pytest.raises(sim.RaceError):
        run(body.replace("READER", "2"), threads=96)


PIPELINE = f"""
    cp.async.ca.shared.global [%s_t], [%x_t], 4; cp.async.commit_group;
    cp.async.ca.shared.global [%s_t+256], [%x_t+256], 4; cp.async.commit_group;
    cp.async.wait_group 1; bar.sync 1;
    xor.b32 %r1, %s_t, 252; ld.shared.u32 %r0, [%r1]; {STORE}
    bar.sync 2;
    cp.async.ca.shared.global [%s_t], [%x_t+512], 4; cp.async.wait_all;"""


def test_pipeline(run):
    assert run(PIPELINE) == REVERSED


@pytest.mark.parametrize(
    ("good", "bad", "error"),
    [
        ("cp.async.wait_group 1;", "", sim.MissingWaitError),
        ("wait_group 1", "wait_group 2", sim.MissingWaitError),
        ("cp.async.commit_group;", "", sim.MissingWaitError),
        (
            "cp.async.wait_group 1; bar.sync 1;",
            "bar.sync 1; cp.async.wait_group 1;",
            sim.MissingWaitError,
        ),
        ("cp.async.wait_group 1; bar.sync 1;", "cp.async.wait_group 1;", sim.UninitialisedError),
        ("bar.sync 2;", "", sim.RaceError),
        ("bar.sync 2;", "st.shared.u32 [%s_t+256], 1;", sim.MissingWaitError),
        ("[%s_t], [%x_t+512]", "[%s_t+256], [%x_t+512]", sim.MissingWaitError),
    ],
)
def test_damaged_pipeline(run, good, bad, error):
    with pytest.raises(error):
        run(PIPELINE.replace(good, bad))


def test_a_wait_covers_only_the_copies_of_its_own_thread(run):
    body = "cp.async.ca.shared.global [%s_t], [%x_t], 4; cp.async.wait_all; xor.b32 %r1, %s_t, 4; ld.shared.u32 %r0, [%r1];"
    with pytest.raises(sim.RaceError):
        run(body)


def test_a_copy_fills_with_zeros(kernel):
    body = """
        mov.u32 %r1, s; mad.lo.u32 %r1, %t, 16, %r1; mad.wide.u32 %d0, %t, 16, %y;
        setp.eq.u32 %p0, %t, 0; selp.u64 %d1, 0, %x, %p0;
        cp.async.cg.shared.global [%r1], [%d1], 16, %t; cp.async.wait_all;
        ld.shared.v2.u64 {%d2, %d3}, [%r1]; st.global.v2.u64 [%d0], {%d2, %d3};"""
    x, y = np.arange(1, 17, dtype=np.uint8), np.full((17, 16), 99, np.uint8)
    kernel(body).run(1, 17, x, y)
    assert y.tolist() == np.tril(np.tile(x, (17, 1)), -1).tolist()

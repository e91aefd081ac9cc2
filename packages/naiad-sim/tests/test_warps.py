"""Lanes that diverge, and lanes that exchange values."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from naiad import sim

STORE = "st.global.u32 [%y_t], %r0;"
ODD = "and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 1;"
BIT = "selp.u32 %r0, 1, 0, %p1;"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", lambda t: t ^ 5),
        ("shfl.sync.idx.b32 %r0, %t, 35, 31, -1;", lambda t: t // 32 * 32 + 3),
        ("shfl.sync.idx.b32 %r0, %t, 3, 0x181f, -1;", lambda t: t // 8 * 8 + 3),
        ("shfl.sync.up.b32 %r0, %t, 2, 0x1000, -1;", lambda t: t - 2 * (t % 16 >= 2)),
        ("shfl.sync.down.b32 %r0, %t, 3, 31, -1;", lambda t: t + 3 * (t % 32 < 29)),
        (f"shfl.sync.up.b32 %r1|%p1, %t, 2, 0, -1; {BIT}", lambda t: t % 32 >= 2),
        ("mov.u32 %r0, %t; shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1;", lambda t: t ^ 1),
        (f"{ODD} vote.sync.ballot.b32 %r0, !%p0, -1;", lambda t: 0x55555555),
        (f"setp.lt.u32 %p0, %t, 40; vote.sync.all.pred %p1, %p0, -1; {BIT}", lambda t: t < 32),
        (f"setp.gt.u32 %p0, %t, 40; vote.sync.any.pred %p1, %p0, -1; {BIT}", lambda t: t >= 32),
        (f"setp.gt.u32 %p0, %t, 40; vote.sync.uni.pred %p1, %p0, -1; {BIT}", lambda t: t < 32),
        ("redux.sync.add.s32 %r0, %t, -1;", lambda t: 496 + t // 32 * 1024),
        ("sub.s32 %r1, 5, %t; redux.sync.min.s32 %r0, %r1, -1;", lambda t: 5 - (t | 31)),
        (
            f"{ODD} selp.u32 %r1, 0xaaaaaaaa, 0x55555555, %p0; redux.sync.max.u32 %r0, %t, %r1;",
            lambda t: t | 30,
        ),
        (
            "shr.u32 %r1, %t, 4; match.any.sync.b32 %r0, %r1, -1;",
            lambda t: -65536 if t & 16 else 65535,
        ),
        ("min.u32 %r1, %t, 32; match.all.sync.b32 %r0, %r1, -1;", lambda t: -(t >= 32)),
        (f"elect.sync _|%p1, -1; {BIT}", lambda t: t % 32 == 0),
        (f"{ODD} mov.u32 %r0, 0; @!%p0 activemask.b32 %r0;", lambda t: 0 if t % 2 else 0x55555555),
        ("mov.u32 %r1, %lanemask_le; popc.b32 %r0, %r1;", lambda t: t % 32 + 1),
        (f"{ODD} bar.red.popc.u32 %r0, 0, %p0;", lambda t: 32),
        (f"setp.eq.u32 %p0, %t, 63; bar.red.or.pred %p1, 0, %p0; {BIT}", lambda t: 1),
        (f"setp.ne.u32 %p0, %t, 63; bar.red.and.pred %p1, 0, %p0; {BIT}", lambda t: 0),
    ],
)
def test_collectives(run, body, expected):
    assert run(body + STORE) == [expected(t) for t in range(64)]


def test_lanes_meet_again_after_loops_of_different_lengths(run):
    body = f"""
        mov.u32 %r2, 0; mov.u32 %r3, 0;
        again: add.u32 %r2, %r2, %r3; add.u32 %r3, %r3, 1; setp.le.u32 %p0, %r3, %t; @%p0 bra again;
        activemask.b32 %r1; add.u32 %r0, %r2, %r1; {STORE}"""
    assert run(body) == [t * (t + 1) // 2 - 1 for t in range(64)]


def test_a_shuffle_waits_for_lanes_that_took_a_detour(run):
    body = f"""
        {ODD} mov.u32 %r2, %t; @%p0 bra detour;
        back: shfl.sync.bfly.b32 %r0, %r2, 1, 31, -1; {STORE} ret;
        detour: neg.s32 %r2, %t; bra back;"""
    assert run(body) == [t - 1 if t % 2 else -t - 1 for t in range(64)]


def test_lanes_that_have_left_are_not_waited_for(run):
    body = f"setp.ge.u32 %p0, %t, 10; @%p0 bra out; bar.sync 0; redux.sync.add.u32 %r0, 1, -1; {STORE} out:"
    assert run(body) == [10] * 10 + [0] * 54


def test_warp_barriers_in_both_branches_match(run):
    body = f"""
        {ODD} xor.b32 %r2, %s_t, 4; st.shared.u32 [%s_t], %t; @%p0 bra odd;
        bar.warp.sync -1; bra done;
        odd: bar.warp.sync -1;
        done: ld.shared.u32 %r0, [%r2]; {STORE}"""
    assert run(body) == [t ^ 1 for t in range(64)]


def test_indexed_branch(run):
    body = f"""
        table: .branchtargets zero, one, two;
        rem.u32 %r1, %t, 3; mov.u32 %r0, 0; brx.idx %r1, table;
        two: add.u32 %r0, %r0, 100;
        one: add.u32 %r0, %r0, 10;
        zero: {STORE}"""
    assert run(body) == [[0, 10, 110][t % 3] for t in range(64)]


def test_nested_calls_under_divergence(run):
    def calls(name, argument, result, guard=""):
        return f"""{{ .param .b32 in; .param .b32 out; st.param.b32 [in], {argument};
            {guard} call (out), {name}, (in); ld.param.b32 {result}, [out]; }}"""

    before = f"""
        .func (.param .b32 r) twice(.param .b32 v) {{
            .reg .b32 %v; ld.param.b32 %v, [v]; add.u32 %v, %v, %v; st.param.b32 [r], %v; ret; }}
        .func (.param .b32 r) four_times(.param .b32 v) {{
            .reg .b32 %v; ld.param.b32 %v, [v];
            {calls("twice", "%v", "%v")} {calls("twice", "%v", "%v")} st.param.b32 [r], %v; }}"""
    body = f"""{ODD} @%p0 bra odd; {calls("twice", "%t", "%r0")} bra done;
        odd: {calls("four_times", "%t", "%r0")} done: {STORE}"""
    assert run(body, before=before) == [t * (4 if t % 2 else 2) for t in range(64)]


def test_thread_and_program_ids(kernel):
    names = ["ctaid.z", "ctaid.y", "ctaid.x", "tid.z", "tid.y", "tid.x"]
    steps = [
        f"mov.u32 %r1, %n{n}; mov.u32 %r2, %{n}; mad.lo.u32 %r0, %r0, %r1, %r2;" for n in names
    ]
    body = f"""mov.u32 %r0, 0; {" ".join(steps)} mad.wide.u32 %d0, %r0, 4, %x;
        mov.u32 %r1, %laneid; st.global.u32 [%d0], %r1;"""
    x = np.full(24 * 60, -1, np.int32)
    kernel(body, ["x"]).run((2, 3, 4), (5, 4, 3), x)
    assert_array_equal(x, np.arange(x.size) % 60 % 32)


@pytest.mark.parametrize(
    "body",
    [
        "shfl.sync.bfly.b32 %r0, %t, 1, 31, 0xffff;",
        "shfl.sync.bfly.b32 %r0, %t, 1, 31, 0;",
        f"{ODD} @%p0 shfl.sync.bfly.b32 %r0, %t, 1, 31, -1;",
        f"{ODD} @%p0 ret; mov.u32 %r1, s; ldmatrix.sync.aligned.m8n8.x1.shared.b16 {{%r0}}, [%r1];",
    ],
)
def test_missing_lanes(run, body):
    with pytest.raises(sim.DivergenceError):
        run(body)


def test_matrix_product_from_shared_memory(kernel, random):
    """A is stored by rows and B by its rows too, so that B's load transposes."""
    body = """
        mad.wide.u32 %d0, %t, 16, %x; mov.u32 %r20, s; mad.lo.u32 %r1, %t, 16, %r20;
        cp.async.cg.shared.global [%r1], [%d0], 16;
        setp.lt.u32 %p0, %t, 16; @%p0 cp.async.cg.shared.global [%r1+512], [%d0+512], 16;
        cp.async.wait_all; bar.warp.sync -1;
        and.b32 %r2, %t, 15; and.b32 %r3, %t, 16; mad.lo.u32 %r3, %r2, 32, %r3; add.u32 %r3, %r3, %r20;
        ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r4, %r5, %r6, %r7}, [%r3];
        ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r8, %r9}, [%r1+512];
        mov.b32 %r10, 0x3c003c00;
        mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16
            {%r11, %r12}, {%r4, %r5, %r6, %r7}, {%r8, %r9}, {%r10, %r10};
        movmatrix.sync.aligned.m8n8.trans.b16 %r11, %r11;
        movmatrix.sync.aligned.m8n8.trans.b16 %r12, %r12;
        stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%r1+1024], {%r11, %r12};
        bar.warp.sync -1;
        ld.shared.u32 %r0, [%s_t+1024]; st.global.u32 [%y_t], %r0;
        ld.shared.u32 %r0, [%s_t+1152]; st.global.u32 [%y_t+128], %r0;"""
    both, out = random.integers(-5, 6, 384).astype(np.float16), np.zeros((16, 8), np.float16)
    kernel(body).run(1, 32, both, out)
    assert_array_equal(out, both[:256].reshape(16, 16) @ both[256:].reshape(16, 8) + 1)

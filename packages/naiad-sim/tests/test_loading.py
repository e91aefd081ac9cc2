"""Any text gives a module or a located error, and a launch that a GPU would refuse is refused."""

import contextlib
import re
import struct
import warnings
from random import Random

import numpy as np
import pytest

from naiad import sim
from naiad.ir.errors import NaiadError


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("frobnicate.u32 %r0;", "unknown instruction `frobnicate`"),
        ("add.fast.u32 %r0, %r0, 1;", "modifier `.fast`"),
        ("add.sat.u32 %r0, %r0, 1;", "modifier `.sat`"),
        ("add.u32.u32 %r0, %r0, 1;", "modifier `.u32`"),
        ("add.u32 %r0, 1;", "takes 3 operands"),
        ("fma.f32 %r0, %r0, %r0, %r0;", "needs one of .rn"),
        ("cvt.f16.f32 %h0, %r0;", "needs one of .rn"),
        ("cvt.rn.e4m3x2.f64 %h0, %d0;", "no conversion"),
        ("mov.u32 %r32, 1;", "`%r32` is not declared"),
        ("{ .reg .b32 inner; } mov.u32 inner, 1;", "`inner` is not declared"),
        ("mov.u32 5, %r0;", "a register is needed"),
        ("bra nowhere;", "`nowhere` is not declared"),
        ("ld.global.v2.u32 {%r0}, [%x];", "expected 2 registers"),
        ("ld.global.u32 %r0, [s];", "not in global memory"),
        ("mma.sync.aligned.m16n8k4.row.col.f32.f16.f16.f32 %r0, %r0, %r0, %r0;", "m16n8k8"),
        ("call test;", "recursion"),
        ("call malloc;", "only functions that the module defines"),
        (".shared .b8 huge[999999999999];", "more shared memory"),
        (".loc 7 1 1 ret;", "no `.file`"),
        ("mov.u32 %r0, 09;", "expected an integer"),
        ("{" * 100, "nested"),
    ],
)
def test_errors_are_located(text, line, message):
    source = text(line)
    with pytest.raises(sim.DecodeError, match=re.escape(message)) as caught:
        sim.load_ptx(source, "bad.ptx")
    number = source.split("\n").index(line) + 1
    assert str(caught.value).startswith(f"bad.ptx:{number}:1: error: ")
    assert f"{number} | {line}" in str(caught.value)


def test_literals_comments_and_scopes(run):
    body = """mov.u32 %r0, 0x10; /* add.u32 %r0, %r0, 1;
        */ add.u32 %r0, %r0, 010; add.u32 %r0, %r0, 0b11U; // add.u32 %r0, %r0, 1;
        { .reg.b32 %r0; mov.u32 %r0, 0; bra skip; trap; skip: }
        { skip: add.s32 %r0, %r0, -7; }
        st.global.u32 [ %y + 0 ], { %r0 };"""
    assert run(body, 1) == [20]


SAMPLE = """
    .local .b32 own[2]; ld.global.v2.u32 {%r0, %r1}, [%x+8]; st.local.u32 [own], %r0;
    setp.lt.u32 %p0|%p1, %t, 9; @!%p0 bra over; cvt.rn.f16x2.f32 %r2, %r0, 0f3f800000;
    over: mov.b64 %d0, {%r0, %r1}; shfl.sync.up.b32 %r3, %t, 1, 0, -1; selp.u64 %d1, %x_t, %y_t, %p1;
    cp.async.ca.shared.global [%s_t], [%d1], 4, 2; cp.async.wait_all; bar.sync 0;
    ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r4}, [s]; atom.global.cas.b32 %r5, [%y], 0, %r4;
    mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r6, %r7}, {%r4, %r4}, {%r4}, {%r2, %r2};
    { .param .b32 a; st.param.b32 [a], 1; call nothing, (a); }"""


def test_mutated_text_never_crashes(text):
    before = ".global .f32 table[2] = {1.0, 0f00000000}; .func nothing(.param .b32 a) { ret; }"
    tokens = re.findall(r"\.?[%\w]+|\s+|.", text(SAMPLE, before=before))
    solid = [index for index, token in enumerate(tokens) if token.strip()]
    choices = [tokens[index] for index in solid] + ["", '"', "_", "9" * 30, "1e999", "é", "/*"]
    random, loaded = Random(0), 0
    for _ in range(1500):
        mutated = list(tokens)
        mutated[random.choice(solid)] = random.choice(choices)
        with contextlib.suppress(NaiadError), warnings.catch_warnings(action="ignore"):
            kernel = sim.load_ptx("".join(mutated)).kernel()
            loaded += 1
            kernel.run(1, 32, *np.zeros((2, 64), np.int32))
    assert loaded > 50


ENTRY = """.version 8.0 .target sm_80 .address_size 64
    .entry mixed(.param .u8 a, .param .f64 b, .param .s16 c, .param .align 8 .b8 d[3]) .reqntid 32, 2 {}"""


def test_parameters_are_aligned():
    packed = sim.load_ptx(ENTRY).kernel("mixed").pack([1, 2.5, -3, b"abc"])
    assert packed == struct.pack("<B7xdh6x3s", 1, 2.5, -3, b"abc")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": (1, 65536)}, "exceeds"),
        ({"grid": 10**6, "cooperative": True}, "cooperative"),
        ({"grid": 0}, "positive"),
        ({"block": 64}, "needs a block of"),
        ({"block": 2048}, "at most 1024"),
        ({"parameters": b""}, "27 bytes"),
        ({"shared_bytes": 2**20}, "more than a GPU has"),
    ],
)
def test_bad_launches(change, message):
    launch = {"grid": 1, "block": (32, 2), "parameters": bytes(27)}
    with pytest.raises(sim.LaunchError, match=message):
        sim.load_ptx(ENTRY).kernel().launch(**launch | change)


@pytest.mark.parametrize("values", [[256, 0.0, 0, b"abc"], [0, 0.0, 0, b"ab"], [0]])
def test_bad_arguments(values):
    with pytest.raises(sim.LaunchError):
        sim.load_ptx(ENTRY).kernel().pack(values)

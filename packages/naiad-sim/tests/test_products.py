"""`wgmma` and `setmaxnreg`. The layouts here are the PTX ISA's tables, written out as strides."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from naiad import sim

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "tf32": np.float32, "s8": np.int8}
TYPES |= {"u8": np.uint8, "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}
TYPES |= {"f32": np.float32, "s32": np.int32}
MODES = {0: 0, 128: 1, 64: 2, 32: 3}
COLUMNS, SHARED = 32, 16384


def lay_out(image, matrix, start, swizzle, transposed):
    """Put a matrix of M or N rows and K columns into shared memory. Gives its descriptor."""
    row, k = np.indices(matrix.shape)
    size, span = matrix.itemsize, swizzle or 16
    if transposed and swizzle:
        leading, stride = 16 * span, 8 * span
        at = row * size % span + row * size // span * leading + k % 8 * span + k // 8 * stride
    elif transposed:
        leading, stride = 128, 256
        at = row % 8 * size + row // 8 * stride + k % 8 * 16 + k // 8 * leading
    elif swizzle:
        leading, stride = 16, 8 * span
        at = row % 8 * span + row // 8 * stride + k * size
    else:
        leading, stride = 128, 256
        at = row % 8 * 16 + row // 8 * stride + k * size % 16 + k * size // 16 * leading
    at ^= at // 128 % (span // 16) * 16
    image.view(matrix.dtype)[(start + at) // size] = matrix
    return start // 16 | leading // 16 << 16 | stride // 16 << 32 | MODES[swizzle] << 62


def multiply(kernel, a, b, types, swizzle=0, transposed=(0, 0), in_registers=False, **damage):
    """`b` has N rows."""
    image, d = np.zeros(SHARED, np.uint8), TYPES[types[0]]
    left = lay_out(image, a, 0, swizzle, transposed[0])
    right = lay_out(image, b, SHARED // 2, swizzle, transposed[1])
    # Thread t holds word t % 4 of each half of rows t / 4 and t / 4 + 8 of its warp's 16.
    words = a.view(np.uint32).reshape(4, 2, 8, 2, 4).transpose(0, 2, 4, 3, 1).copy()
    count = COLUMNS // 2 * np.dtype(d).itemsize // 4
    sums = "{" + ", ".join(f"%r{index}" for index in range(count)) + "}"
    options = [] if d == np.int32 else list(damage.get("scales", (1, 1)))
    options += transposed[in_registers:] if a.itemsize == 2 else []
    body = f"""
        mov.u32 %r20, 0;
        fill: mad.lo.u32 %r21, %t, 16, %r20; mad.wide.u32 %d0, %r21, 1, %x; add.u32 %r21, %r21, big;
        ld.global.v4.b32 {{%r0, %r1, %r2, %r3}}, [%d0]; st.shared.v4.b32 [%r21], {{%r0, %r1, %r2, %r3}};
        add.u32 %r20, %r20, 2048; setp.lt.u32 %p0, %r20, {damage.get("filled", SHARED)}; @%p0 bra fill;
        {damage.get("fence", "fence.proxy.async;")} bar.sync 0;
        mov.u64 %d0, big; shr.u64 %d0, %d0, 4; add.u64 %d1, %d0, {left}; add.u64 %d2, %d0, {right};
        mad.wide.u32 %d0, %t, 16, %y; ld.global.v4.b32 {{%r24, %r25, %r26, %r27}}, [%d0];
        wgmma.fence.sync.aligned; {damage.get("before", "")}
        wgmma.mma_async.sync.aligned.m64n{COLUMNS}k{a.shape[1]}.{".".join(types)} {sums},
            {"{%r24, %r25, %r26, %r27}" if in_registers else "%d1"}, %d2,
            {", ".join(map(str, [0, *options]))};
        wgmma.commit_group.sync.aligned; {damage.get("during", "")}
        wgmma.wait_group.sync.aligned 0;
        mad.wide.u32 %d0, %t, {4 * count}, %z;
        {"".join(f"st.global.b32 [%d0+{4 * index}], %r{index};" for index in range(count))}
    """
    out = np.zeros((4, 8, 4, COLUMNS // 8, 2, 2), d)
    big = f".shared .align 1024 .b8 big[{SHARED}];"
    kernel(body, "xyz", big).run(1, damage.get("threads", 128), image, words, out)
    return out.transpose(0, 4, 1, 3, 2, 5).reshape(64, COLUMNS)


def operands(random, a="f16", b="f16"):
    def matrix(rows, name):
        depth = 32 // np.dtype(TYPES[name]).itemsize
        low, high = (120, 136) if name == "u8" else (-4, 5)
        return random.integers(low, high, (rows, depth)).astype(np.float32).astype(TYPES[name])

    left, right = matrix(64, a), matrix(COLUMNS, b)
    return left, right, left.astype(np.float64) @ right.astype(np.float64).T


HALVES = ("f32", "f16", "f16")


@pytest.mark.parametrize("in_registers", [False, True])
@pytest.mark.parametrize(
    "types",
    [
        HALVES,
        ("f16", "f16", "f16"),
        ("f32", "bf16", "bf16"),
        ("f32", "tf32", "tf32"),
        ("f32", "e4m3", "e5m2"),
        ("f16", "e5m2", "e4m3"),
        ("s32", "s8", "u8"),
        ("s32", "u8", "s8"),
    ],
    ids=".".join,
)
def test_each_type(kernel, random, types, in_registers):
    a, b, expected = operands(random, *types[1:])
    assert_array_equal(multiply(kernel, a, b, types, 64, in_registers=in_registers), expected)


@pytest.mark.parametrize("transposed", [(0, 0), (0, 1), (1, 0)])
@pytest.mark.parametrize("swizzle", MODES)
def test_each_layout(kernel, random, swizzle, transposed):
    a, b, expected = operands(random)
    assert_array_equal(multiply(kernel, a, b, HALVES, swizzle, transposed), expected)


@pytest.mark.parametrize("scales", [(-1, 1), (1, -1), (-1, -1)])
def test_scales_negate(kernel, random, scales):
    a, b, expected = operands(random)
    assert_array_equal(multiply(kernel, a, b, HALVES, scales=scales), expected * np.prod(scales))


@pytest.mark.parametrize("in_registers", [False, True])
def test_tf32_ignores_the_low_bits(kernel, random, in_registers):
    a, b, expected = operands(random, "tf32", "tf32")
    a, b = ((each.view(np.uint32) | 0x1FFF).view(np.float32) for each in (a, b))
    types = "f32", "tf32", "tf32"
    assert_array_equal(multiply(kernel, a, b, types, in_registers=in_registers), expected)


@pytest.mark.parametrize(
    ("damage", "error", "message"),
    [
        ({"fence": ""}, sim.MissingFenceError, "no proxy fence"),
        ({"before": "not.b32 %r25, %r25;"}, sim.MissingFenceError, "changed a register"),
        ({"during": "not.b32 %r25, %t;"}, sim.MissingWaitError, "write to a register of A"),
        ({"during": "st.shared.u8 [big+8192], 99;"}, sim.EarlyReuseError, "may still be read"),
        ({"filled": 8192}, sim.UninitialisedError, "nothing has written"),
        ({"before": "add.u64 %d2, %d2, 1024;"}, sim.AddressError, "out of bounds"),
        ({"before": "@%p7 exit;", "fence": "fence.proxy.async; setp.ge.u32 %p7, %t, 96;"},
         sim.DeadlockError, "wait_group"),
        ({"threads": 96}, sim.DivergenceError, "fewer than 4 warps"),
    ],
)  # fmt: skip
def test_damage_is_caught(kernel, random, damage, error, message):
    a, b, _ = operands(random)
    with pytest.raises(error, match=message):
        multiply(kernel, a, b, HALVES, in_registers=True, **damage)


@pytest.mark.parametrize(
    ("instruction", "message"),
    [
        ("m64n8k16.f32.f16.bf16 {%r0, %r1, %r2, %r3}, %d0, %d1, 1, 1, 1, 0, 0", "cannot compute"),
        ("m64n8k8.f32.f16.f16 {%r0, %r1, %r2, %r3}, %d0, %d1, 1, 1, 1, 0, 0", "needs one of"),
        ("m64n8k8.f32.tf32.tf32 {%r0, %r1, %r2, %r3}, %d0, %d1, 1, 1, 1, 0, 1", "takes 6 operands"),
        ("m64n8k16.f32.f16.f16 {%r0, %r1, %r2, %r3}, %d0, %d1, 1, 2, 1, 0, 0", "cannot be 2"),
    ],
)
def test_forms_that_do_not_exist_are_refused(kernel, instruction, message):
    with pytest.raises(sim.DecodeError, match=message):
        kernel(f"wgmma.mma_async.sync.aligned.{instruction};")


def test_registers_come_from_those_that_others_give_up(run):
    def resize(given_up_to, taken):
        body = f"""
            setp.lt.u32 %p0, %t, 256;
            @%p0 setmaxnreg.inc.sync.aligned.u32 {taken};
            @!%p0 setmaxnreg.dec.sync.aligned.u32 {given_up_to};
            st.global.u32 [%y_t], 1;
        """
        return run(body, threads=384)

    # Each of 384 threads starts with 168.
    assert resize(40, 232) == resize(24, 240) == [1] * 384
    with pytest.raises(sim.DeadlockError, match=r"setmaxnreg\.inc"):
        resize(40, 240)
    with pytest.raises(sim.KernelError, match="has 168 registers"):
        resize(40, 160)

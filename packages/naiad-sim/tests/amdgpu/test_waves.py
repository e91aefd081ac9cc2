"""Lanes in lockstep, the moves between them, and AMD's own arithmetic."""

import ml_dtypes
import numpy as np
import pytest

from naiad import sim

LANES = range(64)
OLD = 99


def dpp(control, rows=15, banks=15, zeros="false"):
    arguments = f"i32 {OLD}, i32 %t, i32 {control}, i32 {rows}, i32 {banks}, i1 {zeros}"
    return f"%r = call i32 @.update.dpp.i32({arguments})"


@pytest.mark.parametrize(
    ("code", "source"),
    [
        (dpp(0b00011011), lambda n: n ^ 3),
        (dpp(0x102), lambda n: n + 2 if n % 16 < 14 else OLD),
        (dpp(0x113, zeros="true"), lambda n: n - 3 if n % 16 > 2 else 0),
        (dpp(0x121), lambda n: n - 1 if n % 16 else n + 15),
        (dpp(0x130), lambda n: n + 1 if n < 63 else OLD),
        (dpp(0x13C), lambda n: (n - 1) % 64),
        (dpp(0x140), lambda n: n ^ 15),
        (dpp(0x141, banks=5, zeros="true"), lambda n: OLD if n & 4 else n ^ 7),
        (dpp(0x142, rows=10), lambda n: n // 16 * 16 - 1 if n & 16 else OLD),
        (dpp(0x143, rows=12), lambda n: 31 if n > 31 else OLD),
        ("%r = call i32 @.ds.swizzle(i32 %t, i32 16415)", lambda n: n ^ 16),
        ("%r = call i32 @.ds.swizzle(i32 %t, i32 120)", lambda n: n & ~7 | 3),
        ("%r = call i32 @.ds.swizzle(i32 %t, i32 32795)", lambda n: n ^ 3),
        ("%a = mul i32 %t, 12\n%r = call i32 @.ds.bpermute(i32 %a, i32 %t)", lambda n: 3 * n % 64),
        (
            "%a = mul i32 %t, 8\n%r = call i32 @.ds.permute(i32 %a, i32 %t)",
            lambda n: (n // 2 + 32) * (1 - n % 2),
        ),
        ("%r = call i32 @.readlane.i32(i32 %t, i32 41)", lambda n: 41),
        (
            "%a = call i32 @.mbcnt.lo(i32 -1, i32 0)\n%r = call i32 @.mbcnt.hi(i32 5, i32 %a)",
            lambda n: min(n, 32) + (n > 32) + (n > 34),
        ),
    ],
)
def test_moves_in_a_wave_of_64(run, code, source):
    assert run(code) == [source(lane) for lane in LANES]


@pytest.mark.parametrize(
    ("code", "source"),
    [
        (dpp(0x165), lambda n: n ^ 5),
        (dpp(0x153), lambda n: n & 16 | 3),
        (
            "%r = call i32 @.permlanex16.i32(i32 0, i32 %t, i32 1985229328, i32 -1, i1 0, i1 0)",
            lambda n: ~n & 16 | (15 if n & 8 else n & 7),
        ),
        ("%r = call i32 @.mov.dpp8.i32(i32 %t, i32 7)", lambda n: n & ~7 | (0 if n & 7 else 7)),
    ],
)
def test_moves_in_a_wave_of_32(run, code, source):
    assert run(code, "gfx1100") == [source(lane) for lane in range(32)]


def in_odd_lanes(code):
    return f"""
        %odd = trunc i32 %t to i1
        br i1 %odd, label %then, label %end
        then:
        {code.replace("%r", "%v")}
        br label %end
        end:
        %r = phi i32 [ %v, %then ], [ -1, %entry ]"""


@pytest.mark.parametrize(
    ("code", "value"),
    [
        (dpp(0x111), OLD),
        (dpp(0x111, zeros="true"), 0),
        ("%r = call i32 @.ds.bpermute(i32 8, i32 %t)", 0),
        ("%r = call i32 @.readfirstlane.i32(i32 %t)", 1),
    ],
)
def test_inactive_lanes_give_nothing(run, code, value):
    assert run(in_odd_lanes(code)) == [-1, value] * 32


def test_lanes_meet_again_after_a_long_loop_whatever_the_order_of_the_blocks(run):
    code = """
        %steps = mul i32 %t, 200
        br label %head
        end:
        %mask = call i64 @.ballot.i64(i1 true)
        %count = call i64 @llvm.ctpop.i64(i64 %mask)
        %low = trunc i64 %count to i32
        %r = add i32 %low, %i
        br label %last
        head:
        %i = phi i32 [ 0, %entry ], [ %next, %body ]
        %more = icmp slt i32 %i, %steps
        br i1 %more, label %body, label %end
        body:
        %next = add i32 %i, 1
        br label %head
        last:"""
    assert run(code) == [64 + 200 * lane for lane in LANES]


def test_lanes_that_continue_wait_for_the_rest_of_the_iteration(run):
    code = """
        %odd = trunc i32 %t to i1
        br label %head
        head:
        %i = phi i32 [ 0, %entry ], [ %next, %body ], [ %next, %rest ]
        %mask = call i64 @.ballot.i64(i1 true)
        %next = add i32 %i, 1
        %done = icmp eq i32 %i, 3
        br i1 %done, label %end, label %body
        body:
        br i1 %odd, label %head, label %rest
        rest:
        br label %head
        end:
        %r = trunc i64 %mask to i32"""
    assert run(code) == [-1] * 64


def test_phis_change_all_at_once(run):
    code = """
        br label %loop
        loop:
        %a = phi i32 [ 1, %entry ], [ %b, %loop ]
        %b = phi i32 [ 2, %entry ], [ %a, %loop ]
        %again = phi i1 [ true, %entry ], [ %more, %loop ]
        %i = phi i32 [ 0, %entry ], [ %next, %loop ]
        %next = add i32 %i, 1
        %more = icmp slt i32 %i, %t
        br i1 %again, label %loop, label %end
        end:
        %r = mul i32 %a, 1"""
    assert run(code) == [2, 1] * 32


def test_switches_calls_and_tables(run):
    after = """
        @table = internal addrspace(4) constant { i8, [2 x float] } { i8 1, [2 x float] [float 0x3FF8000000000000, float -2.0] }
        define internal { i32, i32 } @pick(i32 %0) {
          switch i32 %0, label %3 [
            i32 1, label %2
            i32 5, label %2
          ]
        2:
          ret { i32, i32 } { i32 0, i32 7 }
        3:
          %4 = load float, ptr addrspace(4) getelementptr ({ i8, [2 x float] }, ptr addrspace(4) @table, i64 0, i32 1, i64 1)
          %5 = fptosi float %4 to i32
          %6 = insertvalue { i32, i32 } poison, i32 %5, 1
          ret { i32, i32 } %6
        }"""
    code = "%p = call { i32, i32 } @pick(i32 %t)\n%r = extractvalue { i32, i32 } %p, 1"
    assert run(code, after=after) == [7 if lane in (1, 5) else -2 for lane in LANES]


def test_a_lane_cannot_wait_for_another_of_its_wave(run):
    code = """
        br label %spin
        spin:
        %pair = cmpxchg global* %y, i32 0, i32 1 acquire monotonic
        %won = extractvalue { i32, i1 } %pair, 1
        br i1 %won, label %end, label %spin
        end:
        store atomic i32 0, global* %y release, align 4"""
    with pytest.raises(sim.DeadlockError, match="endless loop"):
        run(code)


def test_the_hidden_arguments_give_the_grid(run):
    code = """
        %p = call ptr addrspace(4) @.implicitarg.ptr()
        %q = getelementptr i8, ptr addrspace(4) %p, i64 {}
        %r = load i32, ptr addrspace(4) %q, align 4"""
    assert run(code.format(4), grid=(2, 3)) == [3] * 64
    with pytest.raises(sim.UninitialisedError):
        run(code.format(80))


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("%r = call i32 @.perm(i32 -2004318072, i32 67305985, i32 218891010)", 0xFF000403),
        ("%r = call i32 @.sbfe.i32(i32 240, i32 4, i32 4)", -1),
        ("%r = call i32 @.mul.i24(i32 33554431, i32 3)", -3),
        ("%r = call i32 @.sdot4(i32 -1, i32 67305985, i32 100, i1 false)", 90),
        ("%r = call i32 @.frexp.exp.i32.f32(float 8.0)", 4),
        ("%r = shl i32 1, 33", 2),
        ("%r = or disjoint i32 3, 1", 4),
        (
            '%r = call i32 asm "v_lshlrev_b32 $0, 2, $1\\0Av_add_u32 $0, $0, 0x10", "=v,v"(i32 3)',
            28,
        ),
        ('%r = call i32 asm "", "=v,0"(i32 3)', 3),
    ],
)
def test_integer_instructions(run, code, value):
    assert run(code)[0] % 2**32 == value % 2**32


@pytest.mark.parametrize(
    ("call", "value"),
    [
        ("@.exp2.f32(float -130.0)", 0),
        ("@llvm.exp2.f32(float -130.0)", 2**-130),
        ("@.fract.f32(float 0xBD70000000000000)", 1 - 2**-24),
        ("@.fmed3.f32(float 5.0, float -1.0, float 2.0)", 2),
        ("@.fmed3.f32(float +qnan, float -1.0, float 2.0)", -1),
        ("@.sin.f32(float 0.25)", 1),
        (
            "@.fdot2(<2 x half> splat (half 0xH4000), <2 x half> <half 1.0, half 3.0>, float 0.5, i1 0)",
            8.5,
        ),
    ],
)
def test_float_instructions(run, call, value):
    code = f"%f = call float {call}\n%r = bitcast float %f to i32"
    assert np.int32(run(code)[0]).view(np.float32) == value


@pytest.mark.parametrize(
    ("chip", "name", "dtype"),
    [
        ("gfx942", "fp8", ml_dtypes.float8_e4m3fnuz),
        ("gfx942", "bf8", ml_dtypes.float8_e5m2fnuz),
        ("gfx950", "fp8", ml_dtypes.float8_e4m3fn),
        ("gfx1201", "bf8", ml_dtypes.float8_e5m2),
    ],
)
@np.errstate(all="ignore")
def test_each_chip_has_its_formats_of_fp8(run, chip, name, dtype):
    waves = 512 // (32 if chip == "gfx1201" else 64)
    widen = f"%w = shl i32 %t, 16\n%f = call float @.cvt.f32.{name}(i32 %w, i32 2)"
    every = np.arange(512).astype(np.uint8).view(dtype).astype(np.float32)
    found = np.int32(run(f"{widen}\n%r = bitcast float %f to i32", chip, waves))
    np.testing.assert_array_equal(found.view(np.float32), every)
    x = every * np.float32([1.0625] * 256 + [1.125] * 256)
    narrow = f"%r = call i32 @.cvt.pk.{name}.f32(float 0.0, float %f, i32 7, i1 true)"
    words = np.int32(run(f"%f = load float, global* %x_t\n{narrow}", chip, waves, x=x))
    assert (words & 0xFFFFFF == 7).all()
    bytes = words.view(np.uint8)[3::4].view(dtype)
    np.testing.assert_array_equal(bytes.astype(float), x.astype(dtype).astype(float))


def matrix_code(name, inputs, total, controls):
    """Each lane gives its own words of `x` to both inputs, and stores its accumulator over them."""
    return f"""
        %at = getelementptr [16 x i32], global* %x, i32 %t
        %a = load {inputs}, global* %at, align 16
        %d = call {total} @.{name}({inputs} %a, {inputs} %a, {total} zeroinitializer{controls})
        store {total} %d, global* %at, align 16"""


@pytest.mark.parametrize(
    ("chip", "name", "run_length", "row_of"),
    [
        ("gfx90a", "mfma.f32.16x16x16f16", 4, lambda group, item: 4 * group + item),
        ("gfx1100", "wmma.f32.16x16x16.f16", 16, lambda group, item: 2 * item + group),
        ("gfx1201", "wmma.f32.16x16x16.f16", 8, lambda group, item: 8 * group + item),
    ],
)
def test_a_matrix_times_its_transpose(run, chip, name, run_length, row_of):
    groups = 4 if "mfma" in name else 2
    a = np.random.default_rng(0).integers(-9, 9, (16, 16))
    x = np.zeros((groups, 16, 16), np.float32)
    for group in range(groups):
        x[group].view(np.float16)[:, :run_length] = a[:, group * run_length % 16 :][:, :run_length]
    controls = ", i32 0, i32 0, i32 0" if "mfma" in name else ""
    code = matrix_code(name, f"<{run_length} x half>", f"<{16 // groups} x float>", controls)
    run(code, chip, x=x)
    for group, item in np.ndindex(groups, 16 // groups):
        assert x[group, :, item].tolist() == (a @ a.T)[row_of(group, item)].tolist()


def test_wmma_on_gfx1100_needs_the_same_inputs_in_both_halves(run):
    with pytest.raises(sim.KernelError, match="different inputs"):
        run(matrix_code("wmma.f32.16x16x16.f16", "<16 x half>", "<8 x float>", ""), "gfx1100")


def test_a_matrix_instruction_needs_every_lane(run):
    operands = "float 1.0, float 1.0, <4 x float> zeroinitializer, i32 0, i32 0, i32 0"
    code = f"%d = call <4 x float> @.mfma.f32.16x16x4f32({operands})\n%r = add i32 0, 0"
    with pytest.raises(sim.DivergenceError):
        run(in_odd_lanes(code))

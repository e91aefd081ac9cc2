"""Kinds of fault that Triton's users report. Names are test_<kind>_<case>."""

import numpy as np
import torch

import naiad
import naiad.language as tl

from .checks import INF, NAN, filled, import_text, same, tensor, three_trials


def test_offset_widened_row_index_reaches_past_2gib():
    """A row index cast to int64 before the multiply addresses bytes beyond 2**31."""

    @naiad.jit
    def bump_rows(buf, pitch, W: tl.constexpr):
        row = tl.program_id(0)
        cells = buf + row.to(tl.int64) * pitch + tl.arange(0, W)
        tl.store(cells, tl.load(cells) + (row + 1).to(tl.int8))

    pitch = 2**30 + 48
    buf = torch.empty(2 * pitch + 16, dtype=torch.int8)  # only three pages are touched
    rows = buf.as_strided((3, 16), (pitch, 1))
    rows.fill_(20)
    bump_rows[(3,)](buf, pitch, W=16)
    same(rows, [[21] * 16, [22] * 16, [23] * 16])


def test_offset_uint8_codes_are_not_sign_extended():
    """A uint8 offset of 128 or more moves a pointer forwards."""

    @naiad.jit
    def decode(table, codes, out, N: tl.constexpr):
        i = tl.arange(0, N)
        tl.store(out + i, tl.load(table + tl.load(codes + i)))

    backing = torch.arange(512, dtype=torch.int32)
    codes = [0, 5, 127, 128, 129, 200, 254, 255]
    out = filled(8, -1, torch.int32)
    decode[(1,)](backing[256:], tensor(codes, torch.uint8), out, N=8)
    same(out, [256 + c for c in codes])


def test_intmath_tensor_division_truncates_and_constants_floor():
    """Run-time // and % round toward zero, while compile-time constants follow Python."""

    @naiad.jit
    def divide(a, b, quo, rem, folded, P: tl.constexpr, Q: tl.constexpr):
        i = tl.arange(0, 8)
        x, y = tl.load(a + i), tl.load(b + i)
        tl.store(quo + i, x // y)
        tl.store(rem + i, x % y)
        tl.store(folded, P // Q)
        tl.store(folded + 1, P % Q)

    a = tensor([-11, 11, -11, 11, -1, -12, 0, -(2**31)], torch.int32)
    b = tensor([4, -4, -4, 4, 9, 4, -3, 7], torch.int32)
    quo, rem, folded = (
        filled(8, 99, torch.int32),
        filled(8, 99, torch.int32),
        filled(2, 99, torch.int32),
    )
    divide[(1,)](a, b, quo, rem, folded, P=-11, Q=4)
    same(quo, torch.div(a, b, rounding_mode="trunc"))
    same(rem, torch.fmod(a, b))
    same(folded, [-3, 1])


def test_intmath_zero_divisor_in_padding_lanes_does_not_trap():
    """Dividing by the zero padding of a masked load does not stop the process or disturb live lanes."""

    @naiad.jit
    def per_head(total, heads, out, n, N: tl.constexpr):
        i = tl.arange(0, N)
        live = i < n
        tl.store(
            out + i, tl.load(total + i, live, other=0) // tl.load(heads + i, live, other=0), live
        )

    out = filled(16, -1, torch.int32)
    per_head[(1,)](
        tensor([90, 41, 7, 600, 13], torch.int32),
        tensor([9, 2, 8, 25, 13], torch.int32),
        out,
        5,
        N=16,
    )
    same(out, [10, 20, 0, 24, 1] + [-1] * 11)


def test_nan_is_skipped_by_max_and_min_reductions():
    """tl.max and tl.min ignore NaN wherever it sits, and give NaN only for an all-NaN row."""

    @naiad.jit
    def extremes(x, hi, lo):
        r = tl.arange(0, 4)
        tile = tl.load(x + r[:, None] * 4 + r[None, :])
        tl.store(hi + r, tl.max(tile, 1))
        tl.store(lo + r, tl.min(tile, 1))

    x = tensor([[NAN, 2, -3, 1], [4, -INF, 0.5, NAN], [-6, NAN, NAN, -7], [NAN] * 4], torch.float32)
    hi, lo = filled(4, 0, torch.float32), filled(4, 0, torch.float32)
    extremes[(1,)](x, hi, lo)
    same(hi, [2, 4, -6, NAN])
    same(lo, [-3, -INF, -7, NAN])


def test_nan_negation_keeps_signed_zero_and_infinity():
    """Unary minus flips exactly the sign bit, for zeros, subnormals and infinities too."""

    @naiad.jit
    def negate(x, out):
        i = tl.arange(0, 8)
        tl.store(out + i, -tl.load(x + i))

    x = tensor([0.0, -0.0, INF, -INF, 1.5, -2.25, 1e-42, 3e38], torch.float32)
    out = filled(8, 7, torch.float32)
    negate[(1,)](x, out)
    same(out.view(torch.int32), x.view(torch.int32) ^ -(2**31))


def test_narrow_bf16_downcast_rounds_to_nearest_even():
    """float32 to bfloat16 rounds to nearest with ties to even, carrying into the exponent."""

    @naiad.jit
    def shrink(x, out):
        i = tl.arange(0, 8)
        tl.store(out + i, tl.load(x + i).to(tl.bfloat16))

    half = 2.0**-8
    x = tensor(
        [
            1 + half,
            1 + 3 * half,
            1 + half + 2.0**-20,
            -1 - 3 * half,
            2 - 2.0**-12,
            255.9,
            3.4e38,
            NAN,
        ],
        torch.float32,
    )
    out = filled(8, 0, torch.bfloat16)
    shrink[(1,)](x, out)
    same(out.float(), [1, 1 + 4 * half, 1 + 2 * half, -1 - 4 * half, 2, 256, INF, NAN])


def test_narrow_e4m3_downcast_rounds_once():
    """float32 to float8 e4m3 rounds once to nearest even, never by way of float16."""

    @naiad.jit
    def quantize(x, out):
        i = tl.arange(0, 8)
        tl.store(out + i, tl.load(x + i).to(tl.float8e4nv))

    x = tensor(
        [17.0, 19.0, 17.0 + 2.0**-14, -19.0 + 2.0**-14, 7.9, 15.8, 3 * 2.0**-10, 448.0],
        torch.float32,
    )
    out = filled(8, 0, torch.uint8).view(torch.float8_e4m3fn)
    quantize[(1,)](x, out)
    same(out.float(), [16, 20, 18, -18, 8, 16, 2.0**-8, 448])


def test_mask_load_without_other_reads_as_zero():
    """Masked-off lanes are zero when `other` is omitted, as NVIDIA kernels have come to rely on."""

    @naiad.jit
    def prefix_total(x, lengths, out, N: tl.constexpr):
        row = tl.program_id(0)
        i = tl.arange(0, N)
        tl.store(out + row, tl.sum(tl.load(x + i, mask=i < tl.load(lengths + row))))

    x = torch.arange(1, 65, dtype=torch.float32)
    lengths = [64, 3, 0, 37]
    out = filled(4, NAN, torch.float32)
    prefix_total[(4,)](x, tensor(lengths, torch.int32), out, N=64)
    same(out, [n * (n + 1) // 2 for n in lengths])


def test_loop_carried_tiles_update_simultaneously():
    """A tuple assignment in a loop reads every old value before writing, and zero trips change nothing."""

    @naiad.jit
    def rotate(out, N: tl.constexpr):
        trips = tl.program_id(0)
        i = tl.arange(0, N)
        a, b, c = i, i + 100, i * 3
        for _ in range(trips):
            a, b, c = b, c, a + b
        tl.store(out + trips * N + i, a * 10000 + c)

    out = filled((7, 8), -1, torch.int32)
    rotate[(7,)](out, N=8)
    i = np.arange(8)
    a, b, c, want = i, i + 100, i * 3, []
    for _ in range(7):
        want.append(a * 10000 + c)
        a, b, c = b, c, a + b
    same(out, np.stack(want))


def test_loop_negative_step_known_only_at_run_time():
    """range() with a negative run-time step counts down as in Python instead of being skipped."""

    @naiad.jit
    def digits(bounds, out):
        p = tl.program_id(0)
        code = 0
        for k in range(
            tl.load(bounds + 3 * p), tl.load(bounds + 3 * p + 1), tl.load(bounds + 3 * p + 2)
        ):
            code = code * 10 + k
        tl.store(out + p, code)

    out = filled(3, -1, torch.int32)
    digits[(3,)](tensor([[9, 0, -2], [2, 9, 3], [6, 3, -1]], torch.int32), out)
    same(out, [97531, 258, 654])


def test_cache_tells_int_constant_from_equal_float():
    """The constexpr values 2 and 2.0 are different programs although Python calls them equal."""

    @naiad.jit
    def scale(x, out, BY: tl.constexpr):
        tl.store(out, tl.load(x) * BY)

    x = tensor([2**24 + 1], torch.int32)
    as_float, as_int = filled(1, 0, torch.int64), filled(1, 0, torch.int64)
    scale[(1,)](x, as_float, BY=2.0)
    scale[(1,)](x, as_int, BY=2)
    same(as_float, [2**25])
    same(as_int, [2**25 + 2])


def test_cache_notices_edit_two_calls_deep(tmp_path):
    """Editing only a helper's helper gives new code for a kernel whose own text is unchanged."""
    text = (
        "@naiad.jit\ndef leaf(v):\n    return v {} 6\n"
        "@naiad.jit\ndef middle(v):\n    return leaf(v) + 1\n"
        "@naiad.jit\ndef top(p):\n    tl.store(p, middle(tl.load(p)))\n"
    )
    before, after = tensor([10], torch.int32), tensor([10], torch.int32)
    import_text(tmp_path / "old", text.format("+")).top[(1,)](before)
    import_text(tmp_path / "new", text.format("*")).top[(1,)](after)
    same(torch.cat([before, after]), [17, 61])


def test_cache_notices_a_helper_defined_again(tmp_path):
    """After a helper's name is rebound, as in a notebook, the next launch uses the new one."""
    module = import_text(
        tmp_path / "notebook",
        (
            "@naiad.jit\ndef adjust(v):\n    return v - 2\n"
            "@naiad.jit\ndef second_try(v):\n    return v * 5\n"
            "@naiad.jit\ndef run(p):\n    tl.store(p, adjust(tl.load(p)))\n"
        ),
    )
    before, after = tensor([10], torch.int32), tensor([10], torch.int32)
    module.run[(1,)](before)
    module.adjust = module.second_try
    module.run[(1,)](after)
    same(torch.cat([before, after]), [8, 50])


def test_specialize_argument_of_one_still_has_tensor_methods():
    """An integer argument supports .to() whatever its value, 1 included."""

    @naiad.jit
    def every_nth(x, out, step):
        i = tl.arange(0, 4)
        tl.store(out + i, tl.load(x + i * step.to(tl.int64)))

    x = torch.arange(50, 70, dtype=torch.int32)
    third, each = filled(4, 0, torch.int32), filled(4, 0, torch.int32)
    every_nth[(1,)](x, third, 3)
    every_nth[(1,)](x, each, 1)
    same(third, [50, 53, 56, 59])
    same(each, [50, 51, 52, 53])


def test_specialize_aligned_launch_then_misaligned_views():
    """Code built for 16-byte aligned pointers is not reused for views that start mid-vector."""

    @naiad.jit
    def double(x, out, N: tl.constexpr):
        i = tl.arange(0, N)
        tl.store(out + i, tl.load(x + i) * 2)

    x = torch.arange(1040, dtype=torch.float16)
    shifts = [(0, 0), (1, 0), (0, 3), (5, 7)]
    outs = [filled(1040, -1, torch.float16) for _ in shifts]
    for (src, dst), out in zip(shifts, outs):
        double[(1,)](x[src:], out[dst:], N=1024)
    for (src, dst), out in zip(shifts, outs):
        same(out, [-1] * dst + [2 * (src + k) for k in range(1024)] + [-1] * (16 - dst))


def test_scalar_float64_annotation_keeps_every_bit():
    """An argument annotated tl.float64 arrives without passing through float32."""

    @naiad.jit
    def put(out, value: tl.float64):
        tl.store(out, value)

    values = [0.1, 1 + 2.0**-50, 1e200]
    outs = [filled(1, 0, torch.float64) for _ in values]
    for out, value in zip(outs, values):
        put[(1,)](out, value)
    assert [out.item() for out in outs] == values


def test_bool_store_maps_any_nonzero_to_true():
    """Storing integers to a bool tensor writes byte 1 for every non-zero value, multiples of 256 too."""

    @naiad.jit
    def truthy(x, out):
        i = tl.arange(0, 8)
        tl.store(out + i, tl.load(x + i))

    out = filled(8, False, torch.bool)
    truthy[(1,)](tensor([0, 1, 2, 256, -512, 65536, -1, 0], torch.int32), out)
    same(out.view(torch.uint8), [0, 1, 1, 1, 1, 1, 1, 0])


def test_grid_with_a_zero_extent_runs_nothing():
    """A zero on any grid axis launches no program, before or after a real launch."""

    @naiad.jit
    def tally(count):
        tl.atomic_add(count, 1)

    count = filled(1, 0, torch.int32)
    for grid in [(0,), (2, 3), (0,), (4, 0), (3, 2, 0)]:
        tally[grid](count)
    same(count, [6])


def test_atomic_add_gives_colliding_lanes_distinct_tickets():
    """Live lanes adding to one address each get a different old value, and masked lanes add nothing."""

    @naiad.jit
    def take_ticket(counter, tickets, N: tl.constexpr):
        i = tl.program_id(0) * N + tl.arange(0, N)
        wants = i % 3 != 0
        tl.store(tickets + i, tl.atomic_add(counter + i * 0, 1, mask=wants), wants)

    counter, tickets = filled(1, 0, torch.int32), filled(48 * 32, -1, torch.int32)
    take_ticket[(48,)](counter, tickets, N=32)
    same(counter, [1024])
    same(tickets.sort().values, [-1] * 512 + list(range(1024)))


@naiad.jit
def _latest_nonzero(earlier, later):
    return tl.where(later != 0, later, earlier)


def test_scan_keeps_operand_order_in_both_directions():
    """A non-commutative scan sees operands in scan order, forwards and with reverse=True."""

    @naiad.jit
    def fill_gaps(x, fwd, bwd, N: tl.constexpr):
        i = tl.arange(0, N)
        v = tl.load(x + i)
        tl.store(fwd + i, tl.associative_scan(v, 0, _latest_nonzero))
        tl.store(bwd + i, tl.associative_scan(v, 0, _latest_nonzero, reverse=True))

    marks = {3: 8, 31: -2, 32: 5, 100: 9, 191: 4, 250: -7}
    fwd, bwd = filled(256, 99, torch.int32), filled(256, 99, torch.int32)
    fill_gaps[(1,)](tensor([marks.get(k, 0) for k in range(256)], torch.int32), fwd, bwd, N=256)
    same(fwd, [marks.get(max((m for m in marks if m <= k), default=-1), 0) for k in range(256)])
    same(bwd, [marks.get(min((m for m in marks if m >= k), default=-1), 0) for k in range(256)])


def test_autotune_applies_in_place_update_once():
    """The first call of a tuned in-place kernel has the effect of one launch, without restore_value."""

    @naiad.autotune(
        [naiad.Config({"N": 16}), naiad.Config({"N": 64})], key=["n"], do_bench=three_trials
    )
    @naiad.jit
    def halve(x, n, N: tl.constexpr):
        i = tl.program_id(0) * N + tl.arange(0, N)
        tl.store(x + i, tl.load(x + i, i < n) * 0.5, i < n)

    x = filled(70, 1024, torch.float32)
    halve[lambda meta: (naiad.cdiv(70, meta["N"]),)](x, 70)
    same(x, [512] * 70)


def test_alias_shift_in_place_reads_the_tile_first():
    """A tile loaded before a barrier keeps its old values when stored onto an overlapping view."""

    @naiad.jit
    def move(src, dst, N: tl.constexpr):
        i = tl.arange(0, N)
        tile = tl.load(src + i)
        tl.debug_barrier()
        tl.store(dst + i, tile)

    x = torch.arange(515, dtype=torch.int32)
    move[(1,)](x, x[3:], N=512)
    same(x, [0, 1, 2] + list(range(512)))


def test_dot_bf16_accumulates_in_float32():
    """tl.dot on bfloat16 multiplies the values and sums them in float32."""

    @naiad.jit
    def product(a, b, out):
        m, k = tl.arange(0, 16), tl.arange(0, 64)
        lhs = tl.load(a + m[:, None] * 64 + k[None, :])
        rhs = tl.load(b + k[:, None] * 16 + m[None, :])
        tl.store(out + m[:, None] * 16 + m[None, :], tl.dot(lhs, rhs))

    rng = np.random.default_rng(4)
    a, b = rng.integers(-40, 40, (16, 64)), rng.integers(-40, 40, (64, 16))
    out = filled((16, 16), 0, torch.float32)
    product[(1,)](tensor(a, torch.bfloat16), tensor(b, torch.bfloat16), out)
    same(out, a @ b)

"""What naiad promises about arithmetic, beyond what Triton documents."""

import itertools

import pytest
import torch

import naiad
import naiad.language as tl

from .checks import INF, NAN, filled, same, tensor


def test_a_python_float_keeps_its_bits_only_when_it_meets_fp64():
    @naiad.jit
    def use(doubles, singles, out, value):
        tl.static_assert(value.dtype == tl.float32)
        tl.store(out, tl.load(doubles) * value)
        tl.store(out + 1, value.to(tl.float64))
        tl.store(out + 2, tl.load(singles) * value)
        tl.store(out + 3, (value * 2).to(tl.float64))

    out = filled(4, 0, torch.float64)
    use[(1,)](tensor([3], torch.float64), tensor([1], torch.float32), out, 0.1)
    single = tensor(0.1, torch.float32).item()
    assert out.tolist() == [3 * 0.1, 0.1, single, 2 * single]


@pytest.mark.parametrize(("dtype", "large"), [(torch.float16, 2048), (torch.bfloat16, 256)])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_narrow_sum_accumulates_in_fp32_and_keeps_its_type(dtype, large, axis):
    @naiad.jit
    def total(x, out, AXIS: tl.constexpr):
        i = tl.arange(0, 64)
        tile = tl.load(x + i[:, None] * 64 + i[None, :])
        sums = tl.sum(tile, AXIS)
        tl.static_assert(sums.dtype == tile.dtype)
        tl.store(out + i, sums)

    # In the narrow type, large + 1 is large, so a 1 that meets it is lost.
    x = torch.ones(64, 64).fill_diagonal_(large)
    x[torch.eye(64, dtype=torch.bool).roll(2, axis)] = -large
    out = filled(64, 0, torch.float32)
    total[(1,)](x.to(dtype), out, axis)
    same(out, [62] * 64)


@pytest.mark.parametrize("width", [4, 64])
def test_argmax_and_argmin_skip_nan_wherever_it_is(width):
    @naiad.jit
    def places(x, highest, lowest, N: tl.constexpr):
        row = tl.load(x + tl.program_id(0) * N + tl.arange(0, N))
        tl.store(highest + tl.program_id(0), tl.argmax(row, 0))
        tl.store(lowest + tl.program_id(0), tl.argmin(row, 0))

    x = torch.randn(width, width).fill_diagonal_(NAN)
    highest, lowest = filled(width, -1, torch.int32), filled(width, -1, torch.int32)
    places[(width,)](x, highest, lowest, width)
    same(highest, x.nan_to_num(-INF).argmax(1))
    same(lowest, x.nan_to_num(INF).argmin(1))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
@pytest.mark.parametrize("source", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_casts_to_fp8_saturate_and_keep_nan(source, dtype):
    @naiad.jit
    def narrow(x, out):
        i = tl.arange(0, 8)
        tl.store(out + i, tl.load(x + i).to(out.dtype.element_ty))

    top = torch.finfo(dtype).max
    out = filled(8, 0, torch.uint8).view(dtype)
    narrow[(1,)](tensor([INF, -INF, 65000, -65000, top, NAN, 1.5, 0], source), out)
    same(out.float(), [top, -top, top, -top, top, NAN, 1.5, 0])


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32, torch.int64])
def test_undefined_integer_operations_do_not_trap_or_disturb_other_lanes(dtype):
    @naiad.jit
    def operate(a, b, out):
        i = tl.arange(0, 8)
        x, y = tl.load(a + i), tl.load(b + i)
        tl.store(out + i, x // y)
        tl.store(out + 8 + i, x % y)
        tl.store(out + 16 + i, x << y)
        tl.store(out + 24 + i, x >> y)
        # Scalars take another path than tiles.
        tl.store(out + 32, tl.load(a) // tl.load(b) + tl.load(a + 1) % tl.load(b + 1))

    smallest = torch.iinfo(dtype).min
    a = tensor([5, smallest, 1, 1, 13, -13, 7, 0], dtype)
    b = tensor([0, -1, 100, -100, 2, 2, 3, 5], dtype)
    out = filled(33, 99, dtype)
    operate[(1,)](a, b, out)
    defined = [[6, -6, 2, 0], [1, -1, 1, 0], [52, -52, 56, 0], [3, -4, 0, 0]]
    same(out[:32].view(4, 8)[:, 4:], defined)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32, torch.int64])
def test_division_truncates_for_every_pair_of_signs(dtype):
    @naiad.jit
    def divide(a, b, quotient, remainder, by_constant):
        i = tl.program_id(0) * 32 + tl.arange(0, 32)
        x, y = tl.load(a + i), tl.load(b + i)
        tl.store(quotient + i, x // y)
        tl.store(remainder + i, x % y)
        tl.store(by_constant + i, x // 4 * 10 + x % 4)

    pairs = itertools.product(range(-16, 16), [-8, -3, -1, 1, 2, 7])
    a, b = tensor(list(pairs), dtype).T.contiguous()
    results = [torch.empty_like(a) for _ in range(3)]
    divide[(6,)](a, b, *results)
    same(results[0], torch.div(a, b, rounding_mode="trunc"))
    same(results[1], torch.fmod(a, b))
    same(results[2], torch.div(a, 4, rounding_mode="trunc") * 10 + torch.fmod(a, 4))


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.int8, torch.int64, torch.bfloat16, torch.double]
)
def test_a_masked_load_without_other_is_zero_for_tiles_and_scalars(dtype):
    @naiad.jit
    def fetch(x, out, n):
        i = tl.arange(0, 32)
        tl.store(out + i, tl.load(x + i, mask=(i < n) & (i % 2 == 0)))
        tl.store(out + 32, tl.load(x, mask=n < 0))

    out = filled(33, 1, dtype)
    fetch[(1,)](filled(32, 1, dtype), out, 10)
    same(out, [1, 0] * 5 + [0] * 23)


def test_range_is_pythons_for_any_run_time_bounds():
    @naiad.jit
    def walk(bounds, out):
        p = tl.program_id(0)
        start, stop = tl.load(bounds + 3 * p), tl.load(bounds + 3 * p + 1)
        k, trips = 99, 0
        for k in range(start, stop, tl.load(bounds + 3 * p + 2)):
            trips += 1
        tl.store(out + 2 * p, trips)
        tl.store(out + 2 * p + 1, k)

    ranges = list(itertools.product([-5, 0, 6], [-6, 0, 7], [-4, -1, 1, 3]))
    # Here the index would wrap if it took one step past the end.
    ranges += [(2**31 - 5, 2**31 - 1, 3), (5 - 2**31, -(2**31), -4), (-(2**31), 2**31 - 1, 2**30)]
    out = filled((len(ranges), 2), -1, torch.int32)
    walk[(len(ranges),)](tensor(ranges, torch.int32), out)
    same(out, [[len(range(*r)), [99, *range(*r)][-1]] for r in ranges])


@pytest.mark.parametrize("dtype", [tl.uint32, tl.uint64])
@pytest.mark.parametrize("stops_early", [False, True])
def test_an_unsigned_range_takes_a_negative_step_at_run_time(dtype, stops_early):
    @naiad.jit
    def count(out, start, end, step, TYPE: tl.constexpr, STOPS: tl.constexpr):
        middle, n = tl.full((), 1 << (TYPE.primitive_bitwidth - 1), TYPE) - 4, 0
        for i in range(middle + start, middle + end, step):
            tl.static_assert(i.dtype == TYPE)
            tl.store(out + n, i - middle)
            n = n + 1
            if STOPS and n == 3:
                break

    for bounds in (9, 0, -2), (0, 9, 2), (0, 9, -2):
        out = filled(6, -1, torch.int32)
        count[(1,)](out, *bounds, dtype, stops_early)
        want = list(range(*bounds))[: 3 if stops_early else None]
        same(out, want + [-1] * (6 - len(want)))


def test_a_function_that_ends_without_its_constant_gives_zero():
    @naiad.jit
    def five_if(condition):
        if condition:
            return 5

    @naiad.jit
    def put(out):
        tl.store(out + tl.program_id(0), five_if(tl.program_id(0) == 1))

    out = filled(2, -1, torch.int32)
    put[(2,)](out)
    same(out, [0, 5])

"""The values that the language's functions give."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import naiad.language as tl
from naiad.frontend import KernelFunction
from naiad.ir import ops
from naiad.ir.errors import CompilationError, DeviceAssertionError
from naiad.ir.functions import FUNCTIONS

NAN = float("nan")
X = np.random.default_rng(0).integers(-9, 9, (4, 8)).astype(np.int32)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x.T", X.T),
        ("x[:, None, :]", X[:, None]),
        ("x[..., None]", X[..., None]),
        ("tl.expand_dims(x, (0, -1))", X[None, :, :, None]),
        ("tl.squeeze(tl.unsqueeze(x, 1), 1)", X),
        ("x.reshape(2, 4, 4).permute(2, 0, 1)", X.reshape(2, 4, 4).transpose(2, 0, 1)),
        ("x[None].broadcast_to(2, 4, 8)", np.stack([X, X])),
        ("tl.cat(x, -x, dim=1)", np.concatenate([X, -X], 1)),
        ("tl.join(x, -x)", np.stack([X, -X], -1)),
        ("x.reshape([16, 2]).split()[1]", X.ravel()[1::2]),
        ("tl.interleave(x, -x)", np.stack([X, -X], -1).reshape(4, 16)),
        ("tl.flip(x, 0)", X[::-1]),
        ("x.gather(x & 3, 0)", np.take_along_axis(X, X & 3, 0)),
        ("tl.arange(4, 8)", np.arange(4, 8)),
        ("x.sum()", X.sum()),
        ("x.sum(-1, keep_dims=True)", X.sum(-1, keepdims=True)),
        ("x.min(keep_dims=True)", X.min(keepdims=True)),
        ("x.argmax(1)", X.argmax(1)),
        ("x.argmin(0, keep_dims=True)", X.argmin(0, keepdims=True)),
        ("x.xor_sum(0)", np.bitwise_xor.reduce(X, 0)),
        ("x.reduce_or(1)", np.bitwise_or.reduce(X, 1)),
        ("x.cumsum(1, reverse=True)", X[:, ::-1].cumsum(1)[:, ::-1]),
        ("x.cumprod()", X.cumprod(0)),
        ("x.sort()", np.sort(X)),
        ("x.sort(0, descending=True)", -np.sort(-X, 0)),
        ("tl.topk(x, 2)", -np.sort(-X)[:, :2]),
        ("tl.histogram(x, 8, x != 3)", np.bincount(X[(X >= 0) & (X < 8) & (X != 3)], minlength=8)),
        ("tl.clamp(x, -2, 3)", X.clip(-2, 3)),
        ("tl.cdiv(abs(x), 4)", -(-abs(X) // 4)),
        ("max(x, 1, -x)", np.maximum(abs(X), 1)),
        ("tl.umulhi(x, 1 << 30)", X.view(np.uint32) >> 2),
        ("tl.dot(x.to(tl.int8), x.T.to(tl.int8))", X @ X.T),
        (
            "tl.dot(x.T.to(tl.bfloat16), x.to(tl.bfloat16), tl.full((8, 8), 1, tl.float32))",
            X.T @ X + 1,
        ),
    ],
)
def test_agrees_with_numpy(compute, expression, expected):
    result = compute(expression, x=X)
    assert result.shape == expected.shape
    assert_array_equal(result, expected)


@pytest.mark.parametrize(
    "name", ["exp", "exp2", "log", "log2", "sin", "cos", "sqrt", "floor", "ceil"]
)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_math(compute, name, dtype):
    x = np.linspace(0.1, 3, 8).astype(dtype)
    result = compute(f"tl.{name}(x)", x=x)
    assert result.dtype == dtype
    assert_allclose(result, getattr(np, name)(x.astype(np.float64)), rtol=2 * np.finfo(dtype).eps)


def test_softmax_and_sigmoid(compute):
    x = X.astype(np.float32)
    assert_allclose(
        compute("x.softmax(1)", x=x), np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-6
    )
    assert_allclose(compute("x.softmax()", x=x), np.exp(x) / np.exp(x).sum(0), rtol=1e-6)
    assert_allclose(compute("x.sigmoid()", x=x), 1 / (1 + np.exp(-x)), rtol=1e-6)


def test_nan_is_skipped_unless_asked_for(compute):
    x = np.float32([[NAN, 2, -3, 2], [4, NAN, 5, NAN], [NAN] * 4, [-np.inf, NAN, -np.inf, NAN]])
    assert compute("x.argmax(1)", x=x).tolist() == [1, 2, 0, 0]
    assert compute("x.argmin(1)", x=x).tolist() == [2, 0, 0, 0]
    assert_array_equal(compute("x.max(1)", x=x), [2, 5, NAN, -np.inf])
    assert_array_equal(compute("tl.maximum(x, 0)", x=x), np.fmax(x, 0))
    assert_array_equal(compute("tl.maximum(x, 0, tl.PropagateNan.ALL)", x=x), np.maximum(x, 0))


def test_narrow_floats_are_summed_in_fp32(compute):
    x = np.array([256, 1, 1, 1, 1, 1, 1, -256], ml_dtypes.bfloat16)
    assert compute("x.sum()", x=x) == 6
    assert compute("x.cumsum()", x=x)[-1] == 6


def test_standard_reductions_have_combiners_that_backends_recognise(kernel_of, build):
    kernel = kernel_of(
        "p", "x = tl.load(p + tl.arange(0, 4))\nx.sum(), x.min(), x.argmax(0), x.cumsum()"
    )
    found = build(kernel, np.zeros(4, np.float16)).body.walk()
    kinds = [op.simple_kind for op in found if isinstance(op, ops.Combining)]
    assert kinds == ["add", "min", "max", "min", "add"]


@KernelFunction
def compose(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


@KernelFunction
def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def test_a_scan_over_pairs_keeps_their_order(run):
    @KernelFunction
    def recur(x):
        i = tl.arange(0, 4)
        tl.store(x + i, tl.associative_scan((i + 1, tl.load(x + i)), 0, compose)[1])

    x = np.int32([1, 2, 3, 4])
    run(recur, x)
    assert x.tolist() == [1, 4, 15, 64]


def test_a_mapped_function_may_loop(run):
    @KernelFunction
    def count(x):
        i = tl.arange(0, 4)
        tl.store(x + i, tl.map_elementwise(collatz, tl.load(x + i)))

    x = np.int32([1, 6, 7, 27])
    run(count, x)
    assert x.tolist() == [0, 8, 16, 111]


def test_swizzle2d_walks_bands_column_by_column(compute):
    i, j = np.indices((4, 2), np.int32)
    rows, columns = (compute(f"tl.swizzle2d(i, j, 4, 2, 3)[{n}]", i=i, j=j).ravel() for n in (0, 1))
    assert list(zip(rows, columns)) == [
        (0, 0),
        (1, 0),
        (2, 0),
        (0, 1),
        (1, 1),
        (2, 1),
        (3, 0),
        (3, 1),
    ]


def test_philox_gives_the_published_answer_for_zeros(compute):
    words = [compute(f"tl.randint4x(0, 0)[{n}]") for n in range(4)]
    assert words == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_philox_of_64_bit_words_is_numpys(compute):
    expected = np.random.Philox(key=77, counter=4).random_raw(4)
    words = [compute(f"tl.philox(77, c, 0, 0, 0)[{n}]", c=np.uint64(5)) for n in range(4)]
    assert words == expected.tolist()


def test_random_floats_have_their_distributions(compute):
    uniform, normal = (compute(f"tl.{name}(3, tl.arange(0, 8192))") for name in ("rand", "randn"))
    assert_allclose([uniform.mean(), uniform.var()], [1 / 2, 1 / 12], atol=0.01)
    assert_allclose([normal.mean(), normal.var()], [0, 1], atol=0.05)
    for dtype in (np.int32, np.int64):
        ends = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
        assert all(0.9999 < u < 1 for u in compute("tl.uint_to_uniform_float(x)", x=ends))


def test_dot_scaled_decodes_and_scales(compute):
    rng = np.random.default_rng(1)
    a, b = rng.integers(0, 256, (4, 32), np.uint8), rng.integers(-3, 4, (64, 8))
    a_scale, b_scale = (
        rng.integers(125, 130, (4, 2), np.uint8),
        rng.integers(126, 129, (8, 2), np.uint8),
    )
    codes = np.stack([a & 15, a >> 4], -1).reshape(4, 64)
    magnitudes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    left = np.concatenate([magnitudes, -magnitudes])[codes] * 2.0 ** (a_scale - 127.0).repeat(32, 1)
    right = b * 2.0 ** (b_scale - 127.0).repeat(32, 1).T
    operands = {"a": a, "s": a_scale, "b": b.astype(ml_dtypes.float8_e4m3fn), "t": b_scale}
    assert_array_equal(
        compute("tl.dot_scaled(a, s, 'e2m1', b, t, 'e4m3')", **operands), left @ right
    )


def test_libdevice_has_every_function_of_the_ir_under_each_vendor():
    for name in FUNCTIONS:
        assert getattr(tl.extra.cuda.libdevice, name) is getattr(tl.extra.hip.libdevice, name)
    assert not hasattr(tl.extra.libdevice, "nonsense")


def test_libdevice_widens_arguments_to_a_signature(compute):
    cube = compute("tl.extra.libdevice.pow(x, 3.0)", x=np.float64([0.1, 2]))
    assert_allclose(cube, [0.001, 8], rtol=1e-15)
    assert compute("tl.extra.libdevice.isnan(x)", x=np.float16([1, NAN])).tolist() == [False, True]


def test_assertions_and_overflow_checks_exist_only_in_debug_builds(kernel_of, run):
    for body, message in [("assert n < 0, 'positive'", "positive"), ("n * n", "overflow")]:
        kernel = kernel_of("n", body)
        run(kernel, 70000)
        with pytest.raises(DeviceAssertionError, match=message):
            run(kernel, 70000, debug=True)
    run(kernel_of("n", "tl.device_assert(n < 0, mask=n < 5)\ntl.rand(n, n)"), 70000, debug=True)


def test_printing(kernel_of, run, capsys):
    run(kernel_of("n", "tl.static_print(f'{n} {2 + 1:02}', (n, 1))\nprint('n', n + 1)"), 4)
    assert capsys.readouterr().out == "int32 03 (int32, 1)\npid (0, 0, 0) idx () n: 5\n"
    with pytest.raises(CompilationError, match="got a second text 'is'"):
        run(kernel_of("n", "print('n', n, 'is', n)"), 4)

# mypy: ignore-errors
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from naiad.ir.errors import DeviceAssertionError

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


def any_bits(random, dtype, count):
    return np.frombuffer(random.bytes(count * np.dtype(dtype).itemsize), dtype).copy()


@pytest.mark.parametrize("length", [4096, 1001])
def test_add(triton, random, length):
    x, y, out = (random.standard_normal(length, np.float32) for _ in range(3))
    triton.run("elementwise.add", -(-length // 512), x, y, out, length, BLOCK=512)
    assert_array_equal(out, x + y)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
def test_integer_operations(triton, random, dtype):
    a, b = any_bits(random, dtype, 512), any_bits(random, dtype, 512)
    b = np.where(np.arange(512) % 2, b, b >> b.itemsize * 4) | 1
    out = np.zeros((11, 512), dtype)
    triton.run("elementwise.integer_operations", 1, a, b, out, BLOCK=512)
    expected = [a * b - a, (a - np.fmod(a, b)) // b, np.fmod(a, b), (a - np.fmod(a, 7)) // 7]
    expected += [np.fmod(a, 10), a >> (b & 7), a << (b & 7), (a & b) ^ ~b, np.minimum(a, b)]
    assert_array_equal(out, [*expected, np.abs(a), np.where(a < b, a | b, b)])


@pytest.mark.parametrize(
    ("dtype", "arch"),
    [
        (np.float16, 80),
        (BF16, 80),
        (BF16, 90),
        (np.float32, 80),
        (np.float32, 100),
        (np.float64, 80),
    ],
)
@np.errstate(all="ignore")
def test_float_operations(triton, random, dtype, arch):
    a, b = any_bits(random, dtype, 1024), any_bits(random, dtype, 1024)
    b[::2] = (a[::2] * random.standard_normal(512)).astype(dtype)
    a, b = (np.where(np.isnan(each), dtype(np.nan), each) for each in (a, b))
    out = np.zeros((8, 1024), dtype)
    triton.run("elementwise.float_operations", 1, a, b, out, BLOCK=1024, arch=arch)
    expected = [a + b, a - b, a * b, abs(a), np.fmin(a, b), np.maximum(a, b), np.where(a < b, a, b)]
    assert_array_equal(out.astype(float), np.array([*expected, a != b], float))


def cast(triton, x, dtype, rounding=None, **options):
    out = np.zeros(x.size, dtype)
    triton.run("elementwise.cast", x.size // 1024, x, out, ROUNDING=rounding, BLOCK=1024, **options)
    return out


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *[("float32", each) for each in ("float16", BF16, "float64")],
        *[(each, "float32") for each in ("float16", BF16, "float64", "int32", "uint64", "int8")],
        *[(each, "float16") for each in (E4M3, E5M2, "int16", "float64")],
        (E4M3, "float32"),
        ("int8", BF16),
        ("int64", "float64"),
        ("int8", "uint64"),
        ("int64", "int16"),
    ],
)
@np.errstate(all="ignore")
def test_casts_of_any_bits(triton, random, source, target):
    x = any_bits(random, source, 16384)
    assert_array_equal(
        cast(triton, x, target, arch=89).astype(float), x.astype(target).astype(float)
    )


@pytest.mark.parametrize("target", [E4M3, E5M2])
@pytest.mark.parametrize("source", [np.float16, np.float32])
@np.errstate(all="ignore")
def test_casts_to_fp8_saturate(triton, source, target):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(source)
    largest = float(ml_dtypes.finfo(target).max)
    expected = np.clip(x, -largest, largest).astype(target)
    assert_array_equal(cast(triton, x, target, arch=89).astype(float), expected.astype(float))


def test_finite_fp8_to_bf16(triton, random):
    """Triton's shifts and multiplies make infinities and NaN finite, so those are left out."""
    x = random.uniform(-1, 1, 1024) * 2.0 ** random.integers(-17, 15, 1024)
    assert_array_equal(cast(triton, x.astype(E5M2), BF16, arch=89), x.astype(E5M2).astype(BF16))


def test_cast_towards_zero(triton, random):
    x = random.standard_normal(4096, np.float32)
    out = cast(triton, x, BF16, "rtz", uses=["cvt.rz.bf16"])
    assert_array_equal(out.view(np.uint16), x.view(np.uint32) >> 16)


@pytest.mark.parametrize(
    "types", [("float32", "int32"), ("float64", "int64"), ("float16", "int16")]
)
def test_casts_to_integers_truncate(triton, random, types):
    x = (random.standard_normal(4096) * 999).astype(types[0])
    assert_array_equal(cast(triton, x, types[1]), np.trunc(x))


#: Each function's reference, and the range of its arguments.
LIBRARY = {
    **{name: (getattr(np, name), -1e6, 1e6) for name in ("sin", "cos", "tan", "cbrt", "rint")},
    **{name: (getattr(np, name), -20, 20) for name in ("exp", "expm1", "sinh", "tanh", "floor")},
    **{name: (getattr(np, name), 0.01, 900) for name in ("log", "log2", "log1p", "sqrt")},
    "asin": (np.arcsin, -1, 1),
    "acosh": (np.arccosh, 1, 50),
    "erf": (special.erf, -3, 3),
    "erfc": (special.erfc, -3, 8),
    "erfinv": (special.erfinv, -1, 1),
    "lgamma": (special.gammaln, 3, 90),
    "tgamma": (special.gamma, 0.1, 20),
    "cyl_bessel_i0": (special.i0, -9, 9),
    "rsqrt": (lambda x: x**-0.5, 0.01, 900),
    "pow": (np.power, 0.1, 9),
    "atan2": (np.arctan2, -9, 9),
    "hypot": (np.hypot, -9, 9),
    "fmod": (np.fmod, -900, 900),
    "copysign": (np.copysign, -9, 9),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", LIBRARY)
def test_libdevice(triton, random, name, dtype):
    reference, low, high = LIBRARY[name]
    arity = getattr(reference, "nin", 1)
    x, y, out = random.uniform(low, high, (3, 128)).astype(dtype)
    if name in ("sin", "cos", "tan"):
        x[::3] *= 1e20
    triton.run("elementwise.library", 1, x, y, out, NAME=name, ARITY=arity, BLOCK=128)
    # CUDA's functions are within 10 units in the last place, and SciPy's erfc within 30.
    units = 40 if (name, dtype) == ("erfc", "float64") else 10
    expected = reference(*np.array([x, y][:arity], float))
    assert_allclose(out, expected, rtol=units * np.finfo(dtype).eps)


def test_philox(triton):
    out = np.zeros(128, np.uint32)
    triton.run("elementwise.philox", 1, out, 1234, BLOCK=128)
    words = [np.arange(128, dtype=np.uint64), *np.zeros((3, 128), np.uint64)]
    for step in range(10):
        keys = (1234 + step * 0x9E3779B9) % 2**32, step * 0xBB67AE85 % 2**32
        low, high = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        mixed = high >> 32 ^ words[1] ^ keys[0], low >> 32 ^ words[3] ^ keys[1]
        words = [mixed[0], high % 2**32, mixed[1], low % 2**32]
    assert_array_equal(out, words[0])


def test_device_function(triton):
    out = np.zeros(10, np.int32)
    triton.run("elementwise.collatz", 10, out, uses=["call"])
    assert out.tolist() == [0, 1, 7, 2, 5, 8, 16, 3, 19, 6]


def test_pointers_from_memory(triton, random):
    sources = [random.standard_normal(64, np.float32) for _ in range(3)]
    table, out = np.array([each.ctypes.data for each in sources]), np.zeros((3, 64), np.float32)
    triton.run("elementwise.copy_through_table", 3, table, out, BLOCK=64)
    assert_array_equal(out, sources)


def test_print_and_assert(triton, capsys):
    x = np.arange(32, dtype=np.int64) - 3
    triton.run("elementwise.report", 1, x, BLOCK=32, num_warps=1, debug=True)
    lines = [f"pid (0, 0, 0) idx ({index:2}) value: {index - 3}" for index in range(32)]
    assert capsys.readouterr().out.splitlines() == lines
    with pytest.raises(DeviceAssertionError, match=r"too large\n.*tl.device_assert"):
        triton.run("elementwise.report", 1, x + 90, BLOCK=32, num_warps=1, debug=True)

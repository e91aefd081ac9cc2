# mypy: ignore-errors
"""Each matrix instruction, move between lanes, copy and conversion, as Triton uses it."""

from itertools import product

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from calibrate_sim.products import BF16, E4M3, E5M2, F16, F32, F64, exact, integers, multiply
from calibrate_sim.test_elementwise import cast

I8 = np.int8
E4M3FNUZ, E5M2FNUZ = ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz
OCP, FNUZ = {"fp8": E4M3, "bf8": E5M2}, {"fp8": E4M3FNUZ, "bf8": E5M2FNUZ}
CDNA, RDNA = ["gfx90a", "gfx942", "gfx950"], ["gfx1100", "gfx1201"]


def mfma(chips, dtype, depths, suffix, block_depth=64, other=None):
    """The instructions of 32 x 32 and of 16 x 16."""
    total = "i32" if dtype is I8 else "f32"
    return [
        (chip, dtype, other or dtype, side, block_depth, f"mfma.{total}.{side}x{side}x{k}{suffix}")
        for chip in chips
        for side, k in zip((32, 16), depths, strict=True)
    ]


def fp8_pairs(formats):
    return [(f"{a}.{b}", formats[a], formats[b]) for a, b in product(formats, repeat=2)]


MATRIX_INSTRUCTIONS = [
    *mfma(CDNA[:2], F16, (8, 16), "f16"),
    *mfma(CDNA[:2], BF16, (8, 16), "bf16.1k"),
    *mfma(CDNA, F32, (2, 4), "f32"),
    *mfma(["gfx90a"], I8, (8, 16), "i8"),
    *mfma(["gfx942"], I8, (16, 32), ".i8"),
    *mfma(["gfx942"], F32, (4, 8), ".xf32"),
    *mfma(["gfx950"], F16, (16, 32), ".f16"),
    *mfma(["gfx950"], BF16, (16, 32), ".bf16"),
    *mfma(["gfx950"], I8, (32, 64), ".i8"),
    *[(chip, F64, F64, 16, 64, "mfma.f64.16x16x4f64") for chip in CDNA],
    *[(chip, F16, F16, 0, 64, "wmma.f32.16x16x16.f16") for chip in RDNA],
    *[(chip, BF16, BF16, 0, 64, "wmma.f32.16x16x16.bf16") for chip in RDNA],
    *[(chip, I8, I8, 0, 64, "wmma.i32.16x16x16.iu8") for chip in RDNA],
]
for name, a, b in fp8_pairs(FNUZ):
    MATRIX_INSTRUCTIONS += mfma(["gfx942"], a, (16, 32), f".{name}", other=b)
for name, a, b in fp8_pairs(OCP):
    MATRIX_INSTRUCTIONS += mfma(["gfx950"], a, (16, 32), f".{name}", 32, b)
    MATRIX_INSTRUCTIONS += [
        ("gfx950", a, b, 32, 128, "mfma.scale.f32.32x32x64.f8f6f4"),
        ("gfx950", a, b, 16, 128, "mfma.scale.f32.16x16x128.f8f6f4"),
        ("gfx1201", a, b, 0, 64, f"wmma.f32.16x16x16.{name}"),
    ]


def name_of(value):
    return getattr(value, "__name__", None)


@pytest.mark.parametrize("layout", [(True, False), (False, True)], ids=["along_k", "across_k"])
@pytest.mark.parametrize(
    ("chip", "a_type", "b_type", "side", "depth", "instruction"), MATRIX_INSTRUCTIONS, ids=name_of
)
def test_each_matrix_instruction(triton, random, a_type, b_type, side, depth, instruction, layout):
    a, b = integers(random, (48, 144), a_type), integers(random, (144, 80), b_type)
    if a_type is not b_type:
        # Triton swaps the operands, to get the transpose of the result.
        instruction = instruction.removesuffix(".fp8.bf8").removesuffix(".bf8.fp8")
    out_type = {I8: np.int32, F64: F64}.get(a_type, F32)
    options = {"matrix_instr_nonkdim": side, "num_warps": 2, "calls": [instruction]}
    precision = "tf32" if "xf32" in instruction else "ieee"
    c = multiply(triton, a, b, out_type, (32, 64, depth), *layout, precision, **options)
    assert_array_equal(c, exact(a, b))


@pytest.mark.parametrize("chip", ["gfx942"])
@pytest.mark.parametrize("blocks", [(4, 64, 64), (64, 4, 64)])
@pytest.mark.parametrize(("dtype", "instruction"), [(F16, "4x4x4f16"), (F32, "4x4x1f32")])
def test_blocks_of_four(triton, random, dtype, instruction, blocks):
    a, b = integers(random, (blocks[0], 128), dtype), integers(random, (128, blocks[1]), dtype)
    c = multiply(triton, a, b, F32, blocks, num_warps=1, calls=[instruction])
    assert_array_equal(c, exact(a, b))


@pytest.mark.parametrize("chip", RDNA)
def test_accumulator_of_halves(triton, random):
    a, b = integers(random, (2, 32, 32), F16)
    assert_array_equal(multiply(triton, a, b, F16, (32, 32, 16), calls=["wmma"]), exact(a, b))


@pytest.mark.parametrize("chip", ["gfx942"])
def test_xf32_ignores_the_low_bits(triton, random):
    a, b = random.standard_normal((2, 32, 32), F32)
    c = multiply(triton, a, b, F32, (32, 32, 32), precision="tf32", calls=["xf32"])
    assert_allclose(c, exact(a, b), rtol=0, atol=0.05)
    assert np.abs(c - exact(a, b)).max() > 1e-4


@pytest.mark.parametrize("chip", ["gfx950"])
@pytest.mark.parametrize("side", [16, 32])
@pytest.mark.parametrize(
    "formats", [("e4m3", "e5m2"), ("e2m1", "e4m3"), ("e5m2", "e2m1"), ("e2m1", "e2m1")], ids=str
)
def test_scaled_product(triton, random, formats, side):
    stored, values = [], []
    for name in formats:
        dtype = {"e4m3": E4M3, "e5m2": E5M2, "e2m1": ml_dtypes.float4_e2m1fn}[name]
        numbers, powers = integers(random, (64, 256), dtype), random.integers(-2, 3, (64, 8))
        bits = numbers.view(np.uint8)
        stored.append(bits[:, ::2] | bits[:, 1::2] << 4 if name == "e2m1" else bits)
        stored.append((powers + 127).astype(np.uint8))
        values.append(numbers.astype(F64) * 2.0 ** powers.repeat(32, 1))
    c = np.zeros((64, 64), F32)
    constants = {"SIZE": 64, "K": 256, "A_FORMAT": formats[0], "B_FORMAT": formats[1]}
    options = {"matrix_instr_nonkdim": side, "calls": [f"mfma.scale.f32.{side}x"]}
    triton.run("blocks.scaled_product", 1, *stored, c, **constants, **options)
    assert_array_equal(c, values[0] @ values[1].T)


@pytest.mark.parametrize("chip", ["gfx950"])
@pytest.mark.parametrize("buffers", [False, True])
@pytest.mark.parametrize(("dtype", "read"), [(F16, "ds.read.tr16"), (I8, "ds.read.tr8")])
def test_copies_and_transposing_reads(triton, random, dtype, read, buffers):
    a, b = integers(random, (48, 208), dtype), integers(random, (208, 80), dtype)
    calls = [read, "buffer.load.async.lds" if buffers else "global.load.async.lds"]
    options = {"num_stages": 3, "buffers": buffers, "calls": calls}
    c = multiply(triton, a, b, np.int32 if dtype is I8 else F32, (64, 64, 64), **options)
    assert_array_equal(c, exact(a, b))


@pytest.mark.parametrize(
    ("chip", "blocks", "stages"), [("gfx942", (256, 128, 64), 2), ("gfx950", (256, 256, 32), 3)]
)
def test_ping_pong(triton, random, blocks, stages):
    """Half of the waves run one barrier behind the others."""
    a, b = integers(random, (blocks[0], 192), F16), integers(random, (blocks[1], 192), F16)
    c, constants = np.zeros(blocks[:2], F32), dict(zip(["BM", "BN", "BK"], blocks, strict=True))
    options = {"num_warps": 8, "num_stages": stages, "matrix_instr_nonkdim": 16}
    report = triton.run("blocks.whole_blocks", 1, a, b, c, 192, **constants, **options)
    assert_array_equal(c, exact(a, b.T))
    runs = [n.instructions for op, n in report.by_instruction.items() if "s.barrier" in op.text]
    assert runs.count(4) == 2


@pytest.mark.parametrize(
    ("chip", "shape", "axis", "calls"),
    [
        ("gfx90a", (4, 64), 1, ["i32 322", "i32 323", "i32 280", "readlane"]),
        ("gfx942", (64, 4), 0, ["ds.bpermute"]),
        ("gfx942", (16, 16), 1, ["update.dpp"]),
        ("gfx950", (16, 16), 0, ["permlane16.swap", "permlane32.swap"]),
        ("gfx1100", (4, 256), 1, ["permlanex16"]),
        ("gfx1201", (16, 16), 1, ["update.dpp"]),
    ],
)
def test_moves_between_lanes(triton, random, shape, axis, calls):
    x = random.integers(-(2**20), 2**20, shape, np.int32)
    out = np.zeros((4, shape[1 - axis]), np.int32)
    constants = {"ROWS": shape[0], "COLUMNS": shape[1], "AXIS": axis}
    triton.run("reductions.statistics", 1, x, out, **constants, calls=calls)
    assert_array_equal(out, [x.sum(axis), x.min(axis), x.max(axis), x.argmax(axis)])


FP8_CASTS = [("gfx942", FNUZ[name], name) for name in FNUZ]
FP8_CASTS += [("gfx950", OCP[name], name) for name in OCP]


@pytest.mark.parametrize("wide", [F16, F32])
@pytest.mark.parametrize(("chip", "dtype", "name"), FP8_CASTS, ids=name_of)
def test_casts_from_fp8(triton, dtype, name, wide):
    x = np.tile(np.arange(256, dtype=np.uint8), 4).view(dtype)
    out = cast(triton, x, wide, calls=[f".{name}"] if wide is F32 else [])
    assert_array_equal(out, x.astype(wide))


@pytest.mark.parametrize("wide", [F16, F32])
@pytest.mark.parametrize(("chip", "dtype", "name"), FP8_CASTS, ids=name_of)
@np.errstate(all="ignore")
def test_casts_to_fp8_saturate(triton, chip, dtype, name, wide):
    x = np.arange(2**16, dtype=np.uint16).view(F16).astype(wide)
    if chip == "gfx942":
        x[np.isinf(x)] = 0  # Triton's own tests say nothing of these in gfx942's formats.
    largest = float(ml_dtypes.finfo(dtype).max)
    out = cast(triton, x, dtype, calls=[f".{name}"] if wide is F32 else [])
    assert_array_equal(out.astype(float), np.clip(x, -largest, largest).astype(dtype).astype(float))

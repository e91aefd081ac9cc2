# mypy: ignore-errors
"""The second source of PTX that is right on hardware: nvcc, with NVIDIA's headers."""

import re
import subprocess
import tempfile
from importlib.metadata import distribution
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from naiad import sim

KERNELS = Path(__file__).parent / "kernels"
TYPES = {"F16": np.float16, "BF16": ml_dtypes.bfloat16, "F32": np.float32, "TF32": np.float32}
TYPES |= {"E4M3": ml_dtypes.float8_e4m3fn, "E5M2": ml_dtypes.float8_e5m2, "F64": np.float64}
TYPES |= {"S32": np.int32, "S8": np.int8, "U8": np.uint8}

PRODUCTS = [
    *[
        f"SM80_16x8x{k}_{t}_TN"
        for k in (8, 16)
        for t in ("F16" * 4, "F32F16F16F32", "F32BF16BF16F32")
    ],
    *[f"SM80_16x8x{k}_F32TF32TF32F32_TN" for k in (4, 8)],
    *[
        f"SM80_{shape}_S32{a}{b}S32_TN"
        for shape in ("8x8x16", "16x8x16", "16x8x32")
        for a in ("S8", "U8")
        for b in ("S8", "U8")
    ],
    *[f"SM89_16x8x32_{c}{ab}{c}_TN" for c in ("F16", "F32") for ab in ("E4M3E5M2", "E5M2E4M3")],
    "SM80_8x8x4_F64F64F64F64_TN",
    *[f"SM90_16x8x{k}_F64F64F64F64_TN" for k in (4, 8, 16)],
]
TILES = {
    "U32x1_?_N": 1,
    "U32x2_?_N": 2,
    "U32x4_?_N": 4,
    "U16x2_?_T": 1,
    "U16x4_?_T": 2,
    "U16x8_?_T": 4,
}
LOADS = {f"SM75_{name.replace('?', 'LDSM')}": tiles for name, tiles in TILES.items()}
STORES = {f"SM90_{name.replace('?', 'STSM')}": tiles for name, tiles in TILES.items()}

#: The instruction, whether it is transposed, and the layout of shared memory.
GROUP_PRODUCTS = [
    *[
        ("64x128x16_F32F16F16", major, layout)
        for major in ("K", "MN")
        for layout in ("INTER", "SW32", "SW64", "SW128")
    ],
    ("64x8x16_F16F16F16", "MN", "INTER"),
    ("64x16x8_F32TF32TF32", "", "INTER"),
    ("64x32x32_S32U8U8", "", "SW64"),
    ("64x8x32_S32S8U8", "", "INTER"),
]


def nvcc(source, arch):
    program = distribution("nvidia-cuda-nvcc").locate_file("nvidia/cu13/bin/nvcc")
    headers = distribution("nvidia-cutlass").locate_file("cutlass_library/source/include")
    flags = ["-ptx", f"-arch={arch}", "-std=c++17", "-lineinfo", "-w", "-DNDEBUG", f"-I{headers}"]
    with tempfile.TemporaryDirectory() as folder:
        ptx = Path(folder, "out.ptx")
        subprocess.run([program, *flags, "--expt-relaxed-constexpr", source, "-o", ptx], check=True)
        return sim.load_ptx(ptx.read_text())


@pytest.fixture(scope="module")
def fragments(tmp_path_factory):
    lines = [f'#include "{KERNELS / "fragments.cu"}"']
    for macro, names in [("PRODUCT", PRODUCTS), ("LOAD", LOADS), ("STORE", STORES)]:
        lines += [f"{macro}({name})" for name in names]
    source = tmp_path_factory.mktemp("fragments") / "all.cu"
    source.write_text("\n".join(lines))
    return nvcc(source, "sm_90a")


@pytest.fixture(scope="module")
def warp_groups(tmp_path_factory):
    lines = [f'#include "{KERNELS / "warp_groups.cu"}"']
    for name, major, layout in GROUP_PRODUCTS:
        op = f"MMA_{name}_SS" + (f"<Major::{major}, Major::{major}>" if major else "_TN")
        op += "<>" * ("TF32" in name)
        atom, columns = f"Layout_{major or 'K'}_{layout}_Atom", name.split("x")[1]
        lines.append(f"PRODUCT(run_{name}_{major}_{layout}, {atom}, {columns}, {op})")
    source = tmp_path_factory.mktemp("warp_groups") / "all.cu"
    source.write_text("\n".join(lines))
    return nvcc(source, "sm_90a")


@pytest.fixture(scope="module")
def threads():
    return {arch: nvcc(KERNELS / "threads.cu", arch) for arch in ("sm_80", "sm_90")}


@pytest.fixture(params=["sm_80", "sm_90"])
def kernels(threads, request):
    return threads[request.param].kernels


@pytest.mark.parametrize("name", PRODUCTS)
def test_every_mma_shape(fragments, random, name):
    _, shape, types, _ = name.split("_")
    m, n, k = map(int, shape.split("x"))
    d_type, *source_types = (TYPES[each] for each in re.findall(r"E\dM\d|[A-Z]+\d+", types))
    a, b, c = (
        random.integers(-7, 8, size).astype(np.int8).astype(dtype)
        for size, dtype in zip([(k, m), (k, n), (n, m)], source_types)
    )
    d = np.zeros((n, m), np.uint64)
    words = [each.view(f"u{each.itemsize}").astype(np.uint64) for each in (a, b, c)]
    fragments.kernel(f"run_{name}").run(1, 32, *words, d)
    expected = b.astype(float).T @ a.astype(float) + c
    assert_array_equal(d.astype(f"u{c.itemsize}").view(d_type), expected)


@pytest.mark.parametrize(("name", "major", "layout"), GROUP_PRODUCTS)
def test_every_wgmma_layout(warp_groups, random, name, major, layout):
    columns = int(name.split("x")[1])
    c_type, *types = (TYPES[each] for each in re.findall(r"[A-Z]+\d+", name))
    a, b = (
        random.integers(-4, 5, (rows, 64)).astype(np.int8).astype(dtype)
        for rows, dtype in zip((64, columns), types)
    )
    c = np.zeros((64, columns), c_type)
    warp_groups.kernel(f"run_{name}_{major}_{layout}").run(1, 128, a, b, c)
    assert_array_equal(c, a.astype(float) @ b.astype(float).T)


@pytest.mark.parametrize(("name", "tiles"), [*LOADS.items(), *STORES.items()])
def test_every_matrix_move(fragments, name, tiles):
    given, out = np.arange(1, 257, dtype=np.uint16), np.zeros(64 * tiles, np.uint16)
    fragments.kernel(f"run_{name}").run(1, 32, given, out)
    assert_array_equal(out, given[: out.size])


def test_radix_sort(kernels, random):
    keys = random.integers(0, 2**32, 512, np.uint32)
    expected = np.sort(keys)
    kernels["radix_sort"].run(1, 128, keys)
    assert_array_equal(keys, expected)


def test_block_scan(kernels, random):
    values = random.integers(0, 2**50, 96)
    expected = values.cumsum()
    kernels["block_scan"].run(1, 96, values)
    assert_array_equal(values, expected)


def test_subgroups(kernels, random):
    x, out = random.integers(0, 9, 64, np.int32), np.zeros((64, 6), np.int32)
    kernels["subgroups"].run(1, 64, x, out)
    eights, thread = x.reshape(8, 8), np.arange(64)
    alike = (x == x[:, None]) & (thread // 32 == thread[:, None] // 32)
    expected = [eights.max(1).repeat(8), eights.cumsum(1).ravel()]
    expected += [eights[:, [3, 4, 5, 6, 7, 5, 6, 7]].ravel(), np.full(64, (x > 5).sum())]
    assert_array_equal(out.T, [*expected, alike.sum(1), alike @ thread])


def test_lock_in_each_lane(kernels):
    total = np.zeros(1, np.int32)
    kernels["lock_in_each_lane"].run(1, 96, total)
    assert total == sum(range(96))


def test_divergent_calls(kernels):
    out = np.zeros(10, np.int32)
    kernels["collatz"].run(1, 10, out)
    assert out.tolist() == [0, 1, 7, 2, 5, 8, 16, 3, 19, 6]


def test_double_buffer(kernels, random):
    x, out = random.integers(0, 99, (5, 64)).astype(np.float32), np.zeros(64, np.float32)
    kernels["double_buffer"].run(1, 64, x, out, 5)
    assert_array_equal(out, x.sum(0)[::-1])


def test_wide_integers(kernels, random):
    x, y = random.integers(0, 2**64, (2, 32, 2), np.uint64)

    def whole(words):
        return np.array([int(low) | int(high) << 64 for low, high in words], object)

    a, b = whole(x), whole(y)
    kernels["wide_integers"].run(1, 32, x, y)
    assert_array_equal([whole(x), whole(y)], [(a * b - a) % 2**128, (a // (b >> 40) + b) % 2**128])


def test_instructions_agree_with_their_emulation(threads, random):
    x = random.integers(0, 2**32, 65536, np.uint32)
    emulated, native = np.zeros((2, x.size, 12), np.uint32)
    threads["sm_80"].kernel("emulated_on_sm_80").run(512, 128, x, emulated)
    threads["sm_90"].kernel("emulated_on_sm_80").run(512, 128, x, native)
    assert native.any(0).all()
    assert_array_equal(native, emulated)

"""What only NVIDIA's backend has: assembled by `ptxas`, and run on the simulator."""

import inspect
import re

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs, sim
from naiad.errors import DeviceAssertionError, NaiadError
from naiad.language.extra import cuda, libdevice

from .kernels import CAPABILITIES, compile_for, scale_and_shift


@pytest.fixture(autouse=True)
def simulated():
    knobs.runtime.simulate = "sm_80"


def instructions(kernel, *prefixes):
    """The modifiers of each instruction in the PTX that has one of these opcodes."""
    opcodes = re.findall(r"\b[a-z]+(?:\.[\w:]+)+", kernel.asm["ptx"])
    parts = [opcode.split(".") for opcode in opcodes]
    return [set(rest) for first, *rest in parts if first in prefixes and "param" not in rest]


LIBRARY = """
declare float @__nv_cbrtf(float)
define float @root_plus(float %x, i32 %n) {{
  %root = call float @__nv_cbrtf(float %x)
  %scaled = mul i32 %n, {factor}
  %offset = sitofp i32 %scaled to float
  %sum = fadd float %root, %offset
  ret float %sum
}}
"""


@naiad.jit
def call_library(x, SYMBOL: tl.constexpr, PATH: tl.constexpr):
    i = tl.arange(0, 4)
    y = tl.core.extern_elementwise(
        "mine", PATH, [tl.load(x + i), i], {(tl.float32, tl.int32): (SYMBOL, tl.float32)}, True
    )
    tl.store(x + i, y)


def test_a_users_library_can_call_libdevice_and_an_edit_to_it_counts(tmp_path):
    path = tmp_path / "mine.ll"
    for factor in (10, 100):
        path.write_text(LIBRARY.format(factor=factor))
        x = np.array([1, 8, 27, -64], np.float32)
        kernel = naiad.jit(call_library.fn)
        kernel[(1,)](x, "root_plus", "", extern_libs={"mine": path})
        np.testing.assert_allclose(x, [1, 2 + factor, 3 + 2 * factor, 3 * factor - 4], rtol=1e-6)


def test_a_call_can_name_its_own_library(tmp_path):
    path = tmp_path / "mine.ll"
    path.write_text(LIBRARY.format(factor=1))
    x = np.zeros(4, np.float32)
    call_library[(1,)](x, "root_plus", str(path))
    assert x.tolist() == [0, 1, 2, 3]


def test_a_function_that_no_library_defines_is_named():
    with pytest.raises(NaiadError, match=r"(?s)no_such_function.*extern_libs"):
        call_library[(1,)](np.zeros(4, np.float32), "no_such_function", "")


@pytest.mark.parametrize("size", [1, 32, 1024])
def test_inline_assembly_with_two_results(size):
    @naiad.jit
    def split(x, high, low, N: tl.constexpr):
        i = tl.arange(0, N)
        text: tl.constexpr = """{
            .reg .b32 t;
            mov.b32 t, $2;
            shr.u32 $0, t, 16;
            and.b32 $1, t, 65535;
        }"""
        a, b = tl.inline_asm_elementwise(
            text, "=r,=r,r", [tl.load(x + i)], (tl.int32,) * 2, True, 1
        )
        tl.store(high + i, a)
        tl.store(low + i, b)

    x, high, low = np.random.default_rng(0).integers(0, 2**31, (3, size), np.int32)
    split[(1,)](x, high, low, size)
    assert (high.tolist(), low.tolist()) == ((x >> 16).tolist(), (x & 65535).tolist())


@pytest.mark.parametrize("size", [4, 128, 2048])
def test_inline_assembly_packs_narrow_elements_into_registers(size):
    @naiad.jit
    def halve(x, y, N: tl.constexpr):
        i = tl.arange(0, N)
        text: tl.constexpr = "{ .reg .b32 t; and.b32 t, $1, 0xfefefefe; shr.u32 $0, t, 1; }"
        tl.store(
            y + i, tl.inline_asm_elementwise(text, "=r,r", [tl.load(x + i)], tl.uint8, True, 4)
        )

    x, y = np.random.default_rng(0).integers(0, 256, (2, size), np.uint8)
    halve[(1,)](x, y, size)
    assert y.tolist() == (x // 2).tolist()


def test_only_impure_assembly_survives_without_a_use():
    @naiad.jit
    def unused(x, PURE: tl.constexpr):
        tl.inline_asm_elementwise("mov.u32 $0, %clock;", "=r", [], tl.int32, PURE, 1)

    for pure in (True, False):
        assert ("%clock" in compile_for(unused, constants={"PURE": pure}).asm["ptx"]) != pure


@pytest.mark.parametrize("capability", [80, 90])
def test_the_extras_of_cuda(capability):
    @naiad.jit
    def extras(out):
        cuda.gdc_wait()
        tl.store(out, cuda.num_threads() + cuda.num_warps())
        tl.store(out + 1, cuda.smid() + cuda.globaltimer())
        cuda.gdc_launch_dependents()

    knobs.runtime.simulate = f"sm_{capability}"
    out = np.zeros(2, np.int64)
    kernel = extras[(1,)](out, num_warps=2, launch_pdl=True)
    assert out[0] == 66
    assert ("griddepcontrol.wait" in kernel.asm["ptx"]) == (capability == 90)


@naiad.jit
def hinted(
    x,
    y,
    length,
    LOAD: tl.constexpr,
    STORE: tl.constexpr,
    EVICT: tl.constexpr,
    VOLATILE: tl.constexpr,
):
    i = tl.arange(0, 512)
    exists = i < length
    value = tl.load(x + i, exists, cache_modifier=LOAD, eviction_policy=EVICT, volatile=VOLATILE)
    tl.store(y + i, value, exists, cache_modifier=STORE, eviction_policy=EVICT)


def copy_with(load="", store="", evict="", volatile=False):
    x, y = np.arange(512, dtype=np.int32), np.zeros(512, np.int32)
    kernel = hinted[(1,)](x, y, 496, load, store, evict, volatile)
    assert y.tolist() == [*range(496), *[0] * 16]
    return kernel


@pytest.mark.parametrize(
    ("load", "store"), [("ca", "wb"), ("cg", "cg"), ("cv", "cs"), ("cg", "wt")]
)
def test_cache_modifiers(load, store):
    kernel = copy_with(f".{load}", f".{store}")
    assert {load in each for each in instructions(kernel, "ld")} == {True}
    assert {store in each for each in instructions(kernel, "st")} == {True}


@pytest.mark.parametrize("policy", ["evict_first", "evict_last"])
def test_eviction_policies(policy):
    kernel = copy_with(evict=policy)
    assert {f"L1::{policy}" in each for each in instructions(kernel, "ld", "st")} == {True}


@pytest.mark.parametrize("load", ["", ".cg"])
@pytest.mark.parametrize("evict", ["", "evict_last"])
def test_a_volatile_load_stays_volatile_beside_hints_that_ptx_cannot_combine(load, evict):
    kernel = copy_with(load, load, evict, volatile=True)
    assert {"volatile" in each for each in instructions(kernel, "ld")} == {True}


def test_a_cache_modifier_beside_an_eviction_policy():
    assert all("cg" in each for each in instructions(copy_with(".cg", ".cg", "evict_first"), "ld"))


@pytest.mark.parametrize(
    ("order", "scope"),
    [("relaxed", "cta"), ("acquire", "gpu"), ("release", "sys"), ("acq_rel", "gpu")],
)
def test_atomics_keep_their_order_and_scope(order, scope):
    @naiad.jit
    def update(counts, sums, old, ORDER: tl.constexpr, SCOPE: tl.constexpr):
        i = tl.arange(0, 128)
        tl.store(old + i, tl.atomic_max(counts + i, i, sem=ORDER, scope=SCOPE))
        tl.atomic_add(sums + i, 1.5, sem=ORDER, scope=SCOPE)
        tl.store(old + 128, tl.atomic_cas(counts + 128, 5, 6, sem=ORDER, scope=SCOPE))

    counts, old = np.full(129, 5, np.int32), np.zeros(129, np.int32)
    sums = np.ones(128, np.float32)
    kernel = update[(1,)](counts, sums, old, order, scope)
    assert counts.tolist() == [*np.maximum(np.arange(128), 5), 6]
    assert (set(old), set(sums)) == ({5}, {2.5})
    atomics = instructions(kernel, "atom", "red")
    assert len(atomics) == 3
    assert all({order, scope} <= each for each in atomics)


@pytest.mark.parametrize("capability", CAPABILITIES)
def test_narrow_float_atomics_and_casts_on_every_chip(capability):
    @naiad.jit
    def narrow(x, halves, brains, out):
        i = tl.arange(0, 256)
        value = tl.load(x + i)
        tl.atomic_add(halves + i, value.to(tl.float16))
        tl.atomic_add(brains.to(tl.pointer_type(tl.bfloat16)) + i, value.to(tl.bfloat16))
        brain = value.to(tl.bfloat16) * value.to(tl.float8e5).to(tl.bfloat16)
        tl.store(out + i, brain.to(tl.float32) + value.to(tl.float8e4nv).to(tl.float32))

    knobs.runtime.simulate = f"sm_{capability}"
    x, out = np.arange(256, dtype=np.float32) % 8, np.zeros(256, np.float32)
    halves, brains = np.ones(256, np.float16), np.zeros(256, np.uint16)
    narrow[(1,)](x, halves, brains, out)
    assert halves.tolist() == (x + 1).tolist()
    assert brains.tolist() == (x.view(np.uint32) >> 16).tolist()
    assert out.tolist() == (x * x + x).tolist()


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64, np.float16, np.float64, np.bool_])
@pytest.mark.parametrize("hex", [False, True])
def test_device_print_gives_each_element_once(dtype, hex, capfd):
    @naiad.jit
    def show(x, HEX: tl.constexpr):
        tile = tl.load(x + tl.arange(0, 2)[:, None] * 4 + tl.arange(0, 4)[None, :])
        tl.device_print('100%s "é"', tile, hex=HEX)
        tl.device_print("scalar", tl.load(x), hex=HEX)
        tl.device_print("nothing")

    def spell(value):
        if hex:
            return f"0x{value.tobytes()[::-1].hex()}"
        return f"{value:f}" if value.dtype.kind == "f" else str(int(value))

    x = (np.arange(8) - 3).astype(dtype)
    show[1, 2](x, hex)
    lines = [f'idx ({i // 4}, {i % 4}) 100%s "é": {spell(x[i])}' for i in range(8)]
    lines += [f"idx () scalar: {spell(x[0])}", "nothing"]
    expected = [f"pid (0, {program}, 0) {line}" for program in range(2) for line in lines]
    assert sorted(capfd.readouterr().out.splitlines()) == sorted(expected)


@naiad.jit
def positive(x, length):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.device_assert(tl.load(x + i) > 0, "not above 0%", mask=i < length)


def test_device_assert_names_its_line_and_respects_its_mask():
    x = np.ones(512, np.int32)
    x[300] = 0
    assert "assert" not in positive[(2,)](x, 512).asm["ptx"]
    positive[(2,)](x, 300, debug=True)
    line = inspect.getsourcelines(positive.fn)[1] + 3
    with pytest.raises(DeviceAssertionError, match=rf"(?s)test_kernels\.py:{line}.*not above 0%"):
        positive[(2,)](x, 301, debug=True)


def test_counts_land_on_the_lines_that_call_helpers_and_libraries():
    @naiad.jit
    def caller(x, y):
        scale_and_shift(x)
        tl.store(y, libdevice.erf(tl.load(y)))
        tl.store(y, tl.rand(7, tl.program_id(0)))

    with sim.record() as reports:
        caller[(1,)](np.zeros(512, np.float32), np.zeros(1, np.float32))
    counts, first = reports[0].by_line, inspect.getsourcelines(caller.fn)[1]
    assert counts[__file__, first + 2].global_sectors == 2 * 512 * 4 // 32
    assert counts[__file__, first + 3].instructions > 4 * 15
    assert counts[__file__, first + 4].instructions > 4 * 30

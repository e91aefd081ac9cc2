"""Kernels whose size would keep LLVM or `ptxas` busy for minutes, were their code not reshaped."""

import re

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.amd.isa import Amd
from naiad.errors import CompilationError
from naiad.gpu import shaping
from naiad.gpu.emitter import cost_of
from naiad.gpu.lowering import checks
from naiad.gpu.shaping.listing import Instruction
from naiad.llvm import guards, slow_passes
from naiad.nvidia.isa import Nvidia

from .backends import SIMULATED, afresh
from .kernels import random_case


def launch(arch, kernel, *arguments, assemble=False, **options):
    with afresh(assemble=assemble), knobs.nvidia.scope():
        knobs.runtime.simulate, knobs.nvidia.disable_ptxas_opt = arch, True
        return kernel[(1,)](*arguments, **options)


def longest_block(kernel):
    return max(map(cost_of, re.sub(r".*@llvm.fake.use.*\n", "", kernel.asm["llir"]).split(":\n")))


@pytest.mark.parametrize("name", ["sm_80x4", "gfx942x4", "gfx1201x8"])
@pytest.mark.parametrize(("most_live", "sign"), [(6, "%lot = alloca"), (9999, "@llvm.fake.use")])
def test_reshaping_changes_no_result(monkeypatch, name, most_live, sign):
    texts, reshape = [], shaping.reshape

    def spy(thread):
        reshape(thread)
        texts.append("\n".join([*thread.e.prologue, *thread.e.lines]))

    for setting, value in {"PART": 12, "PARKED_PART": 6, "MOST_LIVE": most_live}.items():
        monkeypatch.setattr(shaping, setting, value)
    for isa in (Amd, Nvidia):
        monkeypatch.setattr(isa, "longest_block", 0)
    monkeypatch.setattr("naiad.gpu.lowering.reshape", spy)
    for seed in (2, 3):
        random_case(seed).check(lambda *given: SIMULATED[name](*given, thorough=False))
    assert any(sign in text for text in texts)


@naiad.jit
def clamp_often(x):
    cells = x + tl.arange(0, 2048)
    values = tl.load(cells)
    for step in tl.static_range(9):
        values = tl.minimum(values * values, step + 9) - values
    tl.store(cells, values)


@pytest.mark.parametrize("arch", ["gfx1100", "gfx1201"])
def test_a_long_block_is_cut_and_its_temporaries_are_not_spilled(arch):
    x = np.arange(2048, dtype=np.float32) % 5
    expected = x.copy()
    for step in range(9):
        expected = np.minimum(expected * expected, step + 9) - expected
    kernel = launch(arch, clamp_often, x, assemble=True, num_warps=1)
    np.testing.assert_array_equal(x, expected)
    assert longest_block(kernel) <= 2 * shaping.PART and kernel.metadata.n_spills == 0
    # LLVM has neither joined the parts again, nor moved their work to the last one.
    parts = re.split(r"(?m)^\.LBB", kernel.asm["amdgcn"])
    assert max(part.count("\n\tv_") for part in parts) <= 2 * shaping.PART


@naiad.jit
def sum_rows(x, out, rows, WIDTH: tl.constexpr):
    columns, total = tl.arange(0, WIDTH), tl.zeros((WIDTH,), tl.int32)
    for row in range(rows):
        total += tl.load(x + row * WIDTH + columns)
    tl.store(out + columns, total)


@pytest.mark.parametrize(("arch", "lanes"), [("sm_80", 32), ("gfx942", 64)])
def test_a_loop_carries_more_values_than_registers_hold(monkeypatch, arch, lanes):
    monkeypatch.setattr(shaping, "MOST_LIVE", 100)
    x = np.arange(3 * 128 * lanes, dtype=np.int32).reshape(3, -1)
    out = np.zeros_like(x[0])
    kernel = launch(arch, sum_rows, x, out, 3, out.size, num_warps=1)
    np.testing.assert_array_equal(out, x.sum(0))
    assert kernel.asm["llir"].count(" = phi ") < 10
    assert longest_block(kernel) <= 2 * shaping.PART


@naiad.jit
def fill(out, SIZE: tl.constexpr):
    tl.store(out + tl.arange(0, SIZE), 7)


@pytest.mark.parametrize("arch", ["sm_90", "gfx1201"])
def test_a_thread_may_hold_any_share_of_a_tile(arch):
    out = np.zeros(4096 * 32, np.int8)
    launch(arch, fill, out, out.size, num_warps=1)
    assert (out == 7).all()


@pytest.mark.parametrize(("period", "place"), [(100, "tl.minimum"), (10**6, "def clamp_often")])
def test_code_past_the_limit_is_refused_as_soon_as_it_is_measured(monkeypatch, period, place):
    monkeypatch.setattr(checks, "MAX_INSTRUCTIONS", 1000)
    monkeypatch.setattr("naiad.gpu.lowering.thread._MEASURING_PERIOD", period)
    with pytest.raises(CompilationError, match=f"(?s)more than 1,000 instructions.*{place}"):
        launch("sm_80", clamp_often, np.zeros(2048, np.float32), num_warps=1)


@naiad.jit
def horner(out, step, LINKS: tl.constexpr):
    values = tl.load(out + tl.arange(0, 32))
    for _ in tl.static_range(LINKS):
        values = values * 3 + step
    tl.store(out + tl.arange(0, 32), values)


@pytest.mark.parametrize("arch", ["sm_80", "gfx942"])
@pytest.mark.parametrize(("links", "is_slow"), [(4, False), (400, True)])
def test_a_chain_of_sums_avoids_llvms_cubic_passes(monkeypatch, arch, links, is_slow):
    children, call = [], guards.call_in_child
    monkeypatch.setattr(guards, "call_in_child", lambda *job: children.append(job) or call(*job))
    out = np.arange(32, dtype=np.int32)
    expected = out.copy()
    for _ in range(links):
        expected = expected * 3 + 5
    kernel = launch(arch, horner, out, 5, links, num_warps=1)
    np.testing.assert_array_equal(out, expected)
    assert slow_passes.would_be_slow(kernel.asm["llir"]) == bool(children) == is_slow


def test_a_chain_of_gathers_avoids_them_too():
    @naiad.jit
    def follow(table, out):
        at = tl.arange(0, 64)
        for step in tl.static_range(60):
            at = tl.load(table + at + step % 2)
        tl.store(out + tl.arange(0, 64), at)

    table, out = np.random.default_rng(0).integers(0, 64, 65, np.int32), np.zeros(64, np.int32)
    kernel, expected = launch("gfx942", follow, table, out, num_warps=1), np.arange(64)
    for step in range(60):
        expected = table[expected + step % 2]
    np.testing.assert_array_equal(out, expected)
    assert slow_passes.would_be_slow(kernel.asm["llir"])


@naiad.jit
def corner(x, out):
    tile = tl.load(x + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64))
    tl.store(out, tile.reshape(4096)[4001] + tile.reshape(4096)[6])


def test_a_slice_reads_only_its_own_elements():
    x, out = np.arange(4096, dtype=np.int32), np.zeros(1, np.int32)
    kernel = launch("sm_80", corner, x, out)
    assert out[0] == 4007 and kernel.asm["ptx"].count("ld.shared") == 2


@naiad.jit
def order(x, SIZE: tl.constexpr):
    cells = x + tl.arange(0, SIZE)
    tl.store(cells, tl.sort(tl.load(cells)))


def test_a_tile_larger_than_the_scratch_memory_is_sorted_in_parts(monkeypatch):
    monkeypatch.setattr("naiad.gpu.passes.placing.conversions._SCRATCH_BYTES", 1024)
    x = np.random.default_rng(0).permutation(1024).astype(np.int32)
    kernel = launch("gfx942", order, x, x.size)
    np.testing.assert_array_equal(x, np.arange(1024))
    assert kernel.metadata.shared <= 2048


def test_the_names_in_a_users_assembly_stay_text():
    text = '  %v9 = call i32 asm "add.u32 $0, $1, %v1;", "=r,r"(i32 %v1)'
    instruction = Instruction.of(text)
    assert instruction.operands == ("%v1",)
    assert instruction.renamed({"%v1": "%v2"}).text == text.replace("(i32 %v1)", "(i32 %v2)")


@naiad.jit
def square(x, out):
    cells = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    tile = tl.load(x + cells)
    tl.store(out + cells, tl.dot(tile, tile))


@pytest.mark.parametrize(("most_live", "is_parked"), [(768, False), (16, True)])
def test_a_kernel_that_must_be_parked_has_no_asynchronous_products(
    monkeypatch, most_live, is_parked
):
    for module in ("shaping", "passes"):
        monkeypatch.setattr(f"naiad.gpu.{module}.MOST_LIVE", most_live)
    monkeypatch.setattr(shaping, "PART", 20)
    x, out = np.arange(4096).reshape(64, 64) % 5, np.zeros((64, 64), np.float32)
    ptx = launch("sm_90", naiad.jit(square.fn), x.astype(np.float16), out).asm["ptx"]
    np.testing.assert_array_equal(out, x @ x)
    assert ("wgmma" not in ptx) == ("ld.local" in ptx) == is_parked


@naiad.jit
def sum_squares(x, out, COUNT: tl.constexpr):
    cells = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for number in tl.static_range(COUNT):
        tile = tl.load(x + number * 4096 + cells)
        total = tl.dot(tile, tile, total)
    tl.store(out + cells, total)


def test_a_long_chain_of_asynchronous_products_reuses_its_buffers():
    x = np.random.default_rng(0).integers(-2, 3, (20, 64, 64))
    out = np.zeros((64, 64), np.float32)
    kernel = launch("sm_90", sum_squares, x.astype(np.float16), out, len(x))
    np.testing.assert_array_equal(out, (x @ x).sum(0))
    assert "wgmma" in kernel.asm["ptx"] and kernel.metadata.shared <= 64 << 10
    assert max(block.count("commit_group") for block in kernel.asm["llir"].split(":\n")) <= 16

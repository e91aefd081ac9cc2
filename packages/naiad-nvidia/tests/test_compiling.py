"""Stages, options and resources. None of it needs a GPU."""

import inspect
import re
import runpy
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.backends import BackendError
from naiad.errors import NaiadError
from naiad.ir.errors import OutOfBoundsWarning
from naiad.language.extra import libdevice
from naiad.nvidia.architectures import ARCHITECTURES
from naiad.nvidia.disassembly import resource_usage, sass_with_lines
from naiad.runtime.errors import OutOfResources

from .kernels import compile_for, compile_product, scale_and_shift


@pytest.mark.parametrize("capability", ARCHITECTURES)
def test_every_architecture_has_every_stage_and_uses_tensor_cores(capability):
    kernel = compile_product(capability)
    assert list(kernel.asm) == ["ttir", "ttgir", "llir", "ptx", "cubin", "sass"]
    name = ARCHITECTURES[capability].name
    assert f".target {name}\n" in kernel.asm["ptx"]
    assert f"code for {name}\n" in kernel.asm["sass"]
    assert ("HGMMA" if capability == 90 else "HMMA") in kernel.asm["sass"]
    assert kernel.n_regs == resource_usage(kernel.asm["cubin"])["REG"]
    assert kernel.n_spills == 0
    assert kernel.metadata.shared >= 2 * 64 * 64 * 2


@pytest.mark.parametrize("arch", [75, 0, "gfx942", "sm_95"])
def test_an_unknown_architecture_lists_the_known_ones(arch):
    with pytest.raises(BackendError, match=rf"{arch}.*sm_80, sm_86"):
        compile_for(scale_and_shift, arch)


@pytest.mark.parametrize("spelling", ["sm90", "sm_90", "sm_90a", "90"])
def test_the_architecture_can_be_overridden(spelling):
    knobs.runtime.override_arch = spelling
    assert compile_for(scale_and_shift).metadata.target.arch == 90


def test_too_much_shared_memory_depends_on_the_chip():
    assert compile_product(90, side=128, num_stages=6).metadata.shared > 99 << 10
    with pytest.raises(OutOfResources, match="shared memory") as caught:
        compile_product(86, side=128, num_stages=6)
    assert caught.value.limit == 99 << 10


def test_too_many_warps():
    assert ".reqntid 1024" in compile_for(scale_and_shift, num_warps=32).asm["ptx"]
    with pytest.raises(OutOfResources, match="threads"):
        compile_for(scale_and_shift, num_warps=64)


def test_maxnreg_bounds_the_registers_and_spills_are_counted():
    assert compile_product().n_regs > 40
    kernel = compile_product(maxnreg=40)
    assert kernel.n_regs <= 40
    assert 4 * kernel.n_spills >= resource_usage(kernel.asm["cubin"])["STACK"] > 0


@pytest.mark.parametrize(
    "option",
    [
        {"maxnreg": 0},
        {"maxnreg": 1000},
        {"num_stages": -1},
        {"ptx_version": 70},
        {"ptx_version": 99},
    ],
    ids=str,
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        compile_for(scale_and_shift, **option)


def test_the_version_of_ptx_can_be_chosen_but_must_know_the_chip():
    assert ".version 8.2" in compile_for(scale_and_shift, ptx_version=82).asm["ptx"]
    with pytest.raises(ValueError, match="ptx_version"):
        compile_for(scale_and_shift, 120, ptx_version=82)


@pytest.mark.parametrize("fuse", [True, False])
def test_fusion_reaches_the_machine_code(fuse):
    assert ("FFMA" in compile_for(scale_and_shift, enable_fp_fusion=fuse).asm["sass"]) == fuse


def test_machine_code_names_its_source_lines_unless_that_is_disabled():
    store = inspect.getsourcelines(scale_and_shift.fn)[1] + 3
    listing = sass_with_lines(compile_for(scale_and_shift).asm["cubin"])
    places = re.findall(r'File "(.*)", line (\d+)', listing.partition("STG")[0])
    assert places[-1] == (inspect.getfile(scale_and_shift.fn), str(store))
    knobs.compilation.disable_line_info = True
    assert "File" not in sass_with_lines(compile_for(scale_and_shift).asm["cubin"])


def test_the_simulator_and_the_machine_code_know_the_inlined_calls(tmp_path):
    source = """
        def größe(p): return tl.load(p - 1) + 1
        def both(p): return größe(p + 1) * größe(p)
        def kernel(p): tl.store(p, both(p))"""
    path = tmp_path / 'ä "b".py'
    text = textwrap.dedent(source).replace("def ", "@naiad.jit\ndef ")
    path.write_text(f"import naiad, naiad.language as tl{text}", "utf-8")
    knobs.runtime.simulate = "sm_80"
    with pytest.warns(OutOfBoundsWarning) as caught:
        compiled = runpy.run_path(str(path))["kernel"][(1,)](np.zeros(1, np.float32))
    frames = caught[0].message.location.frames()
    assert [(frame.file, frame.line) for frame in frames] == [(str(path), n) for n in (3, 5, 7)]
    assert "größe".encode() in compiled.asm["cubin"]


def test_the_same_kernel_gives_the_same_cubin():
    knobs.compilation.always_compile = True
    assert compile_product().asm["cubin"] == compile_product().asm["cubin"]


@pytest.mark.parametrize("flush", [True, False])
def test_libdevice_may_flush_subnormals(flush):
    @naiad.jit
    def step(x):
        tl.store(x, libdevice.add_rz(tl.load(x), 1.0))

    assert (".ftz" in compile_for(step, enable_reflect_ftz=flush).asm["ptx"]) == flush


@pytest.mark.parametrize("stage", ["ttgir", "llir", "ptx"])
def test_a_stage_can_be_replaced(stage, tmp_path):
    @naiad.jit
    def mark(x, VALUE: tl.constexpr):
        tl.store(x + tl.arange(0, 256), VALUE)

    other = compile_for(mark, types={"x": "*i32"}, constants={"VALUE": 0x7654})
    path = tmp_path / f"edited.{stage}"
    path.write_text(other.asm[stage])
    kernel = compile_for(mark, types={"x": "*i32"}, constants={"VALUE": 7}, ir_override=str(path))
    assert "0x7654" in kernel.asm["sass"]


def test_edited_llvm_ir_cannot_end_the_process(tmp_path):
    path = tmp_path / "edited.llir"
    path.write_text("""
        declare void @llvm.nvvm.barrier.cluster.arrive()
        define ptx_kernel void @scale_and_shift(ptr %x) {
          call void @llvm.nvvm.barrier.cluster.arrive()
          ret void
        }""")
    with pytest.raises(NaiadError, match="barrier.cluster.arrive"):
        compile_for(scale_and_shift, ir_override=str(path))


def test_finding_the_backend_imports_no_code_generator():
    script = (
        "import sys; from naiad.backends import GPUTarget; from naiad.compiler import make_backend\n"
        "make_backend(GPUTarget('cuda', 80, 32)).hash()\n"
        "print([name for name in ('naiad.gpu', 'llvmlite.binding', 'torch') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@naiad.jit
def shift_many(x, out):
    cells = tl.arange(0, 256 * 128)
    tl.store(out + cells, tl.load(x + cells) + 1)


def test_a_kernel_that_spills_keeps_all_its_registers():
    kernel = compile_for(shift_many)
    assert kernel.n_regs == 255 and kernel.n_spills < 128

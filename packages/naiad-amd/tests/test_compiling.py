"""Targets, options, figures, edited stages, and the knobs that show or replace code."""

import re
import subprocess
import sys

import pytest

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.amd import toolkit
from naiad.amd.architectures import ARCHITECTURES, architecture_of
from naiad.backends import BackendError, GPUTarget
from naiad.compiler import IRSource, make_backend
from naiad.errors import NaiadError
from naiad.language.extra import libdevice
from naiad.runtime.errors import OutOfResources

from .kernels import compile_for, count, instructions, product, scale_and_shift


def compile_product(arch="gfx942", shape=(64, 64, 32), **options):
    constants = dict(zip(("M", "N", "STEP"), shape, strict=True)) | {"PRECISION": "ieee"}
    return compile_for(
        product, arch, {"a": "*fp16", "b": "*fp16", "K": "i32"}, constants, **options
    )


def stated(kernel, name):
    return int(re.search(rf"; {name}: (\d+)", kernel.asm["amdgcn"])[1])


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_every_stage_exists_and_the_figures_are_llvms(arch):
    kernel = compile_product(arch)
    metadata, chip = kernel.metadata, architecture_of(arch)
    assert list(kernel.asm) == ["ttir", "ttgir", "llir", "hsaco", "amdgcn"]
    assert metadata.n_regs == stated(kernel, "TotalNumVgprs" if chip.is_cdna else "NumVgprs")
    assert (metadata.n_spills, stated(kernel, "ScratchSize")) == (0, 0)
    assert chip.occupancy(metadata.n_regs) == stated(kernel, "Occupancy") >= metadata.occupancy
    assert (metadata.warp_size, metadata.num_stages) == (chip.warp_size, 2)


def test_targets_are_checked():
    assert (
        make_backend(GPUTarget("hip", "gfx942:sramecc+:xnack-", 64)).architecture.name == "gfx942"
    )
    assert make_backend(GPUTarget("hip", "gfx942", 64), "gfx1100").target.warp_size == 32
    with pytest.raises(BackendError, match="it knows gfx90a, gfx942"):
        make_backend(GPUTarget("hip", "gfx803", 64))
    with pytest.raises(BackendError, match="needs warp_size 32"):
        make_backend(GPUTarget("hip", "gfx1100", 64))


@naiad.jit
def shuffle(x, indices, SIZE: tl.constexpr):
    i = tl.arange(0, SIZE)
    tl.store(x + i, tl.gather(tl.load(x + i), tl.load(indices + i), 0))


def test_too_much_lds_depends_on_the_chip():
    settings = {"types": {"indices": "*i32"}, "constants": {"SIZE": 1 << 15}, "num_warps": 16}
    with pytest.raises(OutOfResources, match="shared memory, Required: 131072.* 65536"):
        compile_for(shuffle, "gfx942", **settings)
    assert compile_for(shuffle, "gfx950", **settings).metadata.shared == 131072


def test_too_many_waves():
    assert compile_for(scale_and_shift, "gfx1100", num_warps=32).metadata.num_warps == 32
    with pytest.raises(OutOfResources, match="threads, Required: 2048"):
        compile_for(scale_and_shift, "gfx942", num_warps=32)


def test_waves_per_eu_bounds_the_registers_and_spills_are_counted():
    free, bound = (compile_product(shape=(128, 128, 16), waves_per_eu=waves) for waves in (0, 99))
    assert free.metadata.n_spills == 0 and free.metadata.n_regs > 64 >= bound.metadata.n_regs
    assert 4 * bound.metadata.n_spills == stated(bound, "ScratchSize") > 0


@pytest.mark.parametrize(
    "option",
    [
        {"waves_per_eu": -1},
        {"matrix_instr_nonkdim": 8},
        {"kpack": 3},
        {"kpack": 2.0},
        {"num_stages": "2"},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        compile_for(scale_and_shift, **option)


@pytest.mark.parametrize("fuse", [True, False])
def test_fusion_reaches_the_machine_code(fuse):
    assert bool(count(compile_for(scale_and_shift, enable_fp_fusion=fuse), "v_.*fma")) == fuse


def test_the_knob_for_scalar_float_instructions():
    assert count(compile_for(scale_and_shift), "v_pk_fma_f32") == 1
    knobs.amd.scalarize_packed_fops = True
    kernel = compile_for(scale_and_shift)
    assert (count(kernel, "v_pk_"), count(kernel, "v_fma")) == (0, 2)


def test_the_knob_that_prints_the_assembly(capsys):
    knobs.amd.dump_amdgcn = knobs.compilation.always_compile = True
    assert compile_for(scale_and_shift).asm["amdgcn"] in capsys.readouterr().out


@pytest.mark.system
def test_machine_ir_can_be_dumped_edited_and_swapped(tmp_path):
    usual = compile_for(scale_and_shift, "gfx1100")
    knobs.amd.dump_mir = str(tmp_path)
    assert compile_for(scale_and_shift, "gfx1100").asm["hsaco"] == usual.asm["hsaco"]
    (path,) = tmp_path.glob("scale_and_shift_*.mir")
    knobs.amd.dump_mir, knobs.amd.swap_mir = None, str(tmp_path)
    text, three, five = path.read_text(), "1077936128", "1084227584"
    assert three in text
    binaries = set()
    for bits, literal in ((three, "0x40400000"), (five, "0x40a00000")):
        path.write_text(text.replace(three, bits))
        kernel = compile_for(scale_and_shift, "gfx1100")
        assert count(kernel, f".*{literal}")
        binaries.add(kernel.asm["hsaco"])
    assert len(binaries) == 2
    path.write_text(text.replace("V_FMA", "V_NONSENSE"))
    with pytest.raises(toolkit.ToolFailure, match="V_NONSENSE"):
        compile_for(scale_and_shift, "gfx1100")
    path.unlink()
    with pytest.warns(RuntimeWarning, match=path.name):
        assert compile_for(scale_and_shift, "gfx1100").asm["hsaco"] == usual.asm["hsaco"]


@pytest.mark.parametrize(
    ("stage", "old", "new"),
    [("ttgir", "3.0", "5.0"), ("llir", "0x4008", "0x4014"), ("amdgcn", "0x40400000", "0x40a00000")],
)
@pytest.mark.system
def test_a_stage_can_be_replaced_or_compiled(stage, old, new, tmp_path):
    usual, path = compile_for(scale_and_shift, "gfx1100"), tmp_path / f"edited.{stage}"
    path.write_text(usual.asm[stage].replace(old, new))
    replaced = compile_for(scale_and_shift, "gfx1100", ir_override=str(path))
    for kernel in (replaced, naiad.compile(IRSource(path, metadata=usual.metadata))):
        assert instructions(kernel) == [
            line.replace("0x40400000", "0x40a00000") for line in instructions(usual)
        ]
        assert (
            b"\x00\x00\xa0\x40" in kernel.asm["hsaco"]
            and b"\x00\x00\xa0\x40" not in usual.asm["hsaco"]
        )


@naiad.jit
def foreign(x, SYMBOL: tl.constexpr, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr):
    cells = x + tl.arange(0, 64)
    value = tl.load(cells)
    if SYMBOL:
        value = tl.core.extern_elementwise(
            "", "", [value], {(tl.float32,): (SYMBOL, tl.float32)}, True
        )
    else:
        value = tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [value], tl.float32, True, 1)
    tl.store(cells, value)


@pytest.mark.parametrize(
    ("symbol", "text", "constraints", "message"),
    [
        ("llvm.amdgcn.permlane64.f32", "", "", "LLVM ended"),
        ("no_such_function", "", "", "(?s)no_such_function.*extern_libs"),
        ("", "v_nonsense $0, $1", "=v,v", "invalid instruction"),
        ("", "v_mov_b32 $0, $1", "=f,f", "no constraint 'f'"),
        ("", "v_mov_b32 $0, $1", "={v999},v", "register"),
    ],
)
@pytest.mark.system
def test_foreign_code_cannot_end_the_process(symbol, text, constraints, message):
    with pytest.raises(NaiadError, match=message):
        compile_for(foreign, constants={"SYMBOL": symbol, "TEXT": text, "CONSTRAINTS": constraints})


def test_an_edited_stage_cannot_end_the_process(tmp_path):
    path = tmp_path / "edited.llir"
    path.write_text(compile_product("gfx942").asm["llir"])
    with pytest.raises(NaiadError, match="Cannot select"):
        compile_product("gfx1100", ir_override=str(path))


@naiad.jit
def common(x, RARE: tl.constexpr):
    cells = x + tl.arange(0, 64)
    v = tl.load(cells)
    v = tl.exp(v) + tl.log(v) + tl.sin(v) + tl.cos(v) + tl.erf(v) + tl.rsqrt(v) + v % 3
    v = libdevice.tanh(v) + libdevice.pow(v, v) + libdevice.log1p(v) + tl.exp(v.to(tl.float64))
    tl.store(cells, libdevice.atan(v) if RARE else v)


def test_common_math_needs_nothing_installed(monkeypatch, tmp_path):
    for variable in ("HIP_DEVICE_LIB_PATH", "PATH", "ROCM_PATH"):
        monkeypatch.setenv(variable, str(tmp_path))
    knobs.compilation.always_compile = True
    assert "ocml" not in compile_for(common, constants={"RARE": False}).asm["llir"]
    with pytest.raises(toolkit.MissingToolError, match="__ocml_atan_f64.*rocm-device-libs"):
        compile_for(common, constants={"RARE": True})
    with pytest.raises(toolkit.MissingToolError, match="assembly needs llvm-mc"):
        compile_for(foreign, constants={"SYMBOL": "", "TEXT": "s_nop 0", "CONSTRAINTS": "=v,0"})


def test_finding_the_backend_imports_no_code_generator():
    code = (
        "import sys; from naiad.backends import GPUTarget; from naiad.compiler import make_backend;"
        "make_backend(GPUTarget('hip', 'gfx942', 64)).hash();"
        "assert not {'naiad.gpu', 'llvmlite.binding', 'msgpack'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

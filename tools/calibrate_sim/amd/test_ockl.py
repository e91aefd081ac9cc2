# mypy: ignore-errors
"""Reductions and scans of a wave from AMD's device library, whose bitcode comes with Triton.

Its code for older chips is made of `ds.swizzle`, which Triton does not emit.
"""

import subprocess

import llvmlite.binding as llvm
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bench.rivals import install_triton
from naiad import sim
from naiad.sim.amdgpu.chips import CHIPS

KERNEL = """
@__oclc_ISA_version = addrspace(4) constant i32 {version}
@__oclc_wavefrontsize64 = addrspace(4) constant i8 {is_wide:d}
declare i32 @__ockl_wfred_add_i32(i32)
declare i32 @__ockl_wfscan_add_i32(i32, i1)
define amdgpu_kernel void @sums(ptr addrspace(1) %x) {{
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %at = getelementptr [3 x i32], ptr addrspace(1) %x, i32 %t
  %value = load i32, ptr addrspace(1) %at
  %total = call i32 @__ockl_wfred_add_i32(i32 %value)
  %through = call i32 @__ockl_wfscan_add_i32(i32 %value, i1 true)
  %before = call i32 @__ockl_wfscan_add_i32(i32 %value, i1 false)
  %one = insertvalue [3 x i32] poison, i32 %total, 0
  %two = insertvalue [3 x i32] %one, i32 %through, 1
  %all = insertvalue [3 x i32] %two, i32 %before, 2
  store [3 x i32] %all, ptr addrspace(1) %at
  ret void
}}
"""


@pytest.fixture(scope="module")
def ockl(request):
    python = request.config.getoption("--triton") or install_triton()
    script = "from importlib.metadata import files; print(*[f.locate() for f in files('triton')"
    script += " if f.name == 'ockl.bc'], end='')"
    with open(subprocess.check_output([python, "-c", script]), "rb") as file:
        return file.read()


@pytest.mark.parametrize(
    ("chip", "version", "calls"),
    [("gfx90a", 7000, "ds.swizzle"), ("gfx942", 9402, "dpp"), ("gfx1100", 11000, "permlanex16")],
)
def test_sums_of_a_wave(ockl, random, chip, version, calls):
    lanes = CHIPS[chip].lanes
    library = llvm.parse_bitcode(ockl)
    module = llvm.parse_assembly(KERNEL.format(version=version, is_wide=lanes == 64))
    module.triple, module.data_layout = library.triple, library.data_layout
    module.link_in(library)
    # Folding the constants removes the code for other chips.
    llvm.initialize_all_targets()
    machine = llvm.Target.from_triple(module.triple).create_target_machine(cpu=chip)
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
    builder.getModulePassManager().run(module, builder)

    x = random.integers(-(2**20), 2**20, (lanes, 3), np.int32)
    values = x[:, 0].copy()
    report = sim.load_amdgpu(str(module), chip).kernel().run(1, lanes, x)
    assert any(calls in origin.text for origin in report.by_instruction)
    assert_array_equal(x.T, [[values.sum()] * lanes, values.cumsum(), values.cumsum() - values])

import numpy as np
import pytest

from naiad import sim
from naiad.sim.amdgpu.chips import CHIPS

PRELUDE = """
@s = addrspace(3) global [1024 x i32] undef, align 16
define amdgpu_kernel void @test(ptr addrspace(1) %x, ptr addrspace(1) %y) {
entry:
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %x_t = getelementptr i32, ptr addrspace(1) %x, i32 %t
  %y_t = getelementptr i32, ptr addrspace(1) %y, i32 %t
  %s_t = getelementptr i32, ptr addrspace(3) @s, i32 %t
"""
SHORTHANDS = {
    "RELEASE": 'fence syncscope("workgroup") release',
    "BARRIER": "call void @llvm.amdgcn.s.barrier()",
    "@.": "@llvm.amdgcn.",
    "global*": "ptr addrspace(1)",
    "shared*": "ptr addrspace(3)",
    "buffer*": "ptr addrspace(8)",
}


def kernel_text(body, after=""):
    """`%t` is the thread, and `%x_t`, `%y_t` and `%s_t` the addresses of its word of each array.

    `@s` has 1024 words of shared memory. `%r`, if the body defines it, is stored at `%y_t`.
    """
    ending = "store i32 %r, global* %y_t\n" if "%r =" in body else ""
    text = f"{PRELUDE}{body}\n{ending}ret void\n}}\n{after}"
    for short, long in SHORTHANDS.items():
        text = text.replace(short, long)
    return text


@pytest.fixture(scope="session")
def text():
    return kernel_text


@pytest.fixture(scope="session")
def run():
    """Run a body with `x` = 0, 1, 2, ... and return `y`, of one word for each thread."""

    def run(body, chip="gfx942", waves=1, after="", grid=1, x=None):
        y = np.zeros(waves * CHIPS[chip].lanes, np.int32)
        x = np.arange(1024, dtype=np.int32) if x is None else x
        sim.load_amdgpu(kernel_text(body, after), chip).kernel().run(grid, len(y), x, y)
        return y.tolist()

    return run

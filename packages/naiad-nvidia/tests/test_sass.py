import re

import pytest

import naiad
import naiad.language as tl
from naiad.backends import GPUTarget
from naiad.compiler import ASTSource
from naiad.nvidia.disassembly import DisassemblyError
from naiad.nvidia.tools.sass import format_dump
from naiad.tools import disasm

DUMP = """
		Function : first
        /*0000*/                   EXIT ;                      /* 0x000000000000794d */
                                                               /* 0x000fea0003800000 */
		Function : second
	.headerflags	@"EF_CUDA_SM80"
        /*fff0*/                   S2R R5, SR_TID.X ;          /* 0x0000000000057919 */
                                                               /* 0x000e220000002100 */
        /*10000*/              @P0 BRA 0xfff0 ;                /* 0xffffff6000000947 */
                                                               /* 0x001fea000383ffff */
        /*10010*/                  BRA 0x10010;                /* 0xfffffff000007947 */
                                                               /* 0x000fc0000383ffff */
"""


def test_controls_labels_and_addresses_past_64_kib():
    assert format_dump(DUMP, None) == "Function:first\n--:-:-:-:5\tEXIT;\n\n"
    assert format_dump(DUMP, "second").splitlines() == [
        "Function:second",
        "LBB0:",
        "--:-:0:-:1\tS2R R5, SR_TID.X;",
        "01:-:-:-:5\t@P0 BRA LBB0;",
        "LBB1:",
        "--:-:-:Y:0\tBRA LBB1;",
        "",
    ]


def test_a_compiled_kernel(tmp_path):
    @naiad.jit
    def double(x):
        tl.store(x, 2 * tl.load(x))

    kernel = naiad.compile(ASTSource(double, {"x": "*fp32"}), GPUTarget("cuda", 80, 32))
    file = tmp_path / "double.cubin"
    file.write_bytes(kernel.asm["cubin"])
    sass = disasm.extract(file, "double")
    assert sass == disasm.get_sass(kernel.asm["cubin"])
    assert sass.count(";") == kernel.asm["sass"].count(";")
    # The addition waits for the scoreboard that the load holds.
    held = re.search(r":(\d):.:.\t.*LDG", sass)[1]
    assert int(re.search(r"(\d\d):.*FADD", sass)[1]) & 1 << int(held)
    with pytest.raises(DisassemblyError, match="no kernel 'other'; it has double"):
        disasm.extract(file, "other")
    with pytest.raises(DisassemblyError, match="failed"):
        disasm.get_sass(b"no cubin")

"""`naiad compile`."""

import re
import subprocess
import sys

import pytest

from naiad.cli import main

KERNELS = """\
import naiad
import naiad.language as tl
from neighbour_of_kernels import grow

@naiad.jit
def apply(x, n: tl.int64, F: tl.constexpr = grow, shift=0.5, BLOCK: tl.constexpr = 64):
    i = tl.arange(0, BLOCK)
    values = tl.load(x + i, i < n)
    tl.store(x + i, F(values) + shift, i < n)

@naiad.autotune([naiad.Config({"M": 16}, num_warps=2), naiad.Config({"M": 64})], key=[])
@naiad.heuristics({"EVEN": lambda args: True})
@naiad.jit
def square(a_ptr, b_ptr, M: tl.constexpr, EVEN: tl.constexpr):
    at = tl.arange(0, M)[:, None] * M + tl.arange(0, M)
    tl.store(b_ptr + at, tl.dot(tl.load(a_ptr + at), tl.load(b_ptr + at)))
"""
NEIGHBOUR = "import naiad\n@naiad.jit\ndef grow(x):\n    return naiad.language.exp2(x)\n"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a földer")
    (folder / "neighbour_of_kernels.py").write_text(NEIGHBOUR)
    (folder / "kernels.py").write_text(KERNELS)
    return folder / "kernels.py"


@pytest.fixture
def show(file, capsys):
    def show(kernel, flags, status=0):
        found = main(["compile", f"{file}:{kernel}", *flags.split()])
        output = capsys.readouterr()
        assert found == status, output.err
        return output.err if status else output.out

    return show


def under(listing, source):
    """The lines of a listing that stand under the source lines with some text."""
    blocks = re.split(r"(?m)^(?=\S)", listing)
    return "".join(
        block.partition("\n")[2] for block in blocks if source in block.partition("\n")[0]
    )


@pytest.mark.parametrize(
    ("target", "stage", "exponential", "store"),
    [
        ("cpu:haswell", "ttir", "math exp2", "store %"),
        ("cpu:haswell", "llir", "@llvm.fmuladd", "store volatile <"),
        ("cpu:haswell", "asm", "vfmadd", "vmovups"),
        ("cpu:neoverse-v2", "asm", "fmla", "str q"),
        ("sm_80", "ttgir", "math exp2", "store %"),
        ("sm_80", "llir", "ex2.approx", "st.global"),
        ("cuda:80:32", "ptx", "ex2.approx", "st.global"),
        ("sm_80", "sass", "MUFU.EX2", "STG"),
        ("gfx942", "amdgcn", "v_exp_f32", "buffer_store"),
        ("gfx1100", "llir", "amdgcn.exp2", "buffer.store"),
    ],
)
def test_instructions_stand_under_their_lines(show, target, stage, exponential, store):
    listing = show("apply", f"-t {target} -a x=*fp32 --stage {stage}")
    in_helper = under(listing, "neighbour_of_kernels.py:4 | return naiad.language.exp2(x)")
    assert exponential in in_helper
    assert store in under(listing, "kernels.py:9 | tl.store(")
    assert exponential not in under(listing, "kernels.py:8 | values")
    assert not re.search(r"!dbg !|\.loc\b| loc\(", listing)


def test_the_cpus_listing_has_the_instructions_that_run(show):
    def instructions(text):
        return re.findall(r"(?m)^\s+([a-z]\w*)\s", text)

    flags = "-t cpu:haswell -a x=*fp32"
    listed = instructions(show("apply", flags).rpartition("==")[2].rpartition("\n\n")[0])
    assert len(listed) > 20 and listed == instructions(show("apply", f"{flags} --plain"))


def test_annotations_defaults_and_options(show):
    def ttir(flags):
        return show("apply", f"-t cpu --stage ttir --plain {flags}")

    usual = ttir("-s *fp32")
    assert re.search(r"%n: i64, %shift: f32\)", usual) and "f32[64]" in usual
    changed = ttir("-s *fp32,i32 -a x=*fp64 -a BLOCK=8 -a shift=2 -a F=tl.sqrt")
    assert "%n: i32)" in changed and "math sqrt" in changed and "f64[8]" in changed


def test_resources_follow_the_configuration(show):
    def summary(flags):
        last = show("square", f"-t sm_80 -a *_ptr=*fp16:16 -a EVEN=True {flags}").splitlines()[-1]
        return {name: int(count) for count, name in re.findall(r"(\d+) (?:bytes of )?(\w+)", last)}

    small, large = summary(""), summary("--config 1 -w 1")
    assert (small["warps"], small["spills"], large["warps"]) == (2, 0, 1)
    assert small["registers"] < large["registers"] and 0 < small["shared"] < large["shared"]
    squeezed = summary("--config 1 -w 1 --option maxnreg=32")
    assert squeezed["registers"] == 32 and squeezed["spills"] > large["spills"]


def test_the_cpus_registers_and_tiles_are_counted(show):
    last = show("square", "-t cpu:haswell -a *_ptr=*fp32 -a EVEN=1 --config 1").splitlines()[-1]
    found = re.search(
        r"(\d+) of 16 vector registers, \d+ bytes of spills, (\d+) bytes of tiles", last
    )
    assert 12 <= int(found[1]) <= 16 and int(found[2]) >= 64 * 64 * 4


@pytest.mark.parametrize(
    ("kernel", "flags", "message"),
    [
        ("absent", "", "has no function 'absent' under @jit; it has grow, apply, square"),
        ("square", "", "needs a type for a_ptr, b_ptr, and a value for EVEN; give each as in -a"),
        ("square", "--config 2", "there is no configuration 2"),
        ("apply", "-a y=i32", "apply has no parameter y; it has x, n"),
        ("apply", "-a x=*float", "x needs a type such as *fp32"),
        ("apply", "-a x=*fp32:12", "a hint is a power of two"),
        ("apply", "-a shift=fp32:16", "only integers and pointers take a hint"),
        ("apply", "-a BLOCK=i32", "BLOCK needs a value"),
        ("apply", "-s 1,2,3,4,5,6", "the signature has 6 entries"),
        ("apply", "-s *fp32 --stage obj", "choose from ttir, llir, asm"),
        ("apply", "-s *fp32 -w 3", "num_warps must be a power of 2"),
        ("apply", "-s *fp32 --option fast=1", "no parameter or option 'fast'"),
        ("apply", "-s *fp32 -t cpu:haswel", "did you mean haswell"),
        ("apply", "-s *fp32 -t sm_12", "it knows sm_80"),
        ("apply", "-s *fp32 -t a100", "'a100' is no target"),
        ("apply", "-s fp32", "kernels.py:8:14: error:"),
    ],
)
def test_mistakes(show, kernel, flags, message):
    assert message in show(kernel, f"-t cpu {flags}", status=1)


def test_a_file_written_for_triton(tmp_path):
    source = "import triton\n@triton.jit\ndef one(x):\n    triton.language.store(x, 1)\n"
    (tmp_path / "one.py").write_text(source)
    command = [sys.executable, "-m", "naiad", "compile", "one.py:one", "-t", "cpu", "-s", "*i8"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "one.py:4 | triton.language.store(x, 1)" in output

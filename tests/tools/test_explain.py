"""`naiad explain` says under each line what the compiled code does."""

import re
import subprocess
import sys

import numpy as np
import pytest

import naiad
from naiad.cli import main
from naiad.tools.explain import explain

KERNELS = """
import naiad
import naiad.language as tl

@naiad.jit
def double(x):
    return x * 2

@naiad.jit
def walks(x, index, out, n):
    i = tl.arange(0, 1024)
    near = tl.load(x + i)
    masked = tl.load(x + i, i < n)
    apart = tl.load(x + 3 * i)
    anywhere = tl.load(x + tl.load(index + i))
    tl.store(out + i, double(near + masked + apart + anywhere))
    alone = tl.load(x + 1024 + tl.arange(0, 512))
    tl.store(out + 1024 + tl.arange(0, 512), alone)

@naiad.jit
def product(a, b, out, n, WRITES: tl.constexpr = False, STOPS: tl.constexpr = False):
    square = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for k in range(n):
        left = tl.load(a + k * 4096 + square)
        total = tl.dot(left, tl.load(b + square), total, input_precision="ieee")
        if WRITES:
            tl.store(a + square, left)
        if STOPS and k == n // 2:
            break
    tl.store(out + square, total)
"""


@pytest.fixture
def explained(tmp_path, capsys):
    """Gives a function from a part of a source line to the text below that line."""
    (tmp_path / "kernels.py").write_text(KERNELS)

    def explained(kernel, target, *arguments):
        flags = [f"--arg={each}" for each in ("*=*fp32:16", "n=i32", *arguments)]
        if kernel == "product":
            flags[2:2] = "--arg=WRITES=False", "--arg=STOPS=False"
        assert main(["explain", f"{tmp_path}/kernels.py:{kernel}", "-t", target, *flags]) == 0
        parts = re.split(r"(?m)^ *kernels.py:\d+ \| ", capsys.readouterr().out)
        pairs = [part.partition("\n")[::2] for part in parts]
        return lambda words: "".join(below for line, below in pairs if words in line)

    return explained


def test_accesses_on_a_cpu(explained):
    below = explained("walks", "cpu:haswell", "index=*i32")
    assert below("near =").startswith("    load f32[1024]: in place\n")
    assert "in place if the mask at most shortens the rows" in below("masked =")
    assert "missed: load f32[1024] needs a block copy: neighbours in a row are 12" in below(
        "apart ="
    )
    assert "needs a table of addresses: its addresses are not linear" in below("anywhere =")
    assert re.search("fused into the loop of line 16, (16|32) lanes a step", below("return x * 2"))


def test_accesses_on_a_gpu(explained):
    below = explained("walks", "sm_80", "index=*i32:16")
    assert below("alone =") == "    load f32[512]: vectors of 4 (16 bytes)\n"
    assert "missed: no vectors of 4: it shares the layout of other tiles" in below("near =")
    assert "vectors of 1" in below("masked =") and "the mask may change" in below("masked =")
    assert "not known to be consecutive" in below("apart =")
    below = explained("walks", "sm_80", "index=*i32:16", "x=*fp32")
    assert "a pointer or a stride is not known to be a multiple of 16" in below("near =")


@pytest.mark.parametrize(
    ("target", "element", "words"),
    [
        ("cpu:haswell", "fp32", "multiply-add on f32, 8 lanes"),
        ("cpu:haswell", "bf16", "missed: bf16 is converted to f32"),
        ("cpu:znver4", "bf16", "vdpbf16ps on bf16, 16 lanes"),
        ("sm_80", "fp16", "mma.sync.aligned.m16n8k16"),
        ("sm_80", "fp32", 'missed: no matrix instruction: f32 needs input_precision="tf32"'),
        ("sm_90", "fp16", "wgmma.m64n64k16"),
        ("gfx942", "fp16", "mfma.f32."),
    ],
)
def test_the_dot_instruction(explained, target, element, words):
    assert words in explained("product", target, f"[ab]=*{element}:16")("tl.dot")


@pytest.mark.parametrize(
    ("argument", "line", "words"),
    [
        ("n=i32", "left =", "pipelined through a ring of 2 x 8192 bytes"),
        ("n=i32", "for k", "layout conversion: f32[64, 64]"),
        ("WRITES=True", "left =", "missed: no pipeline: the loop may write what this reads"),
        ("STOPS=True", "for k", "missed: no pipeline: the loop is a `while`, or has `break`"),
        ("a=*fp16", "left =", "missed: no pipeline: it needs aligned runs of 4 bytes"),
    ],
)
def test_pipelines_and_conversions(explained, argument, line, words):
    assert words in explained("product", "sm_80", "[ab]=*fp16:16", argument)(line)


def test_a_launched_kernel_is_explained_though_it_is_cached():
    text = "def kernel(p):\n    tl.atomic_add(p + tl.arange(0, 96), 1)"
    lines = explain(naiad.jit_source(text)[(1,)](np.zeros(96, np.int32))).splitlines()
    assert lines[0].endswith(":2 | tl.atomic_add(p + tl.arange(0, 96), 1)")
    assert lines[1].endswith("because it is atomic")
    assert lines[2].endswith("fast paths missed: 1")


def test_a_file_from_windows_that_imports_triton(tmp_path):
    text = "import triton, triton.language as tl\n@triton.jit\ndef größe(p):\n\ttl.store(p + tl.arange(0, 8), 1)"
    (tmp_path / "k.py").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    command = [sys.executable, "-m", "naiad", "explain", "k.py:größe", "-t", "cpu", "-s", "*fp32"]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert lines[:2] == ["k.py:4 | tl.store(p + tl.arange(0, 8), 1)", "    store f32[8]: in place"]


def test_an_interpreted_kernel_has_nothing_to_explain():
    with naiad.knobs.runtime.scope():
        naiad.knobs.runtime.interpret = True
        launched = naiad.jit_source("def kernel(): pass")[(1,)]()
    with pytest.raises(ValueError, match="unset TRITON_INTERPRET"):
        explain(launched)


def test_the_conversion_of_a_carried_tile_stands_at_its_loop(tmp_path, capsys):
    (tmp_path / "k.py").write_text("""import naiad, naiad.language as tl
@naiad.jit
def kernel(p, n):
    square = p + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    total = tl.zeros((32, 32), tl.float32)
    for k in range(n):
        tl.store(square + k * 1024, total)
        total = tl.dot(tl.load(square), tl.load(square), total)
    """)
    main(["explain", f"{tmp_path / 'k.py'}:kernel", "-t", "sm_80", "-s", "*fp32:16, i32"])
    assert re.search(r"range\(n\):\n(    .*\n)*    layout conversion", capsys.readouterr().out)

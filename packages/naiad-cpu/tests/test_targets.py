"""The code for each kind of processor. What this machine cannot run is compiled and read."""

import dataclasses
import os
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.backends import GPUTarget
from naiad.compiler import ASTSource
from naiad.compiler.building import build
from naiad.cpu import microkernels
from naiad.cpu.backend import CPUBackend
from naiad.errors import CompilationError, TritonError
from naiad.ir.types import bf16
from naiad.llvm.expressions import Expr, muladd
from naiad.llvm.machine import Machine
from naiad.llvm.targets import host_target, named_target


@naiad.jit
def product(a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    m, n, k = tl.arange(0, M), tl.arange(0, N), tl.arange(0, K)
    left, right = tl.load(a + m[:, None] * K + k), tl.load(b + k[:, None] * N + n)
    tl.store(c + m[:, None] * N + n, tl.dot(left, right))


@naiad.jit
def softmax(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * n + tl.arange(0, BLOCK)
    live = tl.arange(0, BLOCK) < n
    v = tl.load(x + i, live, -float("inf")).to(tl.float32)
    e = tl.exp(v - tl.max(v))
    tl.store(out + i, e / tl.sum(e), live)


def product_of(operand, result, columns=128):
    signature = {"a": f"*{operand}", "b": f"*{operand}", "c": f"*{result}"}
    return ASTSource(product, signature, {"M": 32, "N": columns, "K": 32})


def softmax_of(element, block):
    return ASTSource(
        softmax, {"x": f"*{element}", "out": f"*{element}", "n": "i32"}, {"BLOCK": block}
    )


def compiled(source, processor):
    return naiad.compile(source, target=GPUTarget("cpu", processor, 1))


@pytest.mark.parametrize(
    "processor,operand,result,instruction,register",
    [
        ("haswell", "fp32", "fp32", "vfmadd231ps", "ymm"),
        ("haswell", "i8", "i32", "vpmaddwd", "ymm"),
        ("skylake-avx512", "fp32", "fp32", "vfmadd231ps", "zmm"),
        ("znver4", "bf16", "fp32", "vdpbf16ps", "zmm"),
        ("sapphirerapids", "bf16", "fp32", "vdpbf16ps", "zmm"),
        ("znver4", "i8", "i32", "vpdpbusd", "zmm"),
        ("znver4", "u8", "i32", "vpdpwssd", "zmm"),
        ("alderlake", "i8", "i32", "vpdpbusd", "ymm"),
        ("neoverse-v2", "fp32", "fp32", "fmla", ".4s"),
        ("cortex-a72", "fp16", "fp32", "fmla", ".4s"),
    ],
)
@pytest.mark.parametrize("columns", [128, 44])
def test_the_micro_kernel_fills_the_registers_without_spilling(
    processor, operand, result, instruction, register, columns
):
    assembly = compiled(product_of(operand, result, columns), processor).asm["asm"]
    busiest = max(assembly.split("\n.LBB"), key=lambda block: block.count(instruction))
    loop = busiest[: busiest.rindex(instruction)].splitlines()
    products = [line for line in loop if instruction in line and register in line]
    assert len(products) >= 16
    assert not [line for line in loop if "sp" in line.partition("\t")[2].partition("\t")[2]]


@pytest.mark.parametrize("processor", ["x86-64", "haswell", "znver4", "neoverse-v2", "apple-m1"])
@pytest.mark.parametrize("element", ["fp32", "fp16", "bf16"])
def test_code_does_not_grow_with_the_block(processor, element):
    small, large = (compiled(softmax_of(element, n), processor).asm["obj"] for n in (1024, 32768))
    assert len(large) < 1.1 * len(small)


def test_products_of_bf16_pairs(monkeypatch):
    """Runs the AVX-512 BF16 layout anywhere, with the instruction spelt out as its manual does."""
    used = []

    def spelt_out(e, sums, a, b):
        used.append(sums.lanes)
        a, b, total = Expr(e, a), Expr(e, b), Expr(e, sums)
        total = muladd((a & -65536).as_float(), (b & -65536).as_float(), total)
        return muladd((a << 16).as_float(), (b << 16).as_float(), total).reg

    instruction = dataclasses.replace(microkernels.GROUPED[bf16], emit=spelt_out)
    monkeypatch.setitem(microkernels.GROUPED, bf16, instruction)
    backend = CPUBackend(GPUTarget("cpu", "", 1))
    backend.processor = dataclasses.replace(
        host_target(), features=named_target("znver4").features, attributes="spelt out"
    )
    backend.machine = Machine(host_target())
    kernel = build(product_of("bf16", "fp32"), backend, backend.parse_options({}))
    random = np.random.default_rng(0)
    a, b, c = (
        random.integers(-99, 99, (32, 32)),
        random.integers(-99, 99, (32, 128)),
        np.empty(4096, "f"),
    )
    kernel[(1,)](a.astype(ml_dtypes.bfloat16), b.astype(ml_dtypes.bfloat16), c)
    assert set(used) == {16}
    np.testing.assert_array_equal(c.reshape(32, 128), a @ b)


def test_code_for_another_architecture_is_not_run():
    other = "neoverse-v2" if host_target().features.is_x86 else "haswell"
    x = np.zeros(8, np.float32)
    with knobs.runtime.scope(), pytest.raises(TritonError, match=f"compiled for {other}"):
        knobs.runtime.override_arch = other
        softmax[(1,)](x, x, 8, 8)


@pytest.mark.parametrize(
    "name,message", [("zenver4", "did you mean znver4"), ("sm_80", "is a GPU")]
)
def test_a_wrong_processor_name(name, message):
    with pytest.raises(TritonError, match=message):
        compiled(softmax_of("fp32", 8), name)


def test_inline_assembly_is_refused_at_its_line():
    @naiad.jit
    def kernel(x):
        tl.store(
            x, tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [tl.load(x)], tl.int32, True, 1)
        )

    with pytest.raises(CompilationError, match=r"test_targets.py:\d+:.*cannot run on the CPU"):
        kernel[(1,)](np.zeros(1, np.int32))


COUNT_THREADS = """
import os, sys
import numpy as np
import naiad, naiad.language as tl
if sys.argv[1] == "torch":
    import torch
    torch.set_num_threads(3)
    torch.ones(1 << 20).exp()

@naiad.jit
def fill(x):
    tl.store(x + tl.program_id(0) * 1024 + tl.arange(0, 1024), 1.0)

x = np.zeros(1 << 20, np.float32)
fill[(1,)](x)
before = len(os.listdir("/proc/self/task"))
fill[(1024,)](x)
threads = naiad.runtime.driver.active.get_device_properties(0)["multiprocessor_count"]
print(x.all(), threads, len(os.listdir("/proc/self/task")) - before)
"""


@pytest.mark.parametrize("beside,expected", [("torch", "True 3 0"), ("nothing", "True 4 3")])
def test_threads_are_those_of_pytorch_where_it_is_loaded(tmp_path, beside, expected):
    script = tmp_path / "count_threads.py"
    script.write_text(COUNT_THREADS)
    environment = {**os.environ, "OMP_NUM_THREADS": "4", "MKL_DYNAMIC": "false"}
    output = subprocess.check_output([sys.executable, script, beside], env=environment, text=True)
    assert output.strip() == expected


@pytest.mark.parametrize("width", [24, 40, 48, 96, 112])
def test_a_sum_down_the_rows_stays_in_vectors_at_any_width(width):
    @naiad.jit
    def column_sums(x, out, WIDTH: tl.constexpr):
        columns = tl.arange(0, WIDTH)
        tl.store(out + columns, tl.sum(tl.load(x + tl.arange(0, 32)[:, None] * WIDTH + columns), 0))

    source = ASTSource(column_sums, {"x": "*fp32", "out": "*fp32"}, {"WIDTH": width})
    assert not re.search("vinsertps|vaddss", compiled(source, "znver4").asm["asm"])

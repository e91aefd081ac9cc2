"""The tutorials run as scripts without PyTorch, and their functions agree with PyTorch's."""

import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from naiad import knobs, sim

FOLDER = Path(__file__).parents[1] / "docs" / "tutorials"
SCRIPTS = sorted(path.name for path in FOLDER.glob("*.py") if path.name != "support.py")


@pytest.fixture
def tutorial(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    torch.manual_seed(0)
    return import_module


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_checks_its_result_and_prints_its_speed(script, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('PyTorch was imported')")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    output = subprocess.check_output([sys.executable, FOLDER / script], env=environment, text=True)
    assert re.search(r"naiad [\d.]+ ms, NumPy [\d.]+ ms", output)
    assert f"({script})" in (FOLDER / "README.md").read_text()


@pytest.mark.parametrize("length", [0, 1, 1023, 1024, 5000])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
def test_add(tutorial, length, dtype):
    x, y = (100 * torch.randn(2, length)).to(dtype)
    assert_close(tutorial("vector_add").add(x, y), x + y, rtol=0, atol=0)


def test_a_view_that_a_kernel_would_misread_is_refused(tutorial):
    with pytest.raises(ValueError, match="contiguous"):
        tutorial("softmax").softmax(torch.randn(8, 8).T)


@pytest.mark.parametrize("width", [1, 7, 256, 781])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_softmax(tutorial, width, dtype):
    x = (10 * torch.randn(19, width + 3)).to(dtype)[:, :width]
    assert_close(tutorial("softmax").softmax(x), torch.softmax(x.double(), 1).to(dtype))


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (256, 128, 64), (1100, 130, 67), (5, 300, 0)], ids=str
)
@pytest.mark.parametrize("transposed", ["", "a", "b"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_matmul(tutorial, shape, transposed, dtype):
    m, n, k = shape
    # Small integers make every partial sum exact, so the only rounding is the last one.
    a, b = torch.randint(-8, 8, (m, k)).to(dtype), torch.randint(-8, 8, (k, n)).to(dtype)
    a = a.T.contiguous().T if transposed == "a" else a
    b = b.T.contiguous().T if transposed == "b" else b
    exact = (a.double() @ b.double()).to(dtype)
    assert_close(tutorial("matmul").matmul(a, b), exact, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(1, 5), (32, 128), (37, 781)], ids=str)
def test_layer_norm_and_its_gradients(tutorial, shape):
    inputs = [torch.randn(shape) + 2, torch.randn(shape[1]), torch.randn(shape[1])]
    dy = torch.randn(shape)
    x, weight, bias = leaves = [tensor.double().requires_grad_() for tensor in inputs]
    y = functional.layer_norm(x, weight.shape, weight, bias)
    exact = [
        tensor.detach().float() for tensor in (y, *torch.autograd.grad(y, leaves, dy.double()))
    ]
    assert_close(list(tutorial("layer_norm").with_naiad(*inputs, dy)), exact)


@pytest.mark.parametrize(("length", "head"), [(1, 16), (256, 64), (333, 64), (200, 128)])
@pytest.mark.parametrize("causal", [True, False])
def test_attention(tutorial, length, head, causal):
    # As models hold them: the heads of one position side by side.
    qkv = torch.randn(3, 2, length, 3, head).transpose(2, 3)
    exact = functional.scaled_dot_product_attention(*qkv.double(), is_causal=causal)
    assert_close(tutorial("flash_attention").attention(*qkv, causal), exact.float())


@pytest.mark.parametrize(("length", "causal"), [(1, True), (333, True), (200, False)])
def test_attention_gradients(tutorial, length, causal):
    *qkv, d_out = torch.randn(4, 2, 3, length, 32)
    leaves = [tensor.double().requires_grad_() for tensor in qkv]
    out = functional.scaled_dot_product_attention(*leaves, is_causal=causal)
    exact = [tensor.float() for tensor in torch.autograd.grad(out, leaves, d_out.double())]
    assert_close(list(tutorial("attention_backward").with_naiad(*qkv, d_out, causal)), exact)


@pytest.mark.parametrize("width", [1, 4096, 9001])
def test_cross_entropy(tutorial, width):
    logits, labels = 30 * torch.randn(5, width), torch.randint(width, (5,))
    logits[0, :-1], labels[0], labels[1] = -torch.inf, width - 1, -100
    exact = functional.cross_entropy(logits.double(), labels, reduction="none")
    assert_close(tutorial("cross_entropy").cross_entropy(logits, labels), exact.float())


@pytest.fixture(params=["cpu", "sm_90"])
def ran(request):
    """Runs the test on each. Gives a check that the H100 has run some instructions."""
    with knobs.runtime.scope(), sim.record() as reports:
        knobs.runtime.simulate = None if request.param == "cpu" else request.param

        def ran(*opcodes):
            if request.param != "cpu":
                text = "\n".join(origin.text for origin in reports[-1].by_instruction)
                assert [opcode for opcode in opcodes if opcode not in text] == []

        yield ran


def integers(*shape):
    return torch.randint(-4, 5, shape).half()


@pytest.mark.parametrize("specialize", [False, True])
def test_persistent_matmul(tutorial, ran, specialize):
    multiply = tutorial("persistent_matmul").persistent_matmul
    for m, n, k in [(150, 200, 136), (8, 8, 8)]:
        a, b = integers(m, k), integers(k, n)
        product = multiply(a, b, 64, 64, 32, specialize, programs=5)
        assert_close(product, (a.float() @ b.float()).half(), rtol=0, atol=0)
        ran("wgmma", "cp.async.bulk.tensor")


def test_rows_that_a_descriptor_cannot_hold_are_refused(tutorial):
    with pytest.raises(ValueError, match="aligned to 16 bytes"):
        tutorial("persistent_matmul").persistent_matmul(integers(8, 12), integers(12, 8))


def test_grouped_matmul(tutorial, ran):
    heights = [0, 130, 1, 0, 64, 7]
    x, weights = integers(sum(heights), 72), integers(len(heights), 72, 88)
    exact = torch.cat([rows.float() @ w.float() for rows, w in zip(x.split(heights), weights)])
    ends = torch.tensor(heights).cumsum(0)
    product = tutorial("grouped_matmul").grouped_matmul(x, weights, ends, 64, 64, 32, programs=3)
    assert_close(product, exact.half(), rtol=0, atol=0)
    ran("wgmma", "cp.async.bulk.tensor")


def test_fp8_matmul(tutorial, ran):
    fp8 = tutorial("fp8_matmul")
    x, w = torch.randn(80, 304), torch.randn(144, 304)
    x[0], x[1, 0] = 0, 1e6
    a, b = fp8.quantize(x), fp8.quantize(w)
    left, right = (c.double() * s.T.repeat_interleave(128, 1)[:, :304] for c, s in (a, b))
    assert_close(left[:, 128:], x[:, 128:].double(), rtol=2**-4, atol=1e-4)
    allowed = 1e-6 * (left.abs() @ right.abs().T)
    assert ((fp8.fp8_matmul(a, b) - left @ right.T).abs() <= allowed).all()
    ran("wgmma.mma_async.sync.aligned.m64n128k32.f32.e4m3.e4m3")


def test_attention_and_its_gradients_in_half_precision(tutorial, ran):
    *qkv, d_out = torch.randn(4, 1, 1, 200, 64).half()
    leaves = [tensor.double().requires_grad_() for tensor in qkv]
    out = functional.scaled_dot_product_attention(*leaves, is_causal=True)
    gradients = tutorial("attention_backward").with_naiad(*qkv, d_out)
    for got, exact in zip(gradients, torch.autograd.grad(out, leaves, d_out.double())):
        assert_close(got.double(), exact, rtol=0, atol=2**-9 * exact.abs().max().item())
    ran("wgmma")

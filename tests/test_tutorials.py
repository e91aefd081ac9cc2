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

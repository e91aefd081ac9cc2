"""A user's own kernels inside `torch.compile`."""

import logging
from importlib import import_module
from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.libraries


@pytest.fixture
def kernels(launched, monkeypatch):
    """Fails the test if PyTorch logs a warning, as it does when its analysis gives up."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    records, handler = [], logging.Handler(logging.WARNING)
    handler.emit = records.append
    loggers = [logging.getLogger(name) for name in ("torch", "torch._dynamo", "torch._inductor")]
    for logger in loggers:
        logger.addHandler(handler)
    yield import_module("user_kernels")
    for logger in loggers:
        logger.removeHandler(handler)
    assert [record.getMessage() for record in records] == []


def accesses(kernel, descriptors=(), **arguments):
    from torch._higher_order_ops.triton_kernel_wrap import identify_accessed_tensors

    blocks = {name: ("stable", ([4, 4],)) for name in descriptors}
    found = identify_accessed_tensors(kernel, arguments, blocks).read_writes
    return [sorted(dep.name for dep in deps) for deps in (found.reads, found.writes)]


def test_pytorch_learns_what_a_kernel_reads_and_writes(kernels, monkeypatch):
    x, index = torch.ones(4, 4), torch.ones(4, dtype=torch.int32)
    assert accesses(kernels.add, x=x, y=x, out=x, n=1, BLOCK=4) == [["x", "y"], ["out"]]
    found = accesses(kernels.accumulate, total=x, x=x, scale=0.5, bias=None, n=4)
    assert found == [["total", "x"], ["total"]]
    found = accesses(
        kernels.count_into_either, index=index, flag=index > 0, even=x, odd=x, unused=x, n=4
    )
    assert found == [["even", "flag", "index", "odd"], ["even", "odd"]]
    # Without a GPU, PyTorch never passes a descriptor.
    monkeypatch.setattr("torch.utils._triton.has_triton_tensor_descriptor_host_tma", lambda: True)
    found = accesses(kernels.copy_blocks, ["source", "target"], source=x, target=x, after=x)
    assert found == [["source"], ["after", "target"]]


@pytest.mark.parametrize("cpu_backend", ["triton", "cpp"])
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_a_plain_kernel(kernels, launched, dynamic, cpu_backend):
    add = kernels.add

    @torch.compile(fullgraph=True, dynamic=dynamic, options={"cpu_backend": cpu_backend})
    def function(x, y):
        out, n = torch.empty_like(x), x.numel()
        add[((n + 63) // 64,)](x.sin(), y, out, n, BLOCK=64)
        return out * 2

    for n in (1000, 77):
        x, y = torch.randn(2, n)
        torch.testing.assert_close(function(x, y), (x.sin() + y) * 2)
    assert "add" in launched


def test_an_autotuned_kernel_updates_its_input_once(kernels, launched):
    accumulate = kernels.accumulate

    @torch.compile(fullgraph=True)
    def function(total, x):
        before = total * 1
        accumulate[lambda meta: (-(-1000 // meta["BLOCK"]),)](total, x, 0.5, None, 1000)
        return total - before

    total, x = torch.randn(1000), torch.randn(1000)
    expected = total + x / 2
    torch.testing.assert_close(function(total, x), x / 2)
    torch.testing.assert_close(total, expected)
    assert "accumulate" in launched


def test_a_kernel_that_imports_names_from_the_language(kernels):
    kernel = kernels.with_imported_names

    @torch.compile(fullgraph=True)
    def function(x):
        out = torch.empty_like(x)
        kernel[(1,)](x, out, BLOCK=32)
        return out

    x = torch.randn(32) * 3
    torch.testing.assert_close(function(x), torch.where(x > 0, x.rsqrt(), x.trunc() + 2))


def test_a_triton_op_forward_and_backward(kernels, launched):
    plus = kernels.plus
    x, y = torch.randn(300, requires_grad=True), torch.randn(300)
    out = torch.compile(lambda x, y: plus(x * x, y).cos(), fullgraph=True)(x, y)
    exact = (x * x + y).cos()
    torch.testing.assert_close(out, exact)
    torch.testing.assert_close(*(torch.autograd.grad(r.sum(), x) for r in (out, exact)))
    assert "add" in launched

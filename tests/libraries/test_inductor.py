"""Inductor's own kernels give eager PyTorch's results."""

import pytest
import torch
from torch.nn import functional

pytestmark = pytest.mark.libraries


@pytest.mark.parametrize("name", ["transformer block", "convolutional network"])
def test_a_training_step(launched, name):
    from bench.models import WORKLOADS, check_against_eager

    model, x = WORKLOADS[name].build()
    check_against_eager(torch.compile(model, fullgraph=True), model, x)
    assert len(set(launched)) > 10


def test_a_training_step_with_dynamic_shapes(launched):
    from bench.models import TransformerBlock, check_against_eager

    model = TransformerBlock(48, 3)
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for batch, length in (5, 37), (7, 20):
        check_against_eager(compiled, model, torch.randn(batch, length, 48))
    assert launched


def reductions(x, index):
    return x.sum(0), x.amax(1), x.argmin(1), x.var(0), x.logsumexp(1), (x > 3).any(), x.mean()


def scans(x, index):
    return x.cumsum(1), x.cumsum(0), (x / 8 + 1).cumprod(1), x.logcumsumexp(1), index.cumsum(0)


def sorts(x, index):
    return x.sort(1, descending=True), (x * 2).int().sort(stable=True, dim=1), x[:, :7].argsort(0)


def gathers(x, index):
    bounds = torch.linspace(-2, 2, 9)
    return x[index] * 2, x.flip(1).roll(3, 0), torch.cat([x.T, -x.T]), torch.bucketize(x, bounds)


def scatters(x, index):
    rows = index[:, None].expand_as(x)
    return x.index_add(0, index, x.sin()), x.scatter_add(0, rows, x), x.index_fill(0, index, 7)


def images(x, index):
    image = x[:96, :60].reshape(2, 3, 32, 30)
    return (
        functional.avg_pool2d(image, 3, 2, 1),
        functional.interpolate(image, scale_factor=1.5, mode="bilinear"),
        functional.pad(image, (2, 1, 0, 3), mode="reflect").permute(0, 2, 3, 1).contiguous(),
    )


def functions(x, index):
    whole = (x * 100).long()
    return x.tanh() + x.erf(), x.abs().pow(x).log1p(), x.atan2(x + 1), whole // 7, whole % -5


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(
    "function", [reductions, scans, sorts, gathers, scatters, images, functions]
)
def test_operators(launched, function, dynamic):
    x, index = torch.randn(131, 77), torch.randint(131, (131,))
    compiled = torch.compile(function, fullgraph=True, dynamic=dynamic)
    torch.testing.assert_close(compiled(x, index), function(x, index), rtol=1e-5, atol=1e-4)
    assert launched


def test_a_scan_that_is_split_between_programs(launched):
    x = torch.randint(-9, 10, (1 << 20,))
    assert torch.equal(torch.compile(lambda x: x.cumsum(0))(x), x.cumsum(0))
    assert launched


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_float_types(launched, dtype):
    def function(x, weight):
        return functional.rms_norm(functional.silu(x), weight.shape, weight, 1e-5), x.mean(0)

    x, weight = torch.randn(70, 200).to(dtype), torch.randn(200).to(dtype)
    exact = [result.to(dtype) for result in function(x.double(), weight.double())]
    torch.testing.assert_close(list(torch.compile(function)(x, weight)), exact)
    assert launched


def test_random_numbers_follow_their_distributions_and_the_seed(launched):
    @torch.compile
    def draw(x):
        return torch.rand_like(x), torch.randn_like(x), functional.dropout(x, 0.25)

    ones = torch.ones(1 << 18)
    torch.manual_seed(1)
    uniform, normal, kept = first = draw(ones)
    assert not torch.equal(draw(ones)[0], uniform)
    torch.manual_seed(1)
    torch.testing.assert_close(draw(ones), first, rtol=0, atol=0)
    found = [uniform.mean(), uniform.var(), normal.mean(), normal.var(), (kept == 0).float().mean()]
    assert found == pytest.approx([1 / 2, 1 / 12, 0, 1, 1 / 4], abs=0.015)
    assert launched


def test_an_index_out_of_range_raises(launched):
    pick = torch.compile(lambda x, index: x[index] + 1)
    with pytest.raises(RuntimeError, match="index out of bounds"):
        pick(torch.ones(8), torch.tensor([1, 8]))


def test_max_autotune_with_inductors_template_for_products(launched):
    def function(x, y):
        return (x @ y.T).relu().softmax(0)

    x, y = torch.randn(2, 50, 40)
    options = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON"}
    torch.testing.assert_close(torch.compile(function, options=options)(x, y), function(x, y))
    assert any(name.startswith("triton_tem") for name in launched)

"""Small models for `torch.compile`, which the benchmarks time and the tests check."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional


class TransformerBlock(nn.Module):  # type: ignore[misc]
    """Attention is written out, so that its mask, softmax and copies become Inductor's kernels."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Any) -> Any:
        batch, length, width = x.shape
        qkv = self.qkv(self.attention_norm(x)).view(batch, length, 3, self.heads, -1)
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(-1, -2) * q.shape[-1] ** -0.5
        future = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1)
        weights = scores.masked_fill(future, float("-inf")).softmax(-1)
        x = x + self.out((weights @ v).transpose(1, 2).reshape(batch, length, width))
        return x + self.down(functional.gelu(self.up(self.mlp_norm(x))))


def convolutional_network(channels: int) -> Any:
    return nn.Sequential(
        nn.Conv2d(3, channels, 3, padding=1),
        nn.BatchNorm2d(channels),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(channels, 2 * channels, 3, padding=1),
        nn.BatchNorm2d(2 * channels),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(2 * channels, 10),
    )


@dataclass(frozen=True)
class Workload:
    make_model: Callable[[], Any]
    input_shape: tuple[int, ...]

    def build(self, device: str = "cpu") -> tuple[Any, Any]:
        """The model and an input, the same on every call."""
        torch.manual_seed(0)
        return self.make_model().to(device), torch.randn(self.input_shape).to(device)


WORKLOADS = {
    "transformer block": Workload(lambda: TransformerBlock(256, 4), (8, 128, 256)),
    "convolutional network": Workload(lambda: convolutional_network(16), (32, 3, 32, 32)),
}


def training_step(model: Any, x: Any) -> list[Any]:
    """Run forward and backward. Gives the output and then each parameter's gradient."""
    output = model(x)
    return [output, *torch.autograd.grad(output.square().mean(), list(model.parameters()))]


def check_against_eager(compiled: Any, model: Any, x: Any, tolerance: float = 1e-4) -> None:
    """Compare one step of `compiled`, which wraps `model`, with eager PyTorch in float64.

    The tolerance is a share of the largest output, gradient or buffer. Gradients share one scale,
    since that of a bias before a normalisation is zero but for rounding.
    """
    twin = copy.deepcopy(model).double()
    (output, *gradients), (exact, *exact_gradients) = (
        training_step(compiled, x),
        training_step(twin, x.double()),
    )
    buffers = [([a], [b]) for a, b in zip(model.buffers(), twin.buffers(), strict=True)]
    for ours, theirs in [([output], [exact]), (gradients, exact_gradients), *buffers]:
        allowed = tolerance * max(tensor.abs().max().item() for tensor in theirs)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=allowed, check_dtype=False)

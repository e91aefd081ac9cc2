"""A small Llama-style model whose operators are either Liger's or plain PyTorch's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional

WIDTH, HEADS, HIDDEN, LAYERS, VOCABULARY = 256, 4, 704, 2, 4000
BATCH, LENGTH = 4, 128
_EPS = 1e-6


@dataclass(frozen=True)
class Operators:
    rms_norm: Callable[..., Any]
    rope: Callable[..., Any]
    swiglu: Callable[..., Any]
    cross_entropy: Callable[..., Any]


def _rotate(x: Any, cos: Any, sin: Any) -> Any:
    first, second = x.chunk(2, dim=-1)
    return x * cos + torch.cat([-second, first], dim=-1) * sin


PLAIN = Operators(
    lambda x, weight: functional.rms_norm(x, weight.shape, weight, _EPS),
    lambda q, k, cos, sin: (_rotate(q, cos, sin), _rotate(k, cos, sin)),
    lambda gate, up: functional.silu(gate) * up,
    functional.cross_entropy,
)


def liger() -> Operators:
    """Needs `import triton` to give naiad."""
    from liger_kernel.transformers import functional as fused

    return Operators(
        lambda x, weight: fused.liger_rms_norm(x, weight, _EPS),
        fused.liger_rope,
        fused.liger_swiglu,
        fused.liger_cross_entropy,
    )


def rotation(length: int, head: int) -> tuple[Any, Any]:
    frequencies = 10000 ** -(torch.arange(0, head, 2) / head)
    angles = torch.outer(torch.arange(length), frequencies).repeat(1, 1, 2)
    return angles.cos(), angles.sin()


class _Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, operators: Operators) -> None:
        super().__init__()
        self.operators = operators
        self.attention_norm, self.mlp_norm = (nn.Parameter(torch.ones(WIDTH)) for _ in range(2))
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))
        self.gate, self.up = (nn.Linear(WIDTH, HIDDEN, bias=False) for _ in range(2))
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x: Any, cos: Any, sin: Any) -> Any:
        normed = self.operators.rms_norm(x, self.attention_norm)
        q, k, v = (
            project(normed).view(BATCH, LENGTH, HEADS, -1).transpose(1, 2)
            for project in (self.q, self.k, self.v)
        )
        q, k = self.operators.rope(q, k, cos, sin)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        normed = self.operators.rms_norm(x, self.mlp_norm)
        return x + self.down(self.operators.swiglu(self.gate(normed), self.up(normed)))


class Trainer:
    """Starts from the same weights and sees the same text, whatever the operators."""

    def __init__(self, operators: Operators) -> None:
        torch.manual_seed(0)
        self.operators = operators
        self.embedding, self.head = nn.Embedding(VOCABULARY, WIDTH), nn.Linear(WIDTH, VOCABULARY)
        self.layers = nn.ModuleList(_Layer(operators) for _ in range(LAYERS))
        self.norm = nn.Parameter(torch.ones(WIDTH))
        whole = nn.ModuleList([self.embedding, self.layers, self.head])
        self.optimizer = torch.optim.AdamW([*whole.parameters(), self.norm], lr=1e-3, fused=True)
        self.rotation = rotation(LENGTH, WIDTH // HEADS)
        self.random = torch.Generator().manual_seed(1)

    def step(self) -> float:
        """Train on one batch of counting sequences, and give its loss."""
        starts = torch.randint(500, (BATCH, 1), generator=self.random)
        text = (starts + torch.arange(LENGTH + 1)) * 7 % VOCABULARY
        x = self.embedding(text[:, :-1])
        for layer in self.layers:
            x = layer(x, *self.rotation)
        logits = self.head(self.operators.rms_norm(x, self.norm))
        loss = self.operators.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return float(loss.detach())

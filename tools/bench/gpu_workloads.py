"""The work on which naiad's GPU code is compared with Triton's. Both compile the same tutorial."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bench.rivals import tutorial

Shape = tuple[int, ...]


def _functional() -> Any:
    """Triton's environment has no PyTorch, and never asks for it."""
    import torch

    return torch.nn.functional


def _attend(q: Any, k: Any, v: Any) -> Any:
    return _functional().scaled_dot_product_attention(q, k, v, is_causal=True)


def _attention_gradients(q: Any, k: Any, v: Any, out: Any, log_mass: Any, d_out: Any) -> Any:
    """Gives a function, so that the forward pass is not timed."""
    import torch

    leaves = [tensor.detach().requires_grad_() for tensor in (q, k, v)]
    result = _attend(*leaves)
    return lambda: torch.autograd.grad(result, leaves, d_out, retain_graph=True)


def _fill_in_forward_pass(q: Any, k: Any, v: Any, out: Any, log_mass: Any, d_out: Any) -> None:
    out.copy_(_attend(q.float(), k.float(), v.float()))
    for queries, keys, logs in zip(q, k, log_mass, strict=True):
        scores = queries.float() @ keys.float().mT / math.sqrt(q.shape[-1])
        hidden = scores.new_ones(scores.shape[-2:]).triu(1).bool()
        logs.copy_(scores.masked_fill(hidden, -math.inf).logsumexp(-1) / math.log(2))


@dataclass(frozen=True)
class Workload:
    name: str
    module: str
    function: str
    #: Gives the shape and type of each input for a size.
    inputs: Callable[..., list[tuple[Shape, str]]]
    simulated_size: Shape
    gpu_size: Shape
    #: Takes the inputs, and gives a function that computes the results with PyTorch.
    with_pytorch: Callable[..., Callable[[], Any]]
    is_memory_bound: bool = False
    #: Replaces the random inputs that depend on the others.
    complete: Callable[..., None] | None = None

    def source(self, compiler: str) -> Any:
        return tutorial(self.module, compiler)

    def launcher(self, compiler: str) -> Callable[..., Any]:
        launcher: Callable[..., Any] = getattr(self.source(compiler), self.function)
        return launcher

    def random_inputs(self, size: Shape, device: str) -> list[Any]:
        import torch

        torch.manual_seed(0)
        tensors = [
            torch.randn(shape, device=device).to(getattr(torch, dtype))
            for shape, dtype in self.inputs(*size)
        ]
        if self.complete:
            self.complete(*tensors)
        return tensors

    def check(self, results: Any, inputs: list[Any]) -> None:
        """Compare with PyTorch in the next wider type, relative to the largest exact value."""
        import torch

        halves = {torch.float16: (torch.float32, 2**-9), torch.bfloat16: (torch.float32, 2**-7)}
        wider, share = halves.get(inputs[0].dtype, (torch.float64, 1e-5))
        exact = self.with_pytorch(*(tensor.to(wider) for tensor in inputs))()
        for got, want in zip(_as_tuple(results), _as_tuple(exact)):
            allowed = share * want.abs().max().item()
            torch.testing.assert_close(got.to(wider), want, rtol=0, atol=allowed)


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload(
            "add",
            "vector_add",
            "add",
            lambda length: [((length,), "float32")] * 2,
            (16_000,),
            (1 << 26,),
            lambda x, y: lambda: x + y,
            is_memory_bound=True,
        ),
        Workload(
            "softmax",
            "softmax",
            "softmax",
            lambda height, width: [((height, width), "float32")],
            (16, 1024),
            (16384, 4096),
            lambda x: lambda: x.softmax(-1),
            is_memory_bound=True,
        ),
        Workload(
            "layer norm",
            "layer_norm",
            "layer_norm",
            lambda height, width: [((height, width), "float16"), *[((width,), "float16")] * 2],
            (16, 4096),
            (32768, 4096),
            lambda x, gain, bias: lambda: _functional().layer_norm(x, gain.shape, gain, bias),
            is_memory_bound=True,
        ),
        Workload(
            "matmul",
            "matmul",
            "matmul",
            lambda m, n, k: [((m, k), "float16"), ((k, n), "float16")],
            (256, 256, 512),
            (4096, 4096, 4096),
            lambda a, b: lambda: a @ b,
        ),
        Workload(
            "attention forward",
            "flash_attention",
            "attention",
            lambda *shape: [(shape, "float16")] * 3,
            (1, 2, 512, 64),
            (4, 16, 4096, 64),
            lambda q, k, v: lambda: _attend(q, k, v),
        ),
        Workload(
            "attention backward",
            "attention_backward",
            "attention_backward",
            lambda *shape: [*[(shape, "float16")] * 4, (shape[:3], "float32"), (shape, "float16")],
            (1, 1, 384, 64),
            (4, 16, 2048, 64),
            _attention_gradients,
            complete=_fill_in_forward_pass,
        ),
    )
}

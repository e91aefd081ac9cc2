"""Throughput beside PyTorch's own operators. Every rival allocates its result on each call."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from timeit import Timer
from typing import Any

import torch
from torch.nn import functional

import naiad
from bench.cases import Case, Result, Settings, SpeedAtLeast
from bench.kernels import swiglu
from bench.rivals import tutorial
from bench.timing import interleave

Shape = tuple[int, ...]

#: The largest error allowed, as a share of the largest exact value.
_TOLERANCES = {torch.float32: 1e-5, torch.bfloat16: 2**-7}


@dataclass(frozen=True)
class Operator:
    with_naiad: Callable[..., Any]
    with_pytorch: Callable[..., Any]

    def case(self, name: str, target: float, *shapes: Shape, dtype: Any = torch.float32) -> Case:
        return Case(name, SpeedAtLeast(target), partial(self._run, shapes, dtype))

    def _run(self, shapes: tuple[Shape, ...], dtype: Any, settings: Settings) -> Result:
        torch.manual_seed(0)
        inputs = [torch.randn(shape).to(dtype) for shape in shapes]
        rivals = [self.with_naiad, self.with_pytorch]
        if settings.torch_compile:
            torch.compiler.reset()  # Or it stops recompiling after a few shapes.
            rivals.append(torch.compile(self.with_pytorch, dynamic=False))

        exact = self.with_pytorch(*(tensor.double() for tensor in inputs))
        allowed = _TOLERANCES[dtype] * exact.abs().max().item()
        for rival in rivals:
            torch.testing.assert_close(rival(*inputs).double(), exact, rtol=0, atol=allowed)

        timers = [Timer(partial(rival, *inputs)) for rival in rivals]
        ours, theirs, *compiled = interleave(timers, settings.seconds)
        return Result(ours, theirs, "PyTorch", *compiled)


def cases() -> Iterator[Case]:
    yield from _matmuls()
    yield from _attentions()
    yield from _row_operators()
    yield from _elementwise_operators()


def _matmuls() -> Iterator[Case]:
    matmul = tutorial("matmul").matmul
    plain = Operator(matmul, lambda a, b: a @ b)
    transposed = Operator(lambda a, b: matmul(a, b.T), lambda a, b: a @ b.T)
    for n in (1024, 1536, 2048):
        yield plain.case(f"matmul fp32 {n}", 0.9, (n, n), (n, n))
    for m, n, k in ((1100, 1037, 1213), (2000, 1999, 1531)):
        yield plain.case(f"matmul fp32 ragged {m}x{n}x{k}", 0.75, (m, k), (k, n))
    for n in (1024, 2048):
        yield transposed.case(f"matmul fp32 B transposed {n}", 0.75, (n, n), (n, n))
    # Without bf16 instructions PyTorch's own bf16 product is very slow, and going through fp32 is
    # the rival to beat.
    widening = Operator(matmul, lambda a, b: (a.float() @ b.float()).to(a.dtype))
    for m, n, k in ((1024, 1024, 1024), (1100, 1037, 1213)):
        for operator, note in (plain, ""), (widening, ", PyTorch by way of fp32"):
            name = f"matmul bf16 {m}x{n}x{k}{note}"
            yield operator.case(name, 0.75, (m, k), (k, n), dtype=torch.bfloat16)


def _attentions() -> Iterator[Case]:
    causal = Operator(
        tutorial("flash_attention").attention,
        lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=True),
    )
    for head in (64, 128):
        for heads, length in ((8, 1024), (4, 2048), (8, 1111)):
            name = f"causal attention head {head}, {heads} heads of {length}"
            yield causal.case(name, 0.9, *[(1, heads, length, head)] * 3)


def _row_operators() -> Iterator[Case]:
    normalise = tutorial("layer_norm").layer_norm
    softmax = Operator(tutorial("softmax").softmax, lambda x: torch.softmax(x, dim=1))
    layer_norm = Operator(
        lambda x, weight, bias: normalise(x, weight, bias)[0],
        lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
    )
    shapes = ((4096, 1024), (1024, 4096), (4096, 781), (1000, 5000))
    for m, n in shapes:
        yield softmax.case(f"softmax {m}x{n}", 1.0, (m, n))
    for m, n in shapes:
        yield layer_norm.case(f"layer norm {m}x{n}", 1.0, (m, n), (n,), (n,))


def _elementwise_operators() -> Iterator[Case]:
    kernel = tutorial("vector_add").add_kernel

    # The tutorial's wrapper also serves NumPy and checks its arguments in Python. Beside the
    # smallest sum, that would be a tenth of what is measured.
    def launch_add(x: Any, y: Any) -> Any:
        out, length = torch.empty_like(x), x.numel()
        kernel[(naiad.cdiv(length, 4096),)](x, y, out, length, BLOCK=4096)
        return out

    add = Operator(launch_add, lambda x, y: x + y)
    gated = Operator(swiglu, lambda gate, up: functional.silu(gate) * up)
    for n in (2**20, 2**24, 10_000_019):
        yield add.case(f"vector add {n}", 0.95, (n,), (n,))
    for m, n in ((2048, 4096), (777, 11008)):
        yield gated.case(f"SwiGLU {m}x{n}", 1.5, (m, n), (m, n))

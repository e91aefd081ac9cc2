"""Times Liger's operators beside PyTorch's, in a process of its own in which Triton is naiad."""

import json
import sys
from collections.abc import Callable
from functools import partial
from timeit import Timer
from typing import Any

import torch

import naiad.compat
from bench import llama, machine
from bench.timing import interleave

_ROWS = 2048


def _inputs(name: str) -> tuple[list[Any], list[Any]]:
    """The arguments that have gradients, and the others."""
    if name == "rms_norm":
        return [torch.randn(_ROWS, 2048), torch.randn(2048)], []
    if name == "rope":
        q, k = (torch.randn(4, 512, heads, 64).transpose(1, 2) for heads in (32, 8))
        return [q, k], list(llama.rotation(512, 64))
    if name == "swiglu":
        return [torch.randn(_ROWS, 5632), torch.randn(_ROWS, 5632)], []
    return [torch.randn(256, 32000)], [torch.randint(32000, (256,))]


def _forward_and_backward(operator: Callable[..., Any], inputs: list[Any], rest: list[Any]) -> Any:
    # Liger overwrites its inputs and the gradients that it is given, so both sides get copies.
    leaves = [x.detach().requires_grad_() for x in inputs]
    outputs = operator(*(leaf.clone() for leaf in leaves), *rest)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    return torch.autograd.grad(outputs, leaves, [output.detach().clone() for output in outputs])


def main(name: str, seconds: str) -> None:
    naiad.compat.install()
    machine.keep_freed_memory()
    torch.manual_seed(0)
    sides = llama.liger(), llama.PLAIN
    rivals: list[Callable[[], Any]]
    if name == "step":
        rivals = [llama.Trainer(operators).step for operators in sides]
    else:
        arguments = _inputs(name)
        rivals = [partial(_forward_and_backward, getattr(s, name), *arguments) for s in sides]
    torch.testing.assert_close(*(rival() for rival in rivals), rtol=1e-3, atol=1e-3)
    print(json.dumps(interleave([Timer(rival) for rival in rivals], float(seconds))))


if __name__ == "__main__":
    main(*sys.argv[1:])

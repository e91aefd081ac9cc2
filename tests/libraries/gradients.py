"""Compares a library's operator with its definition."""

import torch

from naiad import knobs


def _outputs_and_gradients(function, inputs):
    leaves = [x.detach().clone().requires_grad_() for x in inputs]
    outputs = function(*[x.clone() for x in leaves])  # Some operators work in place.
    outputs = outputs if isinstance(outputs, tuple | list) else [outputs]
    outputs = [output for output in outputs if output is not None]
    values = [output.detach().clone() for output in outputs]
    random = torch.Generator().manual_seed(1)
    upstream = [torch.randn(o.shape, generator=random, device="cpu").to(o) for o in outputs]
    return [*values, *torch.autograd.grad(outputs, leaves, upstream)]


def agree(operator, definition, *inputs, tol=1e-4):
    launches = []
    with knobs.runtime.scope():
        knobs.runtime.launch_enter_hook = launches.append
        found = _outputs_and_gradients(operator, inputs)
    assert launches, "no kernel was launched"
    for got, wanted in zip(found, _outputs_and_gradients(definition, inputs), strict=True):
        torch.testing.assert_close(got.double(), wanted.double(), atol=tol, rtol=tol)

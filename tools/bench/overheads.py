"""The cost of a launch, and of sharing the cores with PyTorch."""

from collections.abc import Iterator
from functools import partial
from timeit import Timer

import torch

import naiad
from bench.cases import Case, Result, Settings, TimeAtMost
from bench.rivals import tutorial
from bench.timing import interleave


def cases() -> Iterator[Case]:
    for rows in (128, 2048):
        name = f"alternating softmax and torch.mm, {rows} rows"
        yield Case(name, TimeAtMost(1.1), partial(_alternation, rows))
    yield Case("warm launch, three tensors", TimeAtMost(2), _warm_launch)
    for wrapper, limit in ("heuristics", 2.5), ("autotune", 3.5):
        yield Case(f"warm launch through {wrapper}", TimeAtMost(limit), partial(_wrapped, wrapper))


def _alternation(rows: int, settings: Settings) -> Result:
    """Two thread pools that spin against each other would show here."""
    softmax = tutorial("softmax").softmax
    torch.manual_seed(0)
    x, weights = torch.randn(rows, 1024), torch.randn(1024, 16)
    torch.testing.assert_close(softmax(x) @ weights, torch.softmax(x, dim=1) @ weights)

    names = {"softmax": softmax, "torch": torch, "x": x, "weights": weights}
    parts = ["softmax(x)", "torch.mm(x, weights)"]
    timers = [Timer(code, globals=names) for code in ["; ".join(parts), *parts]]
    together, kernel, operator = interleave(timers, settings.seconds)
    apart = [a + b for a, b in zip(kernel, operator, strict=True)]
    return Result(together, apart, "for the parts")


def _warm_launch(settings: Settings) -> Result:
    kernel = tutorial("vector_add").add_kernel
    return _beside_add(kernel, "kernel[(1,)](x, y, z, 16, BLOCK=16)", settings)


def _wrapped(wrapper: str, settings: Settings) -> Result:
    kernel = tutorial("vector_add").add_kernel
    if wrapper == "heuristics":
        kernel = naiad.heuristics({"BLOCK": lambda arguments: 16})(kernel)
    else:
        configs = [naiad.Config({"BLOCK": block}) for block in (16, 32)]
        kernel = naiad.autotune(configs, key=[kernel.arg_names[3]])(kernel)
    return _beside_add(kernel, "kernel[(1,)](x, y, z, 16)", settings)


def _beside_add(kernel: object, statement: str, settings: Settings) -> Result:
    x, y, z = torch.randn(16), torch.randn(16), torch.zeros(16)
    names = {"kernel": kernel, "torch": torch, "x": x, "y": y, "z": z}
    # As statements, so that no wrapper's call is added to both sides.
    launch = Timer(statement, globals=names)
    launch.timeit(2)
    torch.testing.assert_close(z, x + y, rtol=0, atol=0)
    baseline = Timer("torch.add(x, y, out=z)", globals=names)
    ours, theirs = interleave([launch, baseline], settings.seconds)
    return Result(ours, theirs, "`torch.add`")

"""Times a model through `torch.compile`. The alias is for a whole process, so it runs in its own."""

import json
import os
import sys
import tempfile
import time
from functools import partial
from timeit import Timer
from typing import Any

import naiad.compat


def compiled_with(backend: str, model: Any) -> Any:
    import torch

    return torch.compile(model, fullgraph=True, options={"cpu_backend": backend})


def step_times(name: str, seconds: str) -> list[list[float]]:
    """Samples for the Triton backend and for the C++ one."""
    from bench import machine, models
    from bench.timing import interleave

    machine.keep_freed_memory()
    timers = []
    for backend in ("triton", "cpp"):
        model, x = models.WORKLOADS[name].build()
        compiled = compiled_with(backend, model)
        models.check_against_eager(compiled, model, x)
        timers.append(Timer(partial(models.training_step, compiled, x)))
    return interleave(timers, float(seconds))


def first_step_time(name: str, backend: str) -> float:
    """It leaves out what a process pays once: imports, workers, and the C++ compiler's probes."""
    import torch
    from torch._inductor.async_compile import AsyncCompile

    from bench import models

    models.training_step(compiled_with(backend, torch.nn.LayerNorm(3)), torch.randn(2, 3))
    AsyncCompile.wait_pool_ready()
    model, x = models.WORKLOADS[name].build()
    start = time.perf_counter()
    models.training_step(compiled_with(backend, model), x)
    return time.perf_counter() - start


if __name__ == "__main__":
    naiad.compat.install()
    job = step_times if sys.argv[1] == "step" else first_step_time
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        print(json.dumps(job(*sys.argv[2:])))

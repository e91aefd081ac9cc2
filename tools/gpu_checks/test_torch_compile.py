# mypy: ignore-errors
"""`torch.compile` on naiad. This runs under the alias, unlike the checks that import Triton."""

import pytest
import torch

from bench.models import WORKLOADS, check_against_eager
from naiad import knobs


@pytest.mark.needs_gpu
@pytest.mark.parametrize("name", WORKLOADS)
def test_a_training_step_gives_eager_results(name, device, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    launched = set()
    model, x = WORKLOADS[name].build(device)
    with knobs.runtime.scope():
        knobs.runtime.launch_enter_hook = lambda metadata: launched.add(metadata.get()["name"])
        check_against_eager(torch.compile(model, fullgraph=True), model, x)
    assert len(launched) > 10, launched

# mypy: ignore-errors
"""`torch.compile` on naiad. Each runs in its own process, since others here import real Triton."""

import subprocess
import sys

import pytest

from bench.models import WORKLOADS

SCRIPT = """
import sys, torch, triton
from bench.models import WORKLOADS, check_against_eager

name, device = sys.argv[1:]
torch.backends.cudnn.allow_tf32 = False
launched = set()
triton.knobs.runtime.launch_enter_hook = lambda metadata: launched.add(metadata.get()["name"])
model, x = WORKLOADS[name].build(device)
check_against_eager(torch.compile(model, fullgraph=True), model, x)
assert triton.__name__ == "naiad" and len(launched) > 10, launched
"""


@pytest.mark.needs_gpu
@pytest.mark.parametrize("name", WORKLOADS)
def test_a_training_step_gives_eager_results(name, device, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    script = "import naiad.compat; naiad.compat.install()" + SCRIPT
    (tmp_path / "train.py").write_text(script, encoding="utf-8")
    command = [sys.executable, tmp_path / "train.py", name, device]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-4000:]

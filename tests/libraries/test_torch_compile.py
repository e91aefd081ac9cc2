"""`torch.compile` as a user starts it, with its compile workers and its caches."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

TOOLS = Path(__file__).parents[2] / "tools"

SCRIPT = """
import json, sys
sys.path.append(sys.argv[2])
if sys.argv[1] == "install":
    import naiad.compat
    naiad.compat.install()
import torch
from torch._dynamo.utils import counters
from torch._inductor import async_compile, config
from triton import knobs
from bench.models import TransformerBlock, check_against_eager, convolutional_network

config.cpu_backend = "triton"
config.compile_threads = 2 if sys.argv[1] == "run" else 1
if config.compile_threads > 1:
    # Until its workers are up, Inductor compiles in this process.
    async_compile.AsyncCompile.wait_pool_ready()
launched, built = set(), []
knobs.runtime.launch_enter_hook = lambda metadata: launched.add(metadata.get()["name"])
knobs.compilation.listener = lambda cache_hit, **_: built.append(not cache_hit)
torch.manual_seed(0)
for model, shape in (TransformerBlock(16, 2), (2, 8, 16)), (convolutional_network(4), (2, 3, 8, 8)):
    check_against_eager(torch.compile(model, fullgraph=True), model, torch.randn(shape))
hits = counters["inductor"]["fxgraph_cache_hit"]
print(json.dumps({"kernels": len(launched), "built here": sum(built), "cached graphs": hits}))
"""


def test_models_train_with_compile_workers_and_a_second_process_compiles_nothing(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    environment = os.environ | {
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor"),
        "TRITON_CACHE_DIR": str(tmp_path / "kernels"),
    }

    def train(*prefix, how):
        command = [*prefix, sys.executable, tmp_path / "train.py", how, TOOLS]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    first = train(Path(sysconfig.get_path("scripts"), "naiad"), "run", how="run")
    assert first["kernels"] > 20
    assert (first["built here"], first["cached graphs"]) == (0, 0)
    assert train(how="install") == first | {"cached graphs": 4}

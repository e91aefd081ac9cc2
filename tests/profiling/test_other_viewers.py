"""Hatchet and Proton's viewer read naiad's trees."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import naiad.profiler as proton
from naiad.profiler import viewer

from .support import kernels, module_at

#: Proton's viewer on each line of arguments, in one process. Its answers are set apart by "---".
PROTON_VIEWER = """
import sys
from triton.profiler.viewer import main
for arguments in sys.argv[1:]:
    sys.argv = ["proton-viewer", *arguments.split()]
    main()
    print("---")
"""


@pytest.fixture
def tree():
    with kernels.profiled(mode="pcsampling:interval=20") as found:
        with proton.cpu_timed_scope("step", {"tokens": 4, "pair": [1, 2]}):
            for _ in range(3):
                kernels.launch_add(1 << 16)
        kernels.launch_add()
    return found.tree


def test_hatchet_reads_a_tree(tree):
    import hatchet

    root, _devices = json.loads(Path("profile.hatchet").read_text())
    table = hatchet.GraphFrame.from_literal([root]).dataframe
    assert sorted(table["name"]) == sorted(node.name for node in tree.walk())
    assert (table["count"].sum(), table["time (ns)"].sum()) == (4, tree.total("time (ns)"))


@pytest.mark.system
def test_protons_viewer_and_naiads_agree_on_a_tree_of_each(tree, triton_folder):
    examples = module_at("profiler_test_examples", "naiad-profiler/tests/examples.py")
    examples.write("proton.hatchet", examples.proton_tree())
    cases = [
        ("profile.hatchet", "time/ns,count", "step"),
        ("profile.hatchet", "gflop32/s,gbyte/s", "step"),
        ("profile.hatchet", "avg_time/us,tokens", "ROOT"),
        ("profile.hatchet", "cpu_time/ns,flop/s", "step"),
        ("proton.hatchet", "tflop16/s,avg_time/ms", "ROOT"),
        ("proton.hatchet", "util,tbyte/s", "copy"),
    ]
    command = [sys.executable, "-c", PROTON_VIEWER, *(f"-m {m} {file}" for file, m, _ in cases)]
    answers = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(triton_folder)})
    for (file, metrics, name), answer in zip(
        cases, answers.decode().split("---")[:-1], strict=True
    ):
        (line,) = (line for line in answer.splitlines() if line.endswith(f" {name}"))
        pending = [viewer.parse(metrics.split(","), file)[0]]
        while pending[0].frame.name != name:
            pending += pending.pop(0).children
        theirs = list(map(float, line.split()[-3:-1]))
        assert theirs == pytest.approx(pending[0].values, abs=1e-3)

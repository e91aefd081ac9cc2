"""A small Llama-style model trains with Liger's kernels as it does with plain PyTorch."""

from pathlib import Path

import pytest

from naiad import knobs

pytestmark = [pytest.mark.libraries, pytest.mark.usefixtures("alias")]


def test_the_loss_follows_pytorch_for_twenty_steps(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools")
    from bench import llama

    launched = set()
    with knobs.runtime.scope():
        knobs.runtime.launch_enter_hook = lambda metadata: launched.add(metadata.get()["name"])
        trainers = llama.Trainer(llama.liger()), llama.Trainer(llama.PLAIN)
        ours, theirs = ([trainer.step() for _ in range(20)] for trainer in trainers)
    for operator in ("rms_norm", "rope", "swiglu", "cross_entropy"):
        assert any(operator in name for name in launched)
    assert ours == pytest.approx(theirs, rel=1e-4)
    assert ours[-1] < ours[0] / 2

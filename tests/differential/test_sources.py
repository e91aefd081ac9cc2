"""Random kernel source gives what Python gives, and shows faults that are put into the frontend."""

import pytest

from naiad.frontend import branches, loops
from naiad.language import indexing

from . import hunt
from .backends import BACKENDS
from .scripts import interpret, random_script

MOST_KERNELS = 30
PASSES = BACKENDS["passes"]


@pytest.mark.parametrize("seed", range(3))
def test_on_every_backend(backend, seed):
    random_script(seed).check(backend)


@pytest.mark.parametrize("seed", range(100, 130))
def test_the_frontend(monkeypatch, seed):
    if seed % 2:
        monkeypatch.setattr(branches, "_MANY_VARIABLES", -1000)
    random_script(seed).check(PASSES)


@pytest.mark.parametrize("seed", range(200, 210))
def test_the_interpreter(seed):
    random_script(seed).check(interpret)


def continue_breaks(monkeypatch):
    monkeypatch.setattr(branches.Branches, "visit_Continue", branches.Branches.visit_Break)


def else_runs_after_a_break(monkeypatch):
    def end_loop(self, orelse):
        self.resume_after(branches.BREAK)
        self.run(orelse)

    monkeypatch.setattr(loops.Statements, "_end_loop", end_loop)


def assignment_ignores_the_step(monkeypatch):
    covered = indexing._covered

    def densely(run, size):
        span = (run.length - 1) * abs(run.step) + 1
        return covered(run._replace(length=span, step=1 if run.step > 0 else -1), size)

    monkeypatch.setattr(indexing, "_covered", densely)


def first_wrong_result():
    for seed in range(MOST_KERNELS):
        failure = hunt.failure_of(random_script(seed), PASSES)
        if failure and failure.kind == "wrong result":
            return seed
    pytest.fail(f"none of {MOST_KERNELS} kernels shows the fault")


@pytest.mark.parametrize(
    "plant", [continue_breaks, else_runs_after_a_break, assignment_ignores_the_step]
)
def test_a_planted_bug_is_found(monkeypatch, plant):
    with monkeypatch.context() as planted:
        plant(planted)
        seed = first_wrong_result()
    random_script(seed).check(PASSES)


def test_a_finding_is_shrunk_to_a_file_that_replays(monkeypatch, tmp_path):
    with monkeypatch.context() as planted:
        assignment_ignores_the_step(planted)
        seed = str(first_wrong_result())
        assert hunt.main(["passes", seed, "1", "--source", "--shrink-into", str(tmp_path)]) == 1
        path = tmp_path / f"{seed}.py"
        with pytest.raises(AssertionError, match="program"):
            hunt.main(["passes", "--replay", str(path)])
    hunt.main(["passes", "--replay", str(path)])
    code = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    assert len(code) < random_script(int(seed)).text.count("\n") / 2

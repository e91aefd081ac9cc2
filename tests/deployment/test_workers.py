"""An autotuner's configurations, compiled in worker processes."""

import os
import pty
import signal
import sys
import termios

import numpy as np
import pytest

import naiad
from naiad import knobs
from naiad.compiler import batch, workers
from naiad.runtime import OutOfResources

from .samples import grid, launch, leave_all_to_a_worker, make_shift, make_tuned


def binaries(tuned):
    return [kernel.kernel for kernel in tuned.warmup(np.zeros(50, np.int32), 50, 7, grid=grid)]


def test_a_worker_gives_the_code_that_this_process_would(monkeypatch):
    knobs.compilation.workers = 0
    expected = binaries(make_tuned())
    assert workers.running() == 0
    knobs.cache.dir += "-other"
    done_here = leave_all_to_a_worker(monkeypatch.setattr)
    assert binaries(make_tuned()) == expected
    assert (done_here, workers.running()) == ([], 1)
    assert launch(make_tuned()) == 0


def test_small_tunings_start_no_worker():
    knobs.compilation.workers = 4
    assert launch(make_tuned()) == 4
    assert workers.running() == 0


def test_ranks_share_the_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(12))
    assert knobs.compilation.workers == 11
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert knobs.compilation.workers == 2


def test_a_worker_follows_the_knobs_and_hands_back_errors_and_output(monkeypatch, capsys):
    done_here = leave_all_to_a_worker(monkeypatch.setattr)
    knobs.runtime.simulate = "sm_80"
    knobs.propagate_env = False
    tuned = make_tuned((32, 64, 8192))
    tuned.configs.append(too_wide := naiad.Config({"BLOCK": 32}, num_warps=64))
    knobs.nvidia.dump_nvptx = True
    launch(tuned)
    assert capsys.readouterr().out.count(".entry shift") == 2
    assert isinstance(tuned.failures[too_wide], OutOfResources)
    assert "too large" in str(tuned.failures[tuned.configs[2]])
    knobs.nvidia.dump_nvptx = False
    assert launch(make_tuned((32, 64)), by=8) == 2
    assert (capsys.readouterr().out, done_here) == ("", [])


def test_the_jobs_of_a_worker_that_is_killed_are_taken_back(monkeypatch):
    done_here = leave_all_to_a_worker(monkeypatch.setattr)
    answer_to = workers.answer_to

    def kill_once_it_has_a_job(ticket):
        for worker in workers._workers:
            if os.path.exists(f"{ticket}.{worker.pid}"):
                worker.send_signal(signal.SIGKILL)
        return answer_to(ticket)

    monkeypatch.setattr(workers, "answer_to", kill_once_it_has_a_job)
    assert launch(make_tuned()) == 4
    assert done_here


@pytest.mark.parametrize("executable", ["/absent/python", "/usr/bin/some-application", ""])
def test_where_no_worker_can_start_this_process_does_it_all(monkeypatch, executable):
    done_here = leave_all_to_a_worker(monkeypatch.setattr)
    monkeypatch.setattr(sys, "executable", executable)
    assert launch(make_tuned()) == len(done_here) == 4


def test_ctrl_c_stops_the_workers_and_the_next_launch_tunes(monkeypatch):
    def interrupt(ticket):
        raise KeyboardInterrupt

    tuned = make_tuned()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        leave_all_to_a_worker(patch.setattr)
        patch.setattr(workers, "answer_to", interrupt)
        launch(tuned)
    assert workers.running() == 0
    knobs.cache.wait = 9999  # No claim is left behind.
    assert launch(tuned) == 4


def test_a_script_with_no_guard_and_a_busy_openmp_runs_once_and_may_fork(run):
    program = """
        import os, torch, samples
        print("started", flush=True)
        torch.ones(1 << 22).sum()  # Starts OpenMP's threads.
        done_here = samples.leave_all_to_a_worker()
        print(samples.launch(samples.make_tuned()), len(done_here))
        (worker,) = samples.workers._workers
        with open(f"/proc/{worker.pid}/maps") as maps:
            print("libtorch" in maps.read())
        print(samples.wait(samples.fork(samples.workers.running)), worker.poll())
        print(samples.launch(samples.make_tuned(), by=8), len(done_here))
    """
    assert run(program) == ["started", "4 0", "False", "0 None", "4 0"]


def test_a_worker_ends_when_its_parent_does(monkeypatch):
    leave_all_to_a_worker(monkeypatch.setattr)
    launch(make_tuned((2, 4)))
    (worker,) = workers._workers
    worker.stdin.close()  # As the system does for a process that is killed.
    assert worker.wait(50) == 0


@pytest.mark.parametrize("wanted", [True, False])
def test_a_terminal_shows_progress(monkeypatch, wanted):
    knobs.autotuning.progress = wanted
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with open(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        launch(make_tuned())
        print("the end", file=stream, flush=True)
        shown = b""
        while b"the end" not in shown:
            shown += os.read(screen, 1 << 16)
    os.close(screen)
    assert (b"compiling shift" in shown, b"0/4" in shown) == (wanted, wanted)


def test_a_log_file_shows_none(capsys):
    launch(make_tuned())
    assert capsys.readouterr() == ("", "")


def test_more_configurations_than_may_be_claimed_at_once(monkeypatch):
    monkeypatch.setattr(batch, "_MOST_CLAIMS", 3)
    assert launch(make_tuned()) == 4
    assert launch(make_shift()) == 0

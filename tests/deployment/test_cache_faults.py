"""Real faults of a shared disk cache, with real processes and machine code."""

import ctypes
import os
from pathlib import Path

import pytest

from naiad import knobs
from naiad.runtime.cache import claim_entry
from naiad.runtime.cache.size import list_entries

from .samples import launch, make_shift, make_tuned


def test_32_processes_racing_on_an_empty_cache_are_right_and_compile_once(run):
    program = """
        import os, samples
        samples.import_the_compiler()
        os.environ["NAIAD_CACHE_WAIT"] = "250"
        gate, opener = os.pipe()

        def race():
            os.read(gate, 1)
            return samples.launch()

        racers = [samples.fork(race) for _ in range(32)]
        os.write(opener, bytes(32))
        print(sorted(map(samples.wait, racers)), samples.launch())
    """
    assert run(program) == [f"{[0] * 31 + [1]} 0"]


def test_racers_that_never_wait_write_over_each_other_safely(run):
    program = """
        import os, samples
        samples.import_the_compiler()
        os.environ["NAIAD_CACHE_WAIT"] = "0"
        racers = [samples.fork(samples.launch) for _ in range(8)]
        print(set(map(samples.wait, racers)) <= {0, 1}, samples.launch())
    """
    assert run(program) == ["True 0"]


def test_a_kill_during_any_write_costs_the_next_run_one_compile_and_no_wait(run):
    program = """
        import itertools, os, signal, samples
        samples.import_the_compiler()
        os.environ["NAIAD_CACHE_WAIT"] = "9999"
        replace = os.replace

        def die_at(fatal):
            def write(partial, path, count=itertools.count()):
                if next(count) == fatal:
                    os.truncate(partial, os.path.getsize(partial) // 2)
                    os.kill(os.getpid(), signal.SIGKILL)
                replace(partial, path)

            os.replace = write
            return samples.launch(by=fatal)

        for n in range(6):
            status = samples.wait(samples.fork(lambda: die_at(n)))
            print(status, samples.launch(by=n), samples.launch(by=n))
    """
    # An entry has five files, so the sixth child lives.
    assert run(program) == ["-9 1 0"] * 5 + ["1 0 0"]


@pytest.mark.parametrize("damage", ["truncated", "bit flipped"])
def test_damaged_machine_code_never_runs(damage):
    launch()
    (path,) = Path(knobs.cache.dir).rglob("*.obj")
    code = bytearray(path.read_bytes())
    code[100] ^= 1
    path.write_bytes(code if damage == "bit flipped" else path.read_bytes()[:100])
    assert [launch(), launch()] == [1, 0]


def test_a_disk_that_fills_costs_a_warning_and_tuning_goes_on(run):
    program = """
        import resource, warnings, samples
        from naiad.compiler import batch
        batch._OPS_PER_WORKER = 1
        samples.knobs.compilation.workers = 1
        samples.import_the_compiler()
        limit = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, limit[1]))  # Writes fail part of the way.
        with warnings.catch_warnings(record=True, action="default") as heard:
            print(samples.launch(), samples.launch(samples.make_tuned((2, 4))), len(heard))
        print(heard[0].category.__name__)
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
        print(samples.launch(), samples.launch())
    """
    assert run(program) == ["1 2 1", "CacheWarning", "1 0"]
    assert list(Path(knobs.cache.dir).rglob("*.partial")) == []


def obey_permissions():
    """Root ignores them unless it gives up CAP_DAC_OVERRIDE."""
    drop_capability, override_permissions = 24, 1
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(drop_capability, override_permissions, 0, 0, 0) == 0


def test_a_read_only_cache_is_read_and_costs_a_warning_for_the_rest(run):
    launch(by=1)
    root = Path(knobs.cache.dir)
    paths = [root, *root.rglob("*")]
    program = """
        import warnings, samples
        for by in (1, 2):
            with warnings.catch_warnings(record=True) as heard:
                print(samples.launch(by=by), *(warning.category.__name__ for warning in heard))
    """
    try:
        for path in paths:
            path.chmod(0o555)
        assert run(program, preexec_fn=obey_permissions) == ["0", "1 CacheWarning"]
    finally:
        for path in paths:
            path.chmod(0o755)


@pytest.mark.parametrize("make", [make_shift, make_tuned])
def test_a_process_that_hangs_while_compiling_delays_others_for_one_wait(monkeypatch, make):
    with knobs.cache.scope():
        knobs.cache.dir += "-other"
        launch(make())
        keys = [Path(entry.path).name for entry in list_entries()]
    releases = [claim_entry(key, 0) for key in keys]
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    monkeypatch.setattr("time.sleep", lambda seconds: clock.__setitem__(0, clock[0] + seconds))
    knobs.cache.wait = 3
    assert launch(make()) == len(keys)
    assert clock[0] == pytest.approx(3, abs=0.1)
    for release in releases:
        release()

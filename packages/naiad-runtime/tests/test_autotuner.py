import gc
import math
import threading
import weakref
from collections import Counter

import numpy as np
import pytest
import torch

import naiad
import naiad.language as tl
from naiad import Config, knobs
from naiad.runtime import OutOfResources
from naiad.runtime.errors import AutotunerError

from .kernels import Address, CudaArray

CONFIGS = [Config({"BLOCK": 8}), Config({"BLOCK": 32}), Config({"BLOCK": 16})]


def make_bump():
    @naiad.jit
    def bump(x, n, BLOCK: tl.constexpr):
        tl.static_assert(BLOCK < 100, "too large")
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + i, tl.load(x + i, i < n) + 1, i < n)

    return bump


def grid(meta):
    return (naiad.cdiv(meta["n"], meta["BLOCK"]),)


@pytest.fixture
def tune(backend):
    """Tunes a new kernel with a clock on which a launch of fewer programs is faster."""

    def count_programs(trial, quantiles):
        trial()
        trial()
        return [backend.launches[-1].grid[0]] * len(quantiles)

    def decorate(configs=CONFIGS, kernel=None, **settings):
        settings = {"key": ["n"], "do_bench": count_programs} | settings
        return naiad.autotune(configs, **settings)(kernel or make_bump())

    return decorate


@pytest.mark.parametrize("zeros", [np.zeros, torch.zeros])
def test_the_fastest_wins_and_the_first_call_acts_once(backend, tune, zeros):
    bump, x = tune(), zeros(64)
    bump[grid](x, 64)
    assert x.tolist() == [1] * 64
    assert bump.best_config is CONFIGS[1]
    assert [bump.configs_timings[config][0] for config in CONFIGS] == [8, 2, 4]
    backend.launches.clear()
    bump[grid](n=64, x=x)
    assert len(backend.launches) == 1


def test_the_default_clock_repeats_trials_and_undoes_them(backend, tune):
    bump, x = tune(do_bench=None), np.zeros(64)
    bump[grid](x, 64)
    assert x.tolist() == [1] * 64
    assert len(backend.launches) > len(CONFIGS)
    assert all(0 < low <= mid <= high for mid, low, high in bump.configs_timings.values())


def test_slow_configurations_get_few_trials(backend, tune, monkeypatch):
    milliseconds, trials = {8: 1.0, 2: 3.0, 4: 500.0}, Counter()

    def time_calls(self, call, count, prepare):
        prepare()
        call()
        programs = backend.launches[-1].grid[0]
        trials[programs] += count
        return [milliseconds[programs]] * count

    monkeypatch.setattr(backend.HostDriver, "time_calls", time_calls)
    bump = tune(do_bench=None, rep=1e9)
    bump[grid](np.zeros(64), 64)
    assert trials == {8: 102, 2: 2, 4: 1}
    assert bump.best_config is CONFIGS[0]


def test_each_trial_starts_from_the_original_arguments(tune):
    x, seen = np.full(64, 5.0), []
    tune(post_hook=lambda named, exception: seen.append(named["x"].sum()))[grid](x, 64)
    assert seen == [6 * 64] * 6


def test_writes_outside_the_view_are_undone_too(tune):
    storage = np.zeros(64)
    tune()[grid](storage[:1], 64)
    assert storage.tolist() == [1] * 64


def test_tensors_in_tuples_and_from_heuristics_are_restored(tune):
    @naiad.heuristics({"pair": lambda named: (None, named["x"][1:])})
    @naiad.jit
    def bump(x, n, pair, BLOCK: tl.constexpr):
        tl.atomic_add(pair[1], 1, tl.program_id(0) == 0)

    x = np.zeros(2, np.int32)
    tune(kernel=bump)[grid](x, 64)
    assert x.tolist() == [0, 1]


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_arguments_are_restored_on_error(tune, error):
    def fail(trial, quantiles):
        trial()
        raise error

    bump, x = tune(do_bench=fail), np.zeros(64)
    with pytest.raises(error):
        bump[grid](x, 64)
    assert not x.any()
    assert not bump.cache


def test_a_trial_that_fails_halfway_is_undone_and_reported(tune):
    x, errors = np.zeros(60), []
    with pytest.raises(IndexError), pytest.warns(RuntimeWarning):
        tune(post_hook=lambda named, exception: errors.append(exception))[grid](x, 64)
    assert not x.any()
    assert isinstance(errors[-1], IndexError)


def test_memory_of_unknown_size_is_not_tuned(backend, tune):
    x = np.zeros(64)
    with pytest.warns(RuntimeWarning, match="size of 'x'"):
        tune()[grid](Address(x), 64)
    assert x.tolist() == [1] * 64


def test_the_key_holds_the_named_values_and_the_dtypes(tune):
    bump = tune(key=["n", "x", "absent"])
    for x, n in [(np.zeros(64), 64), (np.zeros(64), np.int64(64)), (np.zeros(64, "f4"), 32)]:
        bump[grid](x, n)
    assert list(bump.cache) == [(64, (64,), "float64"), (32, (64,), "float32")]


def test_configurations_with_the_same_code_are_tried_once(backend, tune):
    configs = [Config({"BLOCK": b}, num_warps=w) for b in (8, 32) for w in (1, 2, 4)]
    bump = tune(configs)
    bump[grid](np.zeros(64), 64)
    assert (len(backend.builds), len(backend.launches)) == (2, 2 * 2 + 1)
    assert len(bump.configs_timings) == 6

    backend.launches.clear()
    tune(configs[:3])[grid](np.zeros(64), 64)
    assert len(backend.launches) == 1


def test_one_that_cannot_compile_or_load_is_skipped_with_its_reason(backend, tune, monkeypatch):
    load = backend.HostDriver.load

    def load_small(self, binary, metadata, device):
        if b"[32]" in binary:
            raise OutOfResources(32, 16, "lanes")
        return load(self, binary, metadata, device)

    monkeypatch.setattr(backend.HostDriver, "load", load_small)
    large = Config({"BLOCK": 128})
    bump = tune([large, *CONFIGS])
    bump[grid](np.zeros(64), 64)
    assert bump.best_config is CONFIGS[2]
    assert "too large" in str(bump.failures[large])
    assert bump.failures[CONFIGS[1]].name == "lanes"
    assert bump.configs_timings[large][0] == math.inf


def test_if_none_compiles_the_first_reason_is_raised(tune):
    with pytest.raises(naiad.CompilationError, match="too large"):
        tune([Config({"BLOCK": 128}), Config({"BLOCK": 256})])[grid](np.zeros(64), 64)


def test_reset_to_zero_clears_the_argument_for_the_first_launch(tune):
    for x in (np.full(64, 5.0), torch.full((64,), 5.0, requires_grad=True)):
        tune(reset_to_zero=["x"])[grid](x, 64)
        assert x.tolist() == [1] * 64


def test_reset_to_zero_lets_memory_of_unknown_size_be_tuned(tune):
    x = np.full(64, 5.0)
    bump = tune(reset_to_zero=["x"])
    bump[grid](Address(x, zero_=lambda: x.fill(0)), 64)
    assert (x.tolist(), bump.best_config) == ([1] * 64, CONFIGS[1])


def test_restore_value_covers_memory_that_is_written_through_a_table(tune):
    @naiad.jit
    def bump(table, target, n, BLOCK: tl.constexpr):
        cell = tl.load(table).to(tl.pointer_type(tl.int32))
        tl.atomic_add(cell, 1, tl.program_id(0) == 0)

    target = np.zeros(1, np.int32)
    tune(kernel=bump, restore_value=["target"])[grid](np.array([target.ctypes.data]), target, 64)
    assert target[0] == 1


def test_the_pre_hook_of_a_losing_configuration_leaves_no_trace(tune):
    clearing = Config({"BLOCK": 8}, pre_hook=lambda named: named["x"].fill(0))
    x = np.full(64, 5.0)
    tune([clearing, CONFIGS[1]])[grid](x, 64)
    assert x.tolist() == [6] * 64
    tune([clearing])[grid](x, 64)
    assert x.tolist() == [1] * 64


def test_hooks_surround_each_trial(tune):
    events = []
    bump = tune(
        CONFIGS[:2],
        pre_hook=lambda named, reset_only=False: events.append((named["BLOCK"], reset_only)),
        post_hook=lambda named, exception: events.append(exception),
    )
    bump[grid](np.zeros(64), 64)
    assert events == [(8, False), None] * 2 + [(32, False), None] * 2 + [(32, True)]


def test_pruning(tune):
    def early(configs, named_args, **kwargs):
        assert (list(named_args), kwargs["n"]) == (["x"], 64)
        return [config for config in configs if config.kwargs["BLOCK"] != 32]

    for pruning, chosen in [
        ({"early_config_prune": early}, 16),
        ({"perf_model": lambda BLOCK, **_: BLOCK, "top_k": 2}, 16),
        ({"perf_model": lambda BLOCK, **_: BLOCK, "top_k": 0.1}, 8),
    ]:
        bump = tune(prune_configs_by=pruning)
        bump[grid](np.zeros(64), n=64)
        assert bump.best_config.kwargs["BLOCK"] == chosen
    with pytest.raises(AutotunerError, match="left no configuration"):
        tune(prune_configs_by={"early_config_prune": lambda *_, **__: []})[grid](np.zeros(64), 64)


def test_a_skipped_configuration_keeps_no_tensor_alive(tune):
    bump, x = tune([Config({"BLOCK": 128}), *CONFIGS]), np.zeros(64)
    bump[grid](x, 64)
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert bump.failures
    assert reference() is None


def test_bench_times_one_configuration_and_can_be_replaced(tune):
    bump, x = tune(), np.zeros(64)
    assert bump._bench(x, 64, config=CONFIGS[0], grid=grid) == [8, 8, 8]
    assert not x.any()
    bump._bench = lambda *args, config, **kwargs: [config.kwargs["BLOCK"]]
    bump[grid](x, 64)
    assert bump.best_config is CONFIGS[0]


def test_another_device_is_tuned_afresh(tune, gpu):
    bump = tune()
    for device in ("cuda:0", "cuda:1", "cuda:0"):
        x = CudaArray(np.zeros(64))
        x.device, x.dtype = device, "float64"
        bump[grid](x, 64)
    assert list(bump.cache) == [(64, "float64"), (64, "float64", "cuda:1")]


def test_a_launch_may_not_give_what_is_tuned(tune):
    with pytest.raises(ValueError, match="the autotuner chooses BLOCK"):
        tune()[grid](np.zeros(64), 64, BLOCK=8)


def test_stored_results_spare_the_trials(backend, tune, capsys):
    hits = []
    knobs.autotuning.listener = lambda cache_hit, **_: hits.append(cache_hit)
    knobs.autotuning.print = True
    tune(cache_results=True)[grid](np.zeros(64), 64)
    assert "chose BLOCK: 32" in capsys.readouterr().out
    backend.launches.clear()
    knobs.autotuning.cache = True
    bump = tune()
    bump[grid](np.zeros(64), 64)
    assert (len(backend.launches), bump.best_config) == (1, CONFIGS[1])
    bump[grid](np.zeros(64), 48)
    assert hits == [False, True, False]


def test_threads_tune_once_and_each_acts_once(tune):
    bump, tunings, barrier = tune(), [], threading.Barrier(6)
    knobs.autotuning.listener = lambda key, **_: tunings.append(key)
    arrays = [np.zeros(64) for _ in range(6)]
    threads = [
        threading.Thread(target=lambda x: (barrier.wait(), bump[grid](x, 64)), args=(x,))
        for x in arrays
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(tunings) == 1
    assert (np.array(arrays) == 1).all()


def test_warmup_compiles_every_configuration_and_runs_none(backend, tune):
    assert len(set(tune().warmup(torch.float32, 64, grid=grid))) == 3
    assert not backend.launches


def test_heuristics_see_the_configuration_and_each_other(tune):
    @naiad.heuristics(
        {
            "half": lambda named: named["BLOCK"] // 2,
            "rest": lambda named: named["n"] - named["half"],
        }
    )
    @naiad.jit
    def put(out, n, half: tl.constexpr, rest, BLOCK: tl.constexpr):
        tl.store(out, half * 100 + rest)

    out = np.zeros(1, np.int32)
    tune(kernel=put)[grid](out, 64)
    assert out[0] == 1648


def test_equal_configurations_are_one_key():
    assert len({Config({"a": 1, "b": [2]}), Config({"b": [2], "a": 1}), Config({"a": 1})}) == 2


def test_stored_results_compile_only_the_winner_and_keep_the_reasons(backend, tune):
    configs, x = [*CONFIGS, Config({"BLOCK": 128})], np.zeros(64)
    tune(configs, cache_results=True)[grid](x, 64)
    knobs.compilation.always_compile = True
    backend.builds.clear()
    again = tune(configs, cache_results=True)
    again[grid](x, 64)
    assert (backend.builds, again.best_config, x[0]) == (["bump"], CONFIGS[1], 2)
    assert "too large" in str(again.failures[configs[3]])
    assert again.configs_timings[configs[3]][0] == math.inf


def test_stored_results_are_for_one_format_device_and_list(backend, tune, monkeypatch):
    hits = []
    knobs.autotuning.cache = True
    knobs.autotuning.listener = lambda cache_hit, **_: hits.append(cache_hit)
    changes = [
        lambda: None,
        lambda: monkeypatch.setattr("naiad.runtime.tuning.stored_timings.FORMAT_VERSION", 2),
        lambda: monkeypatch.setattr(backend.HostDriver, "get_device_properties", lambda *_: {}),
        lambda: monkeypatch.setattr(backend.HostBackend, "version", "2"),
        lambda: configs.pop(),
    ]
    configs = list(CONFIGS)
    for change in changes:
        change()
        for _ in range(2):
            tune(configs)[grid](np.zeros(64), 64)
    assert hits == [False, True] * len(changes)


def test_a_stored_winner_that_no_longer_compiles_is_tuned_again(tune):
    @naiad.jit
    def fill(x, n, LIMIT: tl.constexpr, BLOCK: tl.constexpr):
        tl.static_assert(BLOCK <= LIMIT)
        tl.store(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), LIMIT)

    for limit in (32, 16):
        tuned = tune(kernel=fill, cache_results=True)
        tuned[grid](x := np.zeros(64), 64, limit)
        assert (tuned.best_config.kwargs["BLOCK"], set(x)) == (limit, {limit})


def test_a_subclass_can_store_its_own_timings(tune):
    def check(tuner):
        def bench():
            tuner.cache["key",] = CONFIGS[2]
            tuner.configs_timings = {CONFIGS[2]: np.float32(1.5), CONFIGS[0]: [2, 3]}

        return tuner.check_disk_cache(("key",), CONFIGS, bench)

    assert (check(tune()), check(second := tune())) == (False, True)
    assert second.cache == {("key",): CONFIGS[2]}
    assert second.configs_timings == {CONFIGS[2]: 1.5, CONFIGS[0]: [2, 3]}


@pytest.mark.parametrize("replaced", ["outer", "middle", "inner", "class"])
def test_a_warm_launch_honours_a_replaced_run(tune, monkeypatch, replaced):
    inner = make_bump()
    middle = naiad.heuristics({"n": lambda arguments: len(arguments["x"])})(inner)
    outer, x, seen = tune(kernel=middle, key=["x"]), np.zeros(64), []
    outer[grid](x)
    owner = {"outer": outer, "middle": middle, "inner": inner, "class": type(outer)}[replaced]
    run = owner.run
    monkeypatch.setattr(owner, "run", lambda *a, **k: (seen.append(k), run(*a, **k))[1])
    outer[grid](x)
    assert ([(k["grid"], k["warmup"]) for k in seen], set(x)) == ([(grid, False)], {2})


def test_a_warm_launch_follows_edits_to_the_cache_and_the_configuration(backend, tune):
    bump, x, hooked = tune([Config({"BLOCK": 8}), Config({"BLOCK": 16})]), np.zeros(64), []
    bump[grid](x, 64)
    (key,) = bump.cache
    chosen = bump.cache[key] = Config({"BLOCK": 64})
    bump[grid](x, 64)
    chosen.kwargs["BLOCK"] = 4
    bump[grid](x, 64)
    assert [launch.grid[0] for launch in backend.launches[-2:]] == [1, 16]
    assert bump.best_config is chosen
    with pytest.raises(ValueError, match="chooses BLOCK"):
        bump[grid](x, 64, BLOCK=4)
    chosen.pre_hook = hooked.append
    bump[grid](x, 64)
    assert (len(hooked), set(x)) == (1, {4})

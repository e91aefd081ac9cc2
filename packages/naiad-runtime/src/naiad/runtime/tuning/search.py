"""One search for the fastest configuration, which leaves the arguments as it found them.

All configurations are compiled first, together. That shows which give the same code, and which
arguments are written. Those are copied once, and put back before each trial and at the end.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any

from naiad.backends import DriverBase
from naiad.frontend import constant_key
from naiad.ir.errors import CompilationError
from naiad.runtime._async_compile import compiling_together, resolved
from naiad.runtime.autotuner import default_bench
from naiad.runtime.config import Config
from naiad.runtime.driver import driver
from naiad.runtime.errors import AutotunerError, OutOfResources, PTXASError
from naiad.runtime.jit import warmups
from naiad.runtime.launching.calls import HOST, Call
from naiad.runtime.tuning.snapshot import Snapshot
from naiad.testing.timing import quantiles_of

if TYPE_CHECKING:
    from naiad.compiler.compiled import CompiledKernel
    from naiad.runtime.autotuner import Autotuner

QUANTILES = (0.5, 0.2, 0.8)

_NEVER = [math.inf] * len(QUANTILES)
_CANNOT_COMPILE = (CompilationError, OutOfResources, PTXASError)
_MILLISECONDS_PER_CONFIG = 20
_MOST_TRIALS = 100
#: A trial this long needs no repeat: what a first run pays extra is lost in it.
_LONG_TRIAL_MILLISECONDS = 200
#: A configuration this many times slower than the best so far is dropped after two trials.
_HOPELESS_RATIO = 2


@dataclass
class _Candidate:
    """Configurations that give the same code. The first stands for all."""

    configs: list[Config]
    compiled: list[tuple[Call, CompiledKernel]]


class Tuning:
    def __init__(self, tuner: Autotuner, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tuner = tuner
        self.args = args
        self.kwargs = kwargs
        self.timings: dict[Config, list[float]] = {}
        self.failures: dict[Config, Exception] = {}
        self._snapshot = Snapshot()
        self._place = HOST

    def choose(self, configs: list[Config]) -> Config:
        try:
            candidates = self._compile_all(configs)
            kernels = [candidate.compiled[0][1] for candidate in candidates]
            if any(kernel.is_interpreted for kernel in kernels):
                # Timings would say nothing, and each trial would stop at the kernel's breakpoints.
                for candidate, kernel in zip(candidates, kernels, strict=True):
                    if kernel.objection:
                        self.timings |= dict.fromkeys(candidate.configs, _NEVER)
            elif len(candidates) > 1 and self._save_arguments(candidates):
                self._time_all(candidates)
        finally:
            self._snapshot.restore()
        usable = [config for config in configs if config not in self.failures]
        if not usable:
            error = self.failures[configs[0]]
            error.add_note(f"all {len(configs)} configurations failed; this is for {configs[0]}")
            raise error
        self.timings |= dict.fromkeys(self.failures, _NEVER)
        return min(usable, key=lambda config: self.timings.get(config, []))

    def can_compile(self, config: Config) -> bool:
        try:
            return bool(self._compile_all([config]))
        finally:
            self._snapshot.restore()

    def time_alone(self, config: Config) -> list[float]:
        """Time a configuration outside a search. One that cannot be timed takes forever."""
        try:
            candidates = self._compile_all([config])
            return self.time(config) if candidates and self._save_arguments(candidates) else _NEVER
        except _CANNOT_COMPILE:
            return _NEVER
        finally:
            self._snapshot.restore()

    def _skip(self, configs: list[Config], error: Exception) -> None:
        # The reason is kept for good, and a traceback would keep the tensors with it.
        error.__traceback__ = error.__context__ = error.__cause__ = None
        self.failures |= dict.fromkeys(configs, error)

    def _named(self, config: Config) -> dict[str, Any]:
        return self.tuner.name_arguments(self.args, self.kwargs) | config.all_kwargs()

    def _compile_all(self, configs: list[Config]) -> list[_Candidate]:
        if any(config.pre_hook for config in configs):
            # Such a hook may decide what is compiled, so it runs first, and it may write anywhere.
            self._snapshot.save_values([*self.args, *self.kwargs.values()])
        started: dict[Config, list[tuple[Call, Any]]] = {}
        with compiling_together(self.tuner.base_fn.__name__):
            for config in configs:
                token = warmups.set(started.setdefault(config, []))
                try:
                    self.tuner.launch(config, self.args, self.kwargs | {"warmup": True})
                except _CANNOT_COMPILE as error:
                    self._skip([config], error)
                    del started[config]
                finally:
                    warmups.reset(token)
        candidates: dict[object, _Candidate] = {}
        for config, futures in started.items():
            try:
                compiled = [(call, resolved(future)) for call, future in futures]
            except _CANNOT_COMPILE as error:
                self._skip([config], error)
                continue
            if not compiled:
                self.failures[config] = AutotunerError("jit_cache_hook declined to compile it")
                continue
            self._place = compiled[0][0].place
            # The grid may depend on the values even where the code does not.
            values = {name: constant_key(value) for name, value in config.kwargs.items()}
            for name in compiled[0][1].backend.ignored_options:
                values.pop(name, None)
            code = tuple(kernel.kernel for _, kernel in compiled)
            identity = code, frozenset(values.items()), config.pre_hook
            candidates.setdefault(identity, _Candidate([], compiled)).configs.append(config)
        return list(candidates.values())

    def _save_arguments(self, candidates: list[_Candidate]) -> bool:
        """Copy what trials would change. False if that is impossible."""
        tuner = self.tuner
        named = tuner.name_arguments(self.args, self.kwargs)
        # With these the user has taken charge of undoing a trial.
        is_managed = tuner.user_defined_pre_hook or tuner.user_defined_post_hook
        try:
            self._snapshot.save_values(named.get(name) for name in tuner.restore_value)
            for call, kernel in (pair for candidate in candidates for pair in candidate.compiled):
                for index in kernel.metadata.written_arguments:
                    name = list(kernel.src.signature)[call.slots[index].parameter]
                    if not (call.slots[index].bounds or is_managed or name in tuner.reset_to_zero):
                        return self._give_up(f"the size of '{name}', which it writes, is unknown")
                self._snapshot.save_slots(call, kernel.metadata.written_arguments)
        except MemoryError:
            return self._give_up("there is no memory for a copy of the arguments that it writes")
        return True

    def _give_up(self, reason: str) -> bool:
        name = self.tuner.base_fn.__name__
        warnings.warn(
            f"{name}() runs its first configuration untuned, because trials could not be undone: "
            f"{reason}",
            RuntimeWarning,
            stacklevel=1,
        )
        return False

    def _time_all(self, candidates: list[_Candidate]) -> None:
        for candidate in candidates:
            try:
                timing = self.tuner._bench(*self.args, config=candidate.configs[0], **self.kwargs)
            except _CANNOT_COMPILE as error:
                self._skip(candidate.configs, error)
                timing = _NEVER
            self.timings |= dict.fromkeys(candidate.configs, timing)

    def time(self, config: Config) -> list[float]:
        """Milliseconds at each of `QUANTILES`. The arguments must have been saved."""
        tuner = self.tuner
        named = self._named(config)
        keywords = self.kwargs | config.all_kwargs()

        def prepare() -> None:
            self._snapshot.restore()
            if config.pre_hook:
                config.pre_hook(named)
            tuner.pre_hook(named)

        def launch() -> None:
            try:
                tuner.fn.run(*self.args, **keywords)
            except BaseException as error:
                tuner.post_hook(named, exception=error)
                raise
            tuner.post_hook(named, exception=None)

        if tuner.do_bench in (None, default_bench):
            on = driver.for_place(self._place)
            with on.on_device(max(self._place, 0)):
                return self._time_briefly(launch, prepare, on)

        def trial() -> None:
            prepare()
            launch()

        timing = tuner.do_bench(trial, quantiles=QUANTILES)
        return [float(t) for t in (timing if hasattr(timing, "__iter__") else [timing])]

    def _time_briefly(
        self, launch: Callable[[], None], prepare: Callable[[], None], on: DriverBase
    ) -> list[float]:
        time_calls = on.time_calls
        (first,) = time_calls(launch, 1, prepare)
        if first > _LONG_TRIAL_MILLISECONDS:
            return quantiles_of([first], QUANTILES)
        if self.tuner.num_warmups:
            time_calls(launch, min(int(self.tuner.num_warmups / first), _MOST_TRIALS), prepare)
        start = perf_counter()
        samples = time_calls(launch, 1, prepare)
        # Restoring counts against the budget too.
        cost = (perf_counter() - start) * 1e3
        best = min((timing[0] for timing in self.timings.values()), default=math.inf)
        if min(first, samples[0]) < best * _HOPELESS_RATIO:
            budget = self.tuner.num_reps or _MILLISECONDS_PER_CONFIG
            samples += time_calls(launch, min(int(budget / cost), _MOST_TRIALS), prepare)
        return quantiles_of(samples if len(samples) > 2 else [min(first, *samples)], QUANTILES)

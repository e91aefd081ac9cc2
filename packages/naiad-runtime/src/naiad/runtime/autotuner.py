"""`@autotune` and `@heuristics`, which choose some of a kernel's arguments at each launch."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from numbers import Number
from typing import TYPE_CHECKING, Any

from naiad import knobs
from naiad.runtime import locks
from naiad.runtime._async_compile import active_mode, compiling_together, resolved
from naiad.runtime._dispatch import subscript_autotuner, subscript_heuristics, tuning_key
from naiad.runtime.config import Config
from naiad.runtime.driver import driver
from naiad.runtime.errors import AutotunerError, OutOfResources, PTXASError
from naiad.runtime.jit import JITFunction, KernelInterface
from naiad.runtime.tensors import TensorWrapper
from naiad.tools.tensor_descriptor import TensorDescriptor

if TYPE_CHECKING:
    from naiad.runtime.tuning.search import Tuning

__all__ = [
    "Autotuner",
    "Config",
    "Heuristics",
    "OutOfResources",
    "PTXASError",
    "autotune",
    "heuristics",
]

_ABSENT = object()


# NumPy takes microseconds to spell a dtype.
@lru_cache(maxsize=256, typed=True)
def _spell_dtype(cls: type, dtype: object) -> str | None:
    """A tensor's dtype as text. NumPy's scalars have one too, but are no tensors."""
    return None if dtype is None or issubclass(cls, Number) else str(dtype)


def _key_of(value: Any) -> Any:
    """A hashable value that holds no tensor."""
    if isinstance(value, tuple | list):
        return tuple(map(_key_of, value))
    is_tensor = _spell_dtype(value.__class__, getattr(value, "dtype", None))
    return tuple(getattr(value, "shape", ())) if is_tensor else value


def _zero(tensor: Any) -> None:
    while isinstance(tensor, TensorWrapper | TensorDescriptor):
        tensor = tensor.base
    if hasattr(tensor, "detach"):
        tensor = tensor.detach()  # PyTorch refuses to change a leaf that needs a gradient.
    if hasattr(tensor, "zero_"):
        tensor.zero_()
    else:
        tensor[...] = 0


def _jit_function(kernel: Any) -> JITFunction:
    while not isinstance(kernel, JITFunction):
        if not hasattr(kernel, "fn"):
            raise TypeError("@autotune and @heuristics must stand above @jit")
        kernel = kernel.fn
    return kernel


def default_bench(trial: Callable[[], object], quantiles: Sequence[float] | None = None) -> Any:
    """For a subclass that times trials itself. naiad's own timing leaves restoring out."""
    return driver.active.get_benchmarker()(trial, quantiles=quantiles)


class Autotuner(KernelInterface):
    """A kernel that times its configurations on the first launch with each key."""

    def __init__(
        self,
        fn: Any,
        arg_names: list[str],
        configs: Iterable[Config],
        key: Iterable[str],
        reset_to_zero: Iterable[str] | None,
        restore_value: Iterable[str] | None,
        pre_hook: Callable[..., object] | None = None,
        post_hook: Callable[..., object] | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        warmup: float | None = None,
        rep: float | None = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool = False,
    ) -> None:
        self.fn = fn
        self.base_fn: Any = _jit_function(fn).fn
        self.arg_names = arg_names
        self.configs = list(configs or ()) or [Config({})]
        self.keys = list(key)
        self.reset_to_zero = list(reset_to_zero or ())
        self.restore_value = list(restore_value or ())
        self.user_defined_pre_hook = pre_hook is not None
        self.user_defined_post_hook = post_hook is not None
        self.pre_hook: Callable[..., object] = pre_hook or self._zero_arguments
        self.post_hook: Callable[..., object] = post_hook or _do_nothing
        pruning = prune_configs_by or {}
        self.early_config_prune = pruning.get("early_config_prune")
        self.perf_model = pruning.get("perf_model")
        self.configs_top_k = pruning.get("top_k") or 1.0
        self.num_warmups = warmup
        self.num_reps = rep
        self.use_cuda_graph = use_cuda_graph
        self.do_bench = do_bench or default_bench
        self.cache_results = cache_results

        #: The chosen configuration for each key.
        self.cache: dict[tuple[Any, ...], Config] = {}
        #: The configuration of the latest launch.
        self.best_config: Config | None = None
        #: From the latest tuning: milliseconds at the median and the quantiles 0.2 and 0.8.
        self.configs_timings: dict[Config, list[float]] = {}
        #: From the latest tuning: why each skipped configuration could not be compiled.
        self.failures: dict[Config, Exception] = {}
        #: The positional arguments by name, while configurations are pruned and timed.
        self.nargs: dict[str, Any] | None = None
        self._positions = {name: position for position, name in enumerate(arg_names)}
        self._first_device: object = _ABSENT
        self._tuning: Tuning | None = None

    @property
    def restore_idx(self) -> list[int]:
        """`torch.compile` tunes the kernel itself, and restores these parameters around trials."""
        written = getattr(self.fn, "restorable", {})
        names = enumerate(self.arg_names)
        return [k for k, name in names if written.get(k) or name in self.restore_value]

    def name_arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        named = dict(zip(self.arg_names, args, strict=False))
        named.update(kwargs)
        return named

    def _zero_arguments(self, named: Mapping[str, Any], reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            if (tensor := named.get(name)) is not None:
                _zero(tensor)

    # Native code makes the key, and asks these about anything but plain values.
    _key_of = staticmethod(_key_of)
    _spell_dtype = staticmethod(_spell_dtype)

    def _spell_device(self, device: object) -> str | None:
        """A device's part of the key. The first that is seen has none."""
        if self._first_device is _ABSENT:
            self._first_device = device
        return None if str(device) == str(self._first_device) else str(device)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("warmup"):
            return self._compile_all(args, kwargs)[0]
        config = self.configs[0]
        if len(self.configs) > 1:
            key = tuning_key(self, args, kwargs)
            config = self.cache.get(key) or self._tune(key, args, kwargs)
        self.best_config = config
        return self.launch(config, args, kwargs)

    # A warm launch stays in native code for as long as `run` is the method above.
    _plain_run = staticmethod(run)
    __getitem__ = subscript_autotuner

    def launch(self, config: Config, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Run the kernel with one configuration."""
        chosen = config.all_kwargs()
        if not chosen.keys().isdisjoint(kwargs):
            twice = ", ".join(name for name in chosen if name in kwargs)
            raise ValueError(
                f"{self.base_fn.__name__}(): the autotuner chooses {twice}, so a launch may not"
            )
        if config.pre_hook:
            config.pre_hook(self.name_arguments(args, kwargs) | chosen)
        return self.fn.run(*args, **kwargs, **chosen)

    def _tune(self, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Config:
        with locks.tuning:
            if key in self.cache:
                return self.cache[key]
            start = time.perf_counter()
            best, was_stored = self._choose(key, args, kwargs)
            self.bench_time = time.perf_counter() - start
            self.pre_hook(self.name_arguments(args, kwargs) | best.all_kwargs(), reset_only=True)
            self.cache[key] = best
            if knobs.autotuning.print:
                name, seconds = self.base_fn.__name__, self.bench_time
                how = "from stored timings" if was_stored else f"in {seconds:.2f} s"
                print(f"naiad tuned {name} for {key} {how} and chose {best}")
                for config, error in self.failures.items():
                    print(f"  skipped {config}: {str(error).splitlines()[0]}")
            if listener := knobs.autotuning.listener:
                listener(
                    fn=_jit_function(self.fn),
                    key=key,
                    best_config=best,
                    configs_timings=self.configs_timings,
                    duration=None if was_stored else self.bench_time,
                    cache_hit=was_stored,
                )
            return best

    def _choose(
        self, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Config, bool]:
        """The best configuration, and whether it comes from stored timings."""
        from naiad.runtime.tuning.search import Tuning
        from naiad.runtime.tuning.stored_timings import Results, StoredTimings

        tuning = self._tuning = Tuning(self, args, kwargs)
        self.nargs = self.name_arguments(args, {})
        try:
            configs = self.prune_configs(kwargs)
            stored = None
            if (self.cache_results or knobs.autotuning.cache) and not knobs.runtime.interpret:
                values = [*args, *kwargs.values()]
                stored = StoredTimings(_jit_function(self.fn), key, configs, values)
                # An argument outside the key may keep the stored winner from compiling.
                if (found := stored.load()) and tuning.can_compile(found.best):
                    best, tuning.timings, tuning.failures = found
                    return best, True
            best = tuning.choose(configs)
            if stored and best in tuning.timings:
                stored.store(Results(best, tuning.timings, tuning.failures))
            return best, False
        finally:
            self.nargs = self._tuning = None
            self.configs_timings, self.failures = tuning.timings, tuning.failures

    def check_disk_cache(
        self, tuning_key: tuple[Any, ...], configs: list[Config], bench_fn: Callable[[], object]
    ) -> bool:
        """For a subclass with its own `run`: fill `cache[tuning_key]` from stored timings.

        If there are none, `bench_fn` must fill it and `configs_timings`, which are then stored, and
        the result is false.
        """
        from naiad.runtime.tuning.stored_timings import Results, StoredTimings

        values = (self.nargs or {}).values()
        stored = StoredTimings(_jit_function(self.fn), tuning_key, configs, values)
        if found := stored.load():
            self.cache[tuning_key], self.configs_timings, self.failures = found
            return True
        bench_fn()
        stored.store(Results(self.cache[tuning_key], self.configs_timings, {}))
        return False

    def _bench(self, *args: Any, config: Config, **kwargs: Any) -> list[float]:
        """Time one configuration. Subclasses override this, and libraries call it."""
        from naiad.runtime.tuning.search import Tuning

        with locks.tuning:
            if self._tuning:
                return self._tuning.time(config)
            return Tuning(self, args, kwargs | {"warmup": False}).time_alone(config)

    def prune_configs(self, kwargs: Mapping[str, Any]) -> list[Config]:
        """The configurations that are worth timing for the arguments in `nargs` and `kwargs`."""
        configs, named = self.configs, self.nargs or {}
        if self.early_config_prune:
            configs = list(self.early_config_prune(list(configs), named, **kwargs))
            if not configs:
                raise AutotunerError(
                    f"early_config_prune left no configuration of {self.base_fn.__name__}()"
                )
        if model := self.perf_model:
            count = self.configs_top_k
            if isinstance(count, float) and count <= 1:
                count = max(int(len(self.configs) * count), 1)
            if not isinstance(count, int) or count < 1:
                raise ValueError(f"top_k must be a count or a fraction up to 1.0, got {count!r}")
            if len(configs) > count:
                ranked = sorted(configs, key=lambda c: model(**named | {**kwargs} | c.all_kwargs()))
                configs = ranked[:count]
        return configs

    def warmup(self, *args: Any, grid: Any = None, **kwargs: Any) -> list[Any]:
        """Compile every configuration that pruning leaves, and give the compiled kernels."""
        return self._compile_all(args, kwargs | {"grid": grid, "warmup": True})

    def _compile_all(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        with locks.tuning:
            self.nargs = self.name_arguments(args, {})
            try:
                configs = self.prune_configs(kwargs)
            finally:
                self.nargs = None
        with locks.tuning, compiling_together(self.base_fn.__name__):
            kernels = [self.fn.run(*args, **kwargs, **config.all_kwargs()) for config in configs]
        return kernels if active_mode.get() else list(map(resolved, kernels))


def _do_nothing(named: Mapping[str, Any], exception: BaseException | None) -> None:
    """The default `post_hook`: arguments are restored whatever the hooks do."""


def autotune(
    configs: Iterable[Config],
    key: Iterable[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Iterable[str] | None = None,
    restore_value: Iterable[str] | None = None,
    pre_hook: Callable[..., object] | None = None,
    post_hook: Callable[..., object] | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
) -> Callable[[Any], Autotuner]:
    """Launch a kernel with the fastest of `configs`. The trials leave no trace in its arguments.

    Args:
        key: Names of arguments. Each new combination of their values is tuned afresh.
        prune_configs_by: `early_config_prune(configs, named_args, **kwargs)` gives the
            configurations to keep. Of those, only the `top_k` (a count or a fraction) for which
            `perf_model(**arguments)` is least are timed.
        reset_to_zero: Arguments to zero before each trial, and before the launch that follows.
        restore_value: Arguments to restore besides those that the kernel is seen to write.
        pre_hook: Called with the arguments by name before each trial in place of the zeroing, and
            with `reset_only=True` after the last.
        post_hook: Called with the arguments by name and `exception` after each trial.
        warmup: Milliseconds to run each configuration before timing it.
        rep: Milliseconds to time each configuration for.
        use_cuda_graph: Kept as an attribute. The driver decides how launches are timed.
        do_bench: Times a trial in place of the driver, as `do_bench(trial, quantiles=...)`.
        cache_results: Keep the timings in the disk cache, as TRITON_CACHE_AUTOTUNING does.
    """

    def decorate(fn: Any) -> Autotuner:
        return Autotuner(
            fn,
            _jit_function(fn).arg_names,
            configs,
            key,
            reset_to_zero,
            restore_value,
            pre_hook,
            post_hook,
            prune_configs_by,
            warmup,
            rep,
            use_cuda_graph,
            do_bench,
            cache_results,
        )

    return decorate


Heuristic = Callable[[dict[str, Any]], Any]


class Heuristics(KernelInterface):
    """A kernel some of whose arguments are computed from the others."""

    def __init__(self, fn: Any, arg_names: list[str], values: Mapping[str, Heuristic]) -> None:
        self.fn = fn
        self.arg_names = arg_names
        self.values = values

    def run(self, *args: Any, **kwargs: Any) -> Any:
        named = dict(zip(self.arg_names, args, strict=False))
        named.update(kwargs)
        for name, compute in self.values.items():
            kwargs[name] = named[name] = compute(named)
        return self.fn.run(*args, **kwargs)

    _plain_run = staticmethod(run)
    __getitem__ = subscript_heuristics


def heuristics(values: Mapping[str, Heuristic]) -> Callable[[Any], Heuristics]:
    """Compute arguments at each launch. Each function is given those known so far, by name."""
    return lambda fn: Heuristics(fn, _jit_function(fn).arg_names, values)

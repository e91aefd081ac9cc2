"""An autotuner's results in the cache, so that the next process compiles only the winner."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from naiad.backends.compiler import options_from_knobs
from naiad.compiler.compiler import make_backend
from naiad.frontend import KernelFunction, constant_key
from naiad.runtime.cache import digest, load_entry, store_entry, triton_key
from naiad.runtime.config import Config
from naiad.runtime.driver import driver
from naiad.runtime.errors import AutotunerError
from naiad.runtime.tuning.snapshot import place_of_launch

#: Rises whenever the record changes shape. A record of another version is tuned again.
FORMAT_VERSION = 1


class Results(NamedTuple):
    best: Config
    timings: dict[Config, list[float]]
    failures: dict[Config, Exception]


class StoredTimings:
    """The place of one tuning's results. It depends on the code, the compiler and the device."""

    def __init__(
        self, kernel: KernelFunction, key: object, configs: Sequence[Config], values: Iterable[Any]
    ) -> None:
        place = place_of_launch(values)
        on, device = driver.for_place(place), max(place, 0)
        backend = make_backend(on.get_target(device))
        machine = type(on).__name__, backend.target, on.get_device_properties(device)
        compiler = triton_key(), backend.hash(), options_from_knobs()
        choices = [constant_key(config.all_kwargs()) for config in configs]
        self._key = digest(kernel.cache_key, constant_key(key), choices, machine, compiler)
        self._configs = configs

    def load(self) -> Results | None:
        entry = load_entry(self._key, "timings")
        if entry is None or entry.record.get("version") != FORMAT_VERSION:
            return None
        rows = list(zip(self._configs, entry.record["configs"], strict=True))
        return Results(
            self._configs[entry.record["best"]],
            {config: row["timing"] for config, row in rows if row["timing"] is not None},
            {config: AutotunerError(row["failure"]) for config, row in rows if row["failure"]},
        )

    def store(self, results: Results) -> None:
        rows = [
            {
                "config": str(config),
                "timing": _plain(results.timings.get(config)),
                "failure": str(results.failures.get(config, "")),
            }
            for config in self._configs
        ]
        best = self._configs.index(results.best)
        record = {"version": FORMAT_VERSION, "best": best, "configs": rows}
        store_entry(self._key, "timings", record, {})


def _plain(timing: Any) -> list[float] | float | None:
    """A subclass's `_bench` may give one number, or NumPy's."""
    if timing is None:
        return None
    return list(map(float, timing)) if hasattr(timing, "__iter__") else float(timing)

"""Runs code in a process of its own, for faults after which a GPU is no longer usable."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from naiad import knobs

__all__ = ["ProcessResult", "run_in_process"]


@dataclass(frozen=True)
class ProcessResult:
    #: What the function raised; a `BrokenProcessPool` if the process died.
    exc: BaseException | None
    #: Everything written to standard error, by native code too.
    driver_stderr_output: str


def run_in_process(
    client_fn: Callable[..., object],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    env: Mapping[str, str] | None = None,
) -> ProcessResult:
    """Call a picklable function in a new process, with `env` added to its environment."""
    with (
        tempfile.NamedTemporaryFile() as log,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        error = pool.submit(_call, client_fn, args, kwargs or {}, env or {}, log.name).exception()
        return ProcessResult(error, Path(log.name).read_text(encoding="utf-8"))


def _call(
    function: Callable[..., object],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    env: Mapping[str, str],
    log_path: str,
) -> None:
    os.environ.update(env)
    knobs.refresh_knobs()
    with open(log_path, "wb") as log:
        os.dup2(log.fileno(), 2)
    function(*args, **kwargs)

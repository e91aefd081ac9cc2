"""Runs a test so that any access outside a tensor fails it."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from naiad import knobs
from naiad.runtime.driver import driver

#: Gives each tensor an allocation of its own, whose end the sanitizer knows.
_UNPOOLED = "PYTORCH_NO_CUDA_MEMORY_CACHING"
_INSIDE = "NAIAD_UNDER_SANITIZER"


def cuda_memcheck(**chosen: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Check the memory accesses of a pytest test, in the cases that have the `chosen` parameters.

    On a GPU the case runs in a child process under NVIDIA's `compute-sanitizer`. Elsewhere it runs
    as with TRITON_ENABLE_ASAN=1.
    """

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(test)
        def checked(*args: Any, **kwargs: Any) -> Any:
            if not chosen.items() <= kwargs.items():
                return test(*args, **kwargs)
            if driver.active.takes_host_memory:
                with knobs.compilation.scope():
                    knobs.compilation.enable_asan = True
                    return test(*args, **kwargs)
            if _INSIDE in os.environ:
                return test(*args, **kwargs)
            return _run_under_sanitizer(test.__globals__["__file__"])

        return checked

    return decorate


def _run_under_sanitizer(file: str) -> None:
    name = os.environ["PYTEST_CURRENT_TEST"].removesuffix(" (call)").partition("::")[2]
    command = ["compute-sanitizer", "--error-exitcode=1", sys.executable, "-m", "pytest"]
    done = subprocess.run(
        [*command, f"{file}::{name}"],
        env=os.environ | {_UNPOOLED: "1", _INSIDE: "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if done.returncode:
        raise AssertionError(f"the test failed under compute-sanitizer:\n{done.stdout}")

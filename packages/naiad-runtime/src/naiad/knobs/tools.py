"""Knobs that name one of NVIDIA's programs."""

from __future__ import annotations

import os
import re
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

from naiad.knobs.descriptors import Knob


@dataclass(frozen=True)
class NvidiaTool:
    path: str
    version: str

    def __str__(self) -> str:
        return self.path


@cache
def _ask_version(path: str) -> NvidiaTool:
    import subprocess

    try:
        banner = subprocess.check_output([path, "--version"], text=True, timeout=30)
    except (OSError, subprocess.SubprocessError) as error:
        raise ValueError(f"it cannot be run ({error})") from None
    release = re.search(r"release (\d+\.\d+)", banner)
    if release is None:
        raise ValueError("its --version names no CUDA release")
    return NvidiaTool(path, release[1])


def find_in_cuda(file: str) -> str | None:
    """Find a file such as "bin/ptxas" in NVIDIA's wheels, or else in a CUDA toolkit."""
    wheels = ("cuda_nvcc", "cu13")  # The folders of CUDA 12's compiler, and of all of CUDA 13.
    roots = [os.path.join(folder, "nvidia", wheel) for folder in sys.path for wheel in wheels]
    roots += filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")))
    for folder in os.get_exec_path():
        if os.path.isfile(ptxas := os.path.join(folder, "ptxas")):
            roots.append(os.path.dirname(os.path.dirname(os.path.realpath(ptxas))))
    roots.append("/usr/local/cuda")
    paths = (os.path.abspath(os.path.join(root, file)) for root in roots)
    return next(filter(os.path.isfile, paths), None)


class env_nvidia_tool(Knob[NvidiaTool | None]):
    """The program at the path given, else from NVIDIA's wheels, a toolkit or PATH, else None."""

    def __init__(self, name: str, program: str) -> None:
        def search_path(group: Any) -> NvidiaTool | None:
            import shutil

            path = find_in_cuda(f"bin/{program}") or shutil.which(program)
            return self._checked(path) if path else None

        super().__init__(
            f"TRITON_{name}_PATH",
            search_path,
            f"Path of `{program}`",
            shown="from NVIDIA's wheels, a toolkit or PATH",
        )

    def parse(self, text: str) -> NvidiaTool:
        import shutil

        return _ask_version(os.path.abspath(shutil.which(text) or text))

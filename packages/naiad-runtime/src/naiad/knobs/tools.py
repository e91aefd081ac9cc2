"""Knobs that name one of NVIDIA's programs."""

from __future__ import annotations

import re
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


class env_nvidia_tool(Knob[NvidiaTool | None]):
    """The program at the path given, else the one on PATH, else None."""

    def __init__(self, name: str, program: str) -> None:
        def search_path(group: Any) -> NvidiaTool | None:
            import shutil

            path = shutil.which(program)
            return self._checked(path) if path else None

        super().__init__(f"TRITON_{name}_PATH", search_path, f"Path of `{program}`")

    def parse(self, text: str) -> NvidiaTool:
        return _ask_version(text)

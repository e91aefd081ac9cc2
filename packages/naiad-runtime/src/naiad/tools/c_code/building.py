"""Runs the C compiler, as `knobs.build` says."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess

from naiad import knobs
from naiad.tools.plugins import ToolError


def _compiler() -> list[str]:
    if knobs.build.cc:
        return shlex.split(knobs.build.cc)
    for name in ("cc", "gcc", "clang"):
        if path := shutil.which(name):
            return [path]
    raise ToolError("there is no C compiler on PATH; install one, or set CC")


def build_library(
    name: str,
    src: str,
    srcdir: str,
    library_dirs: list[str],
    include_dirs: list[str],
    libraries: list[str],
) -> str:
    """Make a shared library in `srcdir` from the C file `src`, and give its path."""
    include_dirs = [*sorted(knobs.build.backend_dirs), *include_dirs]
    if knobs.build.impl:
        return os.fspath(knobs.build.impl(name, src, srcdir, library_dirs, include_dirs, libraries))
    library = os.path.join(srcdir, f"lib{name}.so")
    command = [*_compiler(), src, "-O2", "-shared", "-fPIC", "-pthread", "-o", library]
    for flag, values in (("-I", include_dirs), ("-L", library_dirs), ("-l", libraries)):
        command += [flag + value for value in values]
    try:
        run = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        raise ToolError(f"cannot run the C compiler {command[0]} (CC): {error.strerror}") from None
    if run.returncode:
        raise ToolError(f"{shlex.join(command)} failed:\n{run.stderr.strip()}")
    return library

"""Finds NVIDIA's programs and libdevice, and says what to do when one is missing."""

from __future__ import annotations

import os
from functools import lru_cache

from naiad import knobs
from naiad.backends import BackendError
from naiad.knobs.tools import NvidiaTool, find_in_cuda
from naiad.nvidia.architectures import Architecture
from naiad.runtime.cache import file_digest

_WHEELS = "nvidia-cuda-nvcc-cu12 nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm"
_INSTALL = f"run `pip install --upgrade {_WHEELS}`, set CUDA_HOME to a toolkit"
_FIRST_BLACKWELL = 100


class MissingToolError(BackendError):
    """A part of the CUDA toolkit is absent or too old."""


def program(name: str) -> NvidiaTool:
    """The program that the knob `knobs.nvidia.<name>` gives."""
    tool: NvidiaTool | None = getattr(knobs.nvidia, name)
    if tool is None:
        variable = f"TRITON_{name.upper()}_PATH"
        raise MissingToolError(f"{name} was not found; {_INSTALL}, or set {variable} to its path")
    return tool


def release(tool: NvidiaTool) -> tuple[int, int]:
    major, minor = tool.version.split(".")
    return int(major), int(minor)


def ptxas_for(architecture: Architecture) -> NvidiaTool:
    """`ptxas_blackwell` for the chips from Blackwell on, if it is set. Otherwise `ptxas`."""
    is_set = type(knobs.nvidia).ptxas_blackwell.source(knobs.nvidia) != "default"
    is_blackwell = architecture.capability >= _FIRST_BLACKWELL
    tool = program("ptxas_blackwell" if is_set and is_blackwell else "ptxas")
    if release(tool) < architecture.first_release:
        needed = ".".join(map(str, architecture.first_release))
        raise MissingToolError(
            f"sm_{architecture.capability} needs the ptxas of CUDA {needed} or later, and "
            f"{tool.path} is from {tool.version}; {_INSTALL}, or set TRITON_PTXAS_PATH"
        )
    return tool


def _find_libdevice() -> str | None:
    return knobs.nvidia.libdevice_path or find_in_cuda("nvvm/libdevice/libdevice.10.bc")


def libdevice() -> str:
    """The path of NVIDIA's math library."""
    path = _find_libdevice()
    if path is None:
        raise MissingToolError(
            f"libdevice.10.bc was not found; {_INSTALL}, or set TRITON_LIBDEVICE_PATH to its path"
        )
    return path


def fingerprint(architecture: Architecture) -> str:
    """Text that changes with the tools, but not with the folders that they are installed in."""
    ptxas, library = ptxas_for(architecture), _find_libdevice()
    # The size tells apart the patch releases of one version, without reading 30 MB.
    return f"{ptxas.version} {os.path.getsize(ptxas.path)} {library and _library_digest(library)}"


def _library_digest(path: str) -> str:
    try:
        status = os.stat(path)
        return _digest(path, status.st_mtime_ns, status.st_size)
    except OSError as error:
        raise MissingToolError(f"cannot read libdevice at {path}: {error.strerror}") from None


@lru_cache(maxsize=64)
def _digest(path: str, modified: int, size: int) -> str:
    return file_digest(path)

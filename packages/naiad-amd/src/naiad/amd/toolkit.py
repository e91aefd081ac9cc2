"""Finds the optional tools, ocml and LLVM's programs, and says what to do when one is missing."""

from __future__ import annotations

import glob
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from naiad.amd.architectures import Architecture
from naiad.backends import BackendError
from naiad.runtime.cache import file_digest

if TYPE_CHECKING:
    from naiad.llvm.machine import Machine

TRIPLE = "amdgcn-amd-amdhsa"

_MISSING_FUNCTION = re.compile(r'^declare .*@"?(__ocml_\w+)', re.MULTILINE)
#: Where Linux distributions put the device libraries.
_SYSTEM_FOLDERS = (
    "/usr/lib/llvm-*/lib/clang/*/amdgcn/bitcode",
    "/usr/lib*/rocm/llvm/lib/clang/*/amdgcn/bitcode",
    "/usr/lib/*/amdgcn/bitcode",
)


class MissingToolError(BackendError):
    """Something that this kernel needs from ROCm or LLVM is absent."""


class ToolFailure(BackendError):
    """One of LLVM's programs refused its input."""


def _rocm() -> str:
    return os.environ.get("ROCM_PATH") or "/opt/rocm"


def find_ocml() -> str | None:
    """The path of AMD's math library. A folder that HIP_DEVICE_LIB_PATH names is the only one."""
    prefixes = (
        _rocm(),
        f"{sysconfig.get_path('purelib')}/_rocm_sdk_core/lib/llvm",
        f"{os.environ.get('CONDA_PREFIX') or sys.prefix}/lib",
    )
    folders = [f"{glob.escape(prefix)}/amdgcn/bitcode" for prefix in prefixes] + [*_SYSTEM_FOLDERS]
    if chosen := os.environ.get("HIP_DEVICE_LIB_PATH"):
        folders = [glob.escape(chosen)]
    found = (sorted(glob.glob(f"{folder}/ocml.bc")) for folder in folders)
    return next((paths[-1] for paths in found if paths), None)


def link(
    machine: Machine,
    text: str,
    libraries: Sequence[str],
    ocml: str | None,
    metadata: dict[str, Any],
) -> str:
    """Link `libraries`, and then ocml if the kernel or they call it."""
    if libraries:
        text = machine.link(text, libraries)
    if not (wanted := _MISSING_FUNCTION.findall(text)):
        return text
    if not (ocml := ocml or find_ocml()):
        raise MissingToolError(
            f"{metadata['name']} calls {', '.join(wanted)} of AMD's math library, and ocml.bc was "
            "not found; install ROCm, or the package rocm-device-libs of Debian or conda-forge, or "
            "set HIP_DEVICE_LIB_PATH to its folder"
        )
    text = machine.link(text + _ocml_settings(machine.target.cpu, text), [ocml])
    # Only the kernels that use it are compiled again when it changes.
    metadata["called_libraries"] = metadata["called_libraries"] | {ocml: file_digest(ocml)}
    return text


def _ocml_settings(name: str, text: str) -> str:
    """The constants with which ocml asks about the chip, and about how careless it may be."""
    version = int(name[3:-2]) * 1000 + int(name[-2], 16) * 100 + int(name[-1], 16)
    flags = {
        "unsafe_math_opt": 0,
        "finite_only_opt": 0,
        "daz_opt": 0,
        "correctly_rounded_sqrt32": 1,
    }
    values = {"ISA_version": f"i32 {version}"} | {key: f"i8 {flag}" for key, flag in flags.items()}
    return "".join(
        f"@__oclc_{key} = available_externally addrspace(4) constant {value}\n"
        for key, value in values.items()
        if f"@__oclc_{key} =" not in text
    )


def find_program(name: str) -> str | None:
    """One of LLVM's programs that is as new as llvmlite's LLVM, and so reads what that writes."""
    from naiad.llvm.machine import llvm_release

    major = llvm_release()
    numbered = [f"{name}-{version}" for version in range(major, major + 4)]
    for candidate in (*numbered, name, f"{_rocm()}/llvm/bin/{name}"):
        if path := shutil.which(candidate):
            said = subprocess.run([path, "--version"], capture_output=True, text=True, check=False)
            version = re.search(r"LLVM version (\d+)", said.stdout)
            if version and int(version[1]) >= major:
                return path
    return None


def run_program(name: str, purpose: str, arguments: Sequence[str], given: str) -> bytes:
    if not (path := find_program(name)):
        from naiad.llvm.machine import llvm_release

        major = llvm_release()
        raise MissingToolError(
            f"{purpose} needs {name} of LLVM {major} or later on PATH; Debian's package is "
            f"llvm-{major}, and conda-forge's is llvm-tools"
        )
    command = [path, *arguments, "-o", "-"]
    done = subprocess.run(command, input=given.encode(), capture_output=True, check=False)
    if done.returncode:
        raise ToolFailure(f"{name} failed:\n{done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def assemble(architecture: Architecture, assembly: str) -> bytes:
    """A relocatable object. llvmlite cannot parse AMD's assembly."""
    arguments = [f"-triple={TRIPLE}", f"-mcpu={architecture.name}", "-filetype=obj"]
    return run_program("llvm-mc", "inline or edited assembly", arguments, assembly)

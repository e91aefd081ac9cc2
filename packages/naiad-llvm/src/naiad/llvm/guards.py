"""Keeps LLVM from ending the process, which is how its code generators report many errors."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable

from llvmlite import binding

from naiad.llvm.errors import LLVMError
from naiad.llvm.features import Architecture
from naiad.llvm.targets import Target

_FAMILIES: dict[str, Architecture] = {
    "x86": "x86_64",
    "aarch64": "aarch64",
    "nvvm": "nvptx64",
    "amdgcn": "amdgcn",
}
#: The extension that an intrinsic needs, by the start of its name. The first match decides.
_EXTENSIONS = {
    "llvm.x86.avx512bf16.": "avx512bf16",
    "llvm.x86.avx512fp16.": "avx512fp16",
    "llvm.x86.avx512.vpdp": "avx512vnni avxvnni",
    "llvm.x86.avx512.": "avx512f",
    "llvm.x86.avx2.": "avx2",
    "llvm.x86.avx.": "avx",
    "llvm.x86.fma.": "fma",
    "llvm.x86.vcvtp": "f16c",
    "llvm.x86.sse41.": "sse4.1",
    "llvm.aarch64.neon.bf": "bf16",
    "llvm.aarch64.neon.sdot": "dotprod",
    "llvm.aarch64.neon.udot": "dotprod",
    "llvm.aarch64.neon.smmla": "i8mm",
    "llvm.aarch64.neon.ummla": "i8mm",
}
_ASSEMBLY = re.compile(r' asm (?:[a-z]+ )*"[^"]')

_CHILD = """
import pickle, sys
sys.path, request = pickle.load(sys.stdin.buffer)
function, arguments = pickle.loads(request)
try:
    sys.stdout.buffer.write(function(*arguments))
except Exception as error:
    sys.exit(str(error))
"""


def has_inline_assembly(text: str) -> bool:
    """Whether the module holds assembly other than the empty string, which is only a barrier."""
    return _ASSEMBLY.search(text) is not None


def check_intrinsics(module: binding.ModuleRef, target: Target) -> None:
    """Refuse an intrinsic that is misspelt, or is for another architecture or extension."""
    for function in module.functions:
        name = function.name
        if not name.startswith("llvm."):
            continue
        # LLVM gives attributes to every intrinsic that it knows. From 21 on it also marks others.
        if not any(function.attributes) or "; Unknown intrinsic" in str(function):
            raise LLVMError(f"LLVM has no intrinsic {name}")
        architecture = _FAMILIES.get(name.split(".")[1], target.features.architecture)
        needs = next((flags for start, flags in _EXTENSIONS.items() if name.startswith(start)), "")
        if architecture != target.features.architecture:
            raise LLVMError(f"{name} is for {architecture}, and {target.cpu} cannot run it")
        if needs and target.features.flags.isdisjoint(needs.split()):
            raise LLVMError(f"{name} needs {needs.split()[0]}, which {target.cpu} lacks")


def check_local_memory(
    module: binding.ModuleRef, target: Target, layout: binding.TargetData
) -> None:
    """Refuse a module whose variables do not fit in an AMD workgroup's LDS."""
    local = (v for v in module.global_variables if str(v.type) == "ptr addrspace(3)")
    needed = sum(layout.get_abi_size(variable.global_value_type) for variable in local)
    limit = (160 if target.cpu == "gfx950" else 64) * 1024
    if needed > limit:
        raise LLVMError(f"the module needs {needed} bytes of LDS, and {target.cpu} has {limit}")


def call_in_child(function: Callable[..., bytes], *arguments: object) -> bytes:
    """Call `function` in a new interpreter. However that fails, the result is an `LLVMError`."""
    import pickle
    import subprocess

    request = pickle.dumps((sys.path, pickle.dumps((function, arguments))))
    command = [sys.executable, "-P", "-c", _CHILD]
    child = subprocess.run(command, input=request, capture_output=True, check=False)
    if child.returncode:
        reason = child.stderr.decode(errors="replace").strip()
        if child.returncode < 0 or not reason:
            reason = f"LLVM ended with status {child.returncode} on this code. {reason}".strip()
        raise LLVMError(reason)
    return child.stdout

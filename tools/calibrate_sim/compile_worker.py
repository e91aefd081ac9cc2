"""Runs under the Python that has Triton: answers each line of JSON with the code of one kernel."""

import importlib
import json
import sys
import traceback
from types import SimpleNamespace
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

_RELEASE = "3.9."


def compile_kernel(request: dict[str, Any]) -> dict[str, Any]:
    if not triton.__version__.startswith(_RELEASE):
        raise RuntimeError(f"the calibration needs Triton {_RELEASE}x, not {triton.__version__}")
    module, name = request["kernel"].split(".")
    kernel = getattr(importlib.import_module(f"kernels.{module}"), name)
    constants = {
        key: getattr(tl, value["dtype"]) if isinstance(value, dict) else value
        for key, value in request["constants"].items()
    }
    types = request["types"] + ["constexpr"] * len(constants)
    facts = {(index,): [["tt.divisibility", 16]] for index in request["divisible"]}
    for index, type in enumerate(types):
        if request["small"] and type.startswith("*"):
            facts.setdefault((index,), []).append(["tt.pointer_range", 32])
    source = ASTSource(kernel, dict(zip(kernel.arg_names, types, strict=True)), constants, facts)
    is_amd = isinstance(arch := request["arch"], str)
    lanes = 64 if is_amd and arch.startswith("gfx9") else 32
    target = GPUTarget("hip" if is_amd else "cuda", arch, lanes)
    # Some of the language asks the driver for the target, and there is no GPU to have one.
    triton.runtime.driver.set_active(SimpleNamespace(get_current_target=lambda: target))
    compiled = triton.compile(source, target=target, options=request["options"])
    metadata = compiled.metadata
    if is_amd:
        return {
            "llir": compiled.asm["llir"],
            "shared": metadata.shared,
            "warps": metadata.num_warps,
        }
    return {
        "ptx": compiled.asm["ptx"],
        "shared": metadata.shared,
        "warps": metadata.num_warps,
        "scratch": metadata.global_scratch_size,
        "descriptors": metadata.tensordesc_meta,
    }


def main() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        try:
            answer = compile_kernel(json.loads(line))
        except Exception:  # noqa: BLE001 - The test that asked shows it.
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()

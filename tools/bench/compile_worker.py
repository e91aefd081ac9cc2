"""Compiles one tutorial kernel with naiad or Triton, and prints the processor time that it took.

    python -m bench.compile_worker {naiad,triton} KERNEL WIDTH

Both get the same source, specialised for the arguments that the tutorial's launch function passes.
Both first compile a trivial kernel, so that imports and one-time set-up are not counted. The time
runs from the Python function to the binary, and includes child processes such as `ptxas`.
"""

import json
import resource
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any
from unittest import mock

import numpy as np

from bench.tutorials import tutorial

#: Each kernel's tutorial.
KERNELS = {
    "add_kernel": "vector_add",
    "softmax_kernel": "softmax",
    "matmul_kernel": "matmul",
    "layer_norm_kernel": "layer_norm",
    "input_gradient_kernel": "layer_norm",
    "parameter_gradient_kernel": "layer_norm",
    "attention_kernel": "flash_attention",
}


def _record_launch(module: Any, kernel: str, width: int) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Call a tutorial's launch function with its kernels replaced, and see what one is passed."""
    vectors = [np.zeros(width, np.float32) for _ in range(2)]
    matrices = [np.zeros((64, width), np.float32) for _ in range(2)]
    heads = [np.zeros((2, 4, width, 64), np.float32) for _ in range(3)]
    launchers: dict[str, Callable[[], object]] = {
        "vector_add": lambda: module.add(*vectors, block=width),
        "softmax": lambda: module.softmax(matrices[0]),
        "matmul": lambda: module.matmul(matrices[0], matrices[1].T.copy()),
        "layer_norm": lambda: module.with_naiad(matrices[0], *vectors, matrices[1]),
        "flash_attention": lambda: module.attention(*heads),
    }
    spies = {name: mock.MagicMock() for name in KERNELS if hasattr(module, name)}
    with mock.patch.dict(vars(module), spies):
        launchers[module.__name__]()
    call = spies[kernel].__getitem__.return_value.call_args
    return call.args, call.kwargs


def _compile_with_naiad(kernel: Any, arguments: tuple[Any, ...], constants: dict[str, Any]) -> Any:
    return kernel.warmup(*arguments, grid=(1,), **constants).asm["obj"]


def _compile_with_triton(kernel: Any, arguments: tuple[Any, ...], constants: dict[str, Any]) -> Any:
    """Specialise as a launch does, which Triton itself cannot do without a GPU."""
    import triton

    signature, constants, hints = {}, dict(constants), {}
    for index, (name, value) in enumerate(zip(kernel.arg_names, arguments, strict=False)):
        signature[name] = {np.ndarray: "*fp32", float: "fp32", int: "i32"}[type(value)]
        if isinstance(value, int) and value == 1:
            constants[name] = 1
        elif isinstance(value, np.ndarray) or (isinstance(value, int) and value % 16 == 0):
            hints[index,] = [["tt.divisibility", 16]]
    signature.update(dict.fromkeys(constants, "constexpr"))
    source = triton.compiler.ASTSource(kernel, signature, constants, hints)
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    return triton.compile(source, target=target).asm["cubin"]


def _processor_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def main(compiler: str, kernel: str, width: str) -> None:
    for module in ("", ".language"):  # The tutorials import `naiad`, whoever compiles them.
        sys.modules["naiad" + module] = import_module(compiler + module)
    compile_kernel = {"naiad": _compile_with_naiad, "triton": _compile_with_triton}[compiler]
    trivial = import_module("bench.kernels").copy_one
    compile_kernel(trivial, (np.zeros(1, np.float32), np.zeros(1, np.float32)), {})

    source = tutorial(KERNELS[kernel])
    arguments, constants = _record_launch(source, kernel, int(width))
    start = _processor_seconds()
    compile_kernel(getattr(source, kernel), arguments, constants)
    seconds = _processor_seconds() - start
    print(json.dumps([seconds, sys.modules[compiler].__version__]))


if __name__ == "__main__":
    main(*sys.argv[1:])

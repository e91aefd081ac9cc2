"""Compiles one tutorial kernel with naiad or Triton, and prints the processor time that it took.

    python -m bench.compile_worker {naiad,triton} KERNEL WIDTH

Both get the same source, specialised for the arguments that the tutorial's launch function passes.
Both first compile a trivial kernel, so that imports and one-time set-up are not counted. The time
runs from the Python function to the binary, and includes child processes such as `ptxas`.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from bench import rivals
from bench.rivals import Launch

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


def _record_launch(compiler: str, kernel: str, width: int) -> Launch:
    """Call a tutorial's launch function with its kernels replaced, and see what one is passed."""
    module = rivals.tutorial(KERNELS[kernel], compiler)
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
    launches: list[Launch] = []
    with rivals.intercepted(module, launches.append):
        launchers[KERNELS[kernel]]()
    return next(launch for launch in launches if launch.name == kernel)


def _compile(compiler: str, launch: Launch) -> Any:
    if compiler == "triton":
        return rivals.compile_for_gpu(compiler, launch, 90).asm["cubin"]
    return launch.kernel.warmup(*launch.arguments, grid=(1,), **launch.constants).asm["obj"]


def main(compiler: str, kernel: str, width: str) -> None:
    _compile(compiler, rivals.trivial_launch(compiler))
    launch = _record_launch(compiler, kernel, int(width))
    start = rivals.processor_seconds()
    _compile(compiler, launch)
    seconds = rivals.processor_seconds() - start
    print(json.dumps([seconds, sys.modules[compiler].__version__]))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Compiles one workload's kernels with naiad or Triton, and writes their stages to a folder.

    python -m bench.nvidia.compile_worker {naiad,triton} WORKLOAD CAPABILITY FOLDER

It prints each kernel's processor time, from the Python function to the cubin, and launch settings.
"""

import json
import sys
from pathlib import Path

import numpy as np

from bench.nvidia.hopper import workloads_for
from bench.rivals import Launch, compile_for_cuda, intercepted, processor_seconds, trivial_launch

_SETTINGS = "shared", "num_warps", "global_scratch_size", "tensor_maps", "argument_types"


def main(compiler: str, name: str, capability: str, folder: str) -> None:
    workload = workloads_for(int(capability))[name]
    launches: list[Launch] = []
    with intercepted(workload.source(compiler), launches.append):
        shapes = workload.inputs(*workload.simulated_size)
        workload.launcher(compiler)(*(np.zeros(shape, dtype) for shape, dtype in shapes))

    compile_for_cuda(compiler, trivial_launch(compiler), int(capability))
    kernels = {}
    for launch in launches:
        start = processor_seconds()
        compiled = compile_for_cuda(compiler, launch, int(capability))
        seconds = processor_seconds() - start
        metadata = compiled.metadata
        settings = {key: getattr(metadata, key) for key in _SETTINGS if hasattr(metadata, key)}
        kernels[launch.name] = [seconds, settings]
        for stage in ("ttgir", "llir", "ptx", "cubin"):
            result = compiled.asm[stage]
            data = result if isinstance(result, bytes) else result.encode()
            Path(folder, f"{launch.name}.{stage}").write_bytes(data)
    print(json.dumps({"version": sys.modules[compiler].__version__, "kernels": kernels}))


if __name__ == "__main__":
    main(*sys.argv[1:])

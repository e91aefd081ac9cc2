"""Compiles one workload's kernels with naiad or Triton, and writes their stages to a folder.

    python -m bench.gpu_worker {naiad,triton} WORKLOAD TARGET FOLDER

TARGET is such as 80 or gfx942. It prints each kernel's processor time, from the Python function to
the binary, and launch settings.
"""

import json
import sys
from pathlib import Path

import numpy as np

from bench.gpu_workloads import WORKLOADS
from bench.nvidia.hopper import workloads_for
from bench.rivals import Launch, compile_for_gpu, intercepted, processor_seconds, trivial_launch

_SETTINGS = "shared", "num_warps", "global_scratch_size", "tensor_maps", "argument_types"


def main(compiler: str, name: str, target: str, folder: str) -> None:
    is_amd = target.startswith("gfx")
    arch = target if is_amd else int(target)
    workload = (WORKLOADS if is_amd else workloads_for(int(target)))[name]
    launches: list[Launch] = []
    with intercepted(workload.source(compiler), launches.append):
        shapes = workload.inputs(*workload.simulated_size)
        workload.launcher(compiler)(*(np.zeros(shape, dtype) for shape, dtype in shapes))

    compile_for_gpu(compiler, trivial_launch(compiler), arch)
    kernels = {}
    for launch in launches:
        start = processor_seconds()
        compiled = compile_for_gpu(compiler, launch, arch)
        seconds = processor_seconds() - start
        metadata = compiled.metadata
        settings = {key: getattr(metadata, key) for key in _SETTINGS if hasattr(metadata, key)}
        kernels[launch.name] = [seconds, settings]
        for stage in ("ttgir", "llir", *(("amdgcn", "hsaco") if is_amd else ("ptx", "cubin"))):
            result = compiled.asm[stage]
            data = result if isinstance(result, bytes) else result.encode()
            Path(folder, f"{launch.name}.{stage}").write_bytes(data)
    print(json.dumps({"version": sys.modules[compiler].__version__, "kernels": kernels}))


if __name__ == "__main__":
    main(*sys.argv[1:])

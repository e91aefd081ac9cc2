"""The ways to run a function that are compared with evaluating it as it stands."""

import dataclasses
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np

from naiad import knobs, reinterpret
from naiad.backends import GPUTarget
from naiad.compiler import IRSource, compile
from naiad.compiler.building import build
from naiad.cpu.backend import CPUBackend
from naiad.ir import evaluator, parse_function, verify
from naiad.ir.passes import optimize
from naiad.llvm.features import Features
from naiad.llvm.machine import Machine
from naiad.llvm.pieces import PiecewiseEmitter
from naiad.llvm.targets import host_target, named_target

HOST = GPUTarget("cpu", host_target().cpu, 1)


def evaluate_optimized(function, grid, arguments):
    optimize(function)
    verify(function)
    evaluator.run(function, grid, arguments)


class Given(IRSource):
    """A function that is compiled in place, without a round trip through its text."""

    def __init__(self, function):
        super().__init__(function)
        self.function = function

    def lower(self, backend, options):
        return self.function


@contextmanager
def afresh(*, assemble=True):
    """Compile without the cache, which a kernel that runs once has no use for."""

    def edit_stages(backend, stages, *_):
        if not assemble:
            stages[backend.binary_ext] = lambda text, metadata: b""

    with knobs.runtime.scope():
        knobs.runtime.add_stages_inspection_hook = edit_stages
        yield


def run_on_cpu(arch, function, grid, arguments):
    with afresh():
        knobs.runtime.override_arch = arch
        compile(Given(function), target=HOST)[grid](*arguments)


def run_in_pieces(function, grid, arguments):
    """Cut the program wherever a long one could be."""
    with mock.patch.object(PiecewiseEmitter, "longest_run", 1):
        run_on_cpu(None, function, grid, arguments)


class Impostor(CPUBackend):
    """Shapes its loops for other vector registers, but compiles them for the host."""

    def __init__(self, features):
        super().__init__(HOST)
        self.processor = dataclasses.replace(host_target(), features=features)
        self.machine = Machine(host_target())


def run_shaped_for(features, function, grid, arguments):
    backend = Impostor(features)
    with afresh():
        build(Given(function), backend, backend.parse_options({}))[grid](*arguments)


def simulate(arch, num_warps, function, grid, arguments, *, thorough=True):
    """Without `thorough`, what the simulator does not need is left out, which saves a third."""
    with afresh(assemble=thorough), knobs.nvidia.scope():
        knobs.runtime.simulate = arch
        # The simulator runs the PTX. ptxas only has to accept it, and optimising takes long.
        knobs.nvidia.disable_ptxas_opt = True
        kernel = compile(Given(function), options={"num_warps": num_warps})
        kernel[grid](*arguments)
    if thorough:
        parse_function(kernel.asm["ttgir"])  # This verifies it too.


def run_on_copies(device, function, grid, arguments):
    """Copy the buffers to a device of PyTorch's, and back. Views of one buffer stay so."""
    import torch

    copies, given = {}, list(arguments)
    for position, view in enumerate(arguments):
        if isinstance(view, np.ndarray):
            buffer = torch.from_numpy(view.base.view(np.uint8))
            _, copy = copies.setdefault(id(view.base), (buffer, buffer.to(device, copy=True)))
            given[position] = reinterpret(copy[view.base.nbytes - view.nbytes :], view.dtype)
    compile(IRSource(function))[grid](*given)
    for buffer, copy in copies.values():
        buffer.copy_(copy)


AMD = "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"

#: What `tools/gpu_check.py` asks for: a real GPU, and its rehearsal under NAIAD_SIMULATE.
COPIED = {name: partial(run_on_copies, "cpu") for name in ("sm_90", *AMD)}
COPIED["cuda"] = partial(run_on_copies, "cuda")
COPIED["cuda"].is_hardware = True

SIMULATED = {
    f"{arch}x{num_warps}": partial(simulate, arch, num_warps)
    for arch in ("sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120", *AMD)
    for num_warps in (1, 4, 8)
}

BACKENDS = {
    "passes": evaluate_optimized,
    "cpu": partial(run_on_cpu, None),
    **{
        arch: partial(run_on_cpu, arch)
        for arch in ("haswell", "x86-64")
        if named_target(arch).runs_here
    },
    "pieces": run_in_pieces,
    "avx512-loops": partial(run_shaped_for, Features("x86_64", frozenset({"avx512f"}))),
    "neon-loops": partial(run_shaped_for, Features("aarch64")),
}


def is_gpu(launch):
    return getattr(launch, "func", None) in (simulate, run_on_copies)


def may_be_amd(launch):
    return is_gpu(launch) and not launch.args[0].startswith("sm_")

# mypy: ignore-errors
"""Calibration: the simulator runs what Triton compiles, which is known to be right on hardware.

Every test wants right results with no error and no warning, unless it has damaged the PTX first.
"""

import json
import os
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from bench.rivals import install_triton
from naiad import sim
from naiad.sim import tensor_maps

FOLDER = Path(__file__).parent
OPTIONS = ("num_warps", "num_stages", "debug", "enable_fp_fusion", "launch_cooperative_grid")
OPTIONS += ("matrix_instr_nonkdim",)
ELEMENTS = {"bool": "i1", "bfloat16": "bf16", "float8_e4m3fn": "fp8e4nv", "float8_e5m2": "fp8e5"}
ELEMENTS |= {"float8_e4m3fnuz": "fp8e4b8", "float8_e5m2fnuz": "fp8e5b16"}
ELEMENTS |= {f"float{bits}": f"fp{bits}" for bits in (16, 32, 64)}
ELEMENTS |= {
    f"{sign}int{bits}": f"{sign or 'i'}{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def pytest_addoption(parser):
    parser.addoption("--triton", type=Path, help="a Python with Triton 3.9 (default: install one)")


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "error::naiad.sim.ScatterWarning")
    config.addinivalue_line("filterwarnings", "error::naiad.ir.errors.OutOfBoundsWarning")


@dataclass(frozen=True)
class Descriptor:
    """A tensor descriptor that the host makes."""

    array: np.ndarray
    block: tuple
    nan_fill: bool = False

    def parameters(self, described):
        """The tensor map that Triton asks for, then the shape and the strides."""
        array = self.array
        tensor_map = sim.tensor_map(
            array.ctypes.data,
            tensor_maps.ELEMENTS[described["elem_type"]],
            array.shape[::-1],
            array.strides[-2::-1],
            described["block_size"][::-1],
            swizzle=described["swizzle"] and 16 << described["swizzle"],
            nan_fill=self.nan_fill,
        )
        return [tensor_map, *array.shape, *(step // array.itemsize for step in array.strides)]


@dataclass(frozen=True)
class Compiled:
    ptx: str
    shared: int
    warps: int
    scratch: int
    descriptors: list
    arguments: tuple
    cooperative: bool

    def run(self, grid):
        kernel = sim.load_ptx(self.ptx).kernel()
        arguments, described = [], iter(self.descriptors)
        for each in self.arguments:
            arguments += each.parameters(next(described)) if type(each) is Descriptor else [each]
        scratch = np.zeros(self.scratch * np.prod(grid) + 128, np.uint8)
        # Triton adds a pointer to scratch memory, and one for its profiler.
        arguments += [scratch[-scratch.ctypes.data % 128 :], 0]
        options = {"shared_bytes": self.shared, "cooperative": self.cooperative}
        return kernel.run(grid, 32 * self.warps, *arguments, **options)

    def with_ptx(self, ptx):
        return replace(self, ptx=ptx)


class Triton:
    descriptor = Descriptor

    def __init__(self, worker):
        self._worker = worker

    def ask(self, kernel, arguments, arch, constants, small=False):
        """With `small`, Triton may take each tensor to be under 2 GiB."""
        constants = dict(constants)
        options = {name: constants.pop(name) for name in OPTIONS if name in constants}
        request = {
            "kernel": kernel,
            "arch": arch,
            "types": [spelling(each) for each in arguments],
            "divisible": [index for index, each in enumerate(arguments) if is_divisible(each)],
            "small": small,
            "constants": constants,
            "options": options,
        }
        line = json.dumps(request, default=lambda dtype: {"dtype": np.dtype(dtype).name})
        print(line, file=self._worker.stdin, flush=True)
        answer = json.loads(self._worker.stdout.readline())
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer

    def compile(self, kernel, *arguments, arch=80, **constants):
        answer = self.ask(kernel, arguments, arch, constants)
        cooperative = constants.get("launch_cooperative_grid", False)
        return Compiled(**answer, arguments=arguments, cooperative=cooperative)

    def run(self, kernel, grid, *arguments, uses=(), **constants):
        """Also checks that each instruction in `uses` really ran."""
        report = self.compile(kernel, *arguments, **constants).run(grid)
        executed = "\n".join(origin.text for origin in report.by_instruction)
        assert [opcode for opcode in uses if opcode not in executed] == []
        return report


def spelling(argument):
    if isinstance(argument, Descriptor):
        return f"tensordesc<{ELEMENTS[argument.array.dtype.name]}{list(argument.block)}>"
    if isinstance(argument, np.ndarray):
        return f"*{ELEMENTS[argument.dtype.name]}"
    return "fp32" if isinstance(argument, float) else "i32"


def is_divisible(argument):
    value = argument.ctypes.data if isinstance(argument, np.ndarray) else argument
    return isinstance(value, int) and value % 16 == 0


@pytest.fixture(scope="session")
def triton(request):
    python = request.config.getoption("--triton") or install_triton()
    with subprocess.Popen(
        [python, FOLDER / "compile_worker.py"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, "TRITON_DEFAULT_FP_FUSION": "1"},
    ) as worker:
        yield Triton(worker)


@pytest.fixture
def random():
    return np.random.default_rng(0)

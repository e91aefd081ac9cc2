"""Gives one kernel's source to naiad and to Triton. Importing this needs neither of them."""

import builtins
import importlib.util
import json
import os
import resource
import subprocess
import sys
import tempfile
import venv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

TOOLS = Path(__file__).resolve().parents[1]
TUTORIALS = TOOLS.parent / "docs" / "tutorials"

_TYPES = {"float16": "*fp16", "float32": "*fp32", "float": "fp32", "int": "i32"}


@cache
def source_for(compiler: str, path: Path) -> Any:
    """Import a file so that its `import naiad` gives `compiler`, as do its neighbours' imports."""

    def redirect(name: str, *details: Any) -> Any:
        if (neighbour := path.with_name(f"{name}.py")).exists():
            return source_for(compiler, neighbour)
        package, dot, rest = name.partition(".")
        return __import__(compiler + dot + rest if package == "naiad" else name, *details)

    spec = importlib.util.spec_from_file_location(f"{path.stem}_for_{compiler}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    vars(module)["__builtins__"] = {**vars(builtins), "__import__": redirect}
    spec.loader.exec_module(module)
    return module


def tutorial(name: str, compiler: str = "naiad") -> Any:
    """A tutorial. Its kernels and default block sizes are what gets measured."""
    return source_for(compiler, TUTORIALS / f"{name}.py")


@dataclass(frozen=True)
class Launch:
    kernel: Any
    grid: tuple[int, ...]
    arguments: tuple[Any, ...]
    constants: dict[str, Any]

    @property
    def name(self) -> str:
        return str(self.kernel.__name__)

    @property
    def passed(self) -> dict[int, Any]:
        """The arguments, by position, that `compile_for_gpu` does not make constants."""
        return {
            index: value
            for index, value in enumerate(self.arguments)
            if value is not None and not (isinstance(value, int) and value == 1)
        }


@dataclass(frozen=True)
class _Interceptor:
    kernel: Any
    handle: Callable[[Launch], object]

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., object]:
        return lambda *given, **named: self.handle(Launch(self.kernel, grid, given, named))


@contextmanager
def intercepted(module: Any, handle: Callable[[Launch], object]) -> Iterator[None]:
    """Give the launches of a tutorial's kernels to `handle`."""
    kernels = {name: value for name, value in vars(module).items() if name.endswith("_kernel")}
    replaced = {name: _Interceptor(kernel, handle) for name, kernel in kernels.items()}
    with mock.patch.dict(vars(module), replaced):
        yield


def compile_for_gpu(compiler: str, launch: Launch, arch: int | str) -> Any:
    """Specialise for arrays as a launch does, which Triton itself cannot do without a GPU."""
    constants = {k: v for k, v in launch.constants.items() if k in launch.kernel.arg_names}
    options = {k: v for k, v in launch.constants.items() if k not in constants}
    named = list(constants)
    signature, hints = {}, {}
    backend = "cuda" if isinstance(arch, int) else "hip"
    for index, (name, value) in enumerate(zip(launch.kernel.arg_names, launch.arguments)):
        if index not in launch.passed:
            signature[name], constants[name] = "constexpr", value
            continue
        is_array = isinstance(value, np.ndarray)
        signature[name] = _TYPES[value.dtype.name if is_array else type(value).__name__]
        if is_array or (isinstance(value, int) and value % 16 == 0):
            hints[index,] = [["tt.divisibility", 16]]
        if is_array and backend == "hip":
            hints[index,].append(["tt.pointer_range", 32])
    signature.update(dict.fromkeys(named, "constexpr"))
    source = importlib.import_module(f"{compiler}.compiler").ASTSource
    target = importlib.import_module(f"{compiler}.backends.compiler").GPUTarget
    return sys.modules[compiler].compile(
        source(launch.kernel, signature, constants, hints),
        target=target(backend, arch, 64 if str(arch).startswith("gfx9") else 32),
        options=options,
    )


def trivial_launch(compiler: str) -> Launch:
    """Compile this first, so that imports and one-time set-up are not counted."""
    kernel = source_for(compiler, TOOLS / "bench" / "kernels.py").copy_one
    return Launch(kernel, (1,), (np.zeros(1, np.float32), np.zeros(1, np.float32)), {})


def processor_seconds() -> float:
    """Of this process, and of its finished children such as `ptxas`."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def run_cold(python: Path, module: str, *arguments: str) -> Any:
    """Run a module in a new process with an empty cache, and read the JSON that it prints."""
    with tempfile.TemporaryDirectory() as folder:
        # Idle BLAS threads spin for a while, which would count as processor time.
        settings = {"TRITON_CACHE_DIR": folder, "OPENBLAS_NUM_THREADS": "1"}
        settings["TRITON_DEFAULT_FP_FUSION"] = "1"  # The default; Triton warns if it is unset.
        answer = subprocess.check_output(
            [python, "-m", module, *arguments],
            env={**os.environ, **settings, "PYTHONPATH": str(TOOLS)},
        )
    return json.loads(answer)


@cache
def install_triton() -> Path:
    """Triton gets an environment of its own, because PyTorch may pin another version."""
    folder = TOOLS.parent / ".nox" / "triton"
    python = folder / "bin" / "python"
    if not (folder / "bin" / "pip").exists():
        venv.create(folder, with_pip=True)
    install = ["-m", "pip", "install", "--quiet", "triton==3.9.*", "numpy"]
    subprocess.run([python, *install], stdout=sys.stderr, check=True)
    return python

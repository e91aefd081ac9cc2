"""What the tests of the vendors' collectors share."""

import importlib.util
import os
import shlex
import subprocess
import sys
from pathlib import Path

import naiad
import naiad.language as tl
import naiad.profiler.language as pl

ROOT = Path(__file__).parents[2]


def module_at(name, path):
    """Import a helper of a package's own tests."""
    spec = importlib.util.spec_from_file_location(name, ROOT / "packages" / path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


kernels = module_at("profiler_test_kernels", "naiad-profiler/tests/kernels.py")


def build_stand_in(source, target, headers, *linked, **paths):
    """`paths` become macros. The stand-in has every function of `linked` that it does not define."""
    flags = ["-std=c++17", "-Wall", "-Werror", "-shared", "-fPIC", "-pthread", "-isystem", headers]
    flags += [f"-I{ROOT / 'packages/naiad-profiler/native'}", "-Wl,-Bsymbolic,--no-as-needed"]
    flags += [f'-D{name}="{path}"' for name, path in paths.items()]
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    inputs = Path(__file__).with_name(source), *linked, "-ldl"
    subprocess.run([*compiler, *flags, *inputs, "-o", target], check=True)


@naiad.jit
def square_and_add(value):
    return tl.fma(value.to(tl.float32), value.to(tl.float32), 1.0)


@naiad.jit
def bump(counters):
    with pl.scope("bump"):
        place = counters + tl.program_id(0)
        value = tl.load(place)
        tl.store(place, square_and_add(value))

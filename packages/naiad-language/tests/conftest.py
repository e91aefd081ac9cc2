"""Lowers kernels and runs them on the IR's evaluator, with no runtime and no backend."""

import importlib.util
import itertools
import textwrap

import numpy as np
import pytest

from naiad.frontend import PYTHON_FLOAT, Options, lower
from naiad.ir import Number, evaluator, formats, verify
from naiad.ir.errors import CompilationError
from naiad.language.dtypes import dtype_of, spell_dtype

SPELLINGS = {formats.dtype_of(n): spell_dtype(dtype_of(n)) for n in reversed(Number)}
SPELLINGS[np.dtype(np.uint8)] = "u8"
HEADER = """\
import naiad.language as tl
from naiad.frontend import KernelFunction as jit, constexpr_function
"""


def spell(value, flat):
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)([spell(each, flat) for each in value])
    flat.append(value)
    if isinstance(value, np.ndarray):
        return "*" + SPELLINGS[value.dtype]
    if isinstance(value, np.generic):
        return SPELLINGS[value.dtype]
    return {bool: "u1", int: "i32", float: PYTHON_FLOAT}[type(value)]


def build_function(kernel, args, constants, options):
    flat = []
    signature = {name: spell(value, flat) for name, value in zip(kernel.arg_names, args)}
    known = {(kernel.arg_names.index(name),): value for name, value in constants.items()}
    function = lower(kernel, signature, known, options=options)
    verify(function)
    return function, flat


@pytest.fixture
def build():
    """Lower a kernel for example arguments. Keywords are its constants."""
    return lambda kernel, *args, **constants: build_function(kernel, args, constants, None)[0]


@pytest.fixture
def run():
    def run(kernel, *args, grid=(1,), debug=False, **constants):
        function, flat = build_function(kernel, args, constants, Options(debug=debug))
        evaluator.run(function, grid, flat, strict_loads=True)

    return run


@pytest.fixture
def load_module(tmp_path):
    """Import text, or exact bytes, from a new file."""
    numbers = itertools.count()

    def load(text):
        path = tmp_path / f"kernels{next(numbers)}.py"
        exact = isinstance(text, bytes)
        path.write_bytes(text if exact else (HEADER + textwrap.dedent(text)).encode())
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load


@pytest.fixture
def kernel_of(load_module):
    """A kernel with these parameters and this body."""

    def make(parameters, body):
        body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
        return load_module(f"@jit\ndef kernel({parameters}):\n{body}\n").kernel

    return make


@pytest.fixture
def compute(kernel_of):
    """The value of an expression over named arrays, in the type that the language gives it."""

    def compute(expression, **arrays):
        arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        lines = [
            f"{name} = tl.load({name} + tl.arange(0, {array.size})).reshape({array.shape})"
            for name, array in arrays.items()
        ]
        lines += [
            f"result = tl.to_tensor({expression})",
            "seen(result)",
            "tl.store(out.to(tl.pointer_type(result.dtype)) + tl.arange(0, result.numel), result.ravel())",
        ]
        kernel = kernel_of(", ".join(["out", *arrays, "seen: tl.constexpr"]), "\n".join(lines))
        out, results = np.zeros(1 << 16, np.uint8), []
        function, flat = build_function(
            kernel, (out, *arrays.values()), {"seen": lambda r: results.append(r)}, None
        )
        evaluator.run(function, (1,), flat, strict_loads=True)
        (result,) = results
        return out.view(formats.dtype_of(result.dtype.number))[: result.numel].reshape(result.shape)

    return compute


@pytest.fixture
def refusal(kernel_of, build):
    """The error for a body that has a pointer `p`, an integer `n` and the tiles `i` and `j`."""

    def refusal(body):
        body = "i, j = tl.arange(0, 16), tl.arange(0, 32)\n" + textwrap.dedent(body).strip("\n")
        with pytest.raises(CompilationError) as caught:
            build(kernel_of("p, n", body), np.zeros(1, np.float32), 5)
        return caught.value

    return refusal

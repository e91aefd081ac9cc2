"""Diagnostics and the lines of `print`."""

import pickle

import numpy as np
import pytest

from naiad.ir import Location, Pointer, Type, formats
from naiad.ir.device_print import format_lines
from naiad.ir.errors import (
    CompilationError,
    DeviceAssertionError,
    OutOfBoundsError,
    OutOfBoundsWarning,
)
from naiad.ir.location import UNKNOWN_LOCATION
from naiad.ir.types import Number, bf16, f32, i1, i16, i32, u8


def test_a_diagnostic_shows_the_place_and_the_calls(tmp_path):
    path = tmp_path / "attention.py"
    path.write_text("def scores(q, k):\n    return tl.dot(q, k)\ndef kernel():\n\tscores(a, b)\n")
    location = Location(str(path), 2, 11, 23, "scores", Location(str(path), 4, 1, 13, "kernel"))
    error = CompilationError(location, "dot needs equal sizes", ["q is f16[8, 4]"], "write k.T")
    assert str(error).replace(str(path), "attention.py").splitlines() == [
        "attention.py:2:12: error: dot needs equal sizes",
        "    2 |     return tl.dot(q, k)",
        "      |            ^^^^^^^^^^^^",
        "  note: q is f16[8, 4]",
        "  help: write k.T",
        "attention.py:4:2: note: called from kernel",
        "    4 |     scores(a, b)",
        "      |     ^^^^^^^^^^^^",
    ]


def test_a_diagnostic_needs_no_source():
    assert str(CompilationError(UNKNOWN_LOCATION, "bad")) == "error: bad"
    assert str(CompilationError(Location("gone.py", 3), "bad")) == "gone.py:3:1: error: bad"


@pytest.mark.parametrize(
    "error",
    [
        CompilationError(Location("k.py", 1), "bad", ["note"], "help"),
        OutOfBoundsError(Location("k.py", 1), (1, 2, 3), "x", "store", -4, 16),
        OutOfBoundsWarning(Location("k.py", 1), (1, 2, 3), "x", "load"),
        DeviceAssertionError(Location("k.py", 1), (1, 2, 3), "no"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_errors_cross_between_processes(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.args) == (type(error), str(error), error.args)


def lines(prefix, *values, hex=False):
    return format_lines(prefix, hex, (0, 1, 2), values).splitlines()


@pytest.mark.parametrize("prefix", ["x", "x:", "x ", "x: ", " x: "])
def test_a_prefix_gets_one_colon(prefix):
    assert lines(prefix, (Type(i32), np.int32(-7))) == ["pid (0, 1, 2) idx () x: -7"]


def test_indices_are_padded_to_their_axis():
    found = lines("", (Type(i32, (2, 16)), np.arange(32, dtype=np.int32)))
    assert found[17] == "pid (0, 1, 2) idx (1,  1): 17"
    assert len(found) == 32


def test_several_values_are_numbered_and_none_leaves_the_prefix():
    assert lines("", (Type(i1), np.uint8(1)), (Type(f32), np.float32(3.14))) == [
        "pid (0, 1, 2) idx (): (operand 0) 1",
        "pid (0, 1, 2) idx (): (operand 1) 3.140000",
    ]
    assert lines("no arg") == ["pid (0, 1, 2) no arg"]


@pytest.mark.parametrize(
    ("element", "storage", "hex", "text"),
    [
        (i16, np.int16(-2), True, "0xfffe"),
        (f32, np.float32(1), True, "0x3f800000"),
        (u8, np.int8(-1), False, "255"),
        (bf16, np.array([0xC0, 0x3F], np.uint8), False, "1.500000"),
        (Number.f8e4b15, formats.scalar(-0.25, Number.f8e4b15), False, "-0.250000"),
        (Pointer(f32), np.uint64(4096), False, "0x1000"),
    ],
)
def test_raw_storage_is_read_as_its_type(element, storage, hex, text):
    assert lines("v", (Type(element), storage), hex=hex) == [f"pid (0, 1, 2) idx () v: {text}"]

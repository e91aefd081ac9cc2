"""A mistake in a kernel is shown where it is, with the values that disagree."""

import re
import traceback
from pathlib import Path

import pytest
import torch

import naiad

from .checks import import_text

TEMPLATE = """
@naiad.jit
def kernel(x, n):
    i, j = tl.arange(0, 16), tl.arange(0, 32)
    {}
"""
LINE = 7

#: The statement, the part that the carets mark, and what the message must mention.
MISTAKES = {
    "shapes": ("tl.store(x + i, i + j)", "i + j", ["16", "32"]),
    "mask shape": ("y = tl.load(x + i, mask=j < n)", "tl.load(x + i, mask=j < n)", ["16", "32"]),
    "dot": (
        "y = tl.dot(tl.zeros((16, 64), tl.float16), tl.zeros((128, 16), tl.float16))",
        "tl.dot(tl.zeros((16, 64), tl.float16), tl.zeros((128, 16), tl.float16))",
        ["64", "128"],
    ),
    "unknown name": ("tl.store(x, lenght)", "lenght", ["lenght"]),
    "unknown function": ("y = tl.lod(x)", "tl.lod", ["lod"]),
    "unknown keyword": ("y = tl.load(x, maks=True)", "tl.load(x, maks=True)", ["maks"]),
    "run-time size": ("y = tl.arange(0, n)", "tl.arange(0, n)", ["constexpr"]),
    "axis": ("y = tl.sum(i, axis=3)", "tl.sum(i, axis=3)", ["axis", "3"]),
    "reshape": ("y = tl.reshape(j, (4, 4))", "tl.reshape(j, (4, 4))", ["32", "4"]),
    "tile too large": ("y = tl.arange(0, 2**30)", "tl.arange(0, 2**30)", ["1048576"]),
    "not a pointer": ("y = tl.load(i)", "tl.load(i)", ["pointer"]),
    "static assert": (
        "tl.static_assert(1 > 2, 'tiny')",
        "tl.static_assert(1 > 2, 'tiny')",
        ["tiny"],
    ),
    "after wide text": ("y = ('größe', i + j)", "i + j", ["16", "32"]),
}


def failure(module):
    with pytest.raises(naiad.CompilationError) as caught:
        module.kernel[(1,)](torch.zeros(64), 5)
    return caught.value


@pytest.mark.parametrize("kind", MISTAKES)
def test_the_message_gives_file_line_carets_and_values(tmp_path, kind):
    statement, marked, mentions = MISTAKES[kind]
    text = str(failure(import_text(tmp_path, TEMPLATE.format(statement))))
    heading, source, carets, *notes = text.strip().splitlines()
    place = re.escape(str(tmp_path / "user_kernels.py"))
    assert re.match(rf"{place}:{LINE}:{5 + statement.index(marked)}: error: ", heading)
    assert source.endswith(statement)
    assert source[carets.index("^") : carets.rindex("^") + 1] == marked
    explanation = "\n".join([heading.partition("error:")[2], *notes]).replace(",", "")
    assert [word for word in mentions if word not in explanation] == []


NESTED = """
@naiad.jit
def inner(a):
    return a + tl.arange(0, 32)

@naiad.jit
def outer(a):
    return inner(a) * 2

@naiad.jit
def kernel(x, n):
    tl.store(x, tl.sum(outer(tl.arange(0, 16))))
"""


def test_the_chain_of_calls_runs_from_the_mistake_outwards(tmp_path):
    text = str(failure(import_text(tmp_path, NESTED)))
    assert re.findall(r"user_kernels.py:(\d+)", text) == ["6", "10", "14"]


@pytest.mark.needs_compiler
def test_the_traceback_does_not_go_through_the_compiler(tmp_path):
    error = failure(import_text(tmp_path, NESTED))
    printed = "".join(traceback.format_exception(error))
    folders = {Path(name).parent.name for name in re.findall(r'File "(.*)"', printed)}
    assert folders.isdisjoint({"frontend", "language", "ir", "compiler"})
    assert printed.count("Traceback") == 1


@pytest.mark.needs_compiler
def test_a_loop_that_changes_a_type_names_the_variable_and_both_types(tmp_path):
    statement = "total = 0\n    for _ in range(n):\n        total += 0.5\n    tl.store(x, total)"
    text = str(failure(import_text(tmp_path, TEMPLATE.format(statement))))
    assert re.search(r"error: .*total", text)
    assert re.search(r"i(nt)?32", text)
    assert re.search(r"f(p|loat)?32", text)


def test_a_kernel_that_failed_for_one_constant_compiles_for_another(tmp_path):
    text = """
        @naiad.jit
        def kernel(x, N: tl.constexpr):
            tl.store(x + tl.arange(0, 16), tl.arange(0, N))
    """
    kernel, x = import_text(tmp_path, text).kernel, torch.zeros(16)
    for _ in range(2):
        with pytest.raises(naiad.CompilationError):
            kernel[(1,)](x, 32)
    kernel[(1,)](x, 16)
    assert x.tolist() == list(range(16))

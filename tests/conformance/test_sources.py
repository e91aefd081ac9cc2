"""Kernels from a string, and from files as editors save them."""

import runpy

import pytest
import torch

import naiad
import naiad.language as tl
from naiad.errors import NaiadError

pytestmark = pytest.mark.one_of_each
UNTIDY = """\
import naiad
import naiad.language as tl

@naiad.jit
def 倍(值):  # Удвоение \u2028 \f
\treturn 值 * 2

@naiad.jit
\fdef größe_π(zeiger_ä, zeiger_ö, länge: tl.constexpr):
\t'''Größe: 🙂'''
\tι = tl.arange(0, länge)
\ttl.device_assert(ι < 5, "zu groß \\" 🙂")
\ttl.store(zeiger_ö + ι, 倍(tl.load(zeiger_ä + ι)) + \\
\t\t1)"""


def untidy_file(folder, encoding, newline):
    path = folder / 'kérnel \udce9 "文件".py'  # One byte is no UTF-8.
    path.write_bytes(UNTIDY.replace("\n", newline).encode(encoding))
    return runpy.run_path(str(path))["größe_π"]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-8", "\r")])
def test_an_untidy_file(tmp_path, encoding, newline):
    x, out = torch.arange(5.0), torch.zeros(5)
    untidy_file(tmp_path, encoding, newline)[(1,)](x, out, länge=5)
    assert out.equal(2 * x + 1)


@pytest.mark.catches_faults
def test_an_untidy_file_is_quoted_in_errors(tmp_path):
    kernel = untidy_file(tmp_path, "utf-8-sig", "\r\n")
    with pytest.raises(NaiadError, match='文件".py:12:.*zu groß " 🙂'):
        kernel[(1,)](torch.zeros(6), torch.zeros(6), länge=6, debug=True)


def test_an_untidy_string():
    x, out = torch.arange(5.0), torch.zeros(5)
    naiad.jit_source("\ufeff" + UNTIDY.replace("\n", "\r\n"))[(1,)](x, out, länge=5)
    assert out.equal(2 * x + 1)


def test_equal_texts_keep_their_own_scopes():
    out, text = torch.zeros(2), "def kernel(p):\n    tl.store(p, VALUE)"
    first, second = (naiad.jit_source(text, {"VALUE": tl.constexpr(n)}) for n in (3, 4))
    first[(1,)](out)
    second[(1,)](out[1:])
    assert out.tolist() == [3, 4]


@pytest.mark.cpu_only
def test_a_string_with_a_class_whose_annotations_are_postponed():
    text = """
        from __future__ import annotations
        from dataclasses import dataclass

        @dataclass(frozen=True)
        class Settings:
            value: int = 7

        SETTINGS = tl.constexpr(Settings())

        def kernel(p):
            tl.store(p, SETTINGS.value)
    """
    naiad.jit_source(text)[(1,)](out := torch.zeros(1))
    assert out.item() == 7


@pytest.mark.cpu_only
def test_a_string_keeps_its_own_decorators():
    text = """
        @naiad.constexpr_function
        def half(n):
            return n // 2

        @naiad.heuristics({"N": lambda arguments: len(arguments["p"])})
        @naiad.jit
        def kernel(p, N: tl.constexpr):
            tl.store(p + tl.arange(0, half(N)), 1)
    """
    out = torch.zeros(6)
    naiad.jit_source(text)[(1,)](out)
    assert out.tolist() == [1, 1, 1, 0, 0, 0]


@pytest.mark.cpu_only
def test_mistakes_in_a_string_are_located():
    with pytest.raises(naiad.CompilationError, match=r":2:5: error: .*\n +2 \|     tl.lod\(p\)"):
        naiad.jit_source("def kernel(p):\n    tl.lod(p)")[(1,)](torch.zeros(1))
    with pytest.raises(SyntaxError, match="line 2"):
        naiad.jit_source("def kernel(p):\n    tl.load(p")
    with pytest.raises(ValueError, match="must define a function"):
        naiad.jit_source("x = 1")
    with pytest.raises(TypeError, match="must be a str, got bytes"):
        naiad.jit_source(b"def kernel(p): pass")


@pytest.mark.cpu_only
def test_an_indented_string_may_have_lines_at_the_margin():
    text = "# One.\n    def kernel(p):\n        '''Two,\nthree.'''\n# Four.\n        tl.store(p, 5)"
    naiad.jit_source(text)[(1,)](out := torch.zeros(1))
    assert out.item() == 5

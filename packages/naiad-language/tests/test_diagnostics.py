import linecache
import traceback

import numpy as np
import pytest

from naiad.frontend import (
    CompileTimeAssertionFailure,
    KernelFunction,
    Options,
    UnsupportedLanguageConstruct,
    lower,
)
from naiad.ir.errors import CompilationError


def failure(module, tmp_path, **signature):
    with pytest.raises(CompilationError) as caught:
        lower(module.kernel, signature)
    return str(caught.value).replace(f"{tmp_path}/", "")


def test_a_mistake_in_a_helper(load_module, tmp_path):
    module = load_module("""
        @jit
        def attend(q, k):
            return tl.dot(q, k) * 2

        @jit
        def kernel():
            q = tl.zeros((128, 64), tl.float16)
            scores = attend(q, q)
    """)
    assert failure(module, tmp_path).splitlines() == [
        "kernels0.py:6:12: error: dot needs equal inner dimensions, got 64 and 128",
        "    6 |     return tl.dot(q, k) * 2",
        "      |            ^^^^^^^^^^^^",
        "  note: q is fp16[128, 64] and k is fp16[128, 64]",
        "  help: to multiply by the transpose, write tl.dot(a, b.T)",
        "kernels0.py:11:14: note: called from kernel",
        "   11 |     scores = attend(q, q)",
        "      |              ^^^^^^^^^^^^",
    ]


def test_a_loop_that_changes_a_type(load_module, tmp_path):
    module = load_module("""
        @jit
        def kernel(n):
            total = 0
            for _ in range(n):
                total += 0.5
    """)
    assert failure(module, tmp_path, n="i32").splitlines() == [
        "kernels0.py:7:5: error: `total` is int32 before this loop and fp32 at the end of its body",
        "    7 |     for _ in range(n):",
        "      |     ^^^^^^^^^^^^^^^^^^",
        "  note: `total` is read at kernels0.py:8:9",
        "  help: a variable must keep its type and shape from one trip to the next",
    ]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("i + j", "shapes [16] and [32]"),
        ("i.to(tl.int8) + 300", "300 is out of range for int8"),
        ("i.to(tl.uint32) % i", "different signedness"),
        ("i * 0.5 & 1", "invalid operands of type fp32 and int32"),
        ("p + p", "invalid operands of type pointer<fp32>"),
        ("i ** 2", "libdevice.pow"),
        ("i[0.5]", "unsupported tensor index: 0.5"),
        ("i[16]", "index 16 is outside axis 0, which has size 16"),
        ("i[-17]", "index -17 is outside"),
        ("i[0, 0]", "too many indices"),
        ("i[i > 3]", "tl.where"),
        ("i[True]", "boolean"),
        ("i[[0, 1]]", "a list as an index"),
        ("i[4:4]", "is empty"),
        ("i[::0]", "must not be zero"),
        ("i[::n]", "the step of a slice must be a compile-time integer"),
        ("i[n:]", "known only at run time"),
        ("i[n : 2 * n]", "known only at run time"),
        ("i[n : n + 17]", "cannot fit"),
        ("i[j : j + 2]", "must be scalars"),
        ("(i[:, None] + j)[i, j]", "only one tile"),
        ("p[n]", "tl.load(p + i)"),
        ("p[n] = 1", "tl.store(p + i, value)"),
        ("i[:8] = j", "cannot assign int32[32] to a part of shape [8]"),
        ("i[0] = p", "cannot assign pointer<fp32>"),
        ("i[i] = 0", "through a tile of indices"),
        ("tl.arange(0, n)", "tl.constexpr"),
        ("tl.zeros((4, 0), tl.int8)", "size 1 of a shape must be positive"),
        ("tl.load(p + i, i)", "mask must be boolean"),
        ("tl.load(p, other=1)", "needs a `mask`"),
        ("tl.store(p, i)", "shape [16] to []"),
        ("tl.load(p, cache_modifier='.xx')", "'.xx'"),
        ("tl.atomic_xor(p, 1)", "does not support fp32"),
        ("tl.exp(i)", "needs floats"),
        ("tl.lod(p)", "did you mean `load`?"),
        ("i.to(tl.int64, bitcast=True)", "32 bits"),
        ("tl.extra.libdevice.tanh(i)", "(fp32) or (fp64), got (int32)"),
        ("tl.extra.cuda.smid()", "NVIDIA"),
        ("float(n)", "known only at run time"),
        ("a, b = i", "only a tuple"),
        ("a, b = 1, 2, 3", "3 values into 2"),
        ("1 // 0", "ZeroDivisionError"),
        ("raise ValueError('odd size')", "ValueError: odd size"),
        ("if i > 0:\n    pass", "tl.where"),
        ("if n:\n    x = 1\nx + 1", "only one side assigns it"),
        ("x = i\nif n:\n    x = j\nx + 1", "int32[32] on one side and int32[16] on the other"),
        ("x = i if n else j", "conditional expression"),
        ("if n:\n    return i\nreturn j", "result"),
        ("for _ in range(n):\n    x = 1\nx + 1", "only its body assigns it"),
        ("while True:\n if n: break\n x = 1\nx + 1", "`x` is not defined"),
        ("for _ in tl.static_range(2):\n if n: break\n x = 1\nx + 1", "`x` is not defined"),
        ("for _ in tl.static_range(2):\n if n: continue\n x = 1\nx + 1", "`x` is not defined"),
        ("for _ in range(n):\n x = 1\n break\nelse:\n x + 1", "`x` is not defined"),
        ("i[..., ...]", "only one `...`"),
        ("i[tl.load(p).to(tl.int32) : tl.load(p).to(tl.int32) + 2]", "known only at run time"),
        ("i[i[0] : i[1] + 2]", "known only at run time"),
        ("for _ in range(0.5):\n    pass", "integer scalars"),
        ("for _ in range(0, n, 0):\n    pass", "must not be zero"),
        (
            "b = tl.make_block_ptr(p, (n,), (1,), (0,), (4,), (0,))\nb.advance((4,))",
            "not being used",
        ),
        ("i[:, None, None, None] + tl.zeros((128, 128, 128), tl.int8)", "limit is 1048576"),
        ("for _ in tl.static_range(10**15):\n    pass", "more than 16384"),
        ("for _ in tl.static_range(200):\n    [0 for _ in range(200)]", "more than 16384"),
        ("tl.rand(0, i, 10**9)", "the limit is 256"),
        ("(i,) * 10**10", "more than 1048576 items"),
        ("10**10 * 'a'", "more than 1048576 items"),
        ("s = 'a'\nfor _ in tl.static_range(99): s += s", "more than 1048576 items"),
        ("3**40000 * 3**40000", "more than 65536 bits"),
        ("10 ** 10 ** 10", "more than 65536 bits"),
        ("kernel(p, n)", "more than 64 deep"),
        ("if n == 0:\n    return\n" * 101, "more than 100 deep"),
        ("for _ in tl.static_range(16000):\n" + "    pass\n" * 7, "more than 100000 statements"),
    ],
    ids=lambda text: text[:30],
)
def test_the_message_says_what_is_wrong(refusal, body, words):
    assert words in str(refusal(body))


@pytest.mark.parametrize(
    "body", ["import os", "def f(): pass", "f = lambda: 0", "t = i, j\nt[0] = 1", "del i"]
)
def test_syntax_without_a_meaning_is_refused(refusal, body):
    assert isinstance(refusal(body), UnsupportedLanguageConstruct)


def test_a_static_assertion_has_its_own_type(refusal):
    error = refusal("tl.static_assert(i.numel > 16, 'too small')")
    assert isinstance(error, CompileTimeAssertionFailure)
    assert error.message == "static assertion failed: too small"


def test_the_traceback_is_kept_only_on_request(kernel_of):
    def functions_shown(debugging):
        with pytest.raises(CompilationError) as caught:
            lower(
                kernel_of("", "tl.arange(0, 2**21)"),
                {},
                options=Options(front_end_debugging=debugging),
            )
        return "".join(traceback.format_exception(caught.value))

    assert "check_shape" in functions_shown(True)
    assert "visit" not in functions_shown(False)


def test_an_error_in_a_constexpr_function_names_its_line(load_module, tmp_path):
    module = load_module("""
        @constexpr_function
        def check(n):
            assert n > 4, "too small"

        @jit
        def kernel():
            check(2)
    """)
    text = failure(module, tmp_path)
    assert "AssertionError: too small" in text
    assert "raised in check at kernels0.py:6" in text


def test_plain_globals_are_refused_unless_allowed(load_module, tmp_path):
    module = load_module("SIZE = 4\n@jit\ndef kernel():\n    tl.arange(0, SIZE)\n")
    assert "SIZE = tl.constexpr(...)" in failure(module, tmp_path)
    function = lower(module.kernel, {}, options=Options(allow_non_constexpr_globals=True))
    assert function.body.ops[0].size == 4


UNTIDY = '''\
import naiad.language as tl
from naiad.frontend import KernelFunction
if True:
\t@(lambda text: KernelFunction)("""
def decoy(): pass""")
\tdef kernel(p, größe: tl.constexpr):
\t\t"""A docstring \f that is
not indented."""
# Nor is this comment.
\t\tπ = "é"; tl.store(p + tl.arange(0, größe), 3)
'''


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_untidy_source_compiles_and_is_located_by_character(load_module, run, encoding, newline):
    kernel = load_module(UNTIDY.replace("\n", newline).encode(encoding)).kernel
    out = np.zeros(2)
    run(kernel, out, größe=2)
    assert out.tolist() == [3, 3]
    with pytest.raises(CompilationError) as caught:
        run(kernel, out, größe=0)
    place = caught.value.location
    assert (
        UNTIDY.split("\n")[place.line - 1][place.column : place.end_column] == "tl.arange(0, größe)"
    )


def test_a_notebook_cell_is_read_from_the_line_cache(run, monkeypatch):
    text, cell = "import naiad.language as tl\ndef f(p):\n    tl.store(p, 2)", {"__name__": "cell"}
    exec(compile(text, "<cell 1>", "exec"), cell)  # noqa: S102
    monkeypatch.setitem(linecache.cache, "<cell 1>", (0, None, text.splitlines(True), "<cell 1>"))
    out = np.zeros(1)
    run(KernelFunction(cell["f"]), out)
    assert out[0] == 2
    assert KernelFunction(cell["f"]).source.file == "<cell 1>"


def test_a_warning_points_into_the_kernel(kernel_of):
    kernel = kernel_of("n", "tl.where(n, 1, 2)")
    with pytest.warns(UserWarning, match="int32") as caught:
        lower(kernel, {"n": "i32"})
    assert "tl.where" in linecache.getline(caught[0].filename, caught[0].lineno)


@pytest.mark.parametrize(("text", "columns"), [("ab", 2), ("漢🙂", 4), ("e\u0301", 1)])
def test_the_carets_stand_under_the_mistake(refusal, text, columns):
    _, _, carets = str(refusal(f"'{text}'; tl.lod")).splitlines()[:3]
    assert carets.partition("| ")[2] == " " * (8 + columns) + "^" * 6

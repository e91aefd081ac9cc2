"""Kernels whose size is one number: how often a part repeats, or a thread's share of a tile."""

import textwrap
from collections.abc import Callable
from typing import NamedTuple

SIGNATURE = {"p": "*fp32", "q": "*fp32", "h": "*fp16", "n": "i32", "SIZE": "constexpr"}
_HEADER = "def kernel(p, q, h, n, SIZE: tl.constexpr):\n"
_LONG = """
i = tl.program_id(0) * 512 + tl.arange(0, 512)
square = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
x, total = tl.load(p + i, i < n), tl.zeros((64, 64), tl.float32)
{}
tl.store(q + i, x, i < n)
tl.store(q + n + square, total)
"""
#: With 4 warps of 32 lanes, a thread holds `SIZE` elements of `i` and of `cells`.
_WIDE = """
i = tl.program_id(0) * SIZE * 128 + tl.arange(0, SIZE * 128)
rows, columns = tl.arange(0, SIZE)[:, None], tl.arange(0, 128)[None, :]
cells = rows * n + columns
{}
"""


class Kind(NamedTuple):
    body: Callable[[int], str]
    usual_size: int

    def source(self, size: int) -> str:
        return _HEADER + textwrap.indent(self.body(size), "    ")


def _repeated(part: str, usual_size: int, around: str = "") -> Kind:
    loop = f"for part in tl.static_range(SIZE):\n{textwrap.indent(part, '    ')}"
    text = f"{around}\n{textwrap.indent(loop, '    ')}" if around else loop
    return Kind(lambda _: _LONG.format(text), usual_size)


def _nested(depth: int) -> str:
    text = "x += tl.load(p + i + k0, i < n)"
    for level in reversed(range(depth)):
        head = f"if k{level - level % 5} > {level}:" if level % 5 else f"for k{level} in range(n):"
        text = f"{head}\n{textwrap.indent(text, ' ')}\n x = tl.exp(x - tl.max(x))"
    return _LONG.format(text)


def _wide(text: str, usual_size: int = 32) -> Kind:
    return Kind(lambda _: _WIDE.format(text), usual_size)


_PRODUCT = "a = tl.load(h + square + {} * n)\ntotal = tl.dot(a, a, total)"
LONG = {
    "arithmetic": _repeated("x = x * x + (part + 0.5)", 40),
    "accesses": _repeated(
        "x += tl.load(p + i + part * n, i < n)\ntl.store(q + i + part * n, x, i < n)", 8
    ),
    "gathers": _repeated("x += tl.load(p + x.to(tl.int64) + part, x < n)", 8),
    "reductions": _repeated("x = tl.exp(x - tl.max(x)) + part", 8),
    "conversions": _repeated("total += tl.load(p + square + part * n)\ntotal += total.T", 2),
    "dots": _repeated(_PRODUCT.format("part"), 4),
    "loops": _repeated("for k in range(n):\n    x += tl.load(p + i + k * (part + 1), i < n)", 5),
    "branches": _repeated("if n > part:\n    x += tl.load(p + i + part, i < n)", 10),
    "nesting": Kind(_nested, 3),
    "pipelined loops": _repeated(
        "for k in range(n):\n" + textwrap.indent(_PRODUCT.format("(k + part)"), "    "), 1
    ),
    "pipelined body": _repeated(
        "a = (a * a + tl.load(p + k + part)).to(tl.float16)\ntotal = tl.dot(a, b, total)",
        2,
        "for k in range(n):\n    a, b = tl.load(h + square + k * n), tl.load(h + square - k * n)",
    ),
    "slices": _repeated("x[part % 32 * 16 : part % 32 * 16 + 16] = x[:16] * x[part % 512]", 4),
}
WIDE = {
    "add": _wide("tl.store(q + i, tl.load(p + i, i < n) + 1, i < n)"),
    "strided copy": _wide("tl.store(q + i, tl.load(p + i.to(tl.int64) * n, i < n), i < n)"),
    "softmax": _wide(
        "x = tl.load(p + i, i < n, float('-inf'))\nx = tl.exp(x - tl.max(x))\n"
        "tl.store(q + i, x / tl.sum(x), i < n)"
    ),
    "scan": _wide("tl.store(q + i, tl.cumsum(tl.load(p + i)))"),
    "sort": _wide("tl.store(q + i, tl.sort(tl.load(p + i)))", 4),
    "transpose": _wide("tl.store(q + columns * n + rows, tl.load(p + cells))"),
    "atomics": _wide("tl.atomic_add(q + i, tl.load(p + i), i < n)"),
    "random numbers": _wide("tl.store(q + i, tl.rand(n, i))"),
    "matmul": _wide(
        "total, inner = tl.zeros((SIZE, 128), tl.float32), tl.arange(0, 16)\n"
        "for k in range(0, n, 16):\n"
        "    a = tl.load(h + rows * n + inner[None, :] + k)\n"
        "    total = tl.dot(a, tl.load(h + (inner[:, None] + k) * n + columns), total)\n"
        "tl.store(q + cells, total)"
    ),
}

"""Compile time and memory of a kernel that is ten times the usual length, for each part of it.

    python -m bench.long_kernels KIND TARGET PARTS

prints the processor seconds of one cold compile, and the bytes by which it raised the peak memory.
"""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import rivals
from bench.cases import Case, Result, Settings, TimeAtMost

_ROUNDS = 3
_START = """
def kernel(p, q, n, PARTS: tl.constexpr):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    square = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    x, total = tl.load(p + i, i < n), tl.zeros((32, 32), tl.float32)
    for part in tl.static_range(PARTS):
        {}
    tl.store(q + i, x, i < n)
    tl.store(p + square, total)
"""
#: One part of each kind of kernel, and how many make the usual length.
_KINDS = {
    "arithmetic": ("x = x * x + (part + 0.5)", 40),
    "accesses": ("x += tl.load(p + i + part * n, i < n); tl.store(q + i + part * n, x, i < n)", 8),
    "reductions": ("x = tl.exp(x - tl.max(x)) + part", 8),
    "loops": ("for k in range(n): x += tl.load(p + i + k * (part + 1), i < n)", 5),
    "branches": ("if n > part: x += tl.load(p + i + part, i < n)", 10),
    "dots": ("a = tl.load(p + square + part * n); total = tl.dot(a, a, total)", 4),
}


def cases() -> Iterator[Case]:
    for target in ("cpu", "sm_80"):
        for kind in _KINDS:
            name = f"tenfold kernel of {kind}, {target}"
            yield Case(name, TimeAtMost(12), partial(_compare, kind, target))


def _compare(kind: str, target: str, settings: Settings) -> Result:
    def sample(factor: int) -> list[float]:
        job = kind, target, str(factor * _KINDS[kind][1])
        return list(rivals.run_cold(Path(sys.executable), "bench.long_kernels", *job))

    long, usual = zip(*[(sample(10), sample(1)) for _ in range(_ROUNDS)], strict=True)
    memory = " and ".join(f"{samples[0][1] / 2**20:.0f}" for samples in (long, usual))
    label = f"at the usual length; peak memory +{memory} MB"
    return Result([each[0] for each in long], [each[0] for each in usual], label)


def _peak_bytes() -> int:
    """`getrusage` would start from the peak of the parent, which has loaded PyTorch."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) << 10


def main(kind: str, target: str, parts: str) -> None:
    import naiad
    from naiad.compiler import ASTSource
    from naiad.tools.commands import parse_target

    kernel = naiad.jit_source(_START.format(_KINDS[kind][0]))

    def usage_after(count: int) -> tuple[float, int]:
        source = ASTSource(kernel, {"p": "*fp32", "q": "*fp32", "n": "i32"}, {"PARTS": count})
        naiad.compile(source, parse_target(target))
        return rivals.processor_seconds(), _peak_bytes()

    before, after = usage_after(1), usage_after(int(parts))
    print(json.dumps([after[0] - before[0], after[1] - before[1]]))


if __name__ == "__main__":
    main(*sys.argv[1:])

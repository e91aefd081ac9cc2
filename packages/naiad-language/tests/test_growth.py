"""The frontend's work, counted in Python calls, grows linearly with a kernel's length."""

import cProfile
import pstats

import numpy as np
import pytest

from naiad.frontend import limits
from naiad.ir.errors import CompilationError

ARGUMENTS = np.zeros(1, np.int32), 3
HELPER = """
@jit
def pick(q, n):
    for i in range(n):
        if i == 3:
            return q + 1
    return q
"""


def new_variables_between_breaks(count):
    names = [", ".join(f"v{k}_{j}" for j in range(8)) for k in range(count * 6)]
    return ["for i in range(n):", *(f" if i == n: break\n {each} = (i,) * 8" for each in names)]


def a_new_type_at_each_depth(count):
    levels = ["v{0} = 0", "for _ in range(n):", " v{0} = p"]
    return [" " * depth + line.format(depth) for depth in range(count) for line in levels]


def pointers_from_early_returns(count):
    return ["p = p" + " + 1" * 30 * count, *["pick(p, n)"] * 4 * count]


@pytest.fixture
def work(load_module, build):
    def work(lines, before=HELPER):
        body = "\n".join(lines).replace("\n", "\n ")
        kernel = load_module(f"{before}\n@jit\ndef kernel(p, n):\n {body}\n").kernel
        with cProfile.Profile() as profile:
            build(kernel, *ARGUMENTS)
        return pstats.Stats(profile).total_calls

    return work


@pytest.mark.parametrize(
    "lines",
    [new_variables_between_breaks, pointers_from_early_returns],
)
def test_four_times_the_length(work, lines):
    assert work(lines(12)) < 5 * work(lines(3))


def test_corrected_types_do_not_multiply_over_a_nest(work):
    assert work(a_new_type_at_each_depth(16)) < 8 * work(a_new_type_at_each_depth(8))


def test_a_sum_longer_than_pythons_stack(kernel_of, run):
    out = np.zeros(1, np.int32)
    run(kernel_of("p, n", f"tl.store(p, {' + '.join(['n'] * 900)})"), out, 2)
    assert out[0] == 1800


@pytest.mark.parametrize(
    "body",
    [
        "for _ in tl.static_range(N): n = note(n); n += 1; n += 1; n += 1; n += 1; n += 1",
        "for _ in tl.static_range(100):\n  for _ in tl.static_range(1, 100): f2(n)",
        "f20(n)",
    ],
)
def test_too_many_statements_are_foreseen(load_module, build, body):
    twice = [f"@jit\ndef f{k + 1}(n): return f{k}(n) + f{k}(n)" for k in range(20)]
    head = "seen = []\n@constexpr_function\ndef count(): seen.append(1)"
    note = "@jit\ndef note(n): count(); return n\nf0 = note"
    kernel = f"@jit\ndef kernel(p, n, N: tl.constexpr):\n {body}"
    module = load_module("\n".join([head, note, *twice, kernel]))
    with pytest.raises(CompilationError, match="more than 100000 statements"):
        build(module.kernel, *ARGUMENTS, N=16000)
    assert 0 < len(module.seen) < 500


@pytest.mark.parametrize(
    "leave", ["if k == 400: break", "if k > 400: continue", "if k == 400: return"]
)
def test_statements_that_may_be_skipped_are_not_foreseen(monkeypatch, kernel_of, build, leave):
    monkeypatch.setattr(limits, "MAX_STATEMENTS", 10_000)
    body = f"for k in tl.static_range(2000):\n {leave}" + "\n pass" * 9
    assert build(kernel_of("p, n", body), *ARGUMENTS).name == "kernel"
    with pytest.raises(CompilationError, match="more than 10000 statements"):
        build(kernel_of("p, n", body.replace("400", "1400")), *ARGUMENTS)

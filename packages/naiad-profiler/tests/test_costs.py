"""Flops and bytes from the IR."""

import numpy as np
import pytest

import naiad
import naiad.language as tl
import naiad.profiler as proton

from .kernels import launch_add, profiled


def work_of(launch):
    with profiled() as found:
        launch()
    (kernel,) = found.tree.children
    return kernel.metrics


@naiad.jit
def matmul(a, b, c, N, K, B: tl.constexpr):
    rows, columns = (
        (tl.program_id(0) * B + tl.arange(0, B)),
        (tl.program_id(1) * B + tl.arange(0, B)),
    )
    total = tl.zeros((B, B), tl.float32)
    for k in range(tl.cdiv(K, B)):
        inner = k * B + tl.arange(0, B)
        left = tl.load(a + rows[:, None] * K + inner[None, :])
        total = tl.dot(left, tl.load(b + inner[:, None] * N + columns[None, :]), total)
    tl.store(c + rows[:, None] * N + columns[None, :], total)


def test_a_matmul_has_the_textbook_figures_at_every_size():
    sizes = [(32, 48, 64), (16, 32, 160), (16, 32, 160)]

    def launch():
        for m, n, k in sizes:
            a, b = np.ones((m, k), np.float16), np.ones((k, n), np.float16)
            matmul[m // 16, n // 16](a, b, np.empty((m, n), np.float32), n, k, 16)

    work = work_of(launch)
    assert work["flops16"] == work["flops"] == sum(2 * m * n * k for m, n, k in sizes)
    # Tiles that are read again count once.
    assert work["bytes"] == sum(2 * m * k + 2 * k * n + 4 * m * n for m, n, k in sizes)
    assert work["work"] == "derived"


@naiad.jit
def triangle(x, out, limit, SKIP: tl.constexpr):
    """Each program reads as many rows as its number, and then those of a strided range."""
    program, total = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0), 0.0
    if program >= SKIP:
        for row in range(min(program, limit), 0, -1):
            total += tl.sum(tl.load(x + row * 8 + tl.arange(0, 8)))
    tl.store(out + program, total)


@pytest.mark.parametrize(
    ("grid", "limit", "tolerance"), [((7, 3), 17, 0), ((200, 150), 20, 0.01), ((1,), 17, 0)]
)
def test_loops_and_branches_that_depend_on_the_program_are_followed(grid, limit, tolerance):
    programs = int(np.prod(grid))
    x, out = np.ones(1 << 23, np.float32), np.zeros(programs, np.float32)
    work = work_of(lambda: triangle[grid](x, out, limit, 3))
    rows = out.sum(dtype=np.float64) / 8
    assert work["flops32"] == pytest.approx(9 * rows, rel=tolerance)
    assert work["bytes"] == pytest.approx(32 * rows + 4 * programs, rel=tolerance)


def test_work_that_depends_on_data_is_marked_as_a_guess():
    @naiad.jit
    def repeat(counts, out):
        for _ in range(tl.load(counts)):
            tl.atomic_add(out, 1.0)

    work = work_of(lambda: repeat[(2,)](np.array([5], np.int32), np.zeros(64, np.float32)))
    assert (work["work"], work["flops"]) == ("guessed", 2)


def test_what_the_user_gives_for_a_scope_replaces_what_is_derived_inside_it():
    with profiled() as found:
        with proton.scope("given", {"flops16": 5}):
            launch_add(128)
        proton.enter_scope("late")
        launch_add(128)
        proton.exit_scope(metrics={"bytes": 9})
    totals = [
        (node.total("flops16"), node.total("flops32"), node.total("bytes"))
        for node in found.tree.children
    ]
    assert totals == [(5, 0, 1536), (0, 128, 9)]

"""A made-up vendor with 64 lanes and a 16 x 16 x 16 product, which shares nothing with NVIDIA's."""

import pytest

from naiad.gpu import Isa, schedule
from naiad.gpu.isa import Fragment, MatrixInstruction
from naiad.gpu.passes import passes
from naiad.ir import parse_function, print_function, verify
from naiad.ir.types import f16

ROWS, COLUMNS = [(1 << k, 0) for k in range(4)], [(0, 1 << k) for k in range(4)]


class Wide(Isa):
    """Enough for scheduling, which emits no instruction."""

    warp_size, registers, least_copy_bytes = 64, 256, 4

    def atomic_width(self, op):
        return 1

    def matrix_instruction(self, dot):
        by_rows = Fragment(tuple(COLUMNS[:2]), (*ROWS, *COLUMNS[2:]))
        by_columns = Fragment(tuple(ROWS[:2]), (*COLUMNS, *ROWS[2:]))
        product = MatrixInstruction("product", 16, 16, 16, by_rows, by_columns, by_rows)
        return product if dot.a.element is f16 and dot.a.shape[-1] >= 16 else None


Wide.__abstractmethods__ = frozenset()


@pytest.fixture
def isa():
    return Wide()


@pytest.fixture
def scheduled(isa):
    """Schedules a kernel's text, verifying it after each pass and that the result parses back."""

    def run(text, num_warps=2, num_stages=3):
        function = schedule(parse_function(text), isa, num_warps, num_stages)
        printed = print_function(function)
        assert print_function(parse_function(printed)) == printed
        stepwise = parse_function(text)
        stepwise.body.ops.insert(0, function.body.ops[0])
        for step in passes(isa, num_warps, num_stages):
            step(stepwise)
            verify(stepwise)
        assert print_function(stepwise) == printed
        return function

    return run

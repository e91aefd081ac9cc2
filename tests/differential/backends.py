"""The ways to run a function that are compared with evaluating it as it stands."""

from naiad.ir import evaluator, verify
from naiad.ir.passes import optimize


def evaluate_optimized(function, grid, arguments):
    optimize(function)
    verify(function)
    evaluator.run(function, grid, arguments)


BACKENDS = {"passes": evaluate_optimized}

import pytest

from naiad.ir import evaluator, parse_function, print_function, verify
from naiad.ir.addresses import carry_offsets
from naiad.ir.passes import PIPELINE, optimize

from .kernels import random_case


@pytest.mark.parametrize("seed", range(60))
def test_random_kernel(backend, seed):
    random_case(seed).check(backend)


@pytest.mark.parametrize("seed", range(1000, 1020))
def test_each_pass_alone_keeps_the_results(seed):
    """Offsets here never overflow, so widening them must change nothing either."""
    case = random_case(seed, wrapping=False)
    for step in [*PIPELINE, carry_offsets, lambda function: optimize(function, wide_offsets=True)]:

        def launch(function, grid, arguments, step=step):
            step(function)
            verify(function)
            evaluator.run(function, grid, arguments)

        case.check(launch)


@pytest.mark.parametrize("seed", range(2000, 2010))
def test_the_text_form_parses_back(seed):
    def launch(function, grid, arguments):
        text = print_function(function)
        assert print_function(parse_function(text)) == text
        evaluator.run(parse_function(text), grid, arguments)

    random_case(seed).check(launch)

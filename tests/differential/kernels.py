"""The random kernel of each seed."""

from .products import product_case
from .statements import Statements

#: One seed in this many gives a matrix product, and one a long kernel.
_PERIOD = 7


def random_case(seed, wrapping=True):
    """With `wrapping`, some offsets and masks overflow 32 bits on their way."""
    if seed % _PERIOD == 1:
        return product_case(seed)
    kernel = Statements(seed, wrapping)
    themes = [kernel.padded_rows, kernel.overwriting, kernel.for_loop, kernel.accumulation]
    if seed % _PERIOD == 0:
        kernel.pick([*themes, kernel.define])(1)
        kernel.statements(kernel.between(1, 3), depth=2)
        kernel.observe(0)
    else:
        # A short kernel costs a fraction of a long one, and most faults need few ops.
        others = [kernel.sweep, kernel.while_loop, kernel.branch, kernel.atomic, kernel.store]
        kernel.pick([*themes, *others, *[kernel.observe] * 5, *[kernel.any_bits] * 2])(0)
        if not kernel.checks:
            kernel.observe(0)
    for value in kernel.random.sample(kernel.values, min(len(kernel.values), kernel.between(0, 2))):
        kernel.output(value)
    return kernel.case()

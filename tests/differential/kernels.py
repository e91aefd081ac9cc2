"""The random kernel of each seed."""

from .products import product_case
from .statements import Statements

#: Seeds that leave 1 when divided by this give a matrix product.
PRODUCT_PERIOD = 8
_LONG_PERIOD = 16


def random_case(seed, wrapping=True):
    """With `wrapping`, some offsets and masks overflow 32 bits on their way."""
    if seed % PRODUCT_PERIOD == 1:
        return product_case(seed)
    kernel = Statements(seed, wrapping)
    themes = [kernel.padded_rows, kernel.overwriting, kernel.for_loop, kernel.accumulation]
    if seed % _LONG_PERIOD == 0:
        kernel.pick([*themes, kernel.define])(1)
        kernel.statements(kernel.between(1, 3), depth=2)
        kernel.observe(0)
    else:
        # A short kernel costs a fraction of a long one, and most faults need few ops.
        plain = [kernel.atomic, *[kernel.store] * 3, *[kernel.observe] * 5, *[kernel.any_bits] * 2]
        kernel.pick([*themes, kernel.sweep, kernel.while_loop, kernel.branch, *plain])(0)
    if not kernel.values and not kernel.checks:
        kernel.observe(0)
    # The last value is what a loop, a branch or an atomic gave.
    for value in kernel.values[-1:]:
        if value not in kernel.written:
            kernel.output(value)
    return kernel.case()

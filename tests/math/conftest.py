import pytest

from naiad.ir.functions import FUNCTIONS
from naiad.llvm.mathlib import lower_math
from naiad.llvm.targets import host_target
from naiad.llvm.testing import ArrayLoop


@pytest.fixture(scope="session")
def loop_of():
    """Build the loop that applies functions of one signature to arrays."""

    def build(names, elements, lanes=8, target=None):
        features = (target or host_target()).features
        results = [FUNCTIONS[name][elements] for name in names]

        def body(e, loaded):
            return [lower_math(e, name, loaded, elements, features) for name in names]

        return ArrayLoop(body, elements, results, lanes)

    return build

import numpy as np
import pytest

from naiad.ir.types import f32, i32
from naiad.llvm.emitter import Emitter, const
from naiad.llvm.expressions import Expr, polynomial, where
from naiad.llvm.targets import host_target
from naiad.llvm.testing import ArrayLoop


def apply(formula, number, values):
    loop = ArrayLoop(lambda e, loaded: [formula(Expr(e, loaded[0])).reg], [number], [number], 4)
    return loop.run(host_target(), values)[0]


def test_numbers_on_the_left_keep_their_side():
    assert apply(lambda x: 1 - 8 / x, f32, np.float32([2, 4])).tolist() == [-3, -1]


def test_integers_compare_signed_and_shift_in_zeros():
    result = apply(lambda x: where(x < 0, x >> 28, -x), i32, np.int32([-1, 3]))
    assert result.tolist() == [15, -3]


def test_clamps_keep_nan():
    result = apply(lambda x: x.at_least(0).at_most(1), f32, np.float32([-1, 2, np.nan]))
    np.testing.assert_array_equal(result, [0, 1, np.nan])


def test_polynomials_start_with_the_constant_term():
    assert apply(lambda x: polynomial(x, [1, 2, 3]), f32, np.float32([10])).tolist() == [321]


def test_python_cannot_branch_on_an_expression():
    with pytest.raises(TypeError, match="use `where`"):
        bool(Expr(Emitter(), const(1)) < 2)

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from naiad.frontend import lower
from naiad.ir import evaluator
from naiad.ir.errors import CompilationError


def matrix():
    return np.arange(30, dtype=np.float32).reshape(5, 6)


def test_masked_lanes_give_other_or_zero_and_are_not_written(kernel_of, run):
    body = """
        i = tl.arange(0, 8)
        tl.store(out + i, tl.load(x + i, i < 2) + tl.load(x + i, i < 3, other=-1), i < 5)
    """
    out = np.full(6, 9, np.int8)
    run(kernel_of("x, out", body), np.float32([1, 2, 3]), out)
    assert out.tolist() == [2, 4, 3, -1, -1, 9]


@pytest.mark.parametrize(
    ("call", "new"),
    [
        ("add(p, 3)", 9), ("max(p, 8)", 8), ("min(p, 8)", 6), ("and(p, 3)", 2), ("or(p, 3)", 7),
        ("xor(p, 3)", 5), ("xchg(p, 3, sem='relaxed')", 3), ("add(p, 3, mask=True)", 9),
        ("cas(p, 6, 1)", 1), ("cas(p, 5, 1)", 6), ("load(p)", 6),
    ],
)  # fmt: skip
def test_atomics_give_the_old_value(kernel_of, run, call, new):
    x = np.int64([6, 0])
    run(kernel_of("p", f"tl.store(p + 1, tl.atomic_{call})"), x)
    assert x.tolist() == [new, 6]


def test_polling_reports_which_values_arrived(kernel_of, run):
    body = """
        i = tl.arange(0, 2)
        tl.atomic_store(flags + 1, 7)
        tl.store(out + i, tl.atomic_poll(flags + i, 7, timeout_ns=1000))
    """
    out = np.zeros(2, np.bool_)
    run(kernel_of("flags, out", body), np.int32([0, 0]), out)
    assert out.tolist() == [False, True]


def test_a_const_pointer_stays_const(kernel_of):
    kernel = kernel_of("p", "tl.store((p + tl.arange(0, 2))[None], 1)")
    with pytest.raises(CompilationError, match="constant pointer"):
        lower(kernel, {"p": "*kfp32"})


def test_a_block_pointer_advances_in_a_loop_and_pads(kernel_of, run):
    body = """
        source = tl.make_block_ptr(x, (5, 6), (6, 1), (-1, 4), (2, 4), (1, 0))
        target = tl.make_block_ptr(out, (8, 4), (4, 1), (0, 0), (2, 4), (1, 0))
        for _ in range(trips):
            block = tl.load(source, boundary_check=(0, 1), padding_option="nan")
            tl.store(target, block.to(target.dtype.element_ty))
            source, target = tl.advance(source, (2, 0)), target.advance((2, 0))
    """
    out = np.zeros((8, 4), np.float32)
    run(kernel_of("x, out, trips", body), matrix(), out, 4)
    assert_array_equal(out, np.pad(matrix()[:, 4:], ((1, 2), (0, 2)), constant_values=np.nan))


def test_a_descriptor_reads_writes_and_reduces_inside_its_shape(kernel_of, run):
    body = """
        blocks = tl.make_tensor_descriptor(x, [5, 5], [6, 1], [4, 4])
        corner = blocks.load([3, 4])
        blocks.store([0, 4], corner)
        blocks.atomic_add([4, 0], corner + 1)
    """
    x, expected = matrix(), matrix()
    expected[:4, 4] = [22, 28, 0, 0]
    expected[4, :4] += [23, 1, 1, 1]
    run(kernel_of("x", body), x)
    assert_array_equal(x, expected)


@pytest.mark.parametrize(("nan", "padding"), [(False, 0), (True, np.nan)])
def test_a_host_descriptor_is_flattened_into_arguments(kernel_of, nan, padding):
    body = """
        i = tl.arange(0, 2)
        tl.store(out + i[:, None] * 4 + tl.arange(0, 4), rows.gather(4 - 3 * i, 3))
    """
    function = lower(
        kernel_of("rows, out", body), {"rows": "tensordesc<fp32[1, 4]>", "out": "*fp32"}
    )
    out = np.zeros((2, 4), np.float32)
    evaluator.run(function, (1,), [matrix(), 5, 6, 6, 1, nan, out])
    assert_array_equal(out, [[27, 28, 29, padding], [9, 10, 11, padding]])


def test_a_hint_whose_result_is_dropped_holds_for_the_value_of_its_own_region(kernel_of, build):
    kernel = kernel_of(
        "p, n",
        """
        for i in range(n):
            j = i * n
            tl.multiple_of(j, 4)
            tl.multiple_of(n, 8)
            tl.store(p + j, 0.0)
        tl.store(p + n, 0.0)
        """,
    )
    function = build(kernel, np.zeros(1, np.float32), 8)
    inside, after = (op.offset for op in function.body.walk() if op.mnemonic == "addptr")
    assert inside.producer.amounts == (4,) and after.producer is None

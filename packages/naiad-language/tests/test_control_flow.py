import numpy as np
import pytest

from naiad.ir import ops
from naiad.ir.origins import pointer_origins
from naiad.ir.passes import optimize


@pytest.mark.parametrize("leave", ["pass", "if i == 12345: break"])
@pytest.mark.parametrize(
    "bounds",
    [
        (0, 5, 2),
        (9, 0, -2),
        (3, 3, 1),
        (3, 9, -1),
        (2**31 - 4, 2**31 - 1, 2),
        (2**31 - 1, -(2**31), -(2**31)),
    ],
)
def test_ranges_and_their_last_index_are_pythons(kernel_of, run, bounds, leave):
    body = f"""
        i, trips = -1, 0
        for i in range(start, end, step):
            trips += 1
            {leave}
        tl.store(out, trips)
        tl.store(out + 1, i)
    """
    out = np.zeros(2, np.int32)
    run(kernel_of("out, start, end, step", body), out, *bounds)
    assert out.tolist() == [len(range(*bounds)), [-1, *range(*bounds)][-1]]


def test_a_guard_clause_needs_no_flag(kernel_of, build):
    body = """
        if True:
            if n < 0:
                return
        p += n
        tl.store(p, 1)
    """
    function = build(kernel_of("p, n", body), np.zeros(1), 1)
    (branch,) = [op for op in function.body.walk() if isinstance(op, ops.If)]
    assert not branch.results and not branch.then.ops
    assert isinstance(branch.otherwise.ops[-1], ops.Store)


def test_a_pointer_keeps_its_origin_past_a_nested_return(kernel_of, build):
    body = """
        if n > 0:
            if n > 5:
                return
            q = p + n
        else:
            q = p
        tl.store(q, 1)
    """
    function = build(kernel_of("p, n", body), np.zeros(1), 1)
    (store,) = [op for op in function.body.walk() if isinstance(op, ops.Store)]
    assert pointer_origins(function)[store.pointer] == {function.body.arguments[0]}


def test_the_test_of_a_while_loop_does_not_run_after_a_break(kernel_of, run):
    count = np.zeros(1, np.int32)
    run(kernel_of("count", "while tl.atomic_add(count, 1) < 9:\n    break"), count)
    assert count[0] == 1


def test_the_body_sees_what_a_while_test_assigns(kernel_of, run):
    body = """
        total = 0
        while (old := tl.atomic_add(x, 1)) < 4:
            total += old
        tl.store(x + 1, total)
    """
    x = np.zeros(2, np.int32)
    run(kernel_of("x", body), x)
    assert x.tolist() == [5, 6]


def test_a_constant_becomes_a_tensor_only_if_the_loop_changes_it(kernel_of, run):
    body = """
        for _ in range(n):
            START += 2
            if SIZE == 0:
                SIZE = 1
        tl.store(out + tl.arange(0, SIZE), START)
    """
    out = np.zeros(4, np.int32)
    run(kernel_of("out, n, START: tl.constexpr, SIZE: tl.constexpr", body), out, 3, START=1, SIZE=4)
    assert out.tolist() == [7] * 4


def test_tuples_are_carried_and_updated_at_once(kernel_of, run):
    body = """
        pair = (0, 1)
        for _ in range(n):
            pair = (pair[1], pair[0] + pair[1])
        tl.store(out, pair[0])
    """
    out = np.zeros(1, np.int32)
    run(kernel_of("out, n", body), out, 10)
    assert out[0] == 55


def test_a_variable_that_nothing_reads_may_change_its_type(kernel_of, run):
    body = """
        scratch = 1
        for _ in range(n):
            scratch = tl.arange(0, 4)
            tl.atomic_add(out, tl.sum(scratch))
    """
    out = np.zeros(1, np.int32)
    run(kernel_of("out, n", body), out, 2)
    assert out[0] == 12


def test_a_conditional_expression_runs_one_side(kernel_of, run):
    out = np.float32([5, 5])
    run(
        kernel_of("p", "n = tl.program_id(0)\ntl.store(p + n, tl.load(p + 9 * n) if n < 1 else 0)"),
        out,
        grid=(2,),
    )
    assert out.tolist() == [5, 0]


@pytest.mark.parametrize("disable", [False, True])
@pytest.mark.parametrize(
    "loop",
    [
        "while tl.condition(tl.load(p) < n, disable_licm={}):",
        "for _ in tl.range(n, disable_licm={}):\n    if tl.load(p) > n:\n        break",
    ],
)
def test_disable_licm_keeps_invariant_code_in_a_while_loop(kernel_of, build, loop, disable):
    kernel = kernel_of("p, n", f"{loop.format(disable)}\n    tl.store(p, n * n)")
    function = build(kernel, np.zeros(1, np.int32), 3)
    optimize(function)
    outside = [op for op in function.body.ops if isinstance(op, ops.Binary) and op.kind == "mul"]
    assert len(outside) == (0 if disable or "break" in loop else 1)
    assert [op.hoist for op in function.body.ops if isinstance(op, ops.While)] == [not disable]


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(4):\n if i * i == n:\n  r = i\n  break\nelse:\n r = -1",
        "for i in static_range(4):\n if i * i == n:\n  r = i\n  break\nelse:\n r = -1",
        "while (n := n + 1) < 4:\n if n == 2:\n  r = 9\n  break\nelse:\n r = n",
        "while False:\n break\nelse:\n r = n",
        "while True:\n r = n * n\n n += 1\n if n > 3: break",
        "r = 0\nfor i in range(5):\n for j in range(i):\n  if j == n: break\n else:\n  continue\n r += i",
        "r = 0\nfor i in range(5):\n t = 1\n if i > n:\n  if i == 2:\n   t = 1, 2\n   continue\n r += t",
    ],
)
def test_what_follows_a_loop_depends_on_how_it_ended(load_module, run, body):
    text = "def f(n):\n " + body.replace("\n", "\n ") + "\n return r\n"
    kernel = "def kernel(out): tl.store(out + tl.program_id(0), f(tl.program_id(0)))"
    out = np.zeros(6, np.int32)
    module = load_module(f"static_range = tl.static_range\n@jit\n{text}@jit\n{kernel}")
    run(module.kernel, out, grid=(6,))
    assert out.tolist() == list(map(load_module(f"static_range = range\n{text}").f, range(6)))

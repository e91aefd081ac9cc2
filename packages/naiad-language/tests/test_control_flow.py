import random

import numpy as np
import pytest

from naiad.ir import evaluator, ops, verify
from naiad.ir.origins import pointer_origins
from naiad.ir.passes import optimize


class RandomProgram:
    """Nested branches, loops and exits over three small integers, in text that Python runs too."""

    def __init__(self, seed):
        self.random, self.loops = random.Random(seed), 0

    def term(self):
        return self.random.choice(["a", "b", "c", "a", "b", "c", "1", "3"])

    def test(self):
        dynamic = (
            f"({self.term()} + {self.random.choice('abc')}) % {self.random.choice('234')} == 0"
        )
        return self.random.choice([dynamic] * 6 + ["True", "False"])

    def block(self, depth, in_loop):
        count = self.random.randint(1, 3)
        return [" " + line for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        kinds = ["assign", "assign", "exit"] + ["if", "if", "else", "for", "static", "while"] * (
            depth > 0
        )
        kind, target = self.random.choice(kinds), self.random.choice("abc")
        if kind == "assign":
            return [f"{target} = ({self.term()} * 3 + {self.term()} + 1) % 101"]
        if kind == "exit":
            leave = self.random.choice(
                [f"return {self.term()}, 7, c"] + ["break", "continue"] * 2 * in_loop
            )
            return [leave] if self.random.random() < 0.2 else [f"if {self.test()}:", " " + leave]
        if kind in ("if", "else"):
            lines = [f"if {self.test()}:", *self.block(depth - 1, in_loop)]
            return lines + ["else:", *self.block(depth - 1, in_loop)] * (kind == "else")
        self.loops += 1
        counter, body = f"k{self.loops}", self.block(depth - 1, True)
        if kind == "while":
            return [f"{counter} = 0", f"while {counter} < {target} % 4:", f" {counter} += 1", *body]
        if kind == "static":
            return [f"for {counter} in static_range(2):", f" {target} += {counter}", *body]
        bounds = self.random.choice(["b % 4", "c % 5, 0, -2", "1, 4, a % 2 + 1"])
        return [f"for {target} in range({bounds}):", *body]

    def text(self):
        return "\n".join(
            ["def f(a, b, c):", *self.block(3, False), *self.block(2, False), " return a, b, c"]
        )


@pytest.mark.parametrize("seed", range(150))
def test_random_programs_agree_with_python(load_module, build, seed):
    text = RandomProgram(seed).text()
    module = load_module(
        f"static_range = tl.static_range\n@jit\n{text}\n"
        "@jit\ndef kernel(out):\n"
        " n = tl.program_id(0)\n"
        " results = f(n, n * 7 % 5, n * n % 11)\n"
        " for k in tl.static_range(3):\n  tl.store(out + 3 * n + k, results[k])\n"
    )
    python = load_module(f"static_range = range\n{text}\n").f
    out = np.zeros((8, 3), np.int32)
    function = build(module.kernel, out)
    if seed % 2:
        optimize(function, fuse_multiply_add=False, wide_offsets=False)
        verify(function)
    evaluator.run(function, (8,), [out])
    assert out.tolist() == [list(python(n, n * 7 % 5, n * n % 11)) for n in range(8)], text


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

"""Every fact that the static analysis states is checked against the evaluator's values."""

import random
import typing

import numpy as np
import pytest

from naiad.ir import Builder, Facts, Function, Pointer, Type, new_region, ops, parse_function
from naiad.ir.addresses import Patterns
from naiad.ir.evaluator import Program
from naiad.ir.evaluator.memory import pointers
from naiad.ir.formats import scalar
from naiad.ir.types import f16, f64, i1, i8, i16, i32, i64, u8, u32, u64

KINDS = [kind for kind in typing.get_args(ops.BinaryKind) if "nan" not in kind]
INTEGERS = [i8, i8, u8, i16, i32, u32, i64]
SHAPES = [(32,), (24,), (256,), (4, 16), (8, 6), (2, 4, 8)]
NUMBERS = [0, 1, 2, 3, 4, 7, 8, 15, 16, 24, 31, 32, 48, 64, 96, 112, 120, 127, 128, 2**31 - 16]


def violations(pattern, array):
    element = pattern.element
    values = np.atleast_1d(array["address"] if element.is_pointer else array).astype(object)
    unit = element.pointee.bytes if element.is_pointer else 1
    if not pattern.low <= values.min() <= values.max() <= pattern.high:
        yield "range"
    for axis, runs in enumerate(pattern.axes):
        line = np.moveaxis(values, axis, 0)
        index = np.arange(len(line))
        if (line[:: runs.contiguous] % runs.divisor).any():
            yield f"divisor of axis {axis}"
        if (line != line[index - index % runs.constant]).any():
            yield f"constancy of axis {axis}"
        place = index % runs.contiguous
        steps = place.astype(object).reshape(-1, *[1] * (line.ndim - 1)) * unit
        if ((line - line[index - place] - steps) % 2**element.bits).any():
            yield f"contiguity of axis {axis}"


class Checker(Program):
    """Checks each value whenever it is computed, so every trip of a loop counts."""

    def __init__(self, function):
        super().__init__(program_id=(3, 0, 0), grid=(4, 1, 1))
        self.patterns = Patterns(function)

    def call(self, region, arguments=()):
        yielded = super().call(region, arguments)
        for value in [*region.arguments, *(v for op in region.ops for v in op.results)]:
            wrong = list(violations(self.patterns[value], self[value]))
            assert not wrong, (wrong, value.producer and value.producer.attributes, self[value])
        return yielded


class Generator(Builder):
    def __init__(self, seed):
        super().__init__(new_region())
        self.random = random.Random(seed)
        self.function, self.arguments, self.carried = Function("f", self.region), [], []

    def argument(self, element):
        number = self.random.choice(NUMBERS) * self.random.choice([1, 1, -1])
        (value,) = new_region([Type(element)]).arguments
        self.function.body.arguments.append(value)
        self.function.facts[value] = Facts(divisibility=min(number & -number or 16, 16))
        given = pointers(scalar(number, u64)) if element.is_pointer else scalar(number, element)
        self.arguments.append(given)
        return value

    def leaf(self, element, shape):
        pick, known = (
            self.random.choice,
            [v for v in self.carried if v.type == Type(element, shape)],
        )
        if known and pick([True, False]):
            return pick(known)
        if pick([True, False]):
            axis = self.random.randrange(len(shape))
            upright = tuple(size if k == axis else 1 for k, size in enumerate(shape))
            ramp = self.broadcast(self.reshape(self.emit(ops.Iota(shape[axis])), upright), shape)
            ramp = self.cast(ramp, element)
            return pick([ramp, self.binary("add", ramp, self.uniform(element, shape))])
        return self.uniform(element, shape)

    def uniform(self, element, shape):
        pick = self.random.choice
        constant = self.constant(pick(NUMBERS) * pick([1, 1, 1, -1]), element)
        program = self.cast(self.emit(ops.ProgramId(0)), element)
        scaled = self.binary("mul", program, constant)
        return self.broadcast(pick([constant, constant, self.argument(element), scaled]), shape)

    def tile(self, element, shape, depth):
        if depth <= 0:
            return self.leaf(element, shape)
        makers = [self.arithmetic] * 6 + [self.choice, self.conversion, self.move, self.control]
        return self.random.choice(makers)(element, shape, depth - self.random.choice([1, 1, 2]))

    def arithmetic(self, element, shape, depth):
        kind = self.random.choice([*KINDS, "add", "div", "rem", "and"])
        operands = [self.tile(element, shape, depth), self.tile(element, shape, depth - 2)]
        return self.binary(kind, *operands[:: self.random.choice([1, 1, 1, -1])])

    def mask(self, element, shape, depth):
        predicate = self.random.choice(typing.get_args(ops.Predicate))
        return self.compare(predicate, *(self.tile(element, shape, depth - 1) for _ in range(2)))

    def choice(self, element, shape, depth):
        sides = (self.tile(element, shape, depth) for _ in range(2))
        return self.select(self.mask(element, shape, depth), *sides)

    def conversion(self, element, shape, depth):
        source = self.tile(self.random.choice(INTEGERS), shape, depth)
        match self.random.randrange(5):
            case 0:
                source = self.cast(source, i1)
            case 1:
                source = self.emit(ops.Unary(self.random.choice(["neg", "abs"]), source))
            case 2:
                base = self.broadcast(self.argument(Pointer(f16)), shape)
                moved = self.emit(ops.AddPointer(base, source))
                moved = self.emit(ops.Bitcast(moved, Pointer(self.random.choice([u8, i16, f64]))))
                moved = self.emit(ops.AddPointer(moved, self.leaf(i32, shape)))
                source = self.emit(ops.Bitcast(moved, i64))
        same_width = source.element.bits == element.bits
        return self.emit(ops.Bitcast(source, element)) if same_width else self.cast(source, element)

    def move(self, element, shape, depth):
        axis, cut = self.random.randrange(len(shape)), self.random.choice([1, 2, 4, 8, 16])

        def resized(size):
            return self.tile(element, (*shape[:axis], size, *shape[axis + 1 :]), depth)

        match self.random.randrange(5):
            case 0:
                order = tuple(reversed(range(len(shape))))
                return self.emit(ops.Transpose(self.tile(element, shape[::-1], depth), order))
            case 1:
                other = self.random.choice([shape[::-1], (int(np.prod(shape)),)])
                return self.reshape(self.tile(element, other, depth), shape)
            case 2:
                return self.emit(ops.Slice(resized(shape[axis] + cut), axis, cut, shape[axis]))
            case 3 if cut < shape[axis]:
                return self.emit(ops.Concat(resized(cut), resized(shape[axis] - cut), axis))
        return self.broadcast(resized(1), shape)

    def control(self, element, shape, depth):
        pick, outer = self.random.choice, list(self.carried)
        if pick([True, False]):
            arms = []
            for _ in range(2):
                with self.inside(new_region()) as arm:
                    arm.yields = (self.tile(element, shape, depth),)
                arms.append(arm)
            condition = self.compare("lt", self.argument(i32), self.argument(i32))
            return self.emit(ops.If(condition, *arms))
        start, step = pick([-32, 0, 8, 48]), pick([-16, -4, 3, 8, 16])
        bounds = [self.constant(n, i32) for n in (start, start + pick([0, 3]) * step, step)]
        with self.inside(new_region([Type(i32), Type(element, shape)])) as body:
            index = self.broadcast(self.cast(body.arguments[0], element), shape)
            self.carried = [*outer, body.arguments[1], index]
            body.yields = (
                self.binary(pick(KINDS[:3]), body.arguments[1], self.tile(element, shape, depth)),
            )
        self.carried = outer
        return self.emit(ops.For(*bounds, (self.leaf(element, shape),), body))


@pytest.mark.parametrize("batch", range(8))
def test_the_facts_about_random_expressions_hold(batch):
    for seed in range(100 * batch, 100 * batch + 100):
        generator = Generator(seed)
        pick = generator.random.choice
        generator.tile(pick(INTEGERS), pick(SHAPES), 3)
        Checker(generator.function).call(generator.function.body, generator.arguments)


@pytest.mark.parametrize("element", [i8, u8], ids=str)
@pytest.mark.parametrize("kind", [*KINDS, *typing.get_args(ops.Predicate)])
def test_each_operation_on_ramps_that_cross_zero_or_wrap(kind, element):
    b = Builder(body := new_region())
    for start in (-128, -32, -8, 0, 4, 96, 120):
        ramp = b.binary(
            "add", b.cast(b.emit(ops.Iota(32)), element), b.constant(start, element, (32,))
        )
        for number in (-128, -16, -1, 0, 2, 3, 7, 12, 16, 127):
            other = b.constant(number, element, (32,))
            for pair in [(ramp, other), (other, ramp)]:
                b.cast((b.binary if kind in KINDS else b.compare)(kind, *pair), i32)
    Checker(Function("f", body)).call(body)


def facts_of_last(text):
    function = parse_function(f"""
        func @f(%p: *f16 {{divisibility=16}}, %n: i32 {{divisibility=16}}, %any: i32) {{
          %i = iota 64 : i32[64]
          %ns = broadcast %n : i32[64]
          %anys = broadcast %any : i32[64]
          %ps = broadcast %p : *f16[64]
          %shifted = binary add %i, %ns : i32[64]
          {text}
        }}""")
    return Patterns(function)[function.body.ops[-1].result].axes[0][:3]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("%r = addptr %ps, %i : *f16[64]", (64, 1, 16)),
        ("%r = addptr %ps, %shifted : *f16[64]", (16, 1, 16)),
        ("%r = compare lt %i, %ns : i1[64]", (1, 16, 1)),
        ("%r = compare le %i, %ns : i1[64]", (1, 1, 1)),
        ("%r = binary rem %i, %ns : i32[64]", (16, 1, 16)),
        ("%r = binary div %i, %ns : i32[64]", (1, 16, 1)),
        ("%r = binary rem %shifted, %ns : i32[64]", (1, 1, 1)),
        ("%r = binary div %shifted, %ns : i32[64]", (1, 1, 1)),
        (
            """%x = binary rem %shifted, %anys : i32[64]
            %y = hint %x kind=multiple_of amounts=[64] : i32[64]
            %r = hint %y kind=max_contiguous amounts=[64] : i32[64]""",
            (16, 1, 16),
        ),
        (
            """%x = binary rem %shifted, %ns : i32[64]
            %r = hint %x kind=multiple_of amounts=[16] : i32[64]""",
            (1, 1, 1),
        ),
    ],
)
def test_the_facts_that_vectors_need_are_found_and_no_more(text, expected):
    assert facts_of_last(text) == expected

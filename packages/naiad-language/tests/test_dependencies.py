import enum
import pickle
import textwrap
from collections import deque
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pytest

import naiad.language as tl
from naiad.frontend import KernelFunction, constant_key

MODULE = """
    import types
    settings = types.ModuleType("settings")
    settings.SHIFT = 1
    SCALE = tl.constexpr(2)
    TABLE = (5, 6)

    class Sizes:
        EXTRA = tl.constexpr(0)

    @constexpr_function
    def pick(index):
        return TABLE[index]

    @jit
    def leaf(v):
        return v * SCALE

    @jit
    def other(v):
        return v

    @jit
    def middle(v):
        return max(leaf(v), 0) + settings.SHIFT + pick(0) + Sizes.EXTRA

    @jit
    def kernel(p):
        unrelated = tl.load(p)
        tl.store(p, middle(unrelated))

    @jit
    def first(a, b):
        return b
"""


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda m: setattr(m, "leaf", m.other), 16),
        (lambda m: setattr(m, "SCALE", tl.constexpr(3)), 36),
        (lambda m: setattr(m.SCALE, "value", 4), 46),
        (lambda m: setattr(m.settings, "SHIFT", 2), 27),
        (lambda m: setattr(m, "TABLE", (7,)), 28),
        (lambda m: setattr(m.Sizes, "EXTRA", tl.constexpr(9)), 35),
        (lambda m: setattr(m, "max", m.first), 6),
        (lambda m: m.leaf._unsafe_update_src(m.leaf.src.replace("*", "+")), 18),
    ],
)
def test_a_change_anywhere_below_a_kernel_is_noticed(load_module, run, change, expected):
    module = load_module(MODULE)
    before = module.kernel.dependencies()
    change(module)
    assert not before.are_current()
    assert module.kernel.cache_key != before.key
    x = np.int32([10])
    run(module.kernel, x)
    assert x[0] == expected


def test_globals_that_a_kernel_does_not_read_do_not_matter(load_module):
    module = load_module(MODULE)
    before = module.kernel.dependencies()
    module.unrelated, module.p, module.other = 1, 2, 3
    assert module.kernel.dependencies() is before


def test_enclosing_variables_count():
    size = tl.constexpr(2)

    @KernelFunction
    def kernel():
        tl.arange(0, size)

    first = kernel.cache_key
    size = tl.constexpr(4)
    assert kernel.cache_key != first
    size = tl.constexpr(2)
    assert kernel.cache_key == first


class Mode(enum.IntEnum):
    FAST = 1


@dataclass
class Tiling:
    size: float


class Opaque:
    def __init__(self, size):
        self.size = size


def test_constants_are_keyed_by_type_and_bits():
    def values():
        return [
            1, 1.0, True, "1", Mode.FAST, 0.0, -0.0, float("nan"), None, (1,), (1.0,), ((1,),), (),
            tl.float16, tl.bfloat16, tl.pointer_type(tl.float16), Tiling(2), Tiling(2.0), Opaque(1),
            Opaque(2), np.float32(2), tl.exp, tl.extra.libdevice.exp, 10**5000,
            slice(0, 4), slice(4, 8), slice(0, 4.0), np.longdouble(1), np.longdouble(2),
        ]  # fmt: skip

    keys = [constant_key(value) for value in values()]
    assert len(set(keys)) == len(keys)
    assert keys == [constant_key(value) for value in values()]


@pytest.mark.parametrize(
    "holding",
    [
        lambda kernel: partial(kernel, v=1),
        lambda kernel: partial(tl.reduce, combine_fn=kernel),
        lambda kernel: MappingProxyType({"relu": kernel}),
        lambda kernel: deque([kernel]),
        lambda kernel: SimpleNamespace(act=partial(kernel)),
        lambda kernel: SimpleNamespace(acts={"relu": [kernel]}),
        lambda kernel: SimpleNamespace(act=(kernel, range(2))),
    ],
)
def test_a_constant_follows_the_source_of_the_kernels_inside_it(load_module, holding):
    leaf = load_module(MODULE).leaf
    before = constant_key(holding(leaf))
    assert constant_key(holding(leaf)) == before
    leaf.src = leaf.src.replace("*", "+")
    assert constant_key(holding(leaf)) != before


SETTINGS = """
    import enum
    from typing import NamedTuple

    GLOBAL = 1

    class Pair(NamedTuple):
        size: int

        @property
        def area(self):
            return 2 * GLOBAL

    class Mode(enum.Enum):
        FAST = 0

        def steps(self):
            return 3 if self is Mode.FAST else GLOBAL

    class Terse:
        DEPTH = 4

        def __init__(self):
            self.sizes, self.pick = [5], lambda: 6

        def width(self):
            return 7

        def __repr__(self):
            return "terse"
"""


@pytest.mark.parametrize(
    ("value", "edited"),
    [
        ("Pair(0)", "12"),
        ("Pair", "12"),
        ("Mode.FAST", "13"),
        ("Terse()", "4567"),
    ],
)
def test_a_constant_follows_what_its_class_defines(value, edited):
    def key(text):
        scope = {"__name__": "settings"}
        exec(textwrap.dedent(text), scope)  # noqa: S102
        return constant_key(eval(value, scope))

    assert key(SETTINGS) == key(SETTINGS)
    for digit in edited:
        assert key(SETTINGS.replace(digit, "9")) != key(SETTINGS), digit


def test_types_and_constants_survive_pickling():
    values = (tl.float16, tl.pointer_type(tl.int8), tl.constexpr(3), tl.tuple([1, 2]))
    assert pickle.loads(pickle.dumps(values)) == values


@pytest.mark.parametrize("future", [b"", b"from __future__ import annotations\n"])
def test_annotations_mean_the_same_when_postponed(load_module, future):
    text = b"""import naiad.language as tl
def f(a: tl.constexpr, b: tl.float64, c: tl.const, d: tl.pointer_type(tl.int8), e: int, g: "i64"):
    pass
"""
    params = KernelFunction(load_module(future + text).f, do_not_specialize=["b", 4]).params
    assert [p.annotation_type for p in params] == ["", "fp64", "", "*i8", "", "i64"]
    assert [p.name for p in params if p.is_constexpr or p.is_const] == ["a", "c"]
    assert [p.name for p in params if p.do_not_specialize] == ["b", "e"]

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
from naiad.frontend.dependencies import Scan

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


def define(text):
    scope = {"__name__": "settings", "enum": enum, "dataclass": dataclass, "np": np, "tl": tl}
    exec(textwrap.dedent(text), scope)  # noqa: S102
    return scope


HIDDEN_SEVENS = {
    "a set that leads back to its member": """
        class Mode(enum.Enum):
            FAST = 0
            def steps(self): return 7 * (self in QUICK)
        QUICK, x = {Mode.FAST}, Mode.FAST
    """,
    "an enum's attribute": """
        Mode = enum.Enum("Mode", "A B")
        x, Mode.A.other, Mode.B.other, Mode.B.steps = Mode.A, Mode.B, Mode.A, 7
    """,
    "a private property": """
        class C:
            _size = property(lambda self: 7)
        x = C()
    """,
    "an inherited slot": """
        @dataclass(slots=True)
        class Base: size: int
        @dataclass(slots=True)
        class C(Base): depth: int
        x = C(7, 1)
    """,
    "a slot that the repr leaves out": """
        class C:
            __slots__ = "size"
            def __repr__(self): return "C"
        x = C(); x.size = 7
    """,
    "a dataclass that the repr leaves out": """
        x = type("C", (), {"__repr__": lambda _: "C"})()
        x.tiling = dataclass(type("Tiling", (), {"__annotations__": {"size": int}}))(7)
    """,
    "an array that the repr leaves out": """
        x = type("C", (), {"__repr__": lambda _: "C"})()
        x.sizes = np.array([7])
    """,
    "an enclosed variable": """
        def make(n):
            return type("C", (), {"size": property(lambda _: n), "__repr__": lambda _: "C"})()
        x = make(7)
    """,
    "a subclass of dict": "x = type('C', (dict,), {'size': 7})()",
    "a subclass of list": "x = type('C', (list,), {'size': 7})()",
    "a subclass of tuple": "x = type('C', (tuple,), {})(); x.size = 7",
    "a subclass of dtype": "x = type('C', (tl.dtype,), {'size': 7})('fp32')",
    "a class without a module": "exec('class C: size = 7', scope := {}); x = scope['C']()",
}


@pytest.mark.parametrize("text", HIDDEN_SEVENS.values(), ids=HIDDEN_SEVENS)
def test_a_constant_counts_with(text):
    first, again, edited = (
        constant_key(define(t)["x"]) for t in (text, text, text.replace("7", "9"))
    )
    assert first == again != edited


@pytest.mark.parametrize(
    "text",
    [
        "x = frozenset({lambda: 1})",
        "x = type('Meta', (type,), {'size': property(lambda _: 7)})('C', (), {})",
        "import collections; x = collections.defaultdict(lambda: 7)",
    ],
)
def test_python_is_expected_wherever_it_may_hide(text):
    scan = Scan()
    scan.key(define(text)["x"])
    assert scan.runs_python


LAYOUT = """
    SCALE, STEPS = 1, [1]

    class Base:
        DEPTH = 1

    @dataclass
    class Layout(Base):
        rows: int
        SIZES, NAMED = [1], {}

        def area(self):
            return self.rows * SCALE * STEPS[0]

    x = Layout(1)
"""


@pytest.mark.parametrize(
    "change",
    [
        "x.rows = 2",
        "SCALE = 2",
        "STEPS[0] = 2",
        "Base.DEPTH = 2",
        "Layout.DEPTH = 2",
        "Layout.SIZES.append(2)",
        "Layout.NAMED['a'] = 2",
        "Layout.area = lambda self: 2",
        "Layout.area.__code__ = (lambda self: 2).__code__",
    ],
)
def test_a_change_to_a_class_that_was_keyed_before_is_noticed(change):
    scope = define(LAYOUT)
    before = constant_key(scope["x"])
    exec(change, scope)  # noqa: S102
    assert constant_key(scope["x"]) != before


def test_a_class_is_not_scanned_at_each_launch(monkeypatch):
    x = define(LAYOUT)["x"]
    before = constant_key(x)
    monkeypatch.delattr(Scan, "_function")
    assert constant_key(x) == before


def test_a_global_that_only_shares_the_name_of_an_attribute_does_not_matter():
    scope = define(LAYOUT)
    assert constant_key(scope["x"]) == constant_key(define(LAYOUT + "\n    rows = 5")["x"])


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

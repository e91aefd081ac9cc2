"""What docs/embedding.md offers another language, on every backend."""

from __future__ import annotations

import pytest
import torch

import naiad
import naiad.language as tl
from naiad import ir
from naiad.frontend import emit, lower

pytestmark = pytest.mark.one_of_each

POWERS = """
func @"raise"(%x: *f64, %for: f64, %0: i8) {
  %i = iota 3 : i32[3]
  %base = broadcast %x : *f64[3]
  %p = addptr %base, %i : *f64[3]
  %v = load %p : f64[3]
  %factor = broadcast %for : f64[3]
  %zero = constant 0 : i8
  %one = constant 1 : i8
  %r = for %zero, %0, %one, [%v] : f64[3] body(%k: i8, %c: f64[3]) {
    %next = binary mul %c, %factor : f64[3]
    yield %next
  }
  store %p, %r
}
"""


@ir.op("tests.power")
class Power(ir.Macro):
    source: ir.Value
    exponent: int

    def infer(self):
        return self.source.type

    def expand(self, b):
        if self.exponent == 1:
            return self.source
        return b.binary("mul", self.source, b.emit(Power(self.source, self.exponent - 1)))


@tl.core.builtin
def power(x, exponent, _semantic=None):
    return emit(Power(x.handle, exponent.value))


@ir.op("tests.exchange")
class Exchange(ir.Macro):
    pair: tuple[ir.Value, ...]

    def infer(self):
        return [value.type for value in self.pair[::-1]]

    def expand(self, b):
        return self.pair[::-1]


@ir.op("tests.fill", ir.Effect.WRITE | ir.Effect.VISIBLE)
class Fill(ir.Macro):
    pointer: ir.Value
    number: int

    def infer(self):
        return None

    def expand(self, b):
        b.append(ir.ops.Store(self.pointer, b.constant(self.number, self.pointer.element.pointee)))


@tl.core.builtin
def exchange(pair, _semantic=None):
    return emit(Exchange(pair))


@tl.core.builtin
def fill(pointer, number, _semantic=None):
    assert emit(Fill(pointer, number)) is None


def fill_second(x, NUMBER: tl.constexpr):
    second, first = exchange((x, x + 1))
    fill(second, NUMBER)
    tl.store(first, tl.load(second) + 1)


@naiad.jit
def cube(x):
    i = tl.arange(0, 3)
    tl.store(x + i, power(tl.load(x + i), 3))


def test_ir_is_launched_whatever_its_names():
    kernel, x = naiad.jit_ir(ir.parse_function(POWERS)), torch.arange(3, dtype=torch.float64)
    kernel[(1,)](x, 0.1, 2)
    assert x.tolist() == [n * 0.1 * 0.1 for n in range(3)]
    with pytest.raises(naiad.NaiadError, match="`x` must be pointer<fp64>, got pointer<fp32>"):
        kernel[(1,)](x.float(), 0.1, 2)


def test_a_builtin_adds_an_op_of_its_own():
    x = torch.arange(3)
    cube[(1,)](x)
    assert x.tolist() == [0, 1, 8]


def test_an_op_may_have_several_results_or_none():
    x, y = torch.arange(3), torch.arange(3)
    naiad.jit(fill_second)[(1,)](x, 7)
    naiad.jit_ir(lower(fill_second, {"x": "*i64"}, {"NUMBER": 4}))[(1,)](y)
    assert (x.tolist(), y.tolist()) == ([8, 7, 2], [5, 4, 2])


@pytest.mark.cpu_only
def test_a_constant_must_name_a_parameter():
    with pytest.raises(naiad.CompilationError, match="the constants name `NUMBR`"):
        lower(fill_second, {"x": "*i64"}, {"NUMBR": 4})


def test_a_pass_runs_between_lowering_and_launching():
    def lower_exponents(op, b):
        return b.emit(Power(op.source, op.exponent - 1)) if isinstance(op, Power) else None

    function = lower(cube, {"x": "*i64"})
    cubed = naiad.jit_ir(function)
    ir.rewrite(function.body, lower_exponents)
    x, y = torch.arange(3), torch.arange(3)
    naiad.jit_ir(function)[(1,)](x)
    cubed[(1,)](y)
    assert (x.tolist(), y.tolist()) == ([0, 1, 4], [0, 1, 8])


@pytest.mark.cpu_only
def test_a_macro_must_keep_its_type(monkeypatch):
    monkeypatch.setattr(Power, "expand", lambda op, b: b.cast(op.source, ir.Number.f32))
    with pytest.raises(ir.IRError, match=r"tests.power must expand to i64\[3\], got f32\[3\]"):
        naiad.jit_ir(lower(cube, {"x": "*i64"}))


@pytest.mark.cpu_only
def test_changing_a_macro_recompiles(monkeypatch):
    x = torch.full((3,), 2)
    cube[(1,)](x)
    monkeypatch.setattr(Power, "expand", lambda op, b: op.source)
    cube[(1,)](x)
    assert x.tolist() == [8] * 3

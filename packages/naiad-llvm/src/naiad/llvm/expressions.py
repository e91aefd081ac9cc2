"""Python's operators on registers, so that numerical code reads as formulas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from naiad.llvm.emitter import Emitter, Reg, bits_of, const

Operand: TypeAlias = "Expr | int | float"

_FLOATS = {32: "float", 64: "double"}


class Expr:
    """A register and its emitter. A Python number takes the type of the other operand.

    Integers compare as signed and `>>` shifts zeros in. A comparison with a NaN is false, except
    for `differs`. Nothing is fused or reassociated.
    """

    __slots__ = ("e", "reg")

    def __init__(self, e: Emitter, reg: Reg) -> None:
        self.e = e
        self.reg = reg

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value while compiling; use `where`")

    @property
    def width(self) -> int:
        return bits_of(self.reg.scalar)

    @property
    def is_float(self) -> bool:
        return self.reg.scalar[0] != "i"

    def like(self, value: Operand) -> Expr:
        return Expr(self.e, self._operand(value))

    def constant(self, value: float, scalar: str) -> Expr:
        """A constant of another type with the same lanes."""
        return Expr(self.e, const(value, scalar, self.reg.lanes))

    def _operand(self, value: Operand) -> Reg:
        if isinstance(value, Expr):
            return value.reg
        return const(value, self.reg.scalar, self.reg.lanes)

    def binary(self, opcode: str, other: Operand) -> Expr:
        return Expr(self.e, self.e.binary(opcode, self.reg, self._operand(other)))

    def compare(self, predicate: str, other: Operand) -> Expr:
        return Expr(self.e, self.e.compare(predicate, self.reg, self._operand(other)))

    def cast(self, opcode: str, scalar: str) -> Expr:
        return Expr(self.e, self.e.cast(opcode, self.reg, scalar))

    def intrinsic(self, name: str, *others: Operand) -> Expr:
        return Expr(self.e, self.e.intrinsic(name, self.reg, *map(self._operand, others)))

    def __add__(self, other: Operand) -> Expr:
        return self.binary("fadd" if self.is_float else "add", other)

    def __sub__(self, other: Operand) -> Expr:
        return self.binary("fsub" if self.is_float else "sub", other)

    def __rsub__(self, other: Operand) -> Expr:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Expr:
        return self.binary("fmul" if self.is_float else "mul", other)

    def __truediv__(self, other: Operand) -> Expr:
        return self.binary("fdiv", other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return self.like(other) / self

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Expr:
        if not self.is_float:
            return 0 - self
        reg = self.reg
        return Expr(self.e, self.e.pure(reg.scalar, reg.lanes, f"fneg {reg}", reg))

    def __abs__(self) -> Expr:
        if self.is_float:
            return self.intrinsic("fabs")
        return self.intrinsic("abs", Expr(self.e, const(0, "i1")))

    def __and__(self, other: Operand) -> Expr:
        return self.binary("and", other)

    def __or__(self, other: Operand) -> Expr:
        return self.binary("or", other)

    def __xor__(self, other: Operand) -> Expr:
        return self.binary("xor", other)

    def __invert__(self) -> Expr:
        return self ^ -1

    def __lshift__(self, other: Operand) -> Expr:
        return self.binary("shl", other)

    def __rshift__(self, other: Operand) -> Expr:
        return self.binary("lshr", other)

    def __lt__(self, other: Operand) -> Expr:
        return self.compare("olt" if self.is_float else "slt", other)

    def __le__(self, other: Operand) -> Expr:
        return self.compare("ole" if self.is_float else "sle", other)

    def __gt__(self, other: Operand) -> Expr:
        return self.compare("ogt" if self.is_float else "sgt", other)

    def __ge__(self, other: Operand) -> Expr:
        return self.compare("oge" if self.is_float else "sge", other)

    def equals(self, other: Operand) -> Expr:
        return self.compare("oeq" if self.is_float else "eq", other)

    def differs(self, other: Operand) -> Expr:
        return self.compare("une" if self.is_float else "ne", other)

    def is_nan(self) -> Expr:
        return self.compare("uno", self)

    def bits(self) -> Expr:
        return self.cast("bitcast", f"i{self.width}")

    def as_float(self) -> Expr:
        return self.cast("bitcast", _FLOATS[self.width])

    def resize(self, width: int, signed: bool = False) -> Expr:
        """An integer extended or truncated, or a float extended or rounded."""
        if self.is_float:
            return self.cast("fpext" if width > self.width else "fptrunc", _FLOATS[width])
        opcode = "trunc" if width < self.width else "sext" if signed else "zext"
        return self.cast(opcode, f"i{width}")

    def at_least(self, bound: Operand) -> Expr:
        """Keeps a NaN. For floats this is the form that is one instruction on x86."""
        if self.is_float:
            return where(self < bound, bound, self)
        return self.intrinsic("smax", bound)

    def at_most(self, bound: Operand) -> Expr:
        if self.is_float:
            return where(self > bound, bound, self)
        return self.intrinsic("smin", bound)

    def with_sign_of(self, other: Expr) -> Expr:
        return self.intrinsic("copysign", other)

    def any(self) -> Reg:
        """Whether a condition holds in some lane, as a scalar."""
        mask = self.e.reinterpret(self.reg, f"i{self.reg.lanes}")
        return mask if mask.scalar == "i1" else self.e.compare("ne", mask, 0)


def where(condition: Expr, if_true: Operand, if_false: Operand) -> Expr:
    """Choose by lane. One of the two choices must be an `Expr`."""
    model = if_true if isinstance(if_true, Expr) else if_false
    assert isinstance(model, Expr)
    chosen = model.e.select(condition.reg, model.like(if_true).reg, model.like(if_false).reg)
    return Expr(model.e, chosen)


def fma(a: Expr, b: Operand, c: Operand) -> Expr:
    """`a * b + c` with one rounding. A processor without the instruction calls libm."""
    return a.intrinsic("fma", b, c)


def muladd(a: Expr, b: Operand, c: Operand) -> Expr:
    """`a * b + c`, fused where the processor can."""
    return a.intrinsic("fmuladd", b, c)


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Horner's rule. The constant term comes first."""
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = muladd(total, x, coefficient)
    return total

"""Writes LLVM IR text for structured code.

A pure instruction is emitted once, and outside every loop that it does not depend on. The output
is therefore clean enough to compile without LLVM's optimiser.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
_FOLDS: dict[str, Callable[[int, int], int]] = {
    "add": int.__add__,
    "sub": int.__sub__,
    "mul": int.__mul__,
    "and": int.__and__,
    "or": int.__or__,
    "xor": int.__xor__,
}
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "eq": int.__eq__,
    "ne": int.__ne__,
    "slt": int.__lt__,
    "sle": int.__le__,
    "sgt": int.__gt__,
    "sge": int.__ge__,
}
_RIGHT_IDENTITY = {"add": 0, "sub": 0, "mul": 1, "and": -1, "or": 0, "xor": 0, "shl": 0}
_SPECIAL = re.compile(rb'[^ -~]|["\\]')


def quoted(text: str) -> str:
    """`text` as a string literal of LLVM IR."""
    escaped = _SPECIAL.sub(lambda byte: b"\\%02X" % byte[0][0], text.encode(errors="replace"))
    return f'"{escaped.decode()}"'


def type_text(scalar: str, lanes: int = 1) -> str:
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def bits_of(scalar: str) -> int:
    return _FLOAT_BITS.get(scalar) or (int(scalar[1:]) if scalar[0] == "i" else 64)


class Reg(NamedTuple):
    """An SSA value or a constant. One lane means a scalar. As text it is `type name`."""

    scalar: str
    lanes: int
    name: str
    depth: int = 0  # How deep the scope that defines it lies.
    known: int | None = None  # The signed value of every lane of an integer constant.

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def type(self) -> str:
        return self.scalar if self.lanes == 1 else f"<{self.lanes} x {self.scalar}>"

    @property
    def suffix(self) -> str:
        """The type as the names of overloaded intrinsics spell it."""
        scalar = f"f{_FLOAT_BITS[self.scalar]}" if self.scalar in _FLOAT_BITS else self.scalar
        return scalar if self.lanes == 1 else f"v{self.lanes}{scalar}"


def const(value: float, scalar: str = "i64", lanes: int = 1) -> Reg:
    """A constant in every lane. Integers wrap; a `float` must be within that type's range."""
    known = None
    if scalar in ("float", "double"):
        if scalar == "float":
            (value,) = struct.unpack("f", struct.pack("f", value))
        text = "0x" + struct.pack(">d", value).hex()
    else:
        half = 1 << bits_of(scalar) - 1
        known = (int(value) + half) % (2 * half) - half
        text = str(known)
    return Reg(scalar, lanes, text if lanes == 1 else f"splat ({scalar} {text})", 0, known)


def const_vector(values: Sequence[int], scalar: str) -> Reg:
    if len(values) == 1:
        return const(values[0], scalar)
    return Reg(scalar, len(values), f"<{', '.join(f'{scalar} {value}' for value in values)}>")


def poison(scalar: str, lanes: int = 1) -> Reg:
    return Reg(scalar, lanes, "poison")


@dataclass
class _Scope:
    label: str  # The basic block that the next line joins.
    floor: int  # The shallowest scope into which instructions may rise from here.
    lines: list[str] = field(default_factory=list)
    numbered: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        #: The line and the block at which the lines start that may yet become a piece.
        self.run = 0, self.label


Values = Sequence[Reg]


class Emitter:
    """Builds the body of one function, and collects the declarations that it needs."""

    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        #: Appended to every instruction, such as `, !dbg !7`.
        self.annotation = ""
        self._scopes = [_Scope("entry", 0)]
        self._numbered: dict[str, Reg] = {}
        self._names = 0

    def module_text(self, header: str) -> str:
        """The module, given the function's `define ...` line up to its brace."""
        (scope,) = self._scopes
        return "\n".join(
            [*self.declarations.values(), header + " {", "entry:", *scope.lines, "}\n"]
        )

    def fresh(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def anchor(self) -> Reg:
        """An operand for `movable` that keeps an instruction from rising above this scope."""
        return Reg("void", 1, "", len(self._scopes) - 1)

    # Instructions

    def do(self, text: str) -> None:
        """Emit an instruction that has no result, right here."""
        self._scopes[-1].lines.append(f"  {text}{self.annotation}")

    def effect(self, scalar: str, lanes: int, text: str) -> Reg:
        """Emit an instruction that must stay where it is."""
        return self._place(len(self._scopes) - 1, scalar, lanes, text)

    def movable(self, scalar: str, lanes: int, text: str, *operands: Reg) -> Reg:
        """Emit an instruction that may leave the loops around it, but is never shared."""
        depth = self._scopes[-1].floor
        for operand in operands:
            depth = max(depth, operand.depth)
        return self._place(depth, scalar, lanes, text)

    def pure(self, scalar: str, lanes: int, text: str, *operands: Reg) -> Reg:
        """Emit an instruction that cannot trap and depends on `operands` alone."""
        reg = self._numbered.get(text)
        if reg is None:
            reg = self._numbered[text] = self.movable(scalar, lanes, text, *operands)
            self._scopes[reg.depth].numbered.append(text)
        return reg

    def _place(self, depth: int, scalar: str, lanes: int, text: str) -> Reg:
        reg = self._define(depth, scalar, lanes)
        self._scopes[depth].lines.append(f"  {reg.name} = {text}{self.annotation}")
        return reg

    def _define(self, depth: int, scalar: str, lanes: int) -> Reg:
        self._names += 1
        return Reg(scalar, lanes, f"%v{self._names}", depth)

    def like(self, model: Reg, value: Reg | float) -> Reg:
        """`value`, where a Python number becomes a constant of `model`'s type."""
        return value if isinstance(value, Reg) else const(value, model.scalar, model.lanes)

    def binary(self, opcode: str, lhs: Reg, rhs: Reg | float) -> Reg:
        """A division is moved and shared like the rest, so its divisor must be safe anywhere."""
        rhs = self.like(lhs, rhs)
        if opcode in _FOLDS and lhs.known is not None:
            if rhs.known is not None:
                return self.like(lhs, _FOLDS[opcode](lhs.known, rhs.known))
            if opcode != "sub":
                lhs, rhs = rhs, lhs
        if rhs.known is not None:
            if rhs.known == _RIGHT_IDENTITY.get(opcode):
                return lhs
            if rhs.known == 0 and opcode in ("mul", "and"):
                return rhs
        return self.pure(lhs.scalar, lhs.lanes, f"{opcode} {lhs}, {rhs.name}", lhs, rhs)

    def compare(self, predicate: str, lhs: Reg, rhs: Reg | float) -> Reg:
        rhs = self.like(lhs, rhs)
        if lhs.known is not None and rhs.known is not None and predicate in _COMPARISONS:
            return const(_COMPARISONS[predicate](lhs.known, rhs.known), "i1", lhs.lanes)
        opcode = "fcmp" if lhs.scalar in _FLOAT_BITS else "icmp"
        return self.pure("i1", lhs.lanes, f"{opcode} {predicate} {lhs}, {rhs.name}", lhs, rhs)

    def select(self, condition: Reg, if_true: Reg, if_false: Reg | float) -> Reg:
        if_false = self.like(if_true, if_false)
        if condition.known is not None or if_true == if_false:
            return if_true if condition.known else if_false
        text = f"select {condition}, {if_true}, {if_false}"
        return self.pure(if_true.scalar, if_true.lanes, text, condition, if_true, if_false)

    def cast(self, opcode: str, source: Reg, scalar: str) -> Reg:
        """Convert each lane. Converting to the same type does nothing."""
        if source.scalar == scalar:
            return source
        if source.known is not None and opcode in ("sext", "trunc", "zext"):
            low_bits = (1 << bits_of(source.scalar)) - 1 if opcode == "zext" else -1
            return const(source.known & low_bits, scalar, source.lanes)
        text = f"{opcode} {source} to {type_text(scalar, source.lanes)}"
        return self.pure(scalar, source.lanes, text, source)

    def reinterpret(self, source: Reg, scalar: str) -> Reg:
        """The same bits as lanes of another width."""
        if source.scalar == scalar:
            return source
        lanes = source.lanes * bits_of(source.scalar) // bits_of(scalar)
        return self.pure(scalar, lanes, f"bitcast {source} to {type_text(scalar, lanes)}", source)

    def call_text(self, symbol: str, returns: str, arguments: Values) -> str:
        """Declare a function, and give the text of a call to it."""
        if symbol not in self.declarations:
            types = ", ".join(argument.type for argument in arguments)
            self.declarations[symbol] = f"declare {returns} @{symbol}({types})"
        return f"call {returns} @{symbol}({', '.join(map(str, arguments))})"

    def call(self, symbol: str, scalar: str, lanes: int, *arguments: Reg) -> Reg:
        """Call a pure function."""
        text = self.call_text(symbol, type_text(scalar, lanes), arguments)
        return self.pure(scalar, lanes, text, *arguments)

    def intrinsic(self, name: str, first: Reg, *rest: Reg) -> Reg:
        """Call a pure `llvm.` intrinsic that is overloaded on, and returns, the first type."""
        if name in ("smin", "smax") and first.known is not None and rest[0].known is not None:
            return self.like(first, (min if name == "smin" else max)(first.known, rest[0].known))
        return self.call(f"llvm.{name}.{first.suffix}", first.scalar, first.lanes, first, *rest)

    # Lanes

    def splat(self, source: Reg, lanes: int) -> Reg:
        """Repeat a scalar. A value that already has the lanes is given back."""
        if source.lanes == lanes:
            return source
        if source.name[0] != "%":
            return source._replace(lanes=lanes, name=f"splat ({source})")
        first = self.insert(poison(source.scalar, lanes), source, 0)
        text = f"shufflevector {first}, {first.type} poison, <{lanes} x i32> zeroinitializer"
        return self.pure(source.scalar, lanes, text, first)

    def extract(self, vector: Reg, lane: int) -> Reg:
        if vector.lanes == 1:
            return vector
        return self.pure(vector.scalar, 1, f"extractelement {vector}, i32 {lane}", vector)

    def insert(self, vector: Reg, value: Reg, lane: int) -> Reg:
        if vector.lanes == 1:
            return value
        text = f"insertelement {vector}, {value}, i32 {lane}"
        return self.pure(vector.scalar, vector.lanes, text, vector, value)

    def pack(self, scalars: Values) -> Reg:
        vector = poison(scalars[0].scalar, len(scalars))
        for lane, value in enumerate(scalars):
            vector = self.insert(vector, value, lane)
        return vector

    def shuffle(self, first: Reg, second: Reg | None, picks: Sequence[int]) -> Reg:
        """Pick lanes of `first` followed by `second`, which has the same type."""
        second = second or poison(first.scalar, first.lanes)
        if first.lanes == 1 or len(picks) == 1:
            sources = [(first, second)[pick // first.lanes] for pick in picks]
            pairs = zip(sources, picks, strict=True)
            return self.pack([self.extract(source, pick % first.lanes) for source, pick in pairs])
        if list(picks) == list(range(first.lanes)):
            return first
        text = f"shufflevector {first}, {second}, {const_vector(picks, 'i32')}"
        return self.pure(first.scalar, len(picks), text, first, second)

    # Control flow. A body is a callback that emits its code and gives its values.

    def branch(
        self,
        condition: Reg,
        then: Callable[[], Values | None],
        otherwise: Callable[[], Values | None] = tuple,
        likely: bool | None = None,
    ) -> list[Reg]:
        """Run one of two bodies. Nothing rises out of them."""
        if condition.known is not None:
            return list((then if condition.known else otherwise)() or ())
        labels, join = (self.fresh("then"), self.fresh("else")), self.fresh("join")
        weights = ""
        if likely is not None:
            counts = "i32 1000, i32 1" if likely else "i32 1, i32 1000"
            weights = f', !prof !{{!"branch_weights", {counts}}}'
        self.do(f"br {condition}, label %{labels[0]}, label %{labels[1]}{weights}")
        arms = []
        for label, body in zip(labels, (then, otherwise), strict=True):
            self._open(label, hoist=False)
            values = body() or ()
            self.do(f"br label %{join}")
            arm = self._close()
            self._scopes[-1].lines += [f"{label}:", *arm.lines]
            arms.append([(value, arm.label) for value in values])
        self._start_block(join)
        return [self._merge(*incoming) for incoming in zip(*arms, strict=True)]

    def leave_if(self, condition: Reg, epilogue: Callable[[], None]) -> None:
        """Take a rare exit from the function. `epilogue` must end with a `ret`."""

        def leave() -> None:
            epilogue()
            self._start_block(self.fresh("unreachable"))

        self.branch(condition, leave, likely=False)

    def repeat(
        self, inits: Values, body: Callable[[list[Reg]], tuple[Reg, Values]], hoist: bool = True
    ) -> list[Reg]:
        """Run `body` at least once. It gives whether to go round again, and the next values."""
        head, done = self.fresh("loop"), self.fresh("done")
        self._open(head, hoist)
        depth = len(self._scopes) - 1
        carried = [self._define(depth, init.scalar, init.lanes) for init in inits]
        again, following = body(carried)
        self.do(f"br {again}, label %{head}, label %{done}")
        loop, outer = self._close(), self._scopes[-1]
        self.do(f"br label %{head}")
        outer.lines.append(f"{head}:")
        for reg, init, value in zip(carried, inits, following, strict=True):
            edges = f"[{init.name}, %{outer.label}], [{value.name}, %{loop.label}]"
            outer.lines.append(f"  {reg.name} = phi {reg.type} {edges}")
        outer.lines += loop.lines
        self._start_block(done)
        # Seen from outside, the last values are defined here, after the loop.
        return [value._replace(depth=min(value.depth, depth - 1)) for value in following]

    def loop(
        self,
        start: Reg | int,
        stop: Reg | int,
        step: int,
        body: Callable[[Reg, list[Reg]], Values | None],
        inits: Values = (),
        hoist: bool = True,
    ) -> list[Reg]:
        """Count upwards, giving `body` the index and the carried values. Numbers become `i64`."""
        model = next((bound for bound in (start, stop) if isinstance(bound, Reg)), const(0))
        first, end = self.like(model, start), self.like(model, stop)

        def trip(values: list[Reg]) -> tuple[Reg, Values]:
            following = body(values[0], values[1:]) or ()
            index = self.binary("add nsw", values[0], step)
            return self.compare("slt", index, end), [index, *following]

        def run() -> Values:
            return self.repeat([first, *inits], trip, hoist)[1:]

        if first.known is None or end.known is None:
            return self.branch(self.compare("slt", first, end), run, lambda: inits, likely=True)
        if first.known >= end.known:
            return list(inits)
        return list(run() if first.known + step < end.known else body(first, list(inits)) or ())

    def _open(self, label: str, hoist: bool) -> None:
        self._scopes.append(_Scope(label, self._scopes[-1].floor if hoist else len(self._scopes)))

    def _close(self) -> _Scope:
        scope = self._scopes.pop()
        for text in scope.numbered:
            del self._numbered[text]
        return scope

    def _start_block(self, label: str) -> None:
        scope = self._scopes[-1]
        scope.label = label
        scope.lines.append(f"{label}:")

    def _merge(self, *incoming: tuple[Reg, str]) -> Reg:
        first = incoming[0][0]
        edges = ", ".join(f"[{value.name}, %{label}]" for value, label in incoming)
        return self.effect(first.scalar, first.lanes, f"phi {first.type} {edges}")

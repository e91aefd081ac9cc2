"""Cuts a long function into several, since LLVM's code generator is quadratic in one's length.

A piece is a run of instructions, branches and loops of one scope. It takes the function's parameters, and like the
function it gives a status, where nonzero means to stop. A value that is used outside the function
that defines it has a slot in memory. It is stored where it is defined, and loaded once: at the start
of the piece that uses it, or after the call that defined it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from naiad.llvm.emitter import Emitter, Reg, Values, bits_of
from naiad.llvm.lines import LineTable

_NAME = re.compile(r"%v\d+\b")
_CALL = re.compile(r"call i64 @(piece\d+)\(")


@dataclass(eq=False)
class _Function:
    label: str
    lines: list[str]
    caller: _Function | None = None
    #: The line of the caller that calls it.
    call: int = 0
    #: The loads and stores to put before each line.
    before: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))

    def place_to_load(self, owner: _Function) -> int:
        """The first line at which a value of `owner` exists."""
        while owner.caller and owner.caller is not self:
            owner = owner.caller
        return owner.call + 1 if owner.caller else 0

    def text(self) -> str:
        lines = self.lines.copy()
        for number, added in self.before.items():
            lines[number] = "\n".join([*added, lines[number]])
        return "\n".join([f"{self.label}:", *lines])


class PiecewiseEmitter(Emitter):
    """For a function that gives an `i64` status, and whose `parameters` are all that it reads."""

    #: LLVM's time for each line is about level up to this many.
    longest_run = 1500

    def __init__(self, parameters: Values) -> None:
        super().__init__()
        self._parameters = ", ".join(map(str, parameters))
        self._pieces: dict[str, _Function] = {}
        self._registers: dict[str, Reg] = {}

    def _define(self, depth: int, scalar: str, lanes: int) -> Reg:
        reg = super()._define(depth, scalar, lanes)
        self._registers[reg.name] = reg
        return reg

    def may_cut(self) -> None:
        """If enough lines lie before this point, make them a piece."""
        scopes = self._scopes
        # What rises out of a loop lengthens the scopes around it.
        for depth in range(scopes[-1].floor, len(scopes)):
            if len(scopes[depth].lines) - scopes[depth].run[0] >= self.longest_run:
                self._scopes = scopes[: depth + 1]
                self._cut()
        self._scopes = scopes

    def _cut(self) -> None:
        scope = self._scopes[-1]
        start, label = scope.run
        name = self.fresh("piece")
        self._pieces[name] = _Function(label, [*scope.lines[start:], "  ret i64 0"])
        del scope.lines[start:]
        scope.label = label
        status = self.effect("i64", 1, f"call i64 @{name}({self._parameters})")
        self.leave_if(self.compare("ne", status, 0), lambda: self.do(f"ret {status}"))
        scope.run = len(scope.lines), scope.label

    def definitions(
        self, symbol: str, signature: str, lines: LineTable, slot: Callable[[int], str]
    ) -> str:
        """The module. `slot` takes a size, and gives the text that computes a new address for it."""
        (scope,) = self._scopes
        whole = _Function("entry", scope.lines)
        if self._pieces:
            self._pass_values([whole, *self._pieces.values()], slot)
        # The entry comes first, so that offsets into the code count from it.
        texts = [f"define i64 @{symbol}{signature}{lines.subprogram} {{\n{whole.text()}\n}}"]
        for name, piece in self._pieces.items():
            subprogram, body = lines.move_to(name, piece.text())
            texts.append(f"define internal i64 @{name}{signature}{subprogram} {{\n{body}\n}}")
        return "\n".join([*self.declarations.values(), *texts, lines.metadata()])

    def _pass_values(self, functions: list[_Function], slot: Callable[[int], str]) -> None:
        owners: dict[str, tuple[_Function, int]] = {}
        for function in functions:
            for number, line in enumerate(function.lines):
                if defined := _NAME.match(line, 2):
                    owners[defined[0]] = function, number
                if called := _CALL.search(line):
                    piece = self._pieces[called[1]]
                    piece.caller, piece.call = function, number
        slots: dict[str, str] = {}
        for function in functions:
            for name in dict.fromkeys(_NAME.findall("\n".join(function.lines))):
                (owner, number), reg = owners[name], self._registers[name]
                if owner is function:
                    continue
                address = f"{name}.slot"
                if name not in slots:
                    slots[name] = f"  {address} = {slot(_bytes_of(reg))}"
                    number += 1
                    while " = phi " in owner.lines[number]:
                        number += 1
                    owner.before[number] += [slots[name], f"  store {reg}, ptr {address}, align 1"]
                load = f"  {name} = load {reg.type}, ptr {address}, align 1"
                function.before[function.place_to_load(owner)] += [slots[name], load]


def _bytes_of(reg: Reg) -> int:
    return -(-bits_of(reg.scalar) * reg.lanes // 8)

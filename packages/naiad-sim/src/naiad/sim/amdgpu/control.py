"""Translates functions block by block: branches, `phi`, calls and returns.

Each call gets a copy of its callee, so all the lanes of a wave meet again after it.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from naiad.ir.location import Location
from naiad.sim import _engine
from naiad.sim.amdgpu.assembly import call_assembly
from naiad.sim.amdgpu.flow import order_blocks
from naiad.sim.amdgpu.intrinsics import call_intrinsic
from naiad.sim.amdgpu.source import Function, Line
from naiad.sim.amdgpu.tokens import Tokens
from naiad.sim.amdgpu.translator import DECODERS, Registers, Translator, Value, decodes, require
from naiad.sim.amdgpu.types import VOID
from naiad.sim.code import EQUAL, ZERO, Label, Origin, Register, form
from naiad.sim.errors import Invalid

MAX_CALL_DEPTH = 32

_TARGET = re.compile(r'\blabel\s+(%(?:[-\w.$]+|"[^"]*"))')
_PHI = re.compile(r"%.*?=\s*phi\b")
_TERMINATORS = ("br", "switch", "ret", "unreachable")


class _Phi(NamedTuple):
    line: Line
    value: Value
    tokens: Tokens
    #: Where in `tokens` the value from each predecessor starts.
    incoming: dict[str, int]


@dataclass
class Frame:
    """One copy of a function."""

    function: Function
    caller: Frame | None
    result: Value
    #: Stands in for instructions that state no place.
    location: Location | None = None
    block: str = ""
    #: The label that the code reaches by running off the end of the block.
    following: Label | None = None
    labels: dict[str, Label] = field(default_factory=dict)
    #: Where the lanes that repeat a loop gather, by its header, unless all come from its last block.
    latches: dict[str, Label] = field(default_factory=dict)
    phis: dict[str, list[_Phi]] = field(default_factory=dict)
    end: Label = field(default_factory=Label)


def first_origin(t: Translator, function: Function) -> Origin:
    """For code that runs before a function's first instruction."""
    lines = (line for block in function.blocks.values() for line in block)
    location = next(filter(None, (t.source.location(line.debug) for line in lines)), None)
    return Origin(location or Location(t.source.name, function.line), function.line, "define")


def translate_function(
    t: Translator, function: Function, arguments: list[Value], caller: Frame | None
) -> Value:
    result = Value(function.result, t.new_registers(function.result.registers))
    frame = t.frame = Frame(function, caller, result)
    if (first := first_origin(t, function).location).file != t.source.name:
        frame.location = first
    t.values = {name: each for (name, _), each in zip(function.parameters, arguments, strict=True)}
    t.flushes = t.source.attribute(function, "denormal-fp-math-f32").startswith("preserve-sign")
    successors = {name: _successors(t, function, name) for name in function.blocks}
    blocks, loop_ends = order_blocks(next(iter(function.blocks)), successors)
    frame.labels = {name: Label() for name in blocks}
    places = {name: index for index, name in enumerate(blocks)}
    for name in blocks:
        frame.phis[name] = [
            _phi(t, line) for line in function.blocks[name] if _PHI.match(line.text)
        ]
        for header in successors[name]:
            if places[header] <= places[name] and loop_ends.get(header, name) != name:
                frame.latches[header] = Label()
    for index, name in enumerate(blocks):
        ending = [each for each in loop_ends if loop_ends[each] == name and each in frame.latches]
        frame.block, frame.following = name, frame.end
        if ending or index + 1 < len(blocks):
            frame.following = (
                frame.latches[ending[0]] if ending else frame.labels[blocks[index + 1]]
            )
        frame.labels[name].position = t.position
        t.is_fenced = False
        for line in function.blocks[name][len(frame.phis[name]) :]:
            _instruction(t, line)
        for header in ending:
            frame.latches[header].position = t.position
            t.begin(Origin(*t.origin))
            t.emit(form("branch"), immediate=frame.labels[header])
    frame.end.position = t.position
    return result


def _successors(t: Translator, function: Function, name: str) -> list[str]:
    block = function.blocks[name]
    for line in block[:-1]:
        if line.text.startswith(_TERMINATORS):
            raise t.source.error(line.number, "only the last instruction of a block may leave it")
    if not block or not block[-1].text.startswith(_TERMINATORS):
        number = block[-1].number if block else function.line
        raise t.source.error(number, f"the block `{name}` ends without a branch or a return")
    targets: list[str] = _TARGET.findall(block[-1].text)
    for target in targets:
        if target not in function.blocks:
            raise t.source.error(block[-1].number, f"there is no block `{target}`")
    return targets


def _phi(t: Translator, line: Line) -> _Phi:
    tokens = t.source.tokens(line.text)
    incoming: dict[str, int] = {}
    try:
        name = tokens.take()
        tokens.expect("=", "phi")
        tokens.skip_flags()
        type = tokens.type()
        while not incoming or tokens.accept(","):
            start = tokens.mark()
            tokens.skip_brackets()
            tokens.return_to(max(tokens.mark() - 2, start))
            incoming[tokens.take()] = start + 1
            tokens.expect("]")
        tokens.finish()
        _define(t, name, Value(type, t.new_registers(type.registers)))
    except Invalid as problem:
        raise t.source.error(line.number, str(problem)) from None
    return _Phi(line, t.values[name], tokens, incoming)


def _define(t: Translator, name: str, value: Value) -> None:
    if t.values.setdefault(name, value) is not value:
        raise Invalid(f"`{name}` is defined twice")


def _instruction(t: Translator, line: Line) -> None:
    frame = t.frame
    frame.location = t.source.location(line.debug) or frame.location
    t.begin(Origin(frame.location or Location(t.source.name, line.number), line.number, line.text))
    tokens, name = t.source.tokens(line.text), ""
    try:
        if (opcode := tokens.take())[0] == "%":
            tokens.expect("=")
            name, opcode = opcode, tokens.take()
        if opcode in ("tail", "notail", "musttail"):
            opcode = tokens.take()
        if not (decoder := DECODERS.get(opcode)):
            raise Invalid(f"the simulator does not know the instruction `{opcode}`")
        tokens.skip_flags()
        value = decoder(t, opcode, tokens)
        tokens.finish()
        if value and len(value.registers) != value.type.registers:
            raise Invalid(f"the result cannot have the type `{value.type}`")
        if name:
            if not value or value.type is VOID:
                raise Invalid(f"this `{opcode}` has no result")
            _define(t, name, value)
        if t.position > _engine.MAX_INSTRUCTIONS:
            raise Invalid("the kernel has too many instructions to simulate")
    except Invalid as problem:
        raise t.source.error(line.number, str(problem)) from None


@decodes("phi")
def misplaced_phi(t: Translator, opcode: str, tokens: Tokens) -> None:
    raise Invalid("a `phi` comes before the other instructions of its block")


def _target(t: Translator, tokens: Tokens) -> str:
    tokens.expect("label")
    return tokens.choice(t.frame.labels, "a block")


def _set_phis(t: Translator, target: str, guard: Register = ZERO, negated: bool = False) -> None:
    """Give the target's `phi`s their values from this block, all at once."""
    copies: list[tuple[Value, Registers]] = []
    t.guard, t.guard_negated = ZERO, False
    for phi in t.frame.phis[target]:
        try:
            if t.frame.block not in phi.incoming:
                raise Invalid(f"there is no value from the block `{t.frame.block}`")
            phi.tokens.return_to(phi.incoming[t.frame.block])
            copies.append((phi.value, t.value(phi.tokens, phi.value.type)))
        except Invalid as problem:
            raise t.source.error(phi.line.number, str(problem)) from None
    t.guard, t.guard_negated = guard, negated
    changed = {
        result
        for value, sources in copies
        for result, source in zip(value.registers, sources, strict=True)
        if result != source
    }
    save = form("move", pointer_sources=1)
    saved = {each: t.apply(save, each) for _, old in copies for each in old if each in changed}
    for value, sources in copies:
        t.move(value.registers, [saved.get(each, each) for each in sources], value.type)


def _label(t: Translator, target: str) -> Label:
    frame = t.frame
    repeats = frame.labels[target].position >= 0
    return frame.latches[target] if repeats and target in frame.latches else frame.labels[target]


def _jump(t: Translator, label: Label, guard: Register = ZERO, negated: bool = False) -> None:
    if guard or label is not t.frame.following:
        t.guard, t.guard_negated = guard, negated
        t.emit(form("branch"), immediate=label)
        # Fewer lanes reach whatever comes next, which must not lower this instruction's count.
        t.begin(Origin(*t.origin))


@decodes("br")
def branch(t: Translator, opcode: str, tokens: Tokens) -> None:
    if tokens.ahead == "label":
        _set_phis(t, target := _target(t, tokens))
        return _jump(t, _label(t, target))
    condition = t.operand(tokens).only
    tokens.expect(",")
    taken = _target(t, tokens)
    tokens.expect(",")
    other = _target(t, tokens)
    # A `phi` may overwrite the condition, and the register that holds zero is no guard.
    if condition == ZERO or t.frame.phis[taken] or t.frame.phis[other]:
        condition = t.apply(form("move"), condition)
    _set_phis(t, taken, condition)
    _set_phis(t, other, condition, negated=True)
    negated = _label(t, taken) is t.frame.following
    _jump(t, _label(t, other if negated else taken), condition, negated)
    return _jump(t, _label(t, taken if negated else other))


@decodes("switch")
def switch(t: Translator, opcode: str, tokens: Tokens) -> None:
    value = t.operand(tokens)
    require(value.type, "integer")
    tokens.expect(",")
    default = _target(t, tokens)
    tokens.expect("[")
    while not tokens.accept("]"):
        case = t.operand(tokens).only
        tokens.expect(",")
        matches = t.apply(form("compare", value.type.name, relation=EQUAL), value.only, case)
        _set_phis(t, target := _target(t, tokens), matches)
        _jump(t, _label(t, target), matches)
    _set_phis(t, default)
    _jump(t, _label(t, default))


@decodes("ret")
def leave(t: Translator, opcode: str, tokens: Tokens) -> None:
    frame = t.frame
    value = Value(VOID, ()) if tokens.accept("void") else t.operand(tokens)
    if value.type != frame.result.type:
        raise Invalid(f"`{frame.function.name}` returns `{frame.result.type}`")
    t.move(frame.result.registers, value.registers, value.type)
    if frame.caller:
        _jump(t, frame.end)
    else:
        t.emit(form("exit"))


@decodes("unreachable")
def unreachable(t: Translator, opcode: str, tokens: Tokens) -> None:
    t.emit(form("trap"))


def _arguments(t: Translator, tokens: Tokens) -> list[Value]:
    tokens.expect("(")
    arguments = [t.operand(tokens) for _ in tokens.items(")")]
    while tokens.ahead.startswith("#") or tokens.ahead in ("convergent", "memory"):
        if tokens.take() == "memory":
            tokens.skip_brackets()
    if tokens.ahead == "[":  # Operand bundles only make promises.
        tokens.skip_brackets()
    return arguments


@decodes("call")
def call(t: Translator, opcode: str, tokens: Tokens) -> Value:
    type = tokens.type()
    if tokens.ahead == "(":
        tokens.skip_brackets()
    name = tokens.take()
    if name == "asm":
        while tokens.ahead in ("sideeffect", "alignstack"):
            tokens.take()
        text = tokens.take()
        tokens.expect(",")
        constraints = tokens.take()
        return Value(type, call_assembly(t, type, text, constraints, _arguments(t, tokens)))
    if name in ("@llvm.experimental.noalias.scope.decl", "@llvm.fake.use"):
        tokens.skip_brackets()
        return Value(VOID, ())
    if name.startswith('@"llvm.'):
        name = name.replace('"', "")
    if name.startswith("@llvm."):
        return Value(type, call_intrinsic(t, name[1:], type, _arguments(t, tokens)))
    if name not in t.source.functions or t.source.functions[name].is_kernel:
        raise Invalid(f"`{name}` is no function that the module defines")
    function, arguments = t.source.functions[name], _arguments(t, tokens)
    wanted = [function.result, *(each for _, each in function.parameters)]
    if [type, *(each.type for each in arguments)] != wanted:
        raise Invalid(f"the types of this call are not those of `{name}`")
    return _inline(t, function, arguments)


def _inline(t: Translator, function: Function, arguments: list[Value]) -> Value:
    caller, values, flushes, origin = t.frame, t.values, t.flushes, t.origin
    frame: Frame | None = caller
    for _ in range(MAX_CALL_DEPTH):
        if frame and frame.function is function:
            raise Invalid(f"`{function.name}` calls itself, and the simulator has no recursion")
        frame = frame and frame.caller
    if frame:
        raise Invalid(f"calls are nested more than {MAX_CALL_DEPTH} deep")
    t.emit(form("nothing"))
    result = translate_function(t, function, arguments, caller)
    t.frame, t.values, t.flushes, t.origin = caller, values, flushes, origin
    t.is_fenced = False
    return result

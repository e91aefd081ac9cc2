"""Translates one kernel and the functions that it calls: scopes, memory layout and operands.

Recursion is refused, so each function has one set of registers and one frame in local memory.
Callees come before their callers in the code, which makes diverged lanes meet again after a call.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from naiad.ir.location import Location
from naiad.sim import _engine
from naiad.sim.code import ZERO, CodeBuilder, Executable, Label, Origin, Register, aligned, form
from naiad.sim.errors import Invalid
from naiad.sim.kernel import MAX_SHARED_BYTES, Parameter
from naiad.sim.ptx import syntax
from naiad.sim.ptx.special_registers import special_register
from naiad.sim.ptx.statement import Statement, decode, width
from naiad.sim.ptx.syntax import Address, Float, Group, Negated, Offset, Operand, Pair

WARP_SIZE = 32
MAX_LOCAL_BYTES = 512 * 1024
MAX_PARAMETER_BYTES = 32764
MAX_CALL_DEPTH = 64
MAX_INLINED_FRAMES = 64

# Each program is a cluster of its own, so its cluster's shared memory is its own.
SHARED = dict.fromkeys(("shared", "shared::cta", "shared::cluster"), "shared")

_NUMBERED = re.compile(r"(.*?)(0|[1-9][0-9]{0,9})")


@dataclass(frozen=True)
class Symbol:
    """A variable in memory. Its address counts from the start of its space."""

    space: str
    address: Register
    size: int


@dataclass(frozen=True)
class Frame:
    """What a caller needs to know of a device function."""

    entry: Label
    return_address: Register
    results: list[Symbol]
    parameters: list[Symbol]


@dataclass
class _Scope:
    names: dict[str, Register | Symbol | Label | list[str]] = field(default_factory=dict)
    numbered: dict[str, syntax.Variable] = field(default_factory=dict)


def _instructions(block: syntax.Block) -> Iterator[syntax.Instruction]:
    for statement in block.statements:
        if isinstance(statement, syntax.Block):
            yield from _instructions(statement)
        elif isinstance(statement, syntax.Instruction):
            yield statement


class Translator(CodeBuilder):
    def __init__(self, source: syntax.Source, global_addresses: Mapping[str, int]) -> None:
        super().__init__(WARP_SIZE)
        self.module = source
        self.parameters: list[Parameter] = []
        self.frames: dict[str, Frame] = {}
        #: Of the device function at hand; None in the kernel.
        self.frame: Frame | None = None
        #: Of the kernel.
        self.directives: Mapping[str, list[int]] = {}
        self.carry = self.new_register()
        self.whole_warp = self.constant(2**WARP_SIZE - 1)
        self._global_addresses = global_addresses
        self._scopes = [_Scope()]
        self._locations: dict[syntax.Position, Location] = {}
        self._predicates: set[Register] = set()
        #: Stands in for what comes before a function's first `.loc`.
        self._first_position: syntax.Position | None = None
        self._line = 1
        self._shared_bytes = 0
        self._local_bytes = self._local_top = 0
        self._dynamic_shared, self._dynamic_alignment = Label(), 1

    def kernel(self, function: syntax.Function) -> Executable:
        self.directives = function.directives
        try:
            entry = self._function(function, [])
            if self.position > _engine.MAX_INSTRUCTIONS:
                raise Invalid(f"`{function.name}` has too many instructions to simulate")
        except Invalid as problem:
            raise self.module.error(self._line, str(problem)) from None
        shared_bytes = aligned(self._shared_bytes, self._dynamic_alignment)
        self._dynamic_shared.position = shared_bytes
        return self.finish("PTX", entry, shared_bytes, self._local_bytes)

    def _function(self, function: syntax.Function, callers: list[str]) -> int:
        assert function.body is not None
        self._callees(function.body, [*callers, function.name])
        self._scopes.append(_Scope())
        self._local_top = self._local_bytes
        entry = self.position
        if function.is_kernel:
            self.frame = None
            for variable in function.parameters:
                self._kernel_parameter(variable)
        else:
            results = [self._declare_in_memory(each) for each in function.results]
            parameters = [self._declare_in_memory(each) for each in function.parameters]
            self.frame = Frame(Label(entry), self.new_register(), results, parameters)
            self.frames[function.name] = self.frame
        positions = (instruction.position for instruction in _instructions(function.body))
        self._first_position = next(filter(None, positions), None)
        self._block(function.body)
        self._scopes.pop()
        # Running off the end returns.
        self.begin(Origin(Location(self.module.name, function.line), function.line, "ret;"))
        decode(self, Statement("ret", []))
        return entry

    def _callees(self, body: syntax.Block, callers: list[str]) -> None:
        for instruction in _instructions(body):
            if instruction.opcode.partition(".")[0] != "call":
                continue
            self._line = instruction.line
            name = next((each for each in instruction.operands if isinstance(each, str)), "")
            if name in callers:
                raise Invalid(f"`{name}` calls itself, and the simulator has no recursion")
            if len(callers) > MAX_CALL_DEPTH:
                raise Invalid(f"calls are nested more than {MAX_CALL_DEPTH} deep")
            callee = self.module.functions.get(name)
            if callee and callee.body and not callee.is_kernel and name not in self.frames:
                self._function(callee, callers)

    def _kernel_parameter(self, variable: syntax.Variable) -> None:
        self._line = variable.line
        end = self.parameters[-1].offset + self.parameters[-1].size if self.parameters else 0
        offset = aligned(end, variable.alignment)
        if offset + variable.size > MAX_PARAMETER_BYTES:
            raise Invalid(f"a kernel has at most {MAX_PARAMETER_BYTES} bytes of parameters")
        self.parameters.append(Parameter(variable.name, offset, variable.size))
        symbol = Symbol("parameter", self.constant(offset), variable.size)
        self._scopes[-1].names[variable.name] = symbol

    def _declare_register(self, scope: _Scope, name: str, variable: syntax.Variable) -> Register:
        register = scope.names[name] = self.new_register()
        if variable.type == "pred":
            self._predicates.add(register)
        return register

    def _declare_in_memory(self, variable: syntax.Variable, scope: int = -1) -> Symbol:
        if variable.space == "shared" and variable.elements is None:
            self._dynamic_alignment = max(self._dynamic_alignment, variable.alignment)
            symbol = Symbol("shared", self.position_of(self._dynamic_shared), 0)
        elif variable.space == "shared":
            offset = aligned(self._shared_bytes, variable.alignment)
            self._shared_bytes = offset + variable.size
            symbol = Symbol("shared", self.constant(offset), variable.size)
        elif variable.space in ("local", "param"):
            offset = aligned(self._local_top, variable.alignment)
            self._local_top = offset + variable.size
            self._local_bytes = max(self._local_bytes, self._local_top)
            symbol = Symbol("local", self.constant(offset), variable.size)
        elif scope == 0:
            symbol = Symbol("global", self.constant(self._global_addresses[variable.name]), 0)
        else:
            raise Invalid(f"declare `{variable.name}` outside the function")
        if self._shared_bytes > MAX_SHARED_BYTES or self._local_bytes > MAX_LOCAL_BYTES:
            raise Invalid(f"`{variable.name}` needs more {symbol.space} memory than a GPU has")
        self._scopes[scope].names[variable.name] = symbol
        return symbol

    def _block(self, block: syntax.Block) -> None:
        scope, local_top = _Scope(), self._local_top
        self._scopes.append(scope)
        for label in block.statements:
            if isinstance(label, syntax.Label):
                if label.name in scope.names:
                    raise self.module.error(label.line, f"`{label.name}` is defined twice")
                scope.names[label.name] = label.targets or Label()
        for statement in block.statements:
            self._line = statement.line
            match statement:
                case syntax.Instruction():
                    self._instruction(statement)
                case syntax.Block():
                    self._block(statement)
                case syntax.Label(name=name, targets=None):
                    self.label(name).position = self.position
                case syntax.Variable(name=name) if name in scope.names:
                    raise Invalid(f"`{name}` is defined twice")
                case syntax.Variable(space="reg", name=name, count=None):
                    self._declare_register(scope, name, statement)
                case syntax.Variable(space="reg", name=name):
                    scope.numbered[name] = statement
                case syntax.Variable():
                    self._declare_in_memory(statement)
        self._scopes.pop()
        self._local_top = local_top

    def _instruction(self, instruction: syntax.Instruction) -> None:
        line, position = instruction.line, instruction.position or self._first_position
        if position and position not in self._locations:
            self._locations[position] = self._location(position, MAX_INLINED_FRAMES)
        location = self._locations[position] if position else Location(self.module.name, line)
        self.begin(Origin(location, line, " ".join(self.module.lines[line - 1].split())))
        if isinstance(guard := instruction.guard, Negated):
            self.guard, self.guard_negated = self.register(guard.name), True
        elif guard:
            self.guard = self.register(guard)
        decode(self, Statement(instruction.opcode, instruction.operands))

    def _location(self, position: syntax.Position, frames: int) -> Location:
        file, line, column, inlined_at = position
        caller = self._location(inlined_at, frames - 1) if inlined_at and frames else None
        start = max(column - 1, 0)
        return Location(self.module.files[file], line, start, start, caller=caller)

    def lookup(self, name: str) -> Register | Symbol | Label | list[str]:
        for scope in reversed(self._scopes):
            if name in scope.names:
                return scope.names[name]
            match = _NUMBERED.fullmatch(name) if scope.numbered else None
            family = scope.numbered.get(match[1]) if match else None
            if match and family and int(match[2]) < (family.count or 0):
                return self._declare_register(scope, name, family)
        if name in self.module.variables:
            return self._declare_in_memory(self.module.variables[name], scope=0)
        raise Invalid(f"`{name}` is not declared")

    def register(self, operand: Operand) -> Register:
        if not isinstance(operand, str) or not isinstance(found := self.lookup(operand), int):
            raise Invalid("a register is needed here")
        return found

    def is_predicate(self, operand: Operand) -> bool:
        return isinstance(operand, str) and self.register(operand) in self._predicates

    def label(self, operand: Operand) -> Label:
        if not isinstance(operand, str) or not isinstance(found := self.lookup(operand), Label):
            raise Invalid("a label is needed here")
        return found

    def result(self, operand: Operand) -> Register:
        if operand == "_":
            return self.temporary()
        register = self.register(operand)
        if register == self.guard:
            # The instruction may become several, which must all see the old guard.
            self.guard = ZERO
            negated, self.guard_negated = self.guard_negated, False
            self.guard, self.guard_negated = self.compute("move", "u1", register), negated
        return register

    def result_pair(self, operand: Operand) -> tuple[Register, Register | None]:
        """For `d` or `d|p`."""
        if isinstance(operand, Pair):
            return self.result(operand.first), self.result(operand.second)
        return self.result(operand), None

    def results(self, operand: Operand, count: int) -> list[Register]:
        return [self.result(item) for item in _items(operand, count)]

    def source(self, operand: Operand, type: str = "u32") -> Register:
        """A register that holds the value of a register, a literal or a variable's address."""
        match operand:
            case str():
                if (special := special_register(self, operand)) is not None:
                    return special
                found = self.lookup(operand)
                if isinstance(found, int):
                    return found
                if isinstance(found, Symbol):
                    return found.address
            case int():
                return self.constant(int(operand != 0) if type == "u1" else operand)
            case Float():
                is_integer = type[0] in "us"
                return self.constant(operand.bits if is_integer else operand.as_width(width(type)))
            case Offset(name, offset):
                return self.compute("add", "u64", self.source(name), self.constant(offset))
            case Negated(name) if type == "u1":
                return self.compute("not", "u1", self.register(name))
            case Group((only,)):
                return self.source(only, type)
        raise Invalid("a register or a constant is needed here")

    def sources(self, operand: Operand, count: int, type: str) -> list[Register]:
        return [self.source(item, type) for item in _items(operand, count)]

    def address(self, operand: Operand, space: str) -> tuple[str, Register, int]:
        """The engine's space, the base and the offset of an access to one of PTX's spaces."""
        if not isinstance(operand, Address):
            raise Invalid("an address in brackets is needed here")
        found = self.lookup(operand.name) if operand.name else ZERO
        if space == "param":
            in_kernel = found.space == "parameter" if isinstance(found, Symbol) else not self.frame
            space = "parameter" if in_kernel else "local"
        if isinstance(found, int):
            return space, found, operand.offset
        if not isinstance(found, Symbol) or space not in ("generic", found.space):
            raise Invalid(f"`{operand.name}` is not in {space} memory")
        return found.space, found.address, operand.offset

    def pointer(self, operand: Operand, space: str) -> tuple[str, Register]:
        """As `address`, with the offset added."""
        space, base, offset = self.address(operand, space)
        if offset:
            base = self.compute("add", "u64", base, self.constant(offset), pointer_sources=1)
        return space, base

    def generic_pointer(self, operand: Operand) -> Register:
        space, base = self.pointer(operand, "generic")
        if space in ("generic", "global"):
            return base
        return self.compute("add", "u64", base, self.constant(_engine.window(space)))

    def operate(
        self, statement: Statement, operation: str, type: str, arity: int, **options: object
    ) -> None:
        """Translate an instruction whose operands are those of one operation of the engine."""
        result, *sources = statement.expect(arity + 1)
        registers = [self.source(each, type) for each in sources]
        self.emit(form(operation, type, **options), (self.result(result),), registers)


def _items(operand: Operand, count: int) -> tuple[Operand, ...]:
    items = operand.items if isinstance(operand, Group) else (operand,)
    if len(items) != count:
        raise Invalid(f"expected {count} registers in braces, got {len(items)}")
    return items

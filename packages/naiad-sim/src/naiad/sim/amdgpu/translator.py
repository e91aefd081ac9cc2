"""What the decoders of instructions work with: values, constants and the engine's operations.

A value is a list of registers, each written at one place in the code. So an instruction that only
rearranges elements, or renames a type, gives registers that exist already and emits nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from naiad.sim import _engine
from naiad.sim.amdgpu.chips import Chip
from naiad.sim.amdgpu.source import Source
from naiad.sim.amdgpu.tokens import POISON, Tokens
from naiad.sim.amdgpu.types import LIMB_BITS, MAX_VECTOR_LENGTH, Type
from naiad.sim.amdgpu.variables import Variables
from naiad.sim.code import ZERO, CodeBuilder, HostCall, Register, aligned, form
from naiad.sim.errors import Invalid, KernelError

if TYPE_CHECKING:
    from naiad.sim.amdgpu.control import Frame

Registers: TypeAlias = Sequence[Register]

MAX_LOCAL_BYTES = 128 * 1024
MAX_REGISTERS = 2**20
MAX_CONSTANT_NESTING = 32
_CONSTANT_CASTS = ("addrspacecast", "bitcast", "inttoptr", "ptrtoint", "trunc")
_CONSTANT_ARITHMETIC = {"add": "add", "sub": "subtract", "xor": "xor"}
_CLOSING = {"[": "]", "{": "}", "<": ">"}


class Value(NamedTuple):
    type: Type
    registers: Registers

    @property
    def only(self) -> Register:
        if len(self.registers) != 1:
            raise Invalid(f"a scalar is needed here, not `{self.type}`")
        return self.registers[0]


#: Reads what follows the opcode, and gives the instruction's value if it has one.
Decoder: TypeAlias = Callable[["Translator", str, Tokens], Value | None]
DECODERS: dict[str, Decoder] = {}


def decodes(*opcodes: str) -> Callable[[Decoder], Decoder]:
    def register(decoder: Decoder) -> Decoder:
        DECODERS.update(dict.fromkeys(opcodes, decoder))
        return decoder

    return register


class Translator(CodeBuilder):
    #: Of the function at hand.
    frame: Frame

    def __init__(self, source: Source, chip: Chip, variables: Variables) -> None:
        super().__init__(chip.lanes)
        self.source, self.chip, self.variables = source, chip, variables
        self.values: dict[str, Value] = {}
        #: The bits of each register that holds a constant.
        self.known: dict[Register, int] = {ZERO: 0}
        self.local_bytes = 0
        self.whole_wave = self.constant(2**chip.lanes - 1)
        self.poison = self.constant(POISON)
        #: Whether the function at hand lets f32 arithmetic flush subnormal numbers.
        self.flushes = False
        #: Whether nothing in this block has touched shared memory since a releasing fence.
        self.is_fenced = False
        #: Whether the module has copies to shared memory that a fence waits for.
        self.fences_wait_for_copies = False
        #: Holds whether conversions to fp8 saturate, if the module ever changes that.
        self.saturation_mode = ZERO
        self._nesting = 0

    def constant(self, value: int) -> Register:
        register = super().constant(value)
        self.known[register] = value % 2**64
        return register

    def new_registers(self, count: int) -> Registers:
        if count > MAX_VECTOR_LENGTH or self._registers > MAX_REGISTERS:
            raise Invalid("the kernel has too many values to simulate")
        self._registers += count
        return range(self._registers - count, self._registers)

    def apply(self, operation: _engine.Form, *sources: Register) -> Register:
        """Emit an operation of each lane into a new register."""
        result = self.new_register()
        self.emit(operation, (result,), sources)
        return result

    def each(self, operation: _engine.Form, *operands: Registers) -> Registers:
        """`apply` to each element."""
        return [self.apply(operation, *sources) for sources in zip(*operands, strict=True)]

    def move(self, results: Registers, sources: Registers, type: Type) -> None:
        copy = form("move", pointer_sources=int(type.bits in (0, 64)))
        for result, source in zip(results, sources, strict=True):
            if result != source:
                self.emit(copy, (result,), (source,))

    def regroup(self, registers: Registers, old: int, new: int) -> Registers:
        """The same bits with `new` in each register in place of `old`, the first in the low bits."""
        if old == new:
            return registers
        if old % new == 0:
            parts: list[Register] = []
            for register in registers:
                parts += (results := self.new_registers(old // new))
                self.emit(form("unpack", f"u{new}"), results, (register,))
            return parts
        if new % old:
            common = math.gcd(old, new)
            return self.regroup(self.regroup(registers, old, common), common, new)
        count = new // old
        return [
            self._join(registers[at : at + count], old) for at in range(0, len(registers), count)
        ]

    def _join(self, parts: Registers, bits: int) -> Register:
        if len(parts) <= 4:
            return self.apply(form("pack", f"u{bits}x{len(parts)}"), *parts)
        half = len(parts) // 2
        low, high = self._join(parts[:half], bits), self._join(parts[half:], bits)
        position, length = self.constant(half * bits), self.constant(64 - half * bits)
        return self.apply(form("insert_field"), high, low, position, length)

    def reserve_local(self, size: int, alignment: int) -> int:
        start = aligned(self.local_bytes, alignment)
        self.local_bytes = start + size
        if self.local_bytes > MAX_LOCAL_BYTES:
            raise Invalid("the kernel needs more local memory than a GPU has")
        return start

    def fail_if(self, condition: Register, message: str) -> None:
        def fail(call: HostCall) -> int:
            raise KernelError(call.location, f"{message} in program {call.program}")

        self.guard = condition
        self.call_host(fail, ())
        self.guard = ZERO

    def immediate(self, value: Value) -> int:
        if value.type.kind != "integer" or value.only not in self.known:
            raise Invalid("a constant integer is needed here")
        return int(self.known[value.only] % 2**value.type.bits)

    def operand(self, tokens: Tokens) -> Value:
        """Read a type and a value."""
        type = tokens.type()
        tokens.skip_flags()
        return Value(type, self.value(tokens, type))

    def value(self, tokens: Tokens, type: Type) -> Registers:
        if known := self.values.get(name := tokens.ahead):
            if known.type is not type and known.type != type:
                raise Invalid(f"`{name}` has the type `{known.type}`, not `{type}`")
            tokens.take()
            return known.registers
        if name.startswith("%"):
            raise Invalid(f"`{name}` is not defined before this use")
        if not 0 < type.registers <= MAX_VECTOR_LENGTH:
            raise Invalid(f"the simulator has no values of type `{type}`")
        if self._nesting > MAX_CONSTANT_NESTING:
            raise Invalid(f"constants are nested more than {MAX_CONSTANT_NESTING} deep")
        self._nesting += 1
        registers = self._constant(tokens, type)
        self._nesting -= 1
        if len(registers) != type.registers:
            raise Invalid(f"this constant does not have the type `{type}`")
        return registers

    def _constant(self, tokens: Tokens, type: Type) -> Registers:
        word = tokens.ahead
        if word in ("poison", "undef", "zeroinitializer"):
            return [ZERO if tokens.take() == "zeroinitializer" else self.poison] * type.registers
        if word.startswith("@"):
            if word not in self.variables.addresses:
                raise Invalid(f"`{word}` is no variable that the module defines")
            return [self.constant(self.variables.addresses[tokens.take()])]
        if tokens.accept("splat"):
            tokens.expect("(")
            return _flatten(self.operand(tokens) for _ in tokens.items(")")) * type.registers
        if word in _CLOSING:
            return _flatten(self.operand(tokens) for _ in tokens.items(_CLOSING[tokens.take()]))
        if word == "getelementptr" or word in _CONSTANT_CASTS or word in _CONSTANT_ARITHMETIC:
            return self._expression(tokens)
        if type.element or not type.width:
            raise tokens.unexpected(f"a value of type `{type}`")
        bits = tokens.literal(type)
        if type.kind == "wide":
            limbs = range(0, type.width, LIMB_BITS)
            return [self.constant((bits >> first) % 2**LIMB_BITS) for first in limbs]
        return [self.constant(bits)]

    def _expression(self, tokens: Tokens) -> Registers:
        opcode = tokens.take()
        tokens.skip_flags()
        tokens.expect("(")
        if opcode in _CONSTANT_ARITHMETIC:
            operands = [self.operand(tokens).only for _ in tokens.items(")")]
            return [self.apply(form(_CONSTANT_ARITHMETIC[opcode]), *operands)]
        value = DECODERS[opcode](self, opcode, tokens)
        assert value
        tokens.expect(")")
        return value.registers


def _flatten(values: Iterable[Value]) -> list[Register]:
    return [register for value in values for register in value.registers]


def require(type: Type, *kinds: str) -> None:
    if type.kind not in kinds:
        raise Invalid(f"this needs an operand that is {' or '.join(kinds)}, not `{type}`")

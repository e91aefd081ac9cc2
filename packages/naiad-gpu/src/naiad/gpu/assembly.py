"""The user's inline assembly. LLVM ends the process over a bad one, so it is checked first."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NoReturn

from naiad.gpu.emitter import WordEmitter, word_types
from naiad.gpu.isa import Regs
from naiad.ir import ops
from naiad.ir.errors import CompilationError
from naiad.llvm.emitter import Reg, bits_of, quoted
from naiad.llvm.formats import scalar_type

_REFERENCE = re.compile(r"\$(?:\$|\{:uid\}|(?P<bare>\d+)|\{(?P<braced>\d+)\}|(?P<stray>))")


def call_assembly(
    e: WordEmitter, literal: str, constraints: str, results: Sequence[str], inputs: Regs, pure: bool
) -> list[Reg]:
    """`literal` is quoted, and `results` are types."""
    returns = f"{{{', '.join(results)}}}" if len(results) > 1 else "".join(results) or "void"
    arguments = ", ".join(map(str, inputs))
    if pure:
        text = f'call {returns} asm {literal}, "{constraints}"({arguments}) memory(none)'
        given = e.pure(returns, 1, text, *inputs)
    else:
        text = f'call {returns} asm sideeffect {literal}, "{constraints}"({arguments}) convergent'
        if not results:
            e.do(text)
            return []
        given = e.effect(returns, 1, text)
    if len(results) == 1:
        return [given]
    return [e.pure(type, 1, f"extractvalue {given}, {k}", given) for k, type in enumerate(results)]


def inline_assembly(
    e: WordEmitter,
    op: ops.InlineAsm,
    packs: Sequence[Regs],
    type_for: Callable[[str, str], str | None],
) -> list[Regs]:
    """Elements narrower than 32 bits are packed into registers, lowest first.

    `type_for` gives the type that a constraint takes for a word, or None if there is no such one.
    """

    def refuse(message: str) -> NoReturn:
        raise CompilationError(op.location, f"inline assembly: {message}")

    words = [word for pack in packs for word in _padded_words(e, pack)]
    wanted = [_result_words(element.bytes, op.pack) for element in op.returns]
    given = [each for each in re.sub(r"\s", "", op.constraints).split(",") if each]
    clobbers = [each for each in given if re.fullmatch(r"~\{\w+\}", each)]
    outputs = [each for each in given if each[0] == "="]
    inputs = [each for each in given if each[0] != "=" and each not in clobbers]
    counts = sum(map(len, wanted)), len(words)
    if given != outputs + inputs + clobbers or (len(outputs), len(inputs)) != counts:
        refuse(
            f"the constraints must name {counts[0]} outputs and then {counts[1]} inputs, "
            f"got {op.constraints!r}"
        )
    for reference in _REFERENCE.finditer(op.text):
        number = reference["bare"] or reference["braced"]
        if reference["stray"] is not None or (number and int(number) >= sum(counts)):
            refuse(f"`{reference[0]}` names none of its {sum(counts)} operands; `$$` is a dollar")

    def type_of(letter: str, word: str) -> str:
        return type_for(letter, word) or refuse(f"there is no constraint {letter!r}")

    pairs = zip(outputs, (word for each in wanted for word in each), strict=True)
    types = [type_of(re.sub("^=&?", "", constraint), word) for constraint, word in pairs]
    untied = dict(zip(map(str, range(len(types))), types, strict=True))
    arguments = [
        word
        if letter in ("n", "i") and word.known is not None
        else _coerce(e, word, untied.pop(letter, "") or type_of(letter, word.scalar))
        for letter, word in zip(inputs, words, strict=True)
    ]
    results = iter(call_assembly(e, quoted(op.text), ",".join(given), types, arguments, op.pure))
    tiles = (
        e.from_words([_coerce(e, next(results), word) for word in each], scalar_type(element))
        for each, element in zip(wanted, op.returns, strict=True)
    )
    return [elements[: op.pack] for elements in tiles]


def _padded_count(element_bytes: int, count: int) -> int:
    """The least number of elements from `count` on that fills whole words."""
    per_word = min(max(4 // element_bytes, 1), 1 << (count - 1).bit_length())
    return count + -count % per_word


def _padded_words(e: WordEmitter, pack: Regs) -> list[Reg]:
    count = _padded_count(max(bits_of(pack[0].scalar) // 8, 1), len(pack))
    return e.to_words([*pack, *[pack[-1]] * (count - len(pack))])


def _result_words(element_bytes: int, pack: int) -> list[str]:
    return word_types(element_bytes, _padded_count(element_bytes, pack))


def _coerce(e: WordEmitter, reg: Reg, type: str) -> Reg:
    """The low bits of `reg` as another type."""
    integer = e.cast("bitcast", reg, f"i{bits_of(reg.scalar)}")
    return e.cast("bitcast", e.resize(integer, f"i{bits_of(type)}"), type)

"""Finds the decoder of an intrinsic, and checks a call against its signature.

A signature reads `result <- parameters`. Each word is a type, or one of these:

| Word | Stands for | The decoder gets |
|---|---|---|
| `F`, `I`, `T` | A float, an integer or any type, also as a vector; the same wherever it stands | A `Value` |
| `P` | A pointer | A `Value` |
| `#` | A constant integer | An `int` |
| `*` | Any type | A `Value` |
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import NamedTuple, TypeAlias, TypeVar

from naiad.sim.amdgpu.chips import CHIPS
from naiad.sim.amdgpu.translator import Registers, Translator, Value
from naiad.sim.amdgpu.types import Type
from naiad.sim.errors import Invalid

#: Takes the translator, the type of the result and the arguments.
IntrinsicDecoder: TypeAlias = Callable[..., Registers | None]
_Decoder = TypeVar("_Decoder", bound=IntrinsicDecoder)

_WORD = re.compile(r"<[^>]*>|ptr addrspace\(\d\)|\S+")
_OVERLOAD = re.compile(r"(.*)\.(?:v\d+)?(?:[ifp]|bf)\d+")
_KINDS = {"F": ("float",), "I": ("integer",), "T": ("float", "integer", "pointer")}


class _Intrinsic(NamedTuple):
    decoder: IntrinsicDecoder
    signature: str
    #: The result, then the parameters.
    words: list[str]
    chips: Collection[str]


_INTRINSICS: dict[str, list[_Intrinsic]] = {}


def intrinsic(
    name: str, signature: str, chips: Collection[str] = tuple(CHIPS)
) -> Callable[[_Decoder], _Decoder]:
    """`name` leaves out `llvm.`, and the suffixes that repeat the types."""

    def register(decoder: _Decoder) -> _Decoder:
        words = _WORD.findall(signature.replace("<-", ""))
        entry = _Intrinsic(decoder, signature, words, chips)
        _INTRINSICS.setdefault(f"llvm.{name}", []).append(entry)
        return decoder

    return register


@lru_cache(maxsize=4096)
def _find(name: str, chip: str) -> _Intrinsic:
    base = name
    while base not in _INTRINSICS:
        if not (overloaded := _OVERLOAD.fullmatch(base)):
            raise Invalid(f"the simulator does not know the intrinsic `{name}`")
        base = overloaded[1]
    for entry in _INTRINSICS[base]:
        if chip in entry.chips:
            return entry
    raise Invalid(f"{chip} has no `{base}`")


def _fits(words: list[str], types: list[Type]) -> bool:
    bound: dict[str, Type] = {}
    for word, type in zip(words, types, strict=True):
        if word in _KINDS:
            if type.kind not in _KINDS[word] or bound.setdefault(word, type) != type:
                return False
        elif word == "P":
            if type.kind != "pointer" or type.element:
                return False
        elif word not in ("*", "#", type.text):
            return False
    return True


def call_intrinsic(t: Translator, name: str, result: Type, arguments: list[Value]) -> Registers:
    decoder, signature, words, _ = _find(name, t.chip.name)
    types = [result, *(each.type for each in arguments)]
    if len(words) != len(types) or not _fits(words, types):
        raise Invalid(f"`{name}` has the signature `{signature}`")
    passed = [
        t.immediate(each) if word == "#" else each
        for word, each in zip(words[1:], arguments, strict=True)
    ]
    return decoder(t, result, *passed) or ()

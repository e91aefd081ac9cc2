"""Packs parts of words into a new one with `v_perm_b32`. LLVM often takes two moves for each."""

from __future__ import annotations

from collections.abc import Sequence

from naiad.amd.isa.intrinsics import compute
from naiad.gpu.emitter import WORD_BITS, WordEmitter
from naiad.llvm.emitter import Reg, bits_of

#: A word and one of its bytes.
_Byte = tuple[Reg, int]


class PermutingEmitter(WordEmitter):
    def __init__(self) -> None:
        super().__init__()
        self._origins: dict[str, _Byte] = {}

    def from_words(self, words: Sequence[Reg], scalar: str) -> list[Reg]:
        elements = super().from_words(words, scalar)
        if scalar in ("i8", "i16") and words and words[0].scalar == "i32":
            size = bits_of(scalar) // 8
            for position, element in enumerate(elements):
                word, byte = divmod(position * size, 4)
                self._origins[element.name] = words[word], byte
        return elements

    def join(self, elements: Sequence[Reg]) -> Reg:
        width = bits_of(elements[0].scalar)
        origins = [self._origins[each.name] for each in elements if each.name in self._origins]
        if width * len(origins) != WORD_BITS:
            return super().join(elements)
        return self._pick([(word, first + k) for word, first in origins for k in range(width // 8)])

    def _pick(self, wanted: list[_Byte]) -> Reg:
        words = list(dict.fromkeys(word for word, _ in wanted))
        if len(words) > 2:
            # Each of these also takes the neighbouring bytes, which a transposition wants next.
            halves = [
                self._pick([(word, byte & ~1 | k) for k in range(2) for word, byte in pair])
                for pair in (wanted[:2], wanted[2:])
            ]
            wanted = [(halves[k // 2], byte % 2 * 2 + k % 2) for k, (_, byte) in enumerate(wanted)]
            words = halves
        picks = (4 * words.index(word) + byte for word, byte in wanted)
        selector = sum(pick << 8 * k for k, pick in enumerate(picks))
        return compute(self, "perm", "i32", words[-1], words[0], selector)

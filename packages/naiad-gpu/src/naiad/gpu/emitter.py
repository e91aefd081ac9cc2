"""An emitter that also packs narrow elements into the words that GPU instructions take."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from naiad.llvm.emitter import Emitter, Reg, Values, _Scope, bits_of, quoted

WORD_BITS = 32
#: These only rename registers.
_FREE = re.compile(r" = (bitcast|extract|insert|inttoptr|getelementptr|phi)")
#: These become about ten instructions, and a library's function about thirty.
_EXPANDED = re.compile(r" = (?:[fsu](?:div|rem) |call \w+ @llvm\.(?:exp|log|sqrt)\w*\.f)")
_INLINED = re.compile(r' = call \w+ @"')


def cost_of(text: str) -> int:
    """About how many machine instructions the lines of `text` become."""
    extra = 9 * len(_EXPANDED.findall(text)) + 29 * len(_INLINED.findall(text))
    return text.count("\n") + 1 - len(_FREE.findall(text)) + extra


class WordEmitter(Emitter):
    """Packing what was unpacked gives the same word again, so packed data stays packed."""

    def __init__(self) -> None:
        super().__init__()
        #: Instructions that must open the function, such as `alloca`s.
        self.prologue: list[str] = []
        #: Whether the module calls a function that a library must define.
        self.needs_linking = False
        #: The results of instructions that must stay where they are.
        self.effects: list[Reg] = []
        self._closed_values: list[Reg] = []
        self._unpacked: dict[tuple[str, ...], Reg] = {}
        self._scattered: dict[tuple[str, ...], Reg] = {}

    def module_text(self, header: str) -> str:
        self._scopes[0].lines[:0] = self.prologue
        return super().module_text(header)

    @property
    def lines(self) -> list[str]:
        """The body of the function, once every branch and loop is closed."""
        return self._scopes[0].lines

    @property
    def value_count(self) -> int:
        return self._names

    def cost(self) -> int:
        """About how many machine instructions have been emitted."""
        return sum(cost_of("\n".join(scope.lines)) for scope in self._scopes)

    def pure_values(self) -> list[Reg]:
        return [*self._closed_values, *self._numbered.values()]

    def effect(self, scalar: str, lanes: int, text: str) -> Reg:
        self.effects.append(result := super().effect(scalar, lanes, text))
        return result

    def _close(self) -> _Scope:
        self._closed_values += [self._numbered[text] for text in self._scopes[-1].numbered]
        return super()._close()

    def when(
        self, enabled: Reg | None, body: Callable[[], Values | None], otherwise: Values = ()
    ) -> Values:
        """Run `body` in the threads that are `enabled`, or in all of them for None."""
        return self.branch(enabled, body, lambda: otherwise) if enabled else body() or ()

    def call_library(
        self, symbol: str, returns: str, arguments: Sequence[Reg], pure: bool = True
    ) -> Reg:
        self.needs_linking = True
        text = self.call_text(quoted(symbol), returns, arguments)
        return self.pure(returns, 1, text, *arguments) if pure else self.effect(returns, 1, text)

    def to_words(self, elements: Sequence[Reg]) -> list[Reg]:
        """Integers of 32 bits with the same bytes; wider if one element is, narrower if all are."""
        if elements[0].scalar == "i1":
            elements = [self.cast("zext", element, "i8") for element in elements]
        width = bits_of(elements[0].scalar)
        count = min(WORD_BITS // width, len(elements))
        if count <= 1:
            return [self.cast("bitcast", element, f"i{width}") for element in elements]
        groups = (elements[start : start + count] for start in range(0, len(elements), count))
        return [
            self._unpacked.get(tuple([element.name for element in group])) or self.join(group)
            for group in groups
        ]

    def join(self, elements: Sequence[Reg]) -> Reg:
        """One integer with the bits of all `elements`, the first lowest."""
        width = bits_of(elements[0].scalar) * len(elements)
        return self.reinterpret(self.pack(elements), f"i{width}")

    def from_words(self, words: Sequence[Reg], scalar: str) -> list[Reg]:
        """The inverse of `to_words`."""
        if scalar == "i1":
            return [self.compare("ne", byte, 0) for byte in self.from_words(words, "i8")]
        elements = []
        for word in words:
            vector = self.reinterpret(word, scalar)
            group = [self.extract(vector, lane) for lane in range(vector.lanes)]
            if vector.lanes > 1:
                self._unpacked[tuple([element.name for element in group])] = word
            elements += group
        return elements

    def gather(self, scalars: Sequence[Reg]) -> Reg:
        """A vector of `scalars`. It is the one that they were scattered from, if there is one."""
        return self._scattered.get(tuple([scalar.name for scalar in scalars])) or self.pack(scalars)

    def scatter(self, vector: Reg) -> list[Reg]:
        scalars = [self.extract(vector, lane) for lane in range(vector.lanes)]
        if vector.lanes > 1:
            self._scattered[tuple([scalar.name for scalar in scalars])] = vector
        return scalars

    def resize(self, integer: Reg, scalar: str) -> Reg:
        """Truncate, or extend with zeros."""
        grows = bits_of(scalar) > bits_of(integer.scalar)
        return self.cast("zext" if grows else "trunc", integer, scalar)


def word_types(element_bytes: int, count: int) -> list[str]:
    """The types of the words that hold `count` elements."""
    total = 8 * element_bytes * count
    width = max(min(total, WORD_BITS), 8 * element_bytes)
    return [f"i{width}"] * (total // width)

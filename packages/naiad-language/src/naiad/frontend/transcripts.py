"""Finds the source of a function that has no file: one typed at the prompt, or given to `exec`.

The text may still be in the line editor's history, on the command line, or in a variable of the
code that is running it. A candidate counts only if it compiles to the function's own bytecode.
"""

from __future__ import annotations
import __future__

import ast
import functools
import itertools
import operator
import re
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from naiad.frontend.texts import remember

_FUTURE_FLAGS = functools.reduce(
    operator.or_, (getattr(__future__, name).compiler_flag for name in __future__.all_feature_names)
)
#: How many ways to try of putting back the lines that the history left out.
_MOST_REPAIRS = 2000


def _essence(code: CodeType) -> list[Any]:
    """What a function does, on whichever line. Only its columns show a variable's annotation."""
    columns = [position[2:] for position in code.co_positions()]
    constants = [_essence(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts]
    return [code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants, columns]


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _codes_in(constant)


def _first_line_in(text: str, wanted: CodeType) -> int | None:
    """The line on which `text` begins to define `wanted`, if it does."""
    try:
        flags = wanted.co_flags & _FUTURE_FLAGS
        module = compile(text, "<candidate>", "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError):
        return None
    named = (code for code in _codes_in(module) if code.co_name == wanted.co_name)
    return next((c.co_firstlineno for c in named if _essence(c) == _essence(wanted)), None)


def _texts_in_callers() -> Iterator[str]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        values = [*frame.f_locals.values(), *frame.f_code.co_consts]
        yield from (value for value in values if type(value) is str)
        frame = frame.f_back


def _history() -> list[str]:
    readline = sys.modules.get("readline")
    if readline is None:
        return []
    items = map(readline.get_history_item, range(1, readline.get_current_history_length() + 1))
    return [line for item in items if item for line in item.splitlines()]


def _blocks_in_history(code: CodeType) -> Iterator[str]:
    """Each statement in the history that defines a function of that name, newest first."""
    lines = _history()
    heading = re.compile(rf"\s*def\s+{re.escape(code.co_name)}\b")
    length = max(line or 0 for _, line, _, _ in code.co_positions())
    for position in reversed(range(len(lines))):
        if not heading.match(lines[position]):
            continue
        # The prompt numbers the lines of each statement from 1.
        for start in range(position, max(position - length, -1), -1):
            if not lines[start][:1].isspace():
                yield from _completions(lines, start, position, length)


def _completions(lines: list[str], start: int, definition: int, length: int) -> Iterator[str]:
    """The statement at `start`. The history drops a line that repeats the one before it."""
    for end in range(definition + 1, len(lines) + 1):
        block = lines[start:end]
        if (end < len(lines) and lines[end][:1].isspace()) or not _parses("\n".join(block)):
            continue
        places = range(len(block))
        repairs = itertools.chain.from_iterable(
            itertools.combinations_with_replacement(places, missing)
            for missing in range(max(length - len(block), 0) + 1)
        )
        for repeated in itertools.islice(repairs, _MOST_REPAIRS):
            yield "\n".join(block[n] for n in sorted([*places, *repeated]))
        return


def _parses(text: str) -> bool:
    try:
        ast.parse(text)
    except (SyntaxError, ValueError):
        return False
    return True


def recover(code: CodeType) -> tuple[str, int] | None:
    """The name under which `linecache` now holds the function's source, and its first line there."""
    for text in itertools.chain(_texts_in_callers(), sys.orig_argv, _blocks_in_history(code)):
        if "def" in text and code.co_name in text and (line := _first_line_in(text, code)):
            return remember(text, code.co_filename.strip("<>")), line
    return None

"""A function's text and syntax tree, and the places in its file that they stand for."""

from __future__ import annotations

import ast
import inspect
import linecache
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

from naiad.ir import Location

_DEFINITION = re.compile(r"[ \t\f]*def\s")


class Source:
    """`text` starts at `def` without indentation. `indents` is what each of its lines lost."""

    def __init__(self, text: str, file: str, first_line: int, indents: list[int]) -> None:
        self.text, self.file, self.first_line, self.indents = text, file, first_line, indents
        self.lines = text.split("\n")

    @staticmethod
    def of(function: Callable[..., Any]) -> Source:
        file, lines, first_line = _read(function)
        lines = [line.rstrip("\r\n") + "\n" for line in lines]
        start = _definition_line(lines, function.__name__)
        indent = lines[start][: len(lines[start]) - len(lines[start].lstrip(" \t\f"))]
        indents = [len(indent) * line.startswith(indent) for line in lines[start:]]
        text = "".join(line[lost:] for line, lost in zip(lines[start:], indents, strict=True))
        return Source(text, file, first_line + start, indents)

    def edited(self, text: str) -> Source:
        return Source(text, self.file, self.first_line, self.indents[:1] * (text.count("\n") + 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.text, self.file, self.first_line, self.indents)

    @cached_property
    def definition(self) -> ast.FunctionDef:
        return self.parse()

    def parse(self) -> ast.FunctionDef:
        """A fresh syntax tree."""
        found = ast.parse(self.text, self.file).body[0]
        if not isinstance(found, ast.FunctionDef):
            raise TypeError("a kernel's source must start with `def`")
        return found

    @cached_property
    def names(self) -> tuple[list[tuple[str, ...]], set[str]]:
        """The dotted names that the body reads, and the names that it assigns."""
        read: dict[tuple[str, ...], None] = {}
        assigned: set[str] = set()
        pending: list[Any] = list(self.definition.body)
        while pending:
            node = pending.pop()
            path: tuple[str, ...] = ()
            while type(node) is ast.Attribute:
                path = (node.attr, *path)
                node = node.value
            if type(node) is list:
                pending += node
            elif type(node) is ast.Name:
                if type(node.ctx) is ast.Store:
                    assigned.add(node.id)
                else:
                    read[node.id, *path] = None
            elif isinstance(node, ast.AST) and type(node) is not ast.Constant:
                pending += [getattr(node, field) for field in node._fields]
        return sorted(read), assigned

    @cached_property
    def spans(self) -> dict[str, tuple[int, int]]:
        """The first and the last line that names each variable."""
        found: dict[str, tuple[int, int]] = {}
        for node in ast.walk(self.definition):
            if isinstance(node, ast.Name | ast.arg):
                name, line = node.id if isinstance(node, ast.Name) else node.arg, node.lineno
                first, last = found.get(name, (line, line))
                found[name] = min(first, line), max(last, line)
        return found

    def locate(self, node: ast.stmt | ast.expr, function: str, caller: Location | None) -> Location:
        """The node's span on its first line. For a block, that is its heading."""
        index = node.lineno - 1
        line, lost = self.lines[index], self.indents[index]
        start, end = node.col_offset, node.end_col_offset
        if node.end_lineno != node.lineno or end is None:
            end = len(line.rstrip().encode())
        if not line.isascii():
            # The tree counts UTF-8 bytes.
            start, end = (len(line.encode()[:offset].decode()) for offset in (start, end))
        return Location(
            self.file, self.first_line + index, start + lost, end + lost, function, caller
        )

    def assigned_in(self, statements: Iterable[ast.stmt]) -> list[str]:
        """The variables that the statements may assign, in a fixed order."""
        roots = statements if ":=" in self.text else _targets(statements)
        nodes = (node for root in roots for node in ast.walk(root))
        stores = (n for n in nodes if isinstance(getattr(n, "ctx", None), ast.Store))
        owners = (subscripts_of(node)[0] for node in stores)
        return sorted({node.id for node in owners if isinstance(node, ast.Name)})


def subscripts_of(node: Any) -> tuple[ast.expr, list[ast.expr]]:
    """`x` and `[i, j]` of `x[i][j]`."""
    indices: list[ast.expr] = []
    while isinstance(node, ast.Subscript):
        node, indices = node.value, [node.slice, *indices]
    return node, indices


def _read(function: Callable[..., Any]) -> tuple[str, list[str], int]:
    """The function's file, its lines from the first decorator on, and the number of the first."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        raise ValueError(
            f"a kernel must be a function that is defined with `def`, got {function!r}"
        )
    try:
        return code.co_filename, *inspect.getsourcelines(function)
    except OSError:
        from naiad.frontend.transcripts import recover

        found = recover(code)
    if found is None:
        raise ValueError(
            f"cannot read the source of {function!r}: define a kernel in a file, in a notebook, "
            "in IPython or at a prompt that has line editing"
        )
    file, first_line = found
    return file, inspect.getblock(linecache.getlines(file)[first_line - 1 :]), first_line


def _targets(statements: Iterable[ast.stmt]) -> Iterator[ast.expr]:
    for statement in statements:
        if isinstance(statement, ast.Assign):
            yield from statement.targets
        elif isinstance(statement, ast.AugAssign | ast.AnnAssign | ast.For):
            yield statement.target
        elif isinstance(statement, ast.With):
            yield from (item.optional_vars for item in statement.items if item.optional_vars)
        if isinstance(statement, ast.If | ast.For | ast.While | ast.With):
            yield from _targets([*statement.body, *getattr(statement, "orelse", ())])


def _definition_line(lines: list[str], name: str) -> int:
    """The index of the `def` line. Decorators before it may hold any text in their strings."""
    candidates = [index for index, line in enumerate(lines) if _DEFINITION.match(line)]
    if not candidates:
        raise ValueError(f"the kernel `{name}` must be defined with `def`")
    if len(candidates) == 1:
        return candidates[0]
    if lines[0][0] not in " \t":
        return ast.parse("".join(lines)).body[0].lineno - 1
    block: Any = ast.parse("if True:\n" + "".join(lines)).body[0]
    return int(block.body[0].lineno) - 2

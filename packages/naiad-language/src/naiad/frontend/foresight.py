"""How many statements lowering is sure to reach, so that too many are refused before the work.

The count errs only downwards. It leaves out whatever a compile-time decision might skip.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from naiad.frontend.dependencies import read
from naiad.frontend.kernel import KernelFunction
from naiad.language.constants import unwrap
from naiad.language.loops import static_range

_SIMPLE = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr | ast.Return


def _may_leave(statement: ast.stmt) -> bool:
    exits = ast.Break | ast.Continue | ast.Return
    return any(isinstance(node, exits) for node in ast.walk(statement))


def _sure_calls(node: ast.expr | None) -> Iterator[ast.Call]:
    pending = [node]
    while pending:
        match each := pending.pop():
            case ast.Call():
                yield each
                pending += each.args
            case ast.BinOp():
                pending += each.left, each.right
            case ast.Tuple():
                pending += each.elts


class _Count:
    """`arguments` are those parameters of `kernel` whose values are known."""

    def __init__(
        self, kernel: KernelFunction, arguments: Mapping[str, Any], known: dict[KernelFunction, int]
    ) -> None:
        self.kernel, self.arguments, self.known = kernel, arguments, known

    def value_of(self, node: ast.expr) -> Any:
        """What a literal or a name that is never assigned stands for. None if that is not known."""
        match node:
            case ast.Constant():
                return node.value
            case ast.Attribute():
                members = getattr(self.value_of(node.value), "__dict__", {})
                return unwrap(members.get(node.attr))
            case ast.Name(id=name) if name not in self.kernel.source.names[1]:
                if name in self.kernel.arg_names:
                    return self.arguments.get(name)
                return unwrap(read(self.kernel.holder_of(name), name))
        return None

    def trips(self, loop: ast.For) -> int:
        call = loop.iter
        if isinstance(call, ast.Call) and self.value_of(call.func) is static_range:
            bounds = [self.value_of(each) for each in call.args]
            is_known = all(isinstance(n, int) and abs(n) < 2**31 for n in bounds)
            if is_known and 1 <= len(bounds) <= 3 and 0 not in bounds[2:] and not call.keywords:
                return len(range(*bounds)) * (not _may_leave(loop))
        return 0

    def call(self, function: Any) -> int:
        if not isinstance(function, KernelFunction):
            return 0
        if function not in self.known:
            self.known[function] = 0  # A recursion adds nothing that is sure.
            inner = _Count(function, {}, self.known)
            self.known[function] = inner.block(function.source.definition.body)
        return self.known[function]

    def block(self, statements: Sequence[ast.stmt]) -> int:
        total = 0
        for statement in statements:
            total += 1
            if isinstance(statement, _SIMPLE):
                total += sum(self.call(self.value_of(c.func)) for c in _sure_calls(statement.value))
            elif isinstance(statement, ast.For) and (trips := self.trips(statement)):
                total += trips * self.block(statement.body)
            if _may_leave(statement):
                break
        return total


def least_statements(kernel: KernelFunction, arguments: Mapping[str, Any]) -> int:
    return _Count(kernel, arguments, {}).block(kernel.source.definition.body)

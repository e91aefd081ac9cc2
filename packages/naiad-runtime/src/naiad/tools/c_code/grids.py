"""Translates a grid such as "cdiv(n, BLOCK), rows" into C that computes it in 64 bits."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import NoReturn

from naiad.tools.plugins import ToolError

#: What the expressions call. A division by zero or an overflow clears `*valid`.
HELPERS = """\
#ifndef NAIAD_GRID_HELPERS
#define NAIAD_GRID_HELPERS
#define NAIAD_GRID_OPERATION(name, is_valid, result)                          \\
  static inline __attribute__((unused))                                       \\
  int64_t naiad_##name(int64_t a, int64_t b, bool *valid) {                   \\
    int64_t exact __attribute__((unused)) = 0;                                \\
    *valid = *valid && (is_valid);                                            \\
    return *valid ? (result) : 0;                                             \\
  }
NAIAD_GRID_OPERATION(add, !__builtin_add_overflow(a, b, &exact), exact)
NAIAD_GRID_OPERATION(sub, !__builtin_sub_overflow(a, b, &exact), exact)
NAIAD_GRID_OPERATION(mul, !__builtin_mul_overflow(a, b, &exact), exact)
NAIAD_GRID_OPERATION(div, b > 0, a / b)
NAIAD_GRID_OPERATION(rem, b > 0, a % b)
NAIAD_GRID_OPERATION(cdiv, b > 0, a / b + (a % b > 0))
NAIAD_GRID_OPERATION(min, true, a < b ? a : b)
NAIAD_GRID_OPERATION(max, true, a > b ? a : b)
#endif
"""

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "div",
    ast.Mod: "rem",
}


def translate(grid: str, names: Mapping[str, str]) -> list[str]:
    """Three expressions, which use `bool valid`. `names` gives the C for each integer parameter."""

    def refuse(what: str) -> NoReturn:
        raise ToolError(
            f"the grid {grid!r} has {what}; give one to three sizes made of integers, + - * / %, "
            f"cdiv, min, max and the kernel's integer parameters ({', '.join(names) or 'none'})"
        )

    def visit(node: ast.expr) -> str:
        match node:
            case ast.Constant(int(value)) if value < 2**63:
                return f"{value:d}"
            case ast.Name(name) if name in names:
                return names[name]
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return f"naiad_{_OPERATORS[type(operator)]}({visit(left)}, {visit(right)}, &valid)"
            case ast.Call(ast.Name("cdiv" | "min" | "max" as function), [left, right], []):
                return f"naiad_{function}({visit(left)}, {visit(right)}, &valid)"
        refuse(f"`{ast.unparse(node)}`")

    try:
        tree = ast.parse(grid.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        refuse("a syntax error")
    sizes = tree.elts if isinstance(tree, ast.Tuple) else [tree]
    if not 1 <= len(sizes) <= 3:
        refuse(f"{len(sizes)} sizes")
    return [*map(visit, sizes), "1", "1"][:3]

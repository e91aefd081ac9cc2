"""Makes a Python function of a kernel's source, with the same lines and variables.

Where Python and the kernel language disagree, the new syntax tree calls a method of `Body`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from types import CodeType
from typing import Any

from naiad.frontend.branches import is_constexpr_annotation
from naiad.frontend.source import Source, subscripts_of

#: The enclosing variable through which rewritten code reaches its `Body`.
BODY = "__kernel__"
_MIDDLE, _PART, _INDICES = "__compared__", "__part__", "__indices__"


def _helper(method: str, *arguments: ast.expr | str | int) -> ast.Call:
    nodes = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments]
    return ast.Call(ast.Attribute(ast.Name(BODY, ast.Load()), method, ast.Load()), nodes, [])


def _assign(name: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _bound_names(roots: Iterable[ast.AST]) -> list[str]:
    names: dict[str, None] = {}
    for node in (node for root in roots for node in ast.walk(root)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names[node.id] = None
        elif isinstance(node, ast.arg):
            names[node.arg] = None
        elif isinstance(node, ast.alias):
            names[node.asname or node.name.partition(".")[0]] = None
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler) and node.name:
            names[node.name] = None
    return list(names)


class Rewriter(ast.NodeTransformer):
    def __init__(self, source: Source, parameters: Sequence[str]) -> None:
        self.source = source
        self.parameters = parameters
        self.definition = source.parse()
        #: The source's own nodes, by the numbers that rewritten code uses for them.
        self.originals = list(ast.walk(source.definition))
        self._numbers = {node: n for n, node in enumerate(ast.walk(self.definition))}
        #: The variables that are no parameters.
        self.variables = [n for n in _bound_names(self.definition.body) if n not in parameters]
        self._local = {*parameters, *self.variables}
        self._declared_constexpr: set[str] = set()
        self._may_be_constant = set(parameters)

    def compile(self, shadowed: Iterable[str]) -> CodeType:
        """`shadowed` are the variables that mean a global or a builtin until they are assigned."""
        definition = self.definition
        self._move_to_file(definition)
        first = definition.body[0]
        body = [ast.copy_location(_assign(n, _helper("read", n)), first) for n in shadowed]
        definition.body = [*body, *self._block(definition.body)]
        parameters = [ast.arg(name) for name in self.parameters]
        definition.args = ast.arguments([], parameters, None, [], [], None, [])
        definition.decorator_list, definition.returns = [], None
        module: Any = ast.parse(f"def enclose({BODY}): pass")
        module.body[0].body = [definition]
        code = compile(
            ast.fix_missing_locations(module), self.source.file, "exec", dont_inherit=True
        )
        for _ in range(2):
            code = next(each for each in code.co_consts if isinstance(each, CodeType))
        return code

    def _move_to_file(self, tree: ast.AST) -> None:
        indents = self.source.indents
        nodes: Iterable[Any] = ast.walk(tree)
        for node in nodes:
            if hasattr(node, "lineno"):
                node.col_offset += indents[node.lineno - 1]
                node.end_col_offset += indents[node.end_lineno - 1]
        ast.increment_lineno(tree, self.source.first_line - 1)

    def _block(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        return list(self.generic_visit(ast.Module(list(statements), [])).body)  # type: ignore[attr-defined]

    def visit(self, node: ast.AST) -> Any:
        rewritten = super().visit(node)
        for each in rewritten if isinstance(rewritten, list) else [rewritten]:
            if not hasattr(each, "lineno"):
                ast.copy_location(each, node)
                if isinstance(node, ast.For | ast.While | ast.If):
                    each.end_lineno, each.end_col_offset = each.lineno, each.col_offset
        return rewritten

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node if node.id in self._local else _helper("read", node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        return _helper("attribute", self.visit(node.value), node.attr)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        return _helper("plain", node) if isinstance(node.ctx, ast.Load) else node

    def visit_Tuple(self, node: ast.Tuple | ast.List) -> ast.AST:
        self.generic_visit(node)
        is_index = any(isinstance(each, ast.Slice) for each in node.elts)
        return _helper("plain", node) if isinstance(node.ctx, ast.Load) and not is_index else node

    visit_List = visit_Tuple

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        self.generic_visit(node)
        return _helper("plain", ast.copy_location(ast.ListComp(node.elt, node.generators), node))

    visit_GeneratorExp = visit_ListComp

    def _call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        node.func = _helper("callee", node.func)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        return _helper("plain", self._call(node))

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        # Nothing follows a bare call, so after `breakpoint()` the debugger stops in the kernel.
        is_call = isinstance(node.value, ast.Call)
        node.value = self._call(node.value) if is_call else self.visit(node.value)  # type: ignore[arg-type]
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _helper("logical_not", node.operand) if isinstance(node.op, ast.Not) else node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        symbol = "&" if isinstance(node.op, ast.And) else "|"
        result: ast.expr
        result, *others = map(self.visit, node.values)
        for other in others:
            joined = _helper("join", symbol, _helper("held"), other)
            result = ast.IfExp(_helper("decides", symbol, result), _helper("held"), joined)
        return result

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) == 1:
            return self.generic_visit(node)
        self._local.add(_MIDDLE)
        *middles, last = node.comparators
        lefts = [node.left, *(ast.Name(_MIDDLE, ast.Load()) for _ in middles)]
        rights = [*(_Kept(ast.Name(_MIDDLE, ast.Store()), each) for each in middles), last]
        triples = zip(lefts, node.ops, rights, strict=True)
        return self.visit_BoolOp(
            ast.BoolOp(ast.And(), [ast.Compare(a, [op], [b]) for a, op, b in triples])
        )

    def visit__Kept(self, node: _Kept) -> ast.expr:
        return ast.NamedExpr(node.target, self.visit(node.value))

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        node.value = _helper("assigned", self.visit(node.value))
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        test = _helper("hold", node.test)
        node.test = ast.copy_location(_helper("test", _helper("held")), node.test)
        return _helper("chosen", self._numbers[node], test, node)

    def _replace_part(self, target: ast.expr, value: ast.expr) -> ast.stmt:
        """`x[i] = value` as `x = replaced(x, [i], value)`. It keeps the indices in a variable."""
        owner, indices = subscripts_of(target)
        if not isinstance(owner, ast.Name):
            return ast.Assign([self.visit(target)], value)
        listed = ast.List([self.visit(index) for index in indices], ast.Load())
        kept = ast.NamedExpr(ast.Name(_INDICES, ast.Store()), listed)
        replaced = _helper("replaced", ast.Name(owner.id, ast.Load()), kept, value)
        return _assign(owner.id, ast.copy_location(replaced, target))

    def _assign_in_turn(self, node: ast.Assign) -> list[ast.stmt]:
        """Unpack into hidden variables, and then assign each to its target from left to right."""
        later: list[ast.stmt] = []

        def hidden(target: ast.expr) -> ast.expr:
            if isinstance(target, ast.Tuple | ast.List):
                return ast.Tuple([hidden(each) for each in target.elts], ast.Store())
            if isinstance(target, ast.Starred):
                return ast.Starred(hidden(target.value), ast.Store())
            self._local.add(name := f"{_PART}{len(later)}")
            value = ast.Name(name, ast.Load())
            if isinstance(target, ast.Subscript):
                later.append(self._replace_part(target, value))
            else:
                later.extend(self.visit_Assign(ast.Assign([target], value)))
            return ast.Name(name, ast.Store())

        return [ast.Assign([hidden(each) for each in node.targets], self.visit(node.value)), *later]

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        if any(isinstance(n, ast.Subscript) for target in node.targets for n in ast.walk(target)):
            return self._assign_in_turn(node)
        names = [n for n in _bound_names(node.targets) if n not in self._declared_constexpr]
        self.generic_visit(node)
        if len(node.targets) == 1 and isinstance(node.targets[0], ast.Name) and names:
            node.value = _helper("assigned", node.value)
            return [node]
        return [node, *(_assign(n, _helper("assigned", ast.Name(n, ast.Load()))) for n in names)]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        names = _bound_names([node.target]) if is_constexpr_annotation(node.annotation) else []
        self._may_be_constant.update(names)
        if node.value is None:
            self._declared_constexpr.update(names)
            return [ast.Pass()]
        plain = ast.Assign([node.target], node.value)
        return [self.generic_visit(plain)] if names else self.visit_Assign(plain)  # type: ignore[list-item]

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        owner, indices = subscripts_of(node.target)
        if indices and isinstance(owner, ast.Name):
            old = _helper("part", ast.Name(owner.id, ast.Load()), ast.Name(_INDICES, ast.Load()))
            new = ast.copy_location(ast.BinOp(old, node.op, self.visit(node.value)), node)
            return self._replace_part(node.target, new)
        if not isinstance(node.target, ast.Name):
            return self.generic_visit(node)
        updated = ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, node.value)
        return self.visit_Assign(ast.Assign([node.target], ast.copy_location(updated, node)))

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        self.generic_visit(node)
        return ast.Expr(_helper("check", node.test, node.msg or ""))

    def visit_withitem(self, node: ast.withitem) -> ast.withitem:
        self.generic_visit(node)
        manager = _helper("manager", node.context_expr)
        node.context_expr = ast.copy_location(manager, node.context_expr)
        return node

    def _merges(self, node: ast.If | ast.For | ast.While, names: Iterable[str]) -> list[ast.stmt]:
        """Statements that make tensors of the constants that a run-time `node` may replace."""
        return [
            ast.If(
                _helper("merges", self._numbers[node], name), [_assign(name, _helper("held"))], []
            )
            for name in names
            if name in self._may_be_constant
        ]

    def _test(self, node: ast.If | ast.While) -> list[ast.stmt]:
        names = _bound_names([*node.body, *node.orelse])
        self.generic_visit(node)
        node.test = ast.copy_location(_helper("test", node.test), node.test)
        return self._merges(node, names)

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        return [node, *self._test(node)]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        return [*self._test(node), node]

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        names = _bound_names(node.body)
        self._may_be_constant.update(_bound_names([node.target]))
        # A run-time exit makes tensors even of what an unrolled loop assigns.
        has_exit = any(isinstance(each, ast.Break | ast.Continue) for each in ast.walk(node))
        after = self._merges(node, _bound_names([node])) if has_exit else []
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return [node, *after]
        index, iterable = node.target.id, node.iter
        entry = [*self._merges(node, names), _assign(index, _helper("first_index", index))]
        node.iter = ast.copy_location(_helper("trips"), iterable)
        enters = ast.copy_location(_helper("enters", iterable), iterable)
        return [ast.If(enters, entry, []), node, *after]


class _Kept(ast.NamedExpr):
    """The middle operand of a chain of comparisons, which stays what it is when it is assigned."""

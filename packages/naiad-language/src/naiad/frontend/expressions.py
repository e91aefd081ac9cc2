"""Evaluates expressions. Python computes the compile-time ones, and tensors emit their own ops."""

from __future__ import annotations

import ast
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from naiad.frontend import limits
from naiad.frontend.dependencies import MISSING, is_own, read
from naiad.frontend.errors import UnsupportedLanguageConstruct
from naiad.frontend.functions import ConstexprFunction
from naiad.frontend.kernel import KernelFunction, shows_through_variable
from naiad.frontend.merging import Unusable, materialize
from naiad.frontend.python_builtins import get_attribute, python_builtin
from naiad.frontend.source import subscripts_of
from naiad.ir import Location
from naiad.ir.errors import CompilationError
from naiad.language import indexing, operators, rules
from naiad.language.constants import Tuple, base_type, constexpr, unwrap
from naiad.language.context import is_builtin
from naiad.language.errors import RuleError
from naiad.language.tensors import Composite, tensor

if TYPE_CHECKING:
    from naiad.frontend.calls import Inliner


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, tensor) or isinstance(exponent, tensor):
        raise RuleError("`**` takes only compile-time numbers", "multiply, or use libdevice.pow")
    if isinstance(base, int) and isinstance(exponent, int):
        _require_modest((abs(base).bit_length() - 1) * exponent)
    return base**exponent


def _shift_left(value: Any, amount: Any) -> Any:
    if isinstance(value, int) and isinstance(amount, int):
        _require_modest(amount)
    return value << amount


def _add(lhs: Any, rhs: Any) -> Any:
    if isinstance(lhs, (tuple, str)) and isinstance(rhs, (tuple, str)):
        _require_short(len(lhs) + len(rhs))
    return lhs + rhs


def _multiply(lhs: Any, rhs: Any) -> Any:
    if isinstance(lhs, int) and isinstance(rhs, int):
        _require_modest(lhs.bit_length() + rhs.bit_length() - 1)
    for items, count in (lhs, rhs), (rhs, lhs):
        if isinstance(items, (tuple, str)) and isinstance(count, int):
            _require_short(len(items) * count)
    return lhs * rhs


def _require_short(items: int) -> None:
    if items > limits.MAX_SEQUENCE_ITEMS:
        raise RuleError(f"this sequence would have more than {limits.MAX_SEQUENCE_ITEMS} items")


def _require_modest(bits: int) -> None:
    if bits > limits.MAX_CONSTANT_BITS:
        raise RuleError(f"this integer would have more than {limits.MAX_CONSTANT_BITS} bits")


def _logical_not(value: Any) -> Any:
    return ~rules.truth(value) if isinstance(value, tensor) else not value


OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: _add, ast.Sub: operator.sub, ast.Mult: _multiply,
    ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
    ast.Pow: _power, ast.MatMult: operator.matmul, ast.LShift: _shift_left,
    ast.RShift: operator.rshift, ast.BitAnd: operator.and_, ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Is: operator.is_, ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items, ast.NotIn: lambda item, items: item not in items,
    ast.UAdd: operator.pos, ast.USub: operator.neg, ast.Invert: operator.invert,
    ast.Not: _logical_not,
}  # fmt: skip

_CONSTANT_KINDS = (
    constexpr, ModuleType, KernelFunction, ConstexprFunction, BuiltinFunctionType, base_type, type,
    Enum, Composite,
)  # fmt: skip
_CONVERSIONS: dict[int, Callable[[Any], Any]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def _is_meant_for_kernels(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_meant_for_kernels, value))
    if isinstance(value, FunctionType) and is_own(value):
        return True
    return value is None or isinstance(value, _CONSTANT_KINDS) or is_builtin(value)


class Expressions:
    """The variables of one call of a kernel function, and the expressions over them.

    `visit_X` handles the syntax node `X`. The builder's location always points at the node whose
    operation is running, so ops and errors both get it from there.
    """

    def __init__(self, inliner: Inliner, kernel: KernelFunction, caller: Location | None) -> None:
        self.inliner, self.builder = inliner, inliner.builder
        self.kernel, self.source, self.caller = kernel, kernel.source, caller
        self.variables: dict[str, Any] = {}
        self.declared_constexpr: set[str] = set()
        self._globals: dict[str, Any] = {}

    def point_at(self, node: ast.stmt | ast.expr) -> Location:
        self.builder.location = found = self.source.locate(node, self.kernel.__name__, self.caller)
        return found

    def refuse(self, node: ast.stmt | ast.expr, what: str, help: str = "") -> NoReturn:
        message = f"{what} cannot be used in a kernel"
        raise UnsupportedLanguageConstruct(self.point_at(node), message, help=help)

    def visit(self, node: ast.stmt | ast.expr) -> Any:
        visitor = getattr(self, "visit_" + type(node).__name__, None)
        if visitor is None:
            self.refuse(node, f"Python's {type(node).__name__} syntax")
        return visitor(node)

    def apply(
        self,
        node: ast.stmt | ast.expr,
        function: Callable[..., Any],
        operands: Sequence[Any],
        spellings: Sequence[ast.expr],
    ) -> Any:
        """Run an operator, and name its operands if it fails."""
        self.point_at(node)
        try:
            return unwrap(function(*operands))
        except Exception as error:
            _name_operands(error, zip(spellings, operands, strict=False))
            raise

    def assign(self, target: ast.expr, value: Any, keep_constant: bool = False) -> None:
        if isinstance(target, ast.Name):
            keeps = keep_constant or target.id in self.declared_constexpr
            self.variables[target.id] = value if keeps else materialize(value)
            return
        if isinstance(target, ast.Subscript):
            self.replace_part(target, lambda tile, indices: value)
            return
        if not isinstance(target, ast.Tuple | ast.List):
            self.refuse(target, "assignment to an attribute", "build a new value")
        self.point_at(target)
        if not isinstance(value, tuple):
            raise RuleError(f"only a tuple can be unpacked, got {rules.describe(value)}")
        targets, items = list(target.elts), list(value)
        for index, each in enumerate(targets):
            if isinstance(each, ast.Starred) and len(items) >= len(targets) - 1:
                end = index + len(items) - len(targets) + 1
                targets[index], items[index:end] = each.value, [Tuple(items[index:end])]
        if len(targets) != len(items):
            raise RuleError(f"cannot unpack {len(items)} values into {len(targets)} variables")
        for each, item in zip(targets, items, strict=True):
            self.assign(each, item, keep_constant)

    def replace_part(self, target: ast.Subscript, make: Callable[[tensor, list[Any]], Any]) -> None:
        """Bind the variable that `target` indexes to a tile with the part that `make` gives."""
        owner, index_nodes = subscripts_of(target)
        tile = self.visit(owner)
        if not isinstance(owner, ast.Name) or not isinstance(tile, tensor):
            self.refuse(target, "assignment to an item of anything but a variable's tile")
        indices = [self._tile_index(node) for node in index_nodes]
        self.point_at(target)
        operands = tile, indices, make(tile, indices)
        self.variables[owner.id] = self.apply(target, indexing.replaced, operands, [owner])

    def _tile_index(self, node: ast.expr) -> Any:
        index = self.visit(node)
        if isinstance(node, ast.List) and any(entry is not None for entry in index):
            self.refuse(node, "a list as an index", "index with a tile of integers")
        return index

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name) -> Any:
        found = self.variables.get(node.id, MISSING)
        if found is MISSING:
            if node.id not in self._globals:
                self._globals[node.id] = self._read_global(node)
            return self._globals[node.id]
        if type(found) is Unusable:
            note = f"`{node.id}` is read at {self.point_at(node)}"
            raise CompilationError(found.location, found.reason, [note], found.help)
        return found

    def _read_global(self, node: ast.Name) -> Any:
        name = node.id
        self.point_at(node)
        found = read(self.kernel.holder_of(name), name)
        if found is MISSING or (name in self.source.names[1] and not shows_through_variable(found)):
            if (found := python_builtin(name)) is MISSING:
                raise RuleError(f"`{name}` is not defined")
            return found
        if _is_meant_for_kernels(found) or self.inliner.options.allow_non_constexpr_globals:
            return unwrap(found)
        if callable(found) or hasattr(found, "fn"):
            raise RuleError(
                f"a kernel cannot call `{name}`, which is a {type(found).__name__}",
                "decorate it with `@jit` or `@constexpr_function`, and nothing else",
            )
        raise RuleError(
            f"Cannot access global variable `{name}`, which is a plain {type(found).__name__}",
            f"pass it as an argument, or define it as `{name} = tl.constexpr(...)`",
        )

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        self.assign(node.target, self.visit(node.value))
        return self.variables[node.target.id]

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.visit(node.value)
        if isinstance(owner, Enum) and node.attr == "value" and isinstance(node.value, ast.Name):
            # This is the `value` of the constexpr that holds the member.
            return owner
        if isinstance(owner, ModuleType) and node.attr in vars(owner):
            return unwrap(vars(owner)[node.attr])
        self.point_at(node)
        return get_attribute(owner, node.attr)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        owner = self.visit(node.value)
        index = (self._tile_index if isinstance(owner, tensor) else self.visit)(node.slice)
        if isinstance(owner, Composite) and hasattr(owner, "__getitem__"):
            self.point_at(node)
            return self.inliner.call(owner.__getitem__, [index], {})
        return self.apply(node, operator.getitem, (owner, index), (node.value, node.slice))

    def visit_Slice(self, node: ast.Slice) -> slice:
        bounds = (node.lower, node.upper, node.step)
        return slice(*(bound and self.visit(bound) for bound in bounds))

    def visit_Tuple(self, node: ast.Tuple | ast.List) -> Tuple:
        return Tuple(self._spread(node.elts))

    visit_List = visit_Tuple

    def visit_Dict(self, node: ast.Dict) -> dict[Any, Any]:
        entries: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            entries |= self.visit(value) if key is None else {self.visit(key): self.visit(value)}
        return entries

    def _spread(self, nodes: Sequence[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            if type(node) is ast.Starred:
                values += self.unrolled(node, self.visit(node.value))
            else:
                values.append(self.visit(node))
        return values

    def unrolled(self, node: ast.expr, iterable: Any) -> list[Any]:
        """The items of something that is iterated at compile time."""
        self.point_at(node)
        room = limits.MAX_UNROLLED_TRIPS // self.inliner.unrolled_trips
        items = list(map(unwrap, itertools.islice(iterable, room + 1)))
        if len(items) > room:
            raise RuleError(
                f"unrolling makes more than {limits.MAX_UNROLLED_TRIPS} copies of this code",
                "loop at run time, with `range`",
            )
        return items

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> Tuple:
        outer, self.variables = self.variables, dict(self.variables)
        values = Tuple(self._comprehend(node.elt, node.generators))
        self.variables = outer
        return values

    visit_GeneratorExp = visit_ListComp

    def _comprehend(self, element: ast.expr, clauses: list[ast.comprehension]) -> Iterator[Any]:
        if not clauses:
            yield self.visit(element)
            return
        clause = clauses[0]
        items = self.unrolled(clause.iter, self.visit(clause.iter))
        with self.inliner.unrolling(len(items)):
            for item in items:
                self.assign(clause.target, item, keep_constant=True)
                if all(self.apply(t, bool, [self.visit(t)], [t]) for t in clause.ifs):
                    yield from self._comprehend(element, clauses[1:])

    def visit_JoinedStr(self, node: ast.JoinedStr) -> str:
        return "".join(map(self.visit, node.values))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> str:
        value = self.visit(node.value)
        shown = _CONVERSIONS[node.conversion](value) if node.conversion in _CONVERSIONS else value
        return format(shown, self.visit(node.format_spec) if node.format_spec else "")

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        return self.apply(
            node, OPERATORS[type(node.op)], [self.visit(node.operand)], [node.operand]
        )

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        # A long sum leans to the left, further than Python's stack reaches.
        chain = [node]
        while type(left := chain[-1].left) is ast.BinOp:
            chain.append(left)
        value = self.visit(left)
        for link in reversed(chain):
            operands = value, self.visit(link.right)
            value = self.apply(link, OPERATORS[type(link.op)], operands, (link.left, link.right))
        return value

    def visit_Compare(self, node: ast.Compare) -> Any:
        def comparisons() -> Iterator[Any]:
            left_node, left = node.left, self.visit(node.left)
            for op, right_node in zip(node.ops, node.comparators, strict=True):
                right = self.visit(right_node)
                yield self.apply(node, OPERATORS[type(op)], (left, right), (left_node, right_node))
                left_node, left = right_node, right

        return self._short_circuit(node, comparisons(), "&")

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        symbol = "&" if isinstance(node.op, ast.And) else "|"
        return self._short_circuit(node, map(self.visit, node.values), symbol)

    def _short_circuit(self, node: ast.expr, values: Iterable[Any], symbol: str) -> Any:
        """A compile-time operand decides the result or drops out. Tensors combine elementwise."""
        combined: tensor | None = None
        last = None
        for last in values:
            if not isinstance(last, tensor):
                if bool(last) == (symbol == "|"):
                    return last
            elif combined is None:
                combined = last
            else:
                self.point_at(node)
                combined = operators.logical(symbol, combined, last)
        return last if combined is None else combined

    def visit_Call(self, node: ast.Call) -> Any:
        return self.call(node, self.visit(node.func))

    def call(self, node: ast.Call, function: Any) -> Any:
        args = self._spread(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.visit(keyword.value)
            kwargs |= value if keyword.arg is None else {keyword.arg: value}
        self.point_at(node)
        try:
            return self.inliner.call(function, args, kwargs)
        except Exception as error:
            if self.builder.location.caller is self.caller:
                plain = itertools.takewhile(lambda each: type(each) is not ast.Starred, node.args)
                named = [(each.value, kwargs[each.arg]) for each in node.keywords if each.arg]
                _name_operands(error, [*zip(plain, args, strict=False), *named])
            raise


def _name_operands(error: Exception, operands: Iterable[tuple[ast.expr, Any]]) -> None:
    if isinstance(error, CompilationError | RecursionError):
        return
    # Spelling out a long expression could overflow Python's stack.
    short = ((node, value) for node, value in operands if len(list(ast.walk(node))) <= 80)
    named = {ast.unparse(node): value for node, value in short if isinstance(value, tensor)}
    facts = [f"{text} is {value}" for text, value in named.items() if len(text) <= 40]
    if facts:
        error.add_note(" and ".join(filter(None, (", ".join(facts[:-1]), facts[-1]))))

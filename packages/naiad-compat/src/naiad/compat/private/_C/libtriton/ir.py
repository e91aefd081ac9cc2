"""Tells PyTorch which arguments a kernel reads and writes.

PyTorch finds that out by walking a module of MLIR, from each load and store back to the function's
arguments. naiad has the answer already, so the module that it offers is a summary: one function
whose ops access its arguments directly.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from naiad.ir import Effect, Function, ops
from naiad.ir.origins import pointer_origins, written_arguments
from naiad.runtime.signatures import argument_types

if TYPE_CHECKING:
    from naiad.compiler import ASTSource


class value:
    def id(self) -> int:
        return id(self)


@dataclass(eq=False)
class block(value):
    """The function's body. It is its own region."""

    arguments: Sequence[value]

    def get_num_arguments(self) -> int:
        return len(self.arguments)

    def get_argument(self, position: int) -> value:
        return self.arguments[position]

    def get_parent(self) -> block:
        return self


@dataclass
class operation:
    name: str
    parent: block | None = None
    operands: Sequence[value] = ()
    regions: Sequence[block] = ()
    attributes: dict[str, str] = field(default_factory=dict)

    def get_name(self) -> str:
        return self.name

    def get_block(self) -> block | None:
        return self.parent

    def get_num_operands(self) -> int:
        return len(self.operands)

    def get_operand(self, position: int) -> value:
        return self.operands[position]

    def get_num_results(self) -> int:
        return 0

    def get_num_regions(self) -> int:
        return len(self.regions)

    def get_region(self, position: int) -> block:
        return self.regions[position]

    def get_str_attr(self, name: str) -> str | None:
        return self.attributes.get(name)


@dataclass
class module:
    #: Each op comes after those inside it.
    operations: list[operation]

    def verify(self) -> bool:
        """The frontend's builder has checked every op."""
        return True

    def walk(self, visit: Callable[[operation], object]) -> None:
        for op in self.operations:
            visit(op)


def _accesses(function: Function) -> Iterator[tuple[str, int]]:
    """For each load and store, the position of each argument that it may touch."""
    arguments, origins = function.body.arguments, pointer_origins(function)
    pointers = [k for k, argument in enumerate(arguments) if argument.element.is_pointer]
    written = sorted(written_arguments(function))
    for op in function.body.walk():
        if isinstance(op, ops.Access):
            known, writes = origins[op.pointer], Effect.WRITE in op.effects
        elif isinstance(op, ops.Foreign) and not op.pure:
            known, writes = None, True
        else:
            continue
        if type(op) is not ops.Store:
            yield from (("tt.load", k) for k in pointers if known is None or arguments[k] in known)
        if writes:
            yield from (("tt.store", k) for k in written if known is None or arguments[k] in known)


def _note_writes(source: ASTSource, written: set[int]) -> None:
    """Tell `Autotuner.restore_idx`. PyTorch can restore only what is a tensor in every call."""
    restorable: dict[int, bool] = source.fn.restorable
    for position, spelling in enumerate(source.signature.values()):
        if not (type(spelling) is str and spelling.startswith("*")):
            restorable[position] = False
        elif position in written:
            restorable.setdefault(position, True)


class context:
    def module_of(self, source: ASTSource, function: Function) -> module:
        # PyTorch counts one argument for a parameter, and a descriptor's sizes and strides too.
        arguments: list[value] = []
        standing_for = {}
        for position, spelling in enumerate(source.signature.values()):
            if spelling != "constexpr":
                count = max(len(argument_types(spelling)) - 1, 1) if type(spelling) is str else 1
                arguments += [value() for _ in range(count)]
                standing_for[position] = arguments[-count]
        body, paths = block(arguments), [path for path, _ in source.arguments()]
        accesses = [
            operation(name, body, [standing_for[paths[k][0]]]) for name, k in _accesses(function)
        ]
        _note_writes(source, {paths[k][0] for k in written_arguments(function)})
        whole = operation("tt.func", regions=[body], attributes={"sym_name": source.fn.__name__})
        return module([*accesses, operation("tt.return", body), whole])


def load_dialects(context: context) -> None:
    """Ops are declared by importing them, so there is nothing to load."""

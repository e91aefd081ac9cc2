"""Checks that a function keeps the rules of the IR."""

from __future__ import annotations

import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

from naiad.ir.core import OPS, Function, IRError, Op, Region, Role, Value


def _acceptor(annotation: Any) -> Callable[[Any], bool]:
    """A test of whether a value has the annotated type."""
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return lambda value: value in members
    if origin in (typing.Union, types.UnionType):
        choices = [_acceptor(member) for member in members]
        return lambda value: any(accepts(value) for accepts in choices)
    if origin is tuple and members[-1] is Ellipsis:
        accepts = _acceptor(members[0])
        return lambda value: type(value) is tuple and all(map(accepts, value))
    if annotation is int:
        return lambda value: type(value) is int
    return lambda value: isinstance(value, origin or annotation)


@cache
def _field_acceptors(mnemonic: str) -> dict[str, Callable[[Any], bool]]:
    op_class = OPS[mnemonic]
    annotations = typing.get_type_hints(op_class)
    return {name: _acceptor(annotations[name]) for name in op_class.roles}


def check_fields(op: Op) -> None:
    """Raise `IRError` unless each field of `op` holds what its annotation says."""
    for name, accepts in _field_acceptors(op.mnemonic).items():
        held = getattr(op, name)
        if not accepts(held):
            wanted = op.roles[name].value
            instead = "" if op.roles[name] is Role.ATTRIBUTE else f", which is no `{wanted}`"
            raise IRError(f"the `{name}` of {op.mnemonic} cannot be {held!r}{instead}")


class _Verifier:
    def __init__(self) -> None:
        self.defined: set[Value] = set()
        self.visible: set[Value] = set()

    def define(self, value: Value, producer: Op | None) -> None:
        if value in self.defined:
            raise IRError(f"{value} is defined twice")
        if value.producer is not producer:
            raise IRError(f"{value} names the wrong producer")
        if not all(size > 0 for size in value.shape):
            raise IRError(f"{value} has an axis without elements")
        self.defined.add(value)
        self.visible.add(value)

    def use(self, value: Value, user: str) -> None:
        if value not in self.visible:
            raise IRError(f"{user} uses {value}, which is not defined there")

    def op(self, op: Op) -> None:
        check_fields(op)
        for operand in op.operands:
            self.use(operand, op.mnemonic)
        for region in op.regions:
            self.region(region)
        inferred, stated = op.result_types(), tuple(result.type for result in op.results)
        if inferred != stated:
            wanted, found = (", ".join(map(str, types)) for types in (inferred, stated))
            raise IRError(f"{op.mnemonic} gives ({wanted}), but its results are ({found})")
        for result in op.results:
            self.define(result, op)

    def region(self, region: Region) -> None:
        for argument in region.arguments:
            self.define(argument, None)
        for position, op in enumerate(region.ops):
            try:
                self.op(op)
            except IRError as error:
                error.add_note(f"in {op.mnemonic}, op {position} of its region, from {op.location}")
                raise
        if type(region.yields) is not tuple:
            raise IRError("a region's yields must be a tuple")
        for value in region.yields:
            self.use(value, "a yield")
        self.visible.difference_update(region.arguments, *(op.results for op in region.ops))


def check_signature(function: Function) -> None:
    """Raise `IRError` unless `function` takes scalars, gives nothing and has sensible facts."""
    arguments = function.body.arguments
    if any(argument.shape for argument in arguments):
        raise IRError("a function takes only scalars")
    if function.body.yields:
        raise IRError("a function yields nothing")
    for argument, facts in function.facts.items():
        if argument not in arguments:
            raise IRError(f"{argument} has facts but is no argument")
        if facts.divisibility < 1 or facts.divisibility.bit_count() != 1:
            raise IRError(f"the divisibility of {argument} is no power of two")


def verify(function: Function) -> None:
    """Raise `IRError` at the first rule that `function` breaks."""
    check_signature(function)
    _Verifier().region(function.body)

"""Merges a product into the sum that is its only use. Both merges may change the rounding.

The two ops must be in one region, so that no work moves into a loop or a branch. One walk counts
uses, and a second replaces each sum and drops its product.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from naiad.ir import ops
from naiad.ir.builder import Builder
from naiad.ir.core import Function, Op, Region, Value
from naiad.ir.passes.constants import constant_of
from naiad.ir.passes.rules import SimplifyingBuilder
from naiad.ir.queries import count_uses
from naiad.ir.rewriting import take_over

#: Gives the one op that computes a sum from its product and its other term.
Merge = Callable[[ops.Binary, Any, Value, Builder], Op]


def _fuse(
    function: Function, kinds: tuple[str, ...], is_product: Callable[[Op], bool], merge: Merge
) -> None:
    uses = count_uses(function.body)

    def visit(region: Region) -> None:
        products: set[Op] = set()
        merged: set[Op] = set()
        pending, region.ops = region.ops, []
        for op in pending:
            for nested in op.regions:
                visit(nested)
            if is_product(op) and uses[op.results[0]] == 1:
                products.add(op)
            elif type(op) is ops.Binary and op.kind in kinds:
                term, other = (op.rhs, op.lhs) if op.rhs.producer in products else (op.lhs, op.rhs)
                if (product := term.producer) and product in products:
                    merged.add(product)
                    fused = merge(op, product, other, SimplifyingBuilder(region, op.location))
                    op = take_over(fused, op)
            region.ops.append(op)
        if merged:
            region.ops = [op for op in region.ops if op not in merged]

    visit(function.body)


def _is_float_product(op: Op) -> bool:
    return type(op) is ops.Binary and op.kind == "mul" and op.lhs.type.element.is_float


def _as_fma(total: ops.Binary, product: ops.Binary, other: Value, b: Builder) -> Op:
    if total.kind == "add":
        return ops.Fma(product.lhs, product.rhs, other)
    if other is total.rhs:
        return ops.Fma(product.lhs, product.rhs, b.emit(ops.Unary("neg", other)))
    return ops.Fma(product.lhs, b.emit(ops.Unary("neg", product.rhs)), other)


def fuse_multiply_add(function: Function) -> None:
    """Make `fma` of a float product and a sum. Backends never do so on their own."""
    _fuse(function, ("add", "sub"), _is_float_product, _as_fma)


def starts_from_zero(op: Op) -> bool:
    # With imprecise terms, a separate sum is how a kernel asks for full precision.
    return type(op) is ops.Dot and constant_of(op.acc) == 0 and not op.max_imprecise_terms


def accumulate_into_dots(function: Function) -> None:
    """Turn `x + dot(a, b, zeros)` into `dot(a, b, x)`."""

    def merge(total: ops.Binary, dot: ops.Dot, other: Value, b: Builder) -> Op:
        return dataclasses.replace(dot, acc=other)

    _fuse(function, ("add",), starts_from_zero, merge)

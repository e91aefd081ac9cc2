"""Turns tiles that control flow only advances uniformly into a fixed tile plus a scalar.

`pointers += step` in a loop hides the tile's structure behind a carried value. After this pass the
loop carries one integer, and the tile is `initial + offset` wherever it is used. The same holds for
integer tiles, for the results of an `if`, and for chains of advances in unrolled code. Pointer
offsets are summed in 64 bits and integers in their own type, so no result changes.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from naiad.ir import ops
from naiad.ir.addresses.views import uniform_scalar
from naiad.ir.builder import Builder
from naiad.ir.core import Function, Op, Region, Value
from naiad.ir.rewriting import rewrite, substitute
from naiad.ir.types import Number, Type, i64


class _Advanced(NamedTuple):
    """`root` plus each of the scalars `added`, less each of `removed`."""

    root: Value
    added: tuple[Value, ...] = ()
    removed: tuple[Value, ...] = ()


def carry_offsets(function: Function) -> None:
    """Leaves dead ops behind."""
    rewrite(function.body, _rule)


def _rule(op: Op, b: Builder) -> Value | list[Value] | None:
    if type(op) is ops.For or type(op) is ops.While:
        return _rewrite_loop(op, b)
    if type(op) is ops.If:
        return _rewrite_branch(op, b)
    if (type(op) is ops.AddPointer or type(op) is ops.Binary) and op.result.shape:
        chain = _trace(op.result)
        if len(chain.added) + len(chain.removed) > 1:
            return _advance(b, chain.root, _total(b, chain))
    return None


def _trace(tile: Value) -> _Advanced:
    added: list[Value] = []
    removed: list[Value] = []
    while tile.shape and not tile.element.is_float:
        match tile.producer:
            case ops.AddPointer(pointer=rest, offset=step) | ops.Binary("add", rest, step) if (
                scalar := uniform_scalar(step)
            ):
                added.append(scalar)
            case ops.Binary("add", step, rest) if scalar := uniform_scalar(step):
                added.append(scalar)
            case ops.Binary("sub", rest, step) if scalar := uniform_scalar(step):
                removed.append(scalar)
            case _:
                break
        tile = rest
    return _Advanced(tile, tuple(added), tuple(removed))


def _offset_element(tile: Value) -> Number:
    return tile.element if isinstance(tile.element, Number) else i64


def _total(b: Builder, chain: _Advanced, start: Value | None = None) -> Value:
    element = _offset_element(chain.root)
    terms = [*([start] if start else []), *(b.cast(step, element) for step in chain.added)]
    total = terms[0] if terms else b.constant(0, element)
    for term in terms[1:]:
        total = b.binary("add", total, term)
    for term in chain.removed:
        total = b.binary("sub", total, term)
    return total


def _advance(b: Builder, tile: Value, offset: Value) -> Value:
    step = b.broadcast(offset, tile.shape)
    return (
        b.emit(ops.AddPointer(tile, step))
        if tile.element.is_pointer
        else b.binary("add", tile, step)
    )


def _can_advance(value: Value) -> bool:
    return bool(value.shape) and not value.element.is_float


def _reissue(op: Op, b: Builder, roots: dict[int, Value]) -> list[Value]:
    """Append `op`, whose results at the positions of `roots` have become offsets from them."""
    results = enumerate(b.append(op))
    return [_advance(b, roots[k], result) if k in roots else result for k, result in results]


def _set_yield(region: Region, position: int, value: Value) -> None:
    region.yields = (*region.yields[:position], value, *region.yields[position + 1 :])


def _rewrite_branch(op: ops.If, b: Builder) -> list[Value] | None:
    roots = {}
    for position, result in enumerate(op.results):
        chains = [_trace(region.yields[position]) for region in op.regions]
        if _can_advance(result) and chains[0].root is chains[1].root:
            roots[position] = chains[0].root
            for region, chain in zip(op.regions, chains, strict=True):
                _set_yield(region, position, _total(Builder(region, op.location), chain))
    return _reissue(replace(op), b, roots) if roots else None


def _rewrite_loop(op: ops.For | ops.While, b: Builder) -> list[Value] | None:
    chains = {
        position: chain
        for position, carried in enumerate(op.carried)
        if _can_advance(carried) and (chain := _trace(op.body.yields[position])).root is carried
    }
    if not chains:
        return None
    roots = {position: op.inits[position] for position in chains}
    for region in op.regions:
        first = len(region.arguments) - len(op.inits)
        prologue, replaced = Builder(Region(), op.location), {}
        for position, root in roots.items():
            tile = region.arguments[first + position]
            offset = Value(Type(_offset_element(tile)), name=tile.name)
            region.arguments[first + position] = offset
            replaced[tile] = _advance(prologue, root, offset)
            if region is op.body:
                following = _total(Builder(region, op.location), chains[position], offset)
                _set_yield(region, position, following)
        substitute(region, replaced)
        region.ops[:0] = prologue.region.ops
    inits = tuple(
        b.constant(0, _offset_element(init)) if position in roots else init
        for position, init in enumerate(op.inits)
    )
    return _reissue(replace(op, inits=inits), b, roots)

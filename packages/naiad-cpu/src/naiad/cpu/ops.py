"""The ops that only the CPU backend has."""

from __future__ import annotations

from naiad.ir import Op, Type, Value, op


@op("cpu.pack")
class Pack(Op):
    """Lay out a dot's right operand in the order that the micro-kernel reads it.

    The columns are cut into panels of `width`. A panel holds its rows one after the other, with
    every `group` rows interleaved. A spare row after each panel keeps them from competing for the
    same cache sets. It is undefined, like the unused end of the last panel, except that zeros
    complete the last register of `lanes` columns.
    """

    source: Value
    width: int
    group: int
    lanes: int

    def infer(self) -> Type:
        *batch, rows, columns = self.source.shape
        self.require(rows % self.group == 0, "whole groups of rows")
        panels = -(-columns // self.width)
        shape = (*batch, panels, rows // self.group + 1, self.width * self.group)
        return self.source.type.with_shape(shape)


@op("cpu.dot")
class PackedDot(Op):
    """Compute `acc + a @ b`, where `panels` is `b` after `cpu.pack`. Bytes of `a` are unsigned."""

    a: Value
    panels: Value
    acc: Value

    def infer(self) -> Type:
        self.require(self.a.element == self.panels.element, "operands of one type")
        return self.acc.type


@op("cpu.sort")
class SortKeys(Op):
    """Put the `least` lowest `u64` keys of each row at its start, in order."""

    source: Value
    least: int

    def infer(self) -> Type:
        return self.source.type

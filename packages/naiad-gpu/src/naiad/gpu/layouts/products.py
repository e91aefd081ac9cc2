"""Layouts for matrix products.

The layout of the result decides those of the operands: a thread needs the rows of `a` and the
columns of `b` that meet in its part of the result. A product without a matrix instruction is the
case in which each thread works alone, and so needs all of the inner axis.
"""

from __future__ import annotations

from naiad.gpu.isa import Fragment, MatrixInstruction
from naiad.gpu.layouts.linear import apply, bits, log2, union
from naiad.gpu.layouts.registers import Layout, Threads, axis_bits
from naiad.ir import ops

#: How much of the inner axis a thread that works alone reads at a time.
_SCALAR_DEPTH = 4


class Product:
    """A dot, the instruction that computes it, and the indices of its three tiles."""

    def __init__(self, dot: ops.Dot, instruction: MatrixInstruction | None) -> None:
        self.instruction = instruction
        *_, self.m, self.k = dot.a.shape
        self.n = dot.b.shape[-1]
        self.size = dot.acc.type.size
        batches = bits(self.size // (self.m * self.n) - 1)
        rows, columns = bits(self.m - 1), bits(self.n - 1)
        #: From the index of the result to that of each operand, at the start of the inner axis.
        self.to_a = [0] * len(columns) + [bit * self.k for bit in rows]
        self.to_a += [bit * self.m * self.k for bit in batches]
        self.to_b = columns + [0] * len(rows) + [bit * self.k * self.n for bit in batches]
        #: The bits of the inner axis, in the order in which the instruction takes them.
        self.depths = bits(self.k - 1)
        self._shape = dot.acc.shape

    # A tile with fewer rows or columns than the instruction is repeated to fill it.

    def in_a(self, places: tuple[tuple[int, int], ...]) -> tuple[int, ...]:
        return tuple(row % self.m * self.k + apply(self.depths, k) for row, k in places)

    def in_b(self, places: tuple[tuple[int, int], ...]) -> tuple[int, ...]:
        return tuple(apply(self.depths, k) * self.n + column % self.n for k, column in places)

    def in_result(self, places: tuple[tuple[int, int], ...]) -> tuple[int, ...]:
        return tuple(row % self.m * self.n + column % self.n for row, column in places)

    @property
    def step(self) -> list[int]:
        """The bits of the inner axis that one step covers."""
        return self.depths[: log2(self.instruction.k if self.instruction else _SCALAR_DEPTH)]

    @property
    def own(self) -> tuple[int, ...]:
        """The bits of the result's index that count the registers of one instruction."""
        return self.in_result(self.instruction.result.registers) if self.instruction else ()

    def accepts(self, layout: Layout) -> bool:
        """Whether the result can be computed in `layout`."""
        if not self.instruction:
            return True
        lanes = self.in_result(self.instruction.result.lanes)
        return layout.lanes == lanes and not union(self.own) & union(layout.warps)

    def preferred(self, threads: Threads, whole_rows: bool) -> Layout:
        """The layout that reads the operands least, or with `whole_rows` keeps each in one warp."""
        rank = len(self._shape)
        rows, columns = axis_bits(self._shape, rank - 2), axis_bits(self._shape, rank - 1)
        batches = [bit for bit in bits(self.size - 1) if bit >= self.m * self.n]
        if self.instruction:
            lanes = self.in_result(self.instruction.result.lanes)
            least_rows, least_columns = log2(self.instruction.m), log2(self.instruction.n)
        else:
            # Up to four columns and four rows to a thread, so that it reads vectors.
            spare = max(log2(self.size) - threads.lane_bits - threads.warp_bits, 0)
            wide, high = min((spare + 1) // 2, 2), min(spare // 2, 2)
            order = columns[wide : wide + 3] + rows[high:] + columns[wide + 3 :] + batches
            order += rows[:high][::-1] + columns[:wide][::-1]
            lanes = threads.spread(order).lanes
            least_rows = least_columns = 0
        rows = [bit for bit in rows[least_rows:] if bit not in lanes]
        columns = [bit for bit in columns[least_columns:] if bit not in lanes]
        batches = [bit for bit in batches if bit not in lanes]
        height, width, warps = self.m, self.n, []
        for _ in range(threads.warp_bits):
            if batches:
                warps.append(batches.pop())
            elif rows and (whole_rows or height >= width or not columns):
                warps.append(rows.pop())
                height //= 2
            else:
                warps.append(columns.pop() if columns else 0)
                width //= 2
        return Layout(lanes, tuple(sorted(warps, key=lambda bit: bit or self.size)))

    def follow(self, a: Layout) -> None:
        """Take the inner axis in the order that suits `a`, if any does. A sum has no order."""
        if not self.instruction:
            return
        pairs = zip(self.instruction.a.lanes, a.lanes, strict=True)
        fixed = {log2(k): base for (_, k), base in pairs if k}
        if all(base in self.depths for base in fixed.values()):
            rest = (bit for bit in bits(self.k - 1) if bit not in fixed.values())
            self.depths = [fixed.get(position) or next(rest) for position in range(log2(self.k))]

    def operand_layouts(self, result: Layout) -> tuple[Layout, Layout]:
        a, b = result.mapped(self.to_a), result.mapped(self.to_b)
        if not self.instruction:
            return a, b
        return (
            Layout(self.in_a(self.instruction.a.lanes), a.warps),
            Layout(self.in_b(self.instruction.b.lanes), b.warps),
        )

    def fragments(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The bits of each operand's index that count the registers of one step, in order."""
        if self.instruction:
            a, b = self.instruction.a, self.instruction.b
        else:
            a = Fragment(tuple((0, bit) for bit in self.step), ())
            b = Fragment(tuple((bit, 0) for bit in self.step), ())
        return self.in_a(a.registers), self.in_b(b.registers)

    def step_registers(self, result: Layout) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The bits of each operand's index that count all registers that one step reads."""
        outer = bits(result.registers(self.size) & ~union(self.own))
        a, b = (
            tuple(filter(None, dict.fromkeys([*own, *(apply(to, bit) for bit in outer)])))
            for own, to in zip(self.fragments(), (self.to_a, self.to_b), strict=True)
        )
        return a, b

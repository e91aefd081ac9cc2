"""What a vendor may also supply: units that work on shared memory while the threads go on.

Both kinds of unit take tiles in *panels*, which `naiad.gpu.layouts.panels` describes. They see
shared memory by a path of their own, so `Isa.fence_engines` must come between a thread's accesses and
theirs. A *signal* is 8 bytes of shared memory that count arrivals, and change phase when all have
come.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from naiad.gpu import async_ops
from naiad.gpu.emitter import WordEmitter
from naiad.ir import Element, ops
from naiad.llvm.emitter import Reg

Regs = Sequence[Reg]


class Panels(NamedTuple):
    """An operand of a product in shared memory."""

    #: It lies in this `slot` of a ring, whose slots have `pitch` bytes.
    start: Reg
    slot: Reg
    pitch: int
    #: The bytes of one row of a panel, and of a whole panel.
    width: int
    size: int
    #: Whether rows run across the inner axis instead of along it.
    transposed: bool


class Step(NamedTuple):
    """The operands of one instruction: elements in registers, or a byte offset in their panels."""

    a: Regs | int
    b: int


class Sum(NamedTuple):
    """The registers of one instruction's result, or None to start from zero, and its terms."""

    start: Regs | None
    steps: list[Step]


class GroupProducts(ABC):
    """Products by a group of warps, each with the rows that its `MatrixInstruction` would have."""

    name: str
    warps: int
    least_columns: int
    most_columns: int

    @abstractmethod
    def takes(self, dot: ops.Dot) -> bool:
        """Whether there is an instruction for these element types."""

    @abstractmethod
    def transposes(self, element: Element) -> bool:
        """Whether an operand's rows may run across the inner axis."""

    @abstractmethod
    def is_imprecise(self, element: Element) -> bool:
        """Whether sums of these products keep fewer bits than their type has."""

    @abstractmethod
    def start(
        self,
        e: WordEmitter,
        op: async_ops.GroupDot,
        columns: int,
        operands: tuple[Panels | None, Panels],
        sums: Sequence[Sum],
        enabled: Reg | None,
    ) -> list[Regs]:
        """Start one batch of products. A batch that is not enabled is empty, but counts."""

    @abstractmethod
    def hold_back(self, e: WordEmitter, warp: Reg, values: Regs = ()) -> Regs:
        """Keep what follows below the arithmetic so far, and give `values` back computed."""

    @abstractmethod
    def wait(self, e: WordEmitter, pending: int, results: Regs, held: Regs) -> Regs:
        """Give `results` once only `pending` batches are left. `held` keep their values till then."""


class TensorMap(NamedTuple):
    """An array and the box in which it is copied. Axes are innermost first, strides in bytes."""

    op: async_ops.Map
    base: Reg
    sizes: Regs
    strides: Regs
    pads_with_nan: Reg


class BulkCopies(ABC):
    """Copies of a box of an array, which one thread starts."""

    #: Of addresses, of strides and of a box's start along a row, in bytes.
    alignment: int
    #: Of a box in shared memory.
    shared_alignment: int
    most_axes: int
    #: Along one axis: the most elements in a box, and the greatest stride.
    largest_box: int
    largest_stride: int
    #: The size of a map in memory.
    map_bytes: int
    #: Whether one map may span all that is reached from an argument, in steps of `alignment`.
    spans_arguments: bool
    #: Whether block pointers and tiles of pointers may use these copies, as descriptors do.
    takes_pointers: bool

    @abstractmethod
    def reduces(self, kind: ops.AtomicKind, element: Element) -> bool: ...

    @abstractmethod
    def elect(self, e: WordEmitter) -> Reg:
        """True in one lane of the warp, and always the same."""

    @abstractmethod
    def join_warp(self, e: WordEmitter) -> None:
        """A barrier for the lanes of one warp."""

    @abstractmethod
    def declare_map(self, name: str) -> Reg:
        """A kernel's parameter that holds a map."""

    @abstractmethod
    def map_parameter(self, e: WordEmitter, kernel: str, position: int) -> Reg:
        """The address of the map that the launch passes as a kernel's parameter."""

    @abstractmethod
    def prefetch(self, e: WordEmitter, address: Reg, enabled: Reg) -> None: ...

    @abstractmethod
    def write_map(self, e: WordEmitter, to: Reg, staging: Reg, described: TensorMap) -> None:
        """Build a map in shared memory and publish it at `to`. A whole warp runs this."""

    @abstractmethod
    def load(self, e: WordEmitter, to: Reg, address: Reg, corner: Regs, signal: Reg) -> None:
        """Copy the box at `corner` of the map at `address`, and count its bytes at `signal`."""

    @abstractmethod
    def store(self, e: WordEmitter, address: Reg, corner: Regs, source: Reg, kind: str) -> None:
        """`kind` is the atomic update that combines the box with memory, if any."""

    @abstractmethod
    def commit(self, e: WordEmitter) -> None: ...

    @abstractmethod
    def drain(self, e: WordEmitter, visible: bool) -> None:
        """Wait until this thread's stores have read their source, or are even `visible`."""

    @abstractmethod
    def start_signals(self, e: WordEmitter, signals: Sequence[tuple[Reg, int]], by: Reg) -> None:
        """Set the arrivals that each signal expects, in the threads where `by` holds."""

    @abstractmethod
    def arrive(
        self, e: WordEmitter, signal: Reg, enabled: Reg | None, expected_bytes: int = 0
    ) -> None: ...

    @abstractmethod
    def await_phase(self, e: WordEmitter, signal: Reg, parity: Reg) -> None:
        """Wait for the end of the phase with this parity. The one before the first has ended."""


class Roles(ABC):
    """Programs in which extra warps only start copies."""

    producer_warps: int

    @abstractmethod
    def fit(self, consumer_warps: int) -> bool: ...

    @abstractmethod
    def tolerates(self, op: ops.InlineAsm) -> bool:
        """Whether the user's assembly works when only the consumers run it."""

    @abstractmethod
    def enter(self, e: WordEmitter, consumer_warps: int, largest: int, produces: bool) -> None:
        """Begin a role. The producers hand most of their registers to the consumers.

        `largest` is the most registers that one dot's result takes in a thread.
        """

    @abstractmethod
    def barrier(self, e: WordEmitter, threads: int) -> None:
        """A barrier for the consumers alone."""

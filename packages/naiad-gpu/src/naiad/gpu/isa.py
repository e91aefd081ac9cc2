"""What a vendor supplies: its limits and its instructions.

Global addresses are `i64`, shared addresses are `i32`, and data moves in the words of
`WordEmitter.to_words`. An `enabled` of None means that every thread takes part.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from naiad.gpu import ops as gpu
from naiad.gpu.emitter import WordEmitter
from naiad.gpu.engines import BulkCopies, GroupProducts, Roles
from naiad.ir import Element, Location, Op, ops
from naiad.llvm.emitter import Reg, const
from naiad.llvm.features import Features

#: The most that one thread moves with one instruction.
VECTOR_BYTES = 16
#: The offsets in a `Window` are below this.
WINDOW_BYTES = (1 << 32) - (1 << 15)

Regs = Sequence[Reg]


class Fragment(NamedTuple):
    """The (row, column) that each bit of a register's number, and of a lane's, adds."""

    registers: tuple[tuple[int, int], ...]
    lanes: tuple[tuple[int, int], ...]


class MatrixInstruction(NamedTuple):
    """One warp's product of an m x k and a k x n matrix."""

    name: str
    m: int
    n: int
    k: int
    a: Fragment
    b: Fragment
    result: Fragment


class MatrixMove(NamedTuple):
    """An instruction that moves up to `most` matrices, with rows of 16 bytes, at a word a lane.

    The lane bits `along` select within a row, and `across` select the row. The elements of one word
    are neighbours in a row, or if it `transposes` in a column. Lanes give the rows' addresses in
    order.
    """

    element_bytes: tuple[int, ...]
    along: tuple[int, ...]
    across: tuple[int, ...]
    transposes: bool
    most: int


class ColumnLoad(NamedTuple):
    """An instruction with which each lane names a short row of `size` bytes, and gets a column.

    In each `group` of lanes, the low bits of a reader's number select within the row. Its other
    bits, and then those of the element that it gets, give the number of the lane that named it.
    """

    element_bytes: int
    size: int
    group: int


class Window(NamedTuple):
    """A base address that all threads share. Unless `live` holds, no thread is enabled."""

    start: Reg
    live: Reg | None


class Address(NamedTuple):
    #: In a window this is an offset, an unsigned `i32`.
    base: Reg
    offset: int = 0
    window: Window | None = None


class Staging(NamedTuple):
    """How a chip that lacks `copy` to any address fills its rings. See `passes.rings.staging`."""

    #: Whether threads transpose what they load. With None they do unless a matrix load can.
    transposes: bool | None
    #: What a lane moves in a direct copy. Zero if there are none.
    direct_bytes: int
    #: Whether a copy is direct even if a dot must then read it element by element.
    always_direct: bool
    #: Whether warps take turns. With None they do if they can be staggered.
    alternates: bool | None


class Native(NamedTuple):
    """Computes `width` elements at once. It gets those of each operand, and gives the result's."""

    width: int
    emit: Callable[[WordEmitter, Sequence[Regs]], Regs]


class Isa(ABC):
    """One architecture."""

    warp_size: int
    features: Features
    #: The registers that one thread may use.
    registers: int
    #: The fewest bytes that a thread can copy to shared memory without waiting for them.
    least_copy_bytes: int
    matrix_loads: tuple[MatrixMove, ...] = ()
    matrix_stores: tuple[MatrixMove, ...] = ()
    column_load: ColumnLoad | None = None
    group_products: GroupProducts | None = None
    bulk_copies: BulkCopies | None = None
    roles: Roles | None = None
    #: Whether LLVM writes the binary, and so its tables of lines.
    has_line_tables: bool = False
    emitter: type[WordEmitter] = WordEmitter
    #: The bytes that all banks of shared memory together serve in one cycle.
    line_bytes: int = 128
    #: A dot's invariant operand that is larger stays out of shared memory, even if it then spills.
    most_resident_bytes: float = math.inf
    #: The operands of a dot without a matrix instruction are taken in parts of at most this.
    most_operand_bytes: int = 64 << 10
    staging: Staging | None = None
    #: Whether some accesses take a `Window`, and whether a small tensor's need no proven range.
    has_windows: bool = False
    trusts_small_tensors: bool = True
    #: A block of more instructions than this is too slow to schedule.
    longest_block: float = math.inf
    #: The type of a pointer to a thread's own memory.
    private_pointer: str = "ptr"

    def registers_among(self, threads: int) -> int:
        """The registers of each thread, in a program of that many."""
        # The registers of a multiprocessor serve 256 threads at their full number.
        return self.registers * 256 // max(threads, 256)

    # The program

    @abstractmethod
    def define(self, e: WordEmitter, name: str, parameters: Regs, threads: int) -> str:
        """The kernel's `define` line, up to its debug information."""

    @abstractmethod
    def thread_id(self, e: WordEmitter) -> Reg: ...

    @abstractmethod
    def grid_query(self, e: WordEmitter, op: ops.GridQuery) -> Reg: ...

    @abstractmethod
    def clock(self, e: WordEmitter) -> Reg: ...

    @abstractmethod
    def opaque_number(self, e: WordEmitter) -> tuple[str, str]:
        """A type, and an instruction for a number that no compiler knows not to be negative."""

    def pin_schedule(self, e: WordEmitter) -> None:
        """Keep the scheduler from moving instructions across this point, where one can."""
        raise NotImplementedError

    @abstractmethod
    def barrier(self, e: WordEmitter) -> None:
        """Wait for the program's threads, and see their accesses to memory."""

    def fence_engines(self, e: WordEmitter, memory: str) -> None:
        """Order this thread's accesses to "shared" or "all" memory with those of the engines."""
        raise NotImplementedError

    @abstractmethod
    def keep_rolled(self, e: WordEmitter) -> None:
        """Ask that the loop whose body starts here is not unrolled."""

    @abstractmethod
    def print(self, e: WordEmitter, template: str, arguments: Regs) -> None:
        """As C's `printf`. The arguments are `i32`, `i64` or `double`."""

    @abstractmethod
    def fail(self, e: WordEmitter, message: str, location: Location) -> None:
        """Report a failed assertion and stop the launch."""

    # Arithmetic

    @abstractmethod
    def native(self, op: Op) -> Native | None:
        """The instructions for an elementwise op. It may be None for those of `naiad.llvm`."""

    @abstractmethod
    def inline_assembly(
        self, e: WordEmitter, op: ops.InlineAsm, packs: Sequence[Regs]
    ) -> list[Regs]:
        """Run the user's assembly on `op.pack` elements of each argument."""

    @abstractmethod
    def matrix_instruction(self, dot: ops.Dot) -> MatrixInstruction | None:
        """The instruction for exactly these element types, if the inner axis is long enough."""

    @abstractmethod
    def multiply(
        self, e: WordEmitter, product: MatrixInstruction, a: Regs, b: Regs, acc: Regs
    ) -> Regs:
        """`acc + a @ b`, on the elements of each fragment."""

    # Within a warp

    @abstractmethod
    def shuffle(self, e: WordEmitter, word: Reg, lane: Reg) -> Reg:
        """The `i32` of the lane whose number is in the low bits of `lane`."""

    @abstractmethod
    def shuffle_xor(self, e: WordEmitter, word: Reg, flip: int) -> Reg:
        """The `i32` of the lane whose number differs by the bits of `flip`."""

    def reduce_registers(
        self, e: WordEmitter, kind: ops.BinaryKind, element: Element, values: Regs
    ) -> Reg | None:
        """Combine a thread's own values, if there is a better way than a tree of pairs."""
        return None

    def reduce_warp(
        self, e: WordEmitter, kind: ops.BinaryKind, element: Element, value: Reg
    ) -> Reg | None:
        """Combine the values of all lanes, if one instruction does."""
        return None

    def uniform(self, e: WordEmitter, value: Reg) -> Reg:
        """The first lane's `i32`, which LLVM then knows to be the same in all."""
        return self.shuffle(e, value, const(0, "i32"))

    def prioritize(self, e: WordEmitter, high: bool) -> None:
        """Set the warp's priority, if it has one, and let no instruction move across."""

    # Global memory

    def takes_window(self, op: gpu.Spread) -> bool:
        return False

    @abstractmethod
    def load(
        self,
        e: WordEmitter,
        op: ops.Load | ops.AtomicLoad,
        at: Address,
        enabled: Reg | None,
        other: Regs,
    ) -> Regs:
        """Words like those of `other`, which a thread that is not enabled gets."""

    @abstractmethod
    def store(
        self, e: WordEmitter, op: ops.Store, at: Address, enabled: Reg | None, words: Regs
    ) -> None: ...

    def fence(self, e: WordEmitter, op: ops.Atomic, side: str) -> None:
        """Order a tile's atomics, if they do not themselves: "release" before, "acquire" after."""

    @abstractmethod
    def atomic_width(self, op: ops.AtomicUpdate) -> int:
        """The most elements that `atomic` updates at once, or 0 if it lacks the operation."""

    @abstractmethod
    def atomic(
        self,
        e: WordEmitter,
        op: ops.AtomicUpdate,
        at: Address,
        enabled: Reg | None,
        words: Regs,
        returns: bool,
    ) -> Regs:
        """The old words, or zeros where not enabled. Without `returns` it may give none."""

    @abstractmethod
    def compare_swap(
        self, e: WordEmitter, op: ops.Atomic, at: Address, enabled: Reg | None, old: Reg, new: Reg
    ) -> Reg:
        """On a word of 16, 32 or 64 bits."""

    # Shared memory

    @abstractmethod
    def load_shared(
        self, e: WordEmitter, at: Address, types: Sequence[str], move: MatrixMove | None = None
    ) -> Regs: ...

    def load_column(self, e: WordEmitter, at: Address) -> Regs:
        """The words that `column_load` gives."""
        raise NotImplementedError

    @abstractmethod
    def store_shared(
        self,
        e: WordEmitter,
        at: Address,
        enabled: Reg | None,
        words: Regs,
        move: MatrixMove | None = None,
    ) -> None: ...

    @abstractmethod
    def add_shared(self, e: WordEmitter, at: Address, enabled: Reg | None, word: Reg) -> None:
        """Add to an `i32` atomically."""

    @abstractmethod
    def copy(
        self,
        e: WordEmitter,
        op: gpu.Copy,
        to: Address,
        source: Address,
        size: int,
        enabled: Reg | None,
        mask: Reg | None,
    ) -> None:
        """Start to copy `size` bytes from global memory, or zeros where `mask` is false."""

    def before_refill(self, e: WordEmitter) -> None:
        """Keep what follows, which first uses a tile that was loaded ahead, from moving up."""

    @abstractmethod
    def commit(self, e: WordEmitter) -> None: ...

    @abstractmethod
    def wait(self, e: WordEmitter, pending: int) -> None:
        """Wait for this thread's groups of copies, but for the last `pending`."""

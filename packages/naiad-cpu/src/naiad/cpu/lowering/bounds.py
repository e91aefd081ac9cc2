"""Checks addresses against the storage of the argument that they came from."""

from naiad.cpu import abi
from naiad.cpu.lowering.buffers import Index
from naiad.cpu.lowering.context import ARGUMENTS, Context
from naiad.cpu.lowering.formulas import Reader
from naiad.ir import Op
from naiad.llvm.emitter import const
from naiad.llvm.expressions import Expr


def origin_at(reader: Reader, access: Op, index: Index) -> Expr:
    """The position of the argument, which is negative if there are no bounds."""
    origin, e = reader.cx.plan.origins[access], reader.cx.e
    reg = const(origin) if isinstance(origin, int) else reader.read(origin, index)
    return Expr(e, reg).resize(64, signed=True)


def is_inside(cx: Context, origin: Expr, lowest: Expr, size: Expr) -> Expr:
    """Whether `size` bytes from `lowest` may be touched."""
    unchecked = origin < 0
    if unchecked.reg.known:
        return unchecked
    first_word = origin.at_least(0) * abi.ARGUMENT_WORDS
    begin, end = (Expr(cx.e, cx.word(ARGUMENTS, (first_word + k).reg)) for k in (1, 2))
    starts = (end - begin).intrinsic("usub.sat", size - 1)
    return (lowest - begin).compare("ult", starts) | unchecked


def are_apart(cx: Context, first: int, second: int) -> Expr:
    """Whether the storages of two arguments share no byte."""
    (begin, end), (other_begin, other_end) = (
        [Expr(cx.e, cx.word(ARGUMENTS, position * abi.ARGUMENT_WORDS + k)) for k in (1, 2)]
        for position in (first, second)
    )
    return end.compare("ule", other_begin) | other_end.compare("ule", begin)

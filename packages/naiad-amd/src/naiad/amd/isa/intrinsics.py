"""Calls to `llvm.amdgcn` intrinsics, and pointers."""

from __future__ import annotations

from naiad.gpu.emitter import WordEmitter
from naiad.llvm.emitter import Reg, const, type_text

GLOBAL, LOCAL, CONSTANT = (f"ptr addrspace({space})" for space in (1, 3, 4))
FALSE, TRUE = const(0, "i1"), const(1, "i1")


def _arguments(given: tuple[Reg | int, ...]) -> list[Reg]:
    return [each if isinstance(each, Reg) else const(each, "i32") for each in given]


def compute(e: WordEmitter, name: str, scalar: str, *arguments: Reg | int, lanes: int = 1) -> Reg:
    """A pure intrinsic. Python's integers are `i32`."""
    return e.call(f"llvm.amdgcn.{name}", scalar, lanes, *_arguments(arguments))


def fetch(
    e: WordEmitter, name: str, scalar: str, *arguments: Reg | int, lanes: int = 1, marks: str = ""
) -> Reg:
    """One that stays where it is, as it reads memory or other lanes. `marks` is metadata."""
    text = e.call_text(f"llvm.amdgcn.{name}", type_text(scalar, lanes), _arguments(arguments))
    return e.effect(scalar, lanes, text + marks)


def perform(e: WordEmitter, name: str, *arguments: Reg | int, marks: str = "") -> None:
    e.do(e.call_text(f"llvm.amdgcn.{name}", "void", _arguments(arguments)) + marks)


def pointer(e: WordEmitter, space: str, address: Reg, offset: int = 0) -> Reg:
    base = e.pure(space, 1, f"inttoptr {address} to {space}", address)
    return e.pure(space, 1, f"getelementptr i8, {base}, i32 {offset}", base) if offset else base


def first_lane(e: WordEmitter, value: Reg) -> Reg:
    """Tells LLVM that `value` may live in a scalar register."""
    if value.known is not None:
        return value
    return compute(e, f"readfirstlane.{value.scalar}", value.scalar, value)

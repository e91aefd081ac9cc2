"""The functions that the driver gives to kernels: `vprintf` and `__assertfail`."""

from __future__ import annotations

import hashlib

from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import Regs
from naiad.ir import Location
from naiad.llvm.emitter import Reg, const, quoted


def _string(e: WordEmitter, text: str) -> Reg:
    encoded = text.encode(errors="replace")
    name = f"@text_{hashlib.sha256(encoded).hexdigest()[:16]}"
    data = f"[{len(encoded) + 1} x i8] c{quoted(text + chr(0))}"
    e.declarations[name] = f"{name} = private addrspace(1) constant {data}"
    return Reg("ptr", 1, f"addrspacecast (ptr addrspace(1) {name} to ptr)")


def print(e: WordEmitter, template: str, arguments: Regs) -> None:
    """`vprintf` reads its arguments from a structure, which calls with the same types share."""
    types = [argument.scalar for argument in arguments]
    record, buffer = f"{{{', '.join(types)}}}", Reg("ptr", 1, f"%arguments.{'.'.join(types)}")
    if (allocation := f"  {buffer.name} = alloca {record}, align 8") not in e.prologue:
        e.prologue.append(allocation)
    for position, argument in enumerate(arguments):
        field = e.effect("ptr", 1, f"getelementptr {record}, {buffer}, i32 0, i32 {position}")
        e.do(f"store {argument}, {field}")
    e.effect("i32", 1, e.call_text("vprintf", "i32", [_string(e, template), buffer]))


def fail(e: WordEmitter, message: str, location: Location) -> None:
    texts = [_string(e, text) for text in (message, location.file, location.function)]
    character_bytes = const(1, "i64")
    arguments = [*texts[:2], const(location.line, "i32"), texts[2], character_bytes]
    e.do(e.call_text("__assertfail", "void", arguments))

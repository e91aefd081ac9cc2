"""Shows under each line of a kernel how it was compiled, and why it missed a fast path."""

from __future__ import annotations

import linecache
import os
from collections import defaultdict
from collections.abc import Callable, Iterable

from naiad import knobs
from naiad.compiler import CompiledKernel
from naiad.compiler.building import build
from naiad.ir.remarks import Remark, listening
from naiad.tools import commands


def explain(kernel: CompiledKernel) -> str:
    """Compile what a launch or `compile` gave once more, and describe the compiler's choices."""
    if kernel.is_interpreted:
        raise ValueError(f"`{kernel.name}` was interpreted, not compiled: unset TRITON_INTERPRET")
    return explain_compiling(lambda: build(kernel.src, kernel.backend, kernel.options))


def explain_compiling(compile: Callable[[], CompiledKernel]) -> str:
    with knobs.compilation.scope(), listening() as remarks:
        knobs.compilation.always_compile = True
        kernel = compile()
    missed = len({remark for remark in remarks if remark.missed})
    summary = f"{kernel.name} for {commands.target_name(kernel)}: fast paths missed: {missed}"
    return "\n".join([*_lines(remarks), summary])


def _lines(remarks: Iterable[Remark]) -> Iterable[str]:
    """In the order of the source. A helper's lines stand where it is called."""
    by_path: dict[tuple[tuple[int, str], ...], dict[str, None]] = defaultdict(dict)
    for location, text, missed in sorted(remarks, key=lambda remark: remark.missed):
        path = tuple((frame.line, frame.file) for frame in location.frames())[::-1]
        by_path[path]["missed: " * missed + text] = None
    shown = set()
    for path, texts in sorted(by_path.items()):
        for depth, (line, file) in enumerate(path):
            if path[: depth + 1] not in shown:
                shown.add(path[: depth + 1])
                source = linecache.getline(file, line).strip()
                yield f"{'    ' * depth}{os.path.basename(file)}:{line} | {source}".rstrip()
        yield from (f"{'    ' * len(path)}{text}" for text in texts)

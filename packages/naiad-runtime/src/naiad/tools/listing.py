"""Shows a stage's lines under the source lines that they come from."""

from __future__ import annotations

import ast
import json
import linecache
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from naiad import knobs
from naiad.compiler import CompiledKernel
from naiad.tools.plugins import ToolError

#: A file and a line.
Place = tuple[str, int]
#: The lines of a stage, each with its place if it states one.
Lines = Iterator[tuple[Place | None, str]]

_QUOTED = r'"(?:\\.|[^"\\])*"'


def tile_ir_lines(text: str) -> Lines:
    location = re.compile(rf" loc\(({_QUOTED}), (\d+), \d+, \d+, {_QUOTED}\)")
    for line in text.splitlines():
        found = location.search(line)
        yield (json.loads(found[1]), int(found[2])) if found else None, location.sub("", line)


def llvm_lines(text: str) -> Lines:
    nodes = dict(re.findall(r"^(!\d+) = (?:distinct )?(!DI.*)$", text, re.MULTILINE))

    def member(node: str, name: str) -> str:
        found = re.search(rf'[( ]{name}: (?:"([^"]*)"|(!?\d+))', nodes.get(node, ""))
        return (found[1] or found[2] or "") if found else ""

    def place(node: str) -> Place:
        file = member(member(node, "scope") or node, "file") or member(node, "scope")
        path = os.path.join(member(file, "directory"), member(file, "filename")).encode()
        path = re.sub(rb"\\(?:\\|(\w\w))", lambda code: bytes([int(code[1] or b"5C", 16)]), path)
        return os.fsdecode(path), int(member(node, "line") or 0)

    for line in text.splitlines():
        if found := re.search(r",? !dbg (!\d+)", line):
            yield place(found[1]), line.replace(found[0], "")
        elif not line.startswith("!llvm.dbg.cu") and line.partition(" ")[0] not in nodes:
            yield None, line


def unquote(literal: str) -> str:
    """The path that an assembler's string stands for."""
    return os.fsdecode(ast.literal_eval(f"b{literal}"))


def assembly_lines(text: str) -> Lines:
    """For text with `.file` and `.loc` directives, as PTX and a CPU's assembly have."""
    files = {
        number: os.path.join(*(unquote(part) for part in parts if part))
        for number, *parts in re.findall(rf"(?m)^\s*\.file\s+(\d+) ({_QUOTED}) ?({_QUOTED})?", text)
    }
    place = None
    for line in text.splitlines():
        if found := re.match(r"\s*\.loc\s+(\d+) (\d+)", line):
            place = files.get(found[1], ""), int(found[2])
        elif not re.match(r"\s*\.file\s|(\.L|\$L__)tmp\d+:$", line):
            yield place, line


class Lister:
    """What a backend knows of a kernel's stages. One that registers no subclass gets this."""

    #: The stage to show when none is asked for.
    usual_stage: ClassVar[str] = "ttir"

    def __init__(self, kernel: CompiledKernel, dumped: Mapping[str, bytes]) -> None:
        self.kernel = kernel
        #: The stages as a dump has them. Unlike `kernel.asm`, the tile IR there has locations.
        self.dumped = dumped

    def resources(self) -> list[str]:
        """Phrases such as "32 registers"."""
        return [f"{len(self.kernel.kernel)} bytes of code"]

    def lines(self, stage: str) -> Lines:
        text = self.dumped[stage].decode()
        if stage in self.kernel.metadata.ir_stages:
            return tile_ir_lines(text)
        return llvm_lines(text) if stage == "llir" else assembly_lines(text)

    def check_stage(self, stage: str) -> None:
        texts = [name for name in self.kernel.asm if name != self.kernel.backend.binary_ext]
        if stage not in texts:
            raise ToolError(f"{stage!r} is no text stage here; choose from {', '.join(texts)}")

    def listing(self, stage: str) -> str:
        shown, current = [], None
        for place, line in self.lines(stage):
            if place and place != current and (source := linecache.getline(*place).strip()):
                shown.append(f"{os.path.basename(place[0])}:{place[1]} | {source}")
                current = place
            shown.append(f"    {line.expandtabs(4)}".rstrip())
        return "\n".join(shown)


def compile_and_dump(
    compile: Callable[[], CompiledKernel],
) -> tuple[CompiledKernel, dict[str, bytes]]:
    """The arguments of a `Lister`."""
    with (
        tempfile.TemporaryDirectory(prefix="naiad-") as folder,
        knobs.compilation.scope(),
        knobs.cache.scope(),
    ):
        knobs.compilation.dump_ir, knobs.cache.dump_dir = True, folder
        knobs.compilation.store_binary_only = False
        kernel = compile()
        return kernel, {path.suffix[1:]: path.read_bytes() for path in Path(folder).glob("*/*")}

"""`naiad compile`."""

from __future__ import annotations

import argparse
import sys

from naiad.cli import kernel_flags
from naiad.tools import commands, plugins
from naiad.tools.listing import Lister, compile_and_dump


def _show(given: argparse.Namespace) -> None:
    target = commands.parse_target(given.target)
    kind = plugins.find(f"{target.backend}.listing") or Lister
    lister: Lister = kind(*compile_and_dump(kernel_flags.compiler(given)))
    kernel, stages = lister.kernel, given.stage or [lister.usual_stage]
    for stage in stages:
        lister.check_stage(stage)
    for stage in stages:
        print(kernel.asm[stage] if given.plain else f"== {stage} ==\n{lister.listing(stage)}\n")
    summary = f"{kernel.name} for {commands.target_name(kernel)}: {', '.join(lister.resources())}"
    print(summary, file=sys.stderr if given.plain else sys.stdout)


def compile(arguments: list[str]) -> int:
    """Show a kernel's stages beside its source, and what it needs of a processor."""
    parser = kernel_flags.parser("compile", compile.__doc__)
    add = parser.add_argument
    add("--stage", action="append", help="ttir, ttgir, llir, asm, ptx, sass or amdgcn; repeatable")
    add("--plain", action="store_true", help="print only the stage's own text on stdout")
    given = parser.parse_args(arguments)
    return commands.exit_status(parser, lambda: _show(given))

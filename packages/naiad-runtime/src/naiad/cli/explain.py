"""`naiad explain`."""

from __future__ import annotations

from naiad.cli import kernel_flags
from naiad.tools import commands
from naiad.tools.explain import explain_compiling


def explain(arguments: list[str]) -> int:
    """Show how each line of a kernel is compiled, and why it misses a fast path."""
    parser = kernel_flags.parser("explain", explain.__doc__)
    given = parser.parse_args(arguments)
    return commands.exit_status(
        parser, lambda: print(explain_compiling(kernel_flags.compiler(given)))
    )

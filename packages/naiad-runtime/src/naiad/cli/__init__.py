"""The `naiad` command.

A package adds a subcommand under the entry point `naiad.commands`. It names a function that takes
the remaining arguments and returns the exit status. The first line of its docstring is the summary.
"""

import argparse
import sys
from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points

from naiad.cli.versions import naiad_versions

_Command = Callable[[list[str]], int]

#: Where the subcommands of optional packages come from, to tell a user what to install.
_PROVIDERS = {"profile": "naiad-profiler", "run": "naiad-compat", "view": "naiad-profiler"}


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    commands = {point.name: point for point in entry_points(group="naiad.commands")}
    name = arguments[0] if arguments else None
    if name in commands:
        command: _Command = commands[name].load()
        return command(arguments[1:])

    parser = argparse.ArgumentParser("naiad", description="Tools for kernels in Triton's language.")
    parser.add_argument("--version", action="version", version=naiad_versions())
    listing = parser.add_subparsers(metavar="COMMAND", required=True)
    for known, point in sorted(commands.items()):
        listing.add_parser(known, help=_summary(point).replace("%", "%%"))
    if name in _PROVIDERS:
        parser.error(f"`naiad {name}` needs the package {_PROVIDERS[name]}")
    if name is not None:
        parser.parse_args([name])  # Exits with the help, the version or an error.
    parser.print_help(sys.stderr)
    return 2


def _summary(point: EntryPoint) -> str:
    try:
        return (point.load().__doc__ or "").strip().partition("\n")[0]
    except Exception as error:  # noqa: BLE001 - one broken package must not hide the others
        return f"(failed to load: {error})"

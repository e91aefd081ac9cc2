"""The `naiad run` subcommand."""

import argparse
import os
import signal
import sys

from naiad.compat.children import python_path

# As shells report them.
_CANNOT_EXECUTE, _NOT_FOUND = 126, 127


def run(arguments: list[str]) -> int:
    """Run a command so that `import triton` gives naiad in it and in its children."""
    parser = argparse.ArgumentParser(
        "naiad run", usage="%(prog)s COMMAND [ARGUMENT ...]", description=run.__doc__
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="for example: python train.py")
    command = parser.parse_args(arguments).command
    if command[:1] == ["--"]:
        command = command[1:]
    if not command or not command[0]:
        parser.error("give a command, for example: naiad run python train.py")

    # Python ignores these signals, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        # The command takes over this process, so its signals and exit status need no relaying.
        os.execvpe(command[0], command, {**os.environ, "PYTHONPATH": python_path()})
    except OSError as error:
        print(f"naiad run: cannot run {command[0]!r}: {error.strerror}", file=sys.stderr)
        if command[0].endswith(".py"):
            print(f"  help: write naiad run python {command[0]}", file=sys.stderr)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_EXECUTE

"""What the command lines of the tools share."""

from __future__ import annotations

import ast
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from typing import Any

from naiad.backends import GPUTarget
from naiad.compiler import CompiledKernel
from naiad.ir.errors import Diagnostic, NaiadError
from naiad.runtime.driver import driver
from naiad.tools.plugins import ToolError

TARGET_FORMS = "cpu, cpu:PROCESSOR, sm_80, gfx942, or BACKEND:ARCH:WARP_SIZE as in cuda:80:32"


def parse_target(text: str | None) -> GPUTarget:
    """None stands for the active driver's target."""
    if text is None:
        return driver.active.get_current_target()
    spelt = re.sub(r"^sm_?(\d+)a?$", r"cuda:\1", re.sub(r"^gfx", "hip:gfx", text))
    parts = re.fullmatch(r"(\w+):([\w-]*)(?::(\d+))?", "cpu:" if spelt == "cpu" else spelt)
    if parts is None:
        raise ToolError(f"{text!r} is no target; write {TARGET_FORMS}")
    backend, arch, lanes = parts.groups()
    usual = 1 if backend == "cpu" else 64 if arch.startswith("gfx9") else 32
    return GPUTarget(backend, int(arch) if arch.isdecimal() else arch, int(lanes or usual))


def target_name(kernel: CompiledKernel) -> str:
    target = kernel.backend.target
    return f"{target.backend}:{target.arch}".removesuffix(":")


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    return name.strip(), value


def _option(text: str) -> tuple[str, Any]:
    name, value = assignment(text)
    try:
        return name, ast.literal_eval(value.capitalize() if value in ("true", "false") else value)
    except (SyntaxError, ValueError):
        return name, value


def add_option_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--option",
        dest="options",
        type=_option,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a keyword of a launch, such as debug=True or maxnreg=64",
    )


def exit_status(parser: ArgumentParser, work: Callable[[], object]) -> int:
    """Do the work, and show a user's mistake without a traceback."""
    try:
        work()
    except BrokenPipeError:
        return 1  # A pager has seen enough.
    except (NaiadError, OSError) as error:
        located = isinstance(error, Diagnostic)
        print(error if located else f"{parser.prog}: error: {error}", file=sys.stderr)
        return 1
    return 0

"""The flags with which a subcommand names a kernel, its arguments and a target."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from naiad.compiler import CompiledKernel
from naiad.runtime.config import Config
from naiad.tools import commands
from naiad.tools.kernel_files import MissingArgumentsError, Request, load_kernel
from naiad.tools.plugins import ToolError

_EPILOG = """A parameter takes the last --arg that matches it, else its entry in --signature, else
its value in the kernel's autotune configuration, else its annotation and its default. Example:
%(prog)s add.py:add --target sm_80 -a '*_ptr=*fp32:16' -a n=i32 -a BLOCK=1024"""


def parser(command: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"naiad {command}", description=description, epilog=_EPILOG)
    add = parser.add_argument
    add("kernel", metavar="FILE:KERNEL", help="a Python file, which is run, and a function in it")
    add("--target", "-t", help=f"{commands.TARGET_FORMS} (default: this machine's)")
    add(
        "--arg",
        "-a",
        type=commands.assignment,
        action="append",
        default=[],
        metavar="NAME=TYPE_OR_VALUE",
        help="such as x=*fp32:16 or BLOCK=64; the name may have wildcards",
    )
    add("--signature", "-s", default="", help='the same in order, as in "*fp32:16, i32, 64"')
    add("--config", type=int, metavar="N", help="which autotune configuration (default: 0)")
    add("--num-warps", "-w", type=int, metavar="N")
    add("--num-stages", "-ns", type=int, metavar="N")
    commands.add_option_flag(parser)
    return parser


def _configuration(configs: list[Config], number: int | None) -> dict[str, Any]:
    if number is not None and not 0 <= number < len(configs):
        raise ToolError(f"there is no configuration {number}: the kernel has {len(configs)}")
    return configs[number or 0].all_kwargs() if configs else {}


def _request(given: argparse.Namespace) -> tuple[Request, dict[str, Any]]:
    path, colon, name = given.kernel.rpartition(":")
    kernel, configs = load_kernel(path, name) if colon else load_kernel(name, "")
    request, options = Request(kernel), _configuration(configs, given.config)
    for param in kernel.params:
        if param.name in options:
            request.give_value(param, options.pop(param.name))
    request.give_in_order(given.signature)
    chosen: dict[str, str] = {}
    for pattern, text in given.arg:
        matching = [name for name in kernel.arg_names if fnmatchcase(name, pattern)]
        if not matching:
            known = ", ".join(kernel.arg_names)
            raise ToolError(f"{kernel.__name__} has no parameter {pattern}; it has {known}")
        chosen |= dict.fromkeys(matching, text)
    for param in kernel.params:
        if param.name in chosen:
            request.give(param, chosen[param.name])
    flags = {"num_warps": given.num_warps, "num_stages": given.num_stages}
    options |= {name: value for name, value in flags.items() if value is not None}
    return request, options | dict(given.options)


def compiler(given: argparse.Namespace) -> Callable[[], CompiledKernel]:
    """Run the file. Gives a function that compiles the kernel as the flags say."""
    target, (request, options) = commands.parse_target(given.target), _request(given)

    def compile() -> CompiledKernel:
        try:
            return request.compile(target, options)
        except MissingArgumentsError as error:
            advice = "give each as in -a 'x=*fp32', -a n=i32 or -a BLOCK=64"
            raise ToolError(f"{error}; {advice}") from None

    return compile

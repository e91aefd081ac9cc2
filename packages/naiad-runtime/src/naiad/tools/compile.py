"""Compiles a kernel ahead of time, into C that a program calls with no Python.

The signature has a type or a constant for each parameter, as in "*fp32:16, i32, 1024". The hint
:16 promises a multiple of 16, and :1 an integer that equals 1. The function that this writes
computes its own grid. naiad.tools.link puts one name in front of several such functions.
"""

from __future__ import annotations

import argparse
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from naiad.compiler import CompiledKernel
from naiad.frontend import constant_key
from naiad.runtime.cache import digest
from naiad.runtime.signatures import native_spelling
from naiad.tools import commands
from naiad.tools.c_code import grids, spelling
from naiad.tools.c_code.platforms import Platform, platform_of
from naiad.tools.c_code.variants import Parameter, Variant
from naiad.tools.kernel_files import Request, load_kernel
from naiad.tools.plugins import ToolError


@dataclass
class CompileArgs:
    """The command's flags."""

    path: str = ""
    kernel_name: str = ""
    signature: str = ""
    grid: str = ""
    target: str | None = None
    num_warps: int = 1
    num_stages: int = 3
    out_name: str | None = None
    out_path: Path | None = None
    #: More keywords of a launch, such as `debug`.
    options: Mapping[str, Any] = field(default_factory=dict)


def _parameters(kernel: CompiledKernel, request: Request) -> tuple[Parameter, ...]:
    parameters, hints = [], dict(request.hints)
    for position, (path, given) in enumerate(kernel.src.arguments()):
        name, type = kernel.metadata.argument_names[position], native_spelling(given)
        if not type.startswith("*") and type not in spelling.NUMBER_TYPES:
            raise ToolError(f"{name}: C has no {type}; pass fp32, and convert it in the kernel")
        written = position in kernel.metadata.written_arguments
        # A descriptor's hint is for its base, which is the first of its arguments.
        parameters.append(Parameter(name, type, written, hints.pop(path, 0)))
    return tuple(parameters)


def _constants(kernel: CompiledKernel, request: Request) -> dict[str, Any]:
    return {
        ".".join([request.kernel.arg_names[path[0]], *map(str, path[1:])]): value
        for path, value in sorted(kernel.src.constants.items())
        if path not in request.hints
    }


def _grid(text: str, parameters: tuple[Parameter, ...], constants: Mapping[str, Any]) -> list[str]:
    names = {each.name: f"arg{at}" for at, each in enumerate(parameters) if each.type[0] in "iu"}
    for name, constant in constants.items():
        value = getattr(constant, "value", constant)
        if isinstance(value, int) and abs(value) < 2**63:
            names[name] = f"{value:d}"
    return grids.translate(text, {name: c for name, c in names.items() if name.isidentifier()})


def _header(platform: Platform, variant: Variant) -> str:
    symbol = variant.symbol
    declarations = [f"// {spelling.string(variant.algorithm)}"]
    if promises := variant.promises():
        declarations.append(f"// Needs that {promises}.")
    declarations += [
        f"{platform.prototype(symbol, variant.parameters, named=True)};",
        f"{platform.status} load_{symbol}(void);",
        f"{platform.status} unload_{symbol}(void);",
        "",
        variant.directive(),
    ]
    return spelling.header(f"NAIAD_{symbol}_H", platform.preamble(), declarations)


def _entry(platform: Platform, variant: Variant, grid: list[str]) -> str:
    """The function that checks the hints, computes the grid and packs the arguments."""
    count, name = len(variant.parameters), variant.name
    lines = []
    if condition := variant.condition():
        broken = platform.refusal(name, f"this variant needs that {variant.promises()}")
        lines += [f"if (!({condition}))", f"  return {broken};"]
    bad_grid = "a size of the grid is negative, 2^31 or more, or divided by less than 1"
    lines += ["bool valid = true;", "int64_t sizes[3];"]
    lines += [f"sizes[{axis}] = {size};" for axis, size in enumerate(grid)]
    lines += [
        "if (!valid || (uint64_t)(sizes[0] | sizes[1] | sizes[2]) > INT32_MAX)",
        f"  return {platform.refusal(name, bad_grid)};",
        f"if (!sizes[0] || !sizes[1] || !sizes[2]) return {platform.success};",
        "const uint32_t grid[3] = {(uint32_t)sizes[0], (uint32_t)sizes[1], (uint32_t)sizes[2]};",
        f"uint64_t arguments[{max(count, 1)}] = {{0}};",
        *(f"memcpy(&arguments[{at}], &arg{at}, sizeof arg{at});" for at in range(count)),
        f"return {variant.symbol}_launch({platform.context_name}, grid, arguments);",
    ]
    body = "".join(f"  {line}\n" for line in lines)
    return f"{platform.prototype(variant.symbol, variant.parameters, named=False)} {{\n{body}}}\n"


def compile_kernel(args: CompileArgs) -> tuple[str, list[Path]]:
    """Write a header, a C file and what they need. Gives the function's name and the files."""
    name = spelling.require_identifier(args.out_name or args.kernel_name, "--out-name")
    target = commands.parse_target(args.target)
    platform = platform_of(target.backend)
    request = Request(load_kernel(args.path, args.kernel_name)[0])
    request.give_in_order(args.signature)
    options = {"num_warps": args.num_warps, "num_stages": args.num_stages, **args.options}
    # Only the profiler can launch an instrumented kernel.
    kernel = request.compile(target, options | {"instrumentation_mode": ""})

    parameters, constants = _parameters(kernel, request), _constants(kernel, request)
    grid = _grid(args.grid, parameters, constants)
    used = {
        key: value for key, value in options.items() if key not in kernel.backend.ignored_options
    }
    settings = [
        f"{key}={value!r}"
        if isinstance(value, int | float | str | None)
        else f"{key}={constant_key(value)}"
        for key, value in (*constants.items(), *sorted(used.items()))
    ]
    title = f"{args.kernel_name} for {commands.target_name(kernel)}"
    algorithm = ", ".join([title, *settings, f"grid=({args.grid.strip()})"])
    # The source is left out, so that compiling an edited kernel replaces the old files.
    hinted = [(each.type, each.hint) for each in parameters]
    suffix = digest(name, algorithm, hinted)[:8]
    symbol, version = f"{name}_{suffix}", platform.version()
    variant = Variant(name, symbol, target.backend, version, algorithm, parameters)

    definition = platform.define(kernel, variant)
    header = f"// Generated by naiad.tools.compile.\n{_header(platform, variant)}"
    # The source repeats its header, so that it compiles wherever it is and whatever it is called.
    parts = [header, "#include <string.h>\n", grids.HELPERS, definition.text]
    source = "\n".join([*parts, _entry(platform, variant, grid)])
    contents = {"h": header.encode(), "c": source.encode(), "code.o": definition.object_code}

    stem = Path(args.out_path or name)
    stem.parent.mkdir(parents=True, exist_ok=True)
    files = []
    for extension, content in contents.items():
        if content is not None:
            files.append(Path(f"{stem}.{suffix}.{extension}"))
            files[-1].write_bytes(content)
    if archive := platform.dependencies().archive:
        files.append(Path(shutil.copyfile(archive, stem.parent / archive.name)))
    return symbol, files


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("naiad.tools.compile", description=__doc__)
    add = parser.add_argument
    add("path", help="the Python file, which is run")
    add("--kernel-name", "-n", required=True, help="the function under @jit")
    add("--signature", "-s", required=True, help="a type or constant for each parameter")
    add("--grid", "-g", required=True, help='its sizes, such as "cdiv(n, BLOCK), 1, 1"')
    add("--target", "-t", help=f"{commands.TARGET_FORMS} (default: this machine's)")
    add("--num-warps", "-w", type=int, default=CompileArgs.num_warps, help="default: 1")
    add("--num-stages", "-ns", type=int, default=CompileArgs.num_stages, help="default: 3")
    add("--out-name", "-on", help="the kernel's name in C (default: its own)")
    add("--out-path", "-o", type=Path, help="what the files' names start with (default: that name)")
    commands.add_option_flag(parser)
    given = vars(parser.parse_args(arguments))
    given["options"] = dict(given["options"])
    args = CompileArgs(**given)
    return commands.exit_status(parser, lambda: print(*compile_kernel(args)[1], sep="\n"))


if __name__ == "__main__":
    sys.exit(main())

"""Kernels that C calls: an object file, and its description for `native/standalone`."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from naiad.compiler import CompiledKernel
from naiad.cpu import abi
from naiad.cpu.backend import CPUBackend
from naiad.cpu.reports import site_location
from naiad.ir import Number, formats
from naiad.ir.device_print import label_of
from naiad.ir.errors import Diagnostic
from naiad.llvm.features import Features
from naiad.llvm.targets import host_target
from naiad.tools.c_code.platforms import Definition, Dependencies, Platform
from naiad.tools.c_code.spelling import NUMBER_TYPES, declare, string
from naiad.tools.c_code.variants import Parameter, Variant
from naiad.tools.plugins import ToolError

_FOLDER = Path(__file__).parent
_ARCHIVE = _FOLDER / "libnaiad_cpu.a"

#: The extensions that both GCC and Clang can ask a processor about. They tell generations apart.
_TESTED_EXTENSIONS = re.compile(
    r"sse4\.[12]|sse4a|avx2?|fma|bmi2?|gfni|avx512(f|bw|dq|vl|vnni|vbmi2?|bf16)"
)
#: A variable of an extern library, which another kernel's object file may hold too.
_VISIBLE_VARIABLE = re.compile(
    r"^(@\S+ = )(?:dso_local )?(?:hidden )?(?=(?:(?:local_)?unnamed_addr )?(?:global|constant) )",
    re.MULTILINE,
)


def _array(type: str, items: Iterable[object]) -> str:
    listed = ", ".join(map(str, items))
    return f"({type}[]){{{listed}}}" if listed else "NULL"


def _double(number: float) -> str:
    if math.isfinite(number):
        return number.hex()
    return '__builtin_nan("")' if math.isnan(number) else f"{'-' * (number < 0)}__builtin_inf()"


def _tile(element: str, shape: list[int]) -> str:
    kind, size, values = "p", abi.WORD, []
    if not element.startswith("*"):
        number = Number[element]
        kind, size = "u" if number is Number.i1 else element[0], number.bytes
        if number.is_float and size == 1:
            patterns = formats.from_bits(np.arange(256, dtype=np.uint8), number)
            values = formats.convert(patterns, number, Number.f64).tolist()
    tables = _array("const int64_t", shape), _array("const double", map(_double, values))
    return f"{{'{kind}', {size}, {len(shape)}, {', '.join(tables)}}}"


def _site(site: Mapping[str, Any]) -> str:
    location, types = site_location(site), site.get("types", ())
    excerpt = "".join(f"{line}\n" for line in str(Diagnostic(location, "")).split("\n")[1:])
    text = site.get("message", "")
    if "prefix" in site:
        text = f"{label_of(site['prefix'], None)} " if types else f" {site['prefix'].lstrip(' ')}"
    texts = map(string, (site["op"].partition("_")[0], str(location), excerpt, text))
    tiles = _array("const NaiadTile", (_tile(*each) for each in types))
    return f"\n    {{{', '.join(texts)}, {site.get('hex', False):d}, {len(types)}, {tiles}}}"


def _processor_test(features: Features) -> str:
    flags = sorted(filter(_TESTED_EXTENSIONS.fullmatch, features.flags)) if features.is_x86 else []
    return " &&\n         ".join(f'__builtin_cpu_supports("{flag}")' for flag in flags) or "true"


class CPUPlatform(Platform):
    status, success = "NaiadStatus", "NAIAD_SUCCESS"
    context_type, context_name = "const NaiadCall *", "call"

    def preamble(self) -> str:
        return "\n".join((_FOLDER / name).read_text("utf-8") for name in ("caller.h", "library.h"))

    def pointer_type(self, parameter: Parameter) -> str:
        pointee = NUMBER_TYPES.get(parameter.type[1:], "void")
        return declare(pointee if parameter.written else f"const {pointee}", "*")

    def refusal(self, name: str, reason: str) -> str:
        return f"naiad_cpu_refuse(call, NAIAD_INVALID_VALUE, {string(name)}, {string(reason)})"

    def dependencies(self) -> Dependencies:
        return Dependencies(archive=_ARCHIVE, libraries=["stdc++", "m", "dl"])

    def version(self) -> str:
        return hashlib.sha256(_ARCHIVE.read_bytes()).hexdigest()[:16]

    def define(self, kernel: CompiledKernel, variant: Variant) -> Definition:
        backend, metadata, symbol = kernel.backend, kernel.metadata, variant.symbol
        assert isinstance(backend, CPUBackend)
        if backend.processor.triple != host_target().triple:
            raise ToolError(
                f"{_ARCHIVE.name} is built for {host_target().triple}; compile for "
                f"{backend.processor.cpu} on a machine of that architecture"
            )
        own = rf"^define (?:\w+ )*?(?=(?:range\(.*?\) )?i64 @{abi.ENTRY}\()"
        text = re.sub(own, "define hidden ", kernel.asm["llir"], flags=re.MULTILINE)
        text = text.replace(f"@{abi.ENTRY}(", f"@{symbol}_program(")
        code = backend.make_object(_VISIBLE_VARIABLE.sub(r"\1internal ", text), metadata._asdict())

        parameters = variant.parameters
        members = {
            "name": string(variant.name),
            "program": f"{symbol}_program",
            "arena_bytes": metadata.arena_bytes,
            "work": metadata.work,
            "cooperative": int(metadata.launch_cooperative_grid),
            "communicates": int(metadata.communicates),
            "loads_must_be_inside": int(metadata.enable_asan),
            "site_count": len(metadata.sites),
            "argument_count": len(parameters),
            "sites": _array("const NaiadSite", map(_site, metadata.sites)),
            "argument_names": _array("const char *const", (string(p.name) for p in parameters)),
            "is_pointer": string("".join(f"{each.is_pointer:d}" for each in parameters)),
        }
        lacking = (
            f"it was compiled for {backend.processor.cpu}, and this processor lacks some of that"
        )
        source = _SOURCE.format(
            symbol=symbol,
            members="".join(f"  .{name} = {value},\n" for name, value in members.items()),
            test=_processor_test(backend.processor.features),
            lacking=string(lacking),
        )
        return Definition(source, code)


_SOURCE = """\
void {symbol}_program(void);

static NaiadKernel {symbol}_kernel = {{
{members}}};

static bool {symbol}_runs_here(void) {{
  return {test};
}}

NaiadStatus load_{symbol}(void) {{
  return {symbol}_runs_here() ? NAIAD_SUCCESS : NAIAD_UNSUPPORTED_PROCESSOR;
}}

NaiadStatus unload_{symbol}(void) {{ return NAIAD_SUCCESS; }}

static NaiadStatus {symbol}_launch(const NaiadCall *call, const uint32_t grid[3],
    uint64_t *arguments) {{
  if (!{symbol}_runs_here())
    return naiad_cpu_refuse(call, NAIAD_UNSUPPORTED_PROCESSOR, {symbol}_kernel.name, {lacking});
  return naiad_cpu_launch(&{symbol}_kernel, call, grid, arguments);
}}
"""

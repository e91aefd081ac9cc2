"""Writes a Python module of stubs through which kernels call a library of LLVM bitcode or text."""

from __future__ import annotations

import argparse
import json
import keyword
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from naiad.compiler.source import symbol_for
from naiad.tools import commands, plugins
from naiad.tools.plugins import ToolError

#: The libraries whose names follow rules of their own. Any other is an `ExternLibrary`.
extern_libs = ["libdevice"]

_TYPES = {
    "float": "fp32",
    "double": "fp64",
    "i32": "int32",
    "u32": "uint32",
    "i64": "int64",
    "u64": "uint64",
}
_ORDER = list(_TYPES.values())
#: The names that a stub needs for itself.
_STUB_NAMES = ("_core", "_semantic")

FilePath = str | os.PathLike[str]


def convert_type(type_str: str) -> str | None:
    """The language's name for an LLVM type, or None if a stub cannot pass it."""
    return _TYPES.get(type_str)


def to_unsigned(type_str: str) -> str:
    return f"u{type_str}" if type_str.startswith("int") else type_str


@dataclass
class Symbol:
    #: As the library has it.
    name: str
    #: The stub that reaches it.
    op_name: str
    ret_type: str
    arg_names: list[str]
    arg_types: list[str]
    #: Whether the compiler may share, move and drop calls.
    is_pure: bool = True


def _python_name(name: str, taken: Container[str]) -> str:
    name = symbol_for(name)
    while keyword.iskeyword(name) or name in taken or name in _STUB_NAMES:
        name += "_"
    return name


def _tuple(items: Iterable[str]) -> str:
    members = list(items)
    return f"({', '.join(members)}{',' * (len(members) == 1)})"


def _reader() -> Any:
    return plugins.load("bitcode", "reading an LLVM library")


class ExternLibrary:
    """Any library. `grouping` gives one stub to `f` and `ff`, or to `f_f32`, `f_i64` and the like.

    With `format`, a stub has a line for each signature. Without, its call is one line.
    """

    def __init__(
        self, name: str, path: FilePath, format: bool = True, grouping: bool = True
    ) -> None:
        if not name.isidentifier() or keyword.iskeyword(name):
            raise ToolError(f"a library's name must be one that Python can import, got {name!r}")
        self.name, self.path, self.format, self.grouping = name, path, format, grouping
        self.symbols: dict[str, Symbol] = {}
        #: The LLVM type of each function that has no stub because of it.
        self.skipped: dict[str, str] = {}

    def parse_symbols(self, input_file: FilePath) -> None:
        """Read the functions that a bitcode or `.ll` file defines."""
        found: dict[str, Symbol] = {}
        self.skipped = {}
        for export in _reader().exported_functions(input_file):
            if self._is_hidden(export.name):
                continue
            types = [_TYPES.get(each, "") for each in (export.result, *export.parameter_types)]
            if not all(types):
                self.skipped[export.name] = f"{export.result} ({', '.join(export.parameter_types)})"
                continue
            names: list[str] = []
            for position, name in enumerate(export.parameter_names):
                names.append(_python_name(name or f"arg{position}", names))
            symbol = Symbol(export.name, export.name, types[0], names, types[1:], export.is_pure)
            found[export.name] = self._adjust(symbol)
        self._name_stubs(found)

    def _is_hidden(self, name: str) -> bool:
        return name.startswith("__internal")

    def _adjust(self, symbol: Symbol) -> Symbol:
        """Add what LLVM's types do not say."""
        return symbol

    def _operation(self, symbol: Symbol, symbols: Mapping[str, Symbol]) -> str:
        """The name without its precision or width."""
        twin = symbols.get(symbol.name[:-1]) if symbol.name.endswith("f") else None
        if twin and "fp64" in twin.arg_types and "fp32" in symbol.arg_types:
            return twin.op_name
        return re.sub(r"(?<=.)_[fi](32|64)$", "", symbol.op_name)

    def _name_stubs(self, found: Mapping[str, Symbol]) -> None:
        groups: dict[str, list[Symbol]] = {}
        for symbol in found.values():
            operation = self._operation(symbol, found) if self.grouping else symbol.op_name
            groups.setdefault(operation, []).append(symbol)
        stubs: dict[str, list[Symbol]] = {}
        for operation, group in sorted(groups.items()):
            # A stub chooses by the types of a fixed number of arguments.
            types = {tuple(each.arg_types) for each in group}
            if len(types) == len(group) and len(set(map(len, types))) == 1:
                stubs[_python_name(operation, stubs)] = group
            else:
                for each in group:
                    stubs[_python_name(each.op_name, stubs)] = [each]
        self.symbols = {
            each.name: replace(each, op_name=stub)
            for stub, group in stubs.items()
            for each in sorted(group, key=lambda each: list(map(_ORDER.index, each.arg_types)))
        }

    def _stub(self, name: str, group: list[Symbol]) -> str:
        def dtype(type: str) -> str:
            return f"_core.{type.replace('fp', 'float')}"

        indent, inner = ("\n" + " " * width if self.format else "" for width in (8, 12))
        entries = "".join(
            f"{inner}{_tuple(map(dtype, each.arg_types))}: "
            f"({json.dumps(each.name, ensure_ascii=False)}, {dtype(each.ret_type)}),"
            for each in group
        )
        parameters = group[0].arg_names
        passed = [f'"{self.name}"', '""', f"[{', '.join(parameters)}]", f"{{{entries}{indent}}}"]
        passed += [f"is_pure={all(each.is_pure for each in group)}", "_semantic=_semantic"]
        forms = " or ".join(f"({', '.join(each.arg_types)}) -> {each.ret_type}" for each in group)
        return (
            f"@_core.extern\ndef {name}({', '.join([*parameters, '_semantic=None'])}):\n"
            f'    """{forms}"""\n'
            f"    return _core.extern_elementwise({''.join(f'{indent}{each},' for each in passed)}"
            f"{indent[:-4]})\n"
        )

    def generate_stub_file(self, output_dir: FilePath) -> Path:
        """Write `<name>.py`. It holds no path: a launch names the file in `extern_libs`."""
        groups: dict[str, list[Symbol]] = {}
        for symbol in self.symbols.values():
            groups.setdefault(symbol.op_name, []).append(symbol)
        heading = (
            f'"""Stubs of {self.name}, generated by naiad.tools.build_extern.\n\n'
            f'A launch passes the library as `extern_libs={{"{self.name}": path}}`.\n"""\n\n'
            "from naiad.language import core as _core\n"
        )
        stubs = (self._stub(name, group) for name, group in groups.items())
        return _write(output_dir, f"{self.name}.py", "\n\n".join([heading, *stubs]))

    def generate_table_file(self, output_dir: FilePath) -> Path:
        """Write `<name>_table.py`, which has the same facts as data in the IR's types."""

        def number(type: str) -> str:
            return type[0] + type[-2:]

        symbols = self.symbols.values()
        used = sorted(
            {number(type) for each in symbols for type in (each.ret_type, *each.arg_types)}
        )
        rows = "".join(
            f'    ("{each.op_name}", {_tuple(map(number, each.arg_types))}, '
            f"{number(each.ret_type)}, {json.dumps(each.name, ensure_ascii=False)}),\n"
            for each in symbols
        )
        text = (
            f'"""The functions of {self.name}, as `naiad.tools.build_extern --table` wrote them."""'
            f"\n\nfrom naiad.ir.types import {', '.join(['Number', *used])}\n\n"
            "#: An operation, the types of its arguments and result, and the library's symbol.\n"
            f"SYMBOLS: tuple[tuple[str, tuple[Number, ...], Number, str], ...] = (\n{rows})\n"
        )
        return _write(output_dir, f"{self.name}_table.py", text)


def _write(folder: FilePath, name: str, text: str) -> Path:
    path = Path(folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


#: How libdevice marks a precision or a width, besides a last "f", and the operation that is left.
_LIBDEVICE_SPELLINGS = {
    r"[fd]((?:add|sub|mul|div|rcp|r?sqrt)_r[nzdu])": r"\1",
    r"fmaf(_r[nzdu])": r"fma\1",
    r"(?:f|u|ll|ull)(abs|min|max)f?": r"\1",
    r"u(r?hadd|mul24|mulhi|sad)": r"\1",
    r"u?mul64hi": "mulhi",
    r"(brev|clz|ffs|popc)ll": r"\1",
    r"(isinf|isnan|signbit)[fd]": r"\1",
    r"powif?": "pow",
    r"fast_fdividef": "fast_dividef",
}


class Libdevice(ExternLibrary):
    """NVIDIA's math library."""

    def __init__(self, path: FilePath) -> None:
        super().__init__("libdevice", path)

    def _is_hidden(self, name: str) -> bool:
        return not name.startswith("__nv_") or "ieee" in name or "internal" in name

    def _adjust(self, symbol: Symbol) -> Symbol:
        name, result, types = symbol.name.removeprefix("__nv_"), symbol.ret_type, symbol.arg_types
        if name.startswith("u"):
            result, types = to_unsigned(result), list(map(to_unsigned, types))
        elif name == "sad":
            types = [*types[:-1], to_unsigned(types[-1])]
        names = [f"arg{position}" for position in range(len(types))]
        return Symbol(symbol.name, name, result, names, types)

    def _operation(self, symbol: Symbol, symbols: Mapping[str, Symbol]) -> str:
        for spelling, operation in _LIBDEVICE_SPELLINGS.items():
            if found := re.fullmatch(spelling, symbol.op_name):
                return found.expand(operation)
        return super()._operation(symbol, symbols)


class LLVMDisassembler:
    """Turns bitcode into text with the `llvm-dis` at `path`, or with llvmlite if there is none."""

    def __init__(self, path: FilePath | None = None) -> None:
        self.path = path
        self._folder = tempfile.TemporaryDirectory(prefix="naiad-")
        #: Where `disasm` writes. The file lasts as long as this object.
        self.ll_file = os.path.join(self._folder.name, "library.ll")

    def disasm(self, lib_path: FilePath) -> None:
        if not self.path:
            Path(self.ll_file).write_text(_reader().library_text(lib_path), encoding="utf-8")
            return
        command = [self.path, os.path.abspath(lib_path), "-o", self.ll_file]
        run = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if run.returncode:
            raise ToolError(f"{self.path} cannot read {lib_path}: {run.stderr.strip()}")


def _read(llvm_dis_path: FilePath | None, lib_path: FilePath, lib_name: str) -> ExternLibrary:
    library = Libdevice(lib_path) if lib_name in extern_libs else ExternLibrary(lib_name, lib_path)
    if llvm_dis_path and Path(lib_path).suffix != ".ll":
        disassembler = LLVMDisassembler(llvm_dis_path)
        disassembler.disasm(lib_path)
        library.parse_symbols(disassembler.ll_file)
    else:
        library.parse_symbols(lib_path)
    if not library.symbols:
        raise ToolError(
            f"{lib_path} defines no function of {lib_name} that has only 32- and 64-bit numbers"
        )
    return library


def build(
    llvm_dis_path: FilePath | None, lib_path: FilePath, lib_name: str, output_dir: FilePath
) -> None:
    """Write `<output_dir>/<lib_name>.py`. `llvm_dis_path` may be None."""
    _read(llvm_dis_path, lib_path, lib_name).generate_stub_file(output_dir)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("naiad.tools.build_extern", description=__doc__)
    add = parser.add_argument
    add("--lib-path", required=True, help="bitcode, or text in a file whose name ends in .ll")
    add("--lib-name", required=True, help="the module's name; `libdevice` follows NVIDIA's rules")
    add("--output", default=".", help="the module's folder (default: the current one)")
    add("--llvm-dis", help="read bitcode through this program, not through llvmlite")
    add("--table", action="store_true", help="write the signatures as data, in NAME_table.py")
    given = parser.parse_args(arguments)

    def work() -> None:
        library = _read(given.llvm_dis, given.lib_path, given.lib_name)
        for name, type in library.skipped.items():
            print(f"skipped {name}, whose type is {type}", file=sys.stderr)
        write = library.generate_table_file if given.table else library.generate_stub_file
        print(write(given.output))

    return commands.exit_status(parser, work)


if __name__ == "__main__":
    sys.exit(main())

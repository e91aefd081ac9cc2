"""Finds a kernel in a Python file, and compiles it from types and values that are given as text."""

from __future__ import annotations

import ast
import contextlib
import re
import runpy
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from naiad import language
from naiad.backends import GPUTarget
from naiad.compiler import ASTSource, CompiledKernel, compile
from naiad.compiler.compiler import UnknownKeywordError
from naiad.compiler.source import DIVISIBILITY
from naiad.frontend import KernelFunction, KernelParam
from naiad.language.errors import RuleError
from naiad.runtime import signatures
from naiad.runtime.config import Config
from naiad.runtime.launching.mangling import mangle_type
from naiad.tools import plugins
from naiad.tools.plugins import ToolError

_IMPORTS_TRITON = re.compile(r"^\s*(?:import|from)\s+triton\b", re.MULTILINE)


def _innermost(value: Any) -> tuple[Any, list[Config]]:
    """What lies under `autotune` and `heuristics`, and the former's configurations."""
    configs: list[Config] = []
    while not isinstance(value, KernelFunction | type) and "fn" in getattr(value, "__dict__", ()):
        value, configs = value.fn, configs or getattr(value, "configs", [])
    return value, configs


def load_kernel(path: str | Path, name: str) -> tuple[KernelFunction, list[Config]]:
    """Run a file, which may import its neighbours. Gives a kernel and its configurations."""
    file = Path(path).resolve()
    if _IMPORTS_TRITON.search(decode_source(file.read_bytes())):
        plugins.load("alias", f"compiling {file.name}, which imports triton,")()
    folder = str(file.parent)
    sys.path.insert(0, folder)
    try:
        namespace = runpy.run_path(str(file), run_name=f"_{file.stem}_kernels")
    finally:
        with contextlib.suppress(ValueError):
            sys.path.remove(folder)
    found = {known: _innermost(value) for known, value in namespace.items()}
    kernels = {known: pair for known, pair in found.items() if isinstance(pair[0], KernelFunction)}
    if name not in kernels:
        known = ", ".join(kernels) or "none"
        problem = f"has no function {name!r} under @jit" if name else "needs a kernel's name"
        raise ToolError(f"{path} {problem}; it has {known}")
    return kernels[name]


def split_list(text: str) -> list[str]:
    """Split at the commas that no brackets or quotation marks enclose."""
    items, depth = [""], 0
    for token in re.findall(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.""", text, re.DOTALL):
        depth += (token in ("(", "[", "<")) - (token in (")", "]", ">"))
        if token == "," and depth == 0:
            items.append("")
        else:
            items[-1] += token
    items = [item.strip() for item in items]
    return items if items[-1] else items[:-1]


@dataclass
class Request:
    """Gathers a type or a value for each parameter of a kernel."""

    kernel: KernelFunction
    signature: dict[str, Any] = field(default_factory=dict)
    constants: dict[signatures.Path, Any] = field(default_factory=dict)
    #: 1 for an integer that equals 1. Otherwise a power of two that divides the argument.
    hints: dict[signatures.Path, int] = field(default_factory=dict)

    def give_in_order(self, text: str) -> None:
        """Take a list such as "*fp32:16, i32, 1024" for the first parameters."""
        items, names = split_list(text), self.kernel.arg_names
        if len(items) > len(names):
            raise ToolError(
                f"the signature has {len(items)} entries, and {self.kernel.__name__} has "
                f"{len(names)} parameters: {', '.join(names)}"
            )
        for param, item in zip(self.kernel.params, items, strict=False):
            self.give(param, item)

    def give(self, param: KernelParam, text: str) -> None:
        """Take a type, a value or a tuple of them, in place of what the parameter had."""
        for table in (self.constants, self.hints):
            for path in [path for path in table if path[0] == param.num]:
                del table[path]
        self.signature[param.name] = self._parse(param, text.strip(), (param.num,))

    def give_value(self, param: KernelParam, value: Any) -> None:
        """Take what a launch might pass."""
        spelling = "constexpr" if param.is_constexpr else param.annotation_type
        spelling = self.signature[param.name] = spelling or mangle_type(value)
        if spelling == "constexpr":
            self.constants[param.num,] = value

    def _parse(self, param: KernelParam, text: str, path: signatures.Path) -> Any:
        if not param.is_constexpr:
            if text.startswith("(") and text.endswith(")"):
                members = enumerate(split_list(text[1:-1]))
                return tuple(self._parse(param, member, (*path, at)) for at, member in members)
            spelling, colon, hint = (part.strip() for part in text.partition(":"))
            if spelling != "constexpr" and _is_type(spelling):
                if colon:
                    self._hint(param, path, spelling, hint)
                return spelling
        self.constants[path] = self._value(param, text)
        return "constexpr"

    def _hint(self, param: KernelParam, path: signatures.Path, spelling: str, text: str) -> None:
        is_integer = bool(re.fullmatch(r"[iu](8|16|32|64)", spelling))
        hint = int(text) if text.isdecimal() else 0
        if not (is_integer or spelling.startswith(("*", "tensordesc<"))):
            raise ToolError(f"{param.name}: only integers and pointers take a hint, not {spelling}")
        if hint.bit_count() != 1 or hint >> 31 or (hint == 1 and not is_integer):
            raise ToolError(
                f"{param.name}: a hint is a power of two that divides the argument, as in "
                f"{spelling}:16, or 1 for an integer that equals 1; got {text!r}"
            )
        self.hints[path] = hint
        if hint == 1:
            self.constants[path] = 1

    def _value(self, param: KernelParam, text: str) -> Any:
        with contextlib.suppress(SyntaxError, ValueError):
            return ast.literal_eval(text)
        first, *attributes = text.split(".")
        with contextlib.suppress(KeyError, AttributeError):
            return reduce(getattr, attributes, {"tl": language, **self.kernel.__globals__}[first])
        values = "a value such as 64, 'text' in quotation marks, tl.float16 or a name in the file"
        wanted = values if param.is_constexpr else f"a type such as *fp32 or i32, or {values}"
        raise ToolError(f"{param.name} needs {wanted}; got {text!r}")

    def _complete(self) -> None:
        missing = []
        for param in self.kernel.params:
            if param.name in self.signature:
                continue
            if param.has_default:
                self.give_value(param, param.default)
            elif param.annotation_type:
                self.signature[param.name] = param.annotation_type
            else:
                missing.append(param)
        types, values = (
            ", ".join(param.name for param in missing if param.is_constexpr == is_constexpr)
            for is_constexpr in (False, True)
        )
        needs = [f"a type for {types}"] * bool(types) + [f"a value for {values}"] * bool(values)
        if needs:
            raise MissingArgumentsError(f"{self.kernel.__name__} needs {', and '.join(needs)}")

    def compile(self, target: GPUTarget, options: Mapping[str, Any]) -> CompiledKernel:
        """Parameters that were given nothing take their annotations and defaults."""
        self._complete()
        attrs = {path: [(DIVISIBILITY, hint)] for path, hint in self.hints.items() if hint > 1}
        source = ASTSource(self.kernel, self.signature, self.constants, attrs)
        try:
            return compile(source, target, options)
        except (UnknownKeywordError, ValueError) as error:  # A bad option.
            raise ToolError(str(error)) from error


class MissingArgumentsError(ToolError):
    """Nothing gives some parameters a type or a value."""


def _is_type(spelling: str) -> bool:
    try:
        language.str_to_ty(spelling)
    except (RuleError, ValueError):
        return False
    return True

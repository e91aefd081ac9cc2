"""Runs source text that is in no file, so that its functions can be compiled like any other."""

from __future__ import annotations

import ast
import hashlib
import linecache
import re
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import naiad.language

_DECORATOR = "__kernel_decorator__"


def lines_of(text: str) -> list[str]:
    """As Python reads them, which `str.splitlines` does not."""
    return [line + "\n" for line in re.split(r"\r\n?|\n", text)]


def remember(text: str, origin: str) -> str:
    """The file name under which diagnostics, `inspect` and debuggers now find `text`."""
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:8]
    name = f"<{origin}-{digest}>"
    linecache.cache[name] = (len(text), None, lines_of(text), name)
    return name


def _dedented(lines: list[str]) -> str:
    """By the indentation of the first statement. Comments and strings may stand further left."""
    first = next((line for line in lines if line.strip()[:1] not in ("", "#")), "")
    indent = first[: len(first) - len(first.lstrip(" \t"))]
    return "".join(line.removeprefix(indent) for line in lines)


def define(
    text: str, decorator: Callable[[Any], Any], scope: Mapping[str, Any] | None = None
) -> Any:
    """Run `text` as a module, and give the last function that it defines.

    A function without decorators gets `decorator`. The module starts with `tl` and a copy of `scope`.
    """
    if not isinstance(text, str):
        raise TypeError(f"the source of a kernel must be a str, got {type(text).__name__}")
    text = _dedented(lines_of(text.removeprefix("\ufeff")))
    file = remember(text, "source")
    module = ast.parse(text, file)
    functions = [node for node in module.body if isinstance(node, ast.FunctionDef)]
    if not functions:
        raise ValueError("the source of a kernel must define a function with `def`")
    for function in functions:
        if not function.decorator_list:
            name = ast.Name(_DECORATOR, ast.Load())
            function.decorator_list = [ast.copy_location(name, function)]
    running = ModuleType(file)
    namespace = vars(running)
    namespace |= {"tl": naiad.language, **(scope or {}), "__name__": file, _DECORATOR: decorator}
    # A class finds the names in its postponed annotations through its module.
    sys.modules[file] = running
    try:
        exec(compile(module, file, "exec", dont_inherit=True), namespace)  # noqa: S102
    finally:
        sys.modules.pop(file, None)
    return namespace[functions[-1].name]

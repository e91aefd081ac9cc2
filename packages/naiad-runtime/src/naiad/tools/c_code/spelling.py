"""Names, strings and types as C spells them."""

from __future__ import annotations

import re
from collections.abc import Container

from naiad.compiler.source import symbol_for
from naiad.tools.plugins import ToolError

NUMBER_TYPES = {
    "u1": "bool",
    "fp32": "float",
    "fp64": "double",
    **{f"i{bits}": f"int{bits}_t" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}_t" for bits in (8, 16, 32, 64)},
}

#: The keywords of C and C++, and the macros that a compiler or the usual headers define.
_RESERVED = re.compile(
    r"""alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|class|compl
    |complex|concept|const|consteval|constexpr|constinit|continue|co_await|co_return|co_yield
    |decltype|default|delete|do|double|else|enum|errno|explicit|export|extern|false|float|for|friend
    |goto|if|inline|int|linux|long|mutable|namespace|new|noexcept|not|not_eq|nullptr|operator|or
    |or_eq|private|protected|public|register|requires|restrict|return|short|signed|sizeof|static
    |static_assert|struct|switch|template|this|thread_local|throw|true|try|typedef|typeid|typename
    |typeof|union|unix|unsigned|using|virtual|void|volatile|while|xor|xor_eq|\w+_cast|\w+_t
    |EOF|I|INFINITY|NAN|NULL""",
    re.VERBOSE,
)


def free_name(name: str, taken: Container[str]) -> str:
    """An identifier that is as close to `name` as C allows."""
    name = symbol_for(name)
    while name in taken or _RESERVED.fullmatch(name):
        name += "_"
    return name


def require_identifier(name: str, what: str) -> str:
    if free_name(name, ()) != name:
        raise ToolError(f"{what} must be an identifier that C leaves free, got {name!r}")
    return name


def string(text: str) -> str:
    """A string literal. Question marks are escaped because two of them may start a trigraph."""
    data = text.encode(errors="backslashreplace")
    escaped = re.sub(rb'[^ -~]|["\\?]', lambda byte: b"\\%03o" % byte[0][0], data)
    return f'"{escaped.decode()}"'


def declare(type: str, name: str) -> str:
    return type + name if type.endswith("*") else f"{type} {name}"


def header(guard: str, preamble: str, declarations: list[str]) -> str:
    """A header that C and C++ can include."""
    lines = [f"#ifndef {guard}", f"#define {guard}", ""]
    lines += ["#include <stdbool.h>", "#include <stdint.h>", "", preamble]
    lines += ["#ifdef __cplusplus", 'extern "C" {', "#endif", "", *declarations, ""]
    return "\n".join([*lines, "#ifdef __cplusplus", "}", "#endif", "", "#endif", ""])

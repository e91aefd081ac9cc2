"""Launches an IR function that another frontend has built, as any kernel is launched.

The function is inlined into a kernel of one line. So the arguments choose the backend, and
specialisation, caches, autotuning and the interpreter need to know nothing of it.
"""

from __future__ import annotations

import keyword
from collections.abc import Iterator
from typing import Any

from naiad import ir
from naiad.ir.cloning import clone_op
from naiad.ir.location import UNKNOWN_LOCATION
from naiad.language.constants import constexpr
from naiad.language.context import Builtin, current
from naiad.language.dtypes import dtype_of
from naiad.language.errors import RuleError
from naiad.language.rules import to_tensor
from naiad.runtime.jit import JITFunction, jit_source
from naiad.runtime.signatures import spell

_INLINE, _TEXT = "__inline__", "__function__"


def jit_ir(function: ir.Function, **options: Any) -> JITFunction:
    """Make a kernel of a copy of `function`. `options` are those of `jit`.

    Its parameters have the arguments' names and types. What is known of them comes from each launch,
    so `function.facts` is not used.
    """
    ir.verify(function)
    function = ir.clone(function)
    ir.expand_macros(function)
    name, *names = _identifiers([function.name, *(each.name for each in function.body.arguments)])
    parameters = [
        parameter if argument.element.is_pointer else f"{parameter}: {spell(argument.element)!r}"
        for parameter, argument in zip(names, function.body.arguments, strict=True)
    ]
    text = f"def {name}({', '.join(parameters)}):\n    {_INLINE}({', '.join([_TEXT, *names])})"
    scope = {_INLINE: _inline, _TEXT: constexpr(ir.print_function(function, locations=True))}
    kernel: JITFunction = jit_source(text, scope, **options)
    return kernel


def _identifiers(names: list[str]) -> Iterator[str]:
    taken = {_INLINE, _TEXT}
    for position, name in enumerate(names):
        if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
            name = f"argument{position - 1}" if position else "kernel"
        while name in taken:
            name += "_"
        # The function's own name may also be a parameter's.
        taken.update([name] if position else [])
        yield name


@Builtin
def _inline(text: str, *arguments: Any) -> None:
    body, builder = ir.parse_function(text).body, current().builder
    values: dict[ir.Value, ir.Value] = {}
    for parameter, argument in zip(body.arguments, map(to_tensor, arguments), strict=True):
        if argument.handle.type != parameter.type:
            wanted = dtype_of(parameter.element)
            raise RuleError(f"`{parameter.name}` must be {wanted}, got {argument.type}")
        values[parameter] = argument.handle
    call = builder.location
    for op in body.ops:
        builder.location = call if op.location == UNKNOWN_LOCATION else op.location
        values.update(zip(op.results, builder.append(clone_op(op, values)), strict=True))
    builder.location = call

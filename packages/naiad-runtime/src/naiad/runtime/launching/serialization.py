"""A specialisation as JSON: `jit_cache_hook` is given it, and `JITFunction.preload` takes it."""

from __future__ import annotations

import dataclasses
import json
from collections import namedtuple
from typing import TYPE_CHECKING, Any

from naiad.backends import GPUTarget, Options
from naiad.compiler.source import ASTSource
from naiad.frontend import constant_key
from naiad.language import constexpr, dtype
from naiad.runtime.jit import all_kernels

if TYPE_CHECKING:
    from naiad.runtime.jit import JITFunction


def _qualified(kernel: Any) -> str:
    return f"{kernel.__module__}:{kernel.__qualname__}"


def _encode(value: Any) -> Any:
    if isinstance(value, constexpr):
        return _encode(value.value)
    if type(value) in (type(None), bool, int, float, str):
        return value
    if isinstance(value, tuple | list):
        return {"tuple": list(map(_encode, value)), "fields": getattr(value, "_fields", None)}
    if type(value) is dtype:
        return {"dtype": value.name}
    return {"key": constant_key(value), "name": getattr(value, "__qualname__", None)}


def _decode(value: Any) -> Any:
    match value:
        case {"tuple": members, "fields": None}:
            return tuple(map(_decode, members))
        case {"tuple": members, "fields": fields}:
            return namedtuple("Fields", fields)(*map(_decode, members))
        case {"dtype": name}:
            return dtype(name)
        case {"key": key, "name": name}:
            for kernel in list(all_kernels):
                if kernel.__qualname__ == name and constant_key(kernel) == key:
                    return kernel
            raise RuntimeError(f"the constant {name or key} cannot be found again by preload")
    return value


def serialize(src: ASTSource, target: GPUTarget, options: Options, key: str) -> str:
    data = {
        "name": _qualified(src.fn),
        "key": key,
        "target": dataclasses.asdict(target),
        "signature": {name: _encode(tree) for name, tree in src.signature.items()},
        "constants": [[path, _encode(value)] for path, value in src.constants.items()],
        "attrs": list(src.attrs.items()),
        "options": vars(options),
    }
    return json.dumps(data)


def deserialize(
    kernel: JITFunction, text: str, target: GPUTarget
) -> tuple[ASTSource, dict[str, Any]]:
    """The source and the options. They must be for this kernel and this target."""
    data = json.loads(text)
    for found, wanted in (
        (data["name"], _qualified(kernel)),
        (data["target"], dataclasses.asdict(target)),
    ):
        if found != wanted:
            raise RuntimeError(f"Specialization data is for {found}, not for {wanted}")
    src = ASTSource(
        kernel,
        {name: _decode(tree) for name, tree in data["signature"].items()},
        {tuple(path): _decode(value) for path, value in data["constants"]},
        {tuple(path): attrs for path, attrs in data["attrs"]},
    )
    return src, data["options"]

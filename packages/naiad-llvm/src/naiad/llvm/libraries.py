"""Extern libraries: LLVM bitcode, or its text form in a file whose name ends in `.ll`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from llvmlite import binding

from naiad.ir import Function, ops
from naiad.ir.errors import CompilationError
from naiad.llvm.errors import LLVMError

_LOCAL = (binding.Linkage.private, binding.Linkage.internal)
#: libdevice's triple says "nvptx64" or "nvptx" depending on its release.
_SAME_ARCHITECTURE = {"nvptx": "nvptx64", "arm64": "aarch64"}
#: A definition's first line, as far as the place for function attributes.
_DEFINITION = re.compile(
    r'^define internal [^@]*@"?(.*?)"?\(.*?\)(?: (?:local_)?unnamed_addr)?(?= (?:#|!|\{$|comdat))',
    re.MULTILINE,
)


class Export(NamedTuple):
    """A function that a library offers. Types are spelt as in LLVM IR."""

    name: str
    result: str
    #: "..." is the last if the function takes any more.
    parameter_types: tuple[str, ...]
    #: "" where the library has none.
    parameter_names: tuple[str, ...]
    #: Whether it is marked as touching no memory.
    is_pure: bool


def exported_functions(path: str | os.PathLike[str]) -> list[Export]:
    with binding.create_context() as context, _read(Path(path), context) as library:
        return [_describe(function) for function in _exports(library)]


def library_text(path: str | os.PathLike[str]) -> str:
    with binding.create_context() as context, _read(Path(path), context) as library:
        return str(library)


def _describe(function: binding.ValueRef) -> Export:
    signature, arguments = _signature(function), list(function.arguments)
    return Export(
        function.name,
        signature.partition(" (")[0],
        (*(str(each.type) for each in arguments), *["..."] * signature.endswith("...)")),
        tuple(each.name for each in arguments),
        b"memory(none)" in b" ".join(function.attributes),
    )


def link_libraries(
    module: binding.ModuleRef, context: binding.ContextRef, paths: Sequence[str | os.PathLike[str]]
) -> str:
    """The text of `module` with what it needs from each library in turn, marked for inlining.

    LLVM would accept a call whose types differ from the definition's and compile it to nonsense,
    so signatures are compared first.
    """
    own = {function.name for function in module.functions if not function.is_declaration}
    for path in map(Path, paths):
        wanted = {f.name: _signature(f) for f in module.functions if f.is_declaration}
        with _read(path, context) as library:
            if library.triple and _architecture(library) != _architecture(module):
                raise LLVMError(f"{path} is built for {library.triple}, not for {module.triple}")
            library.triple, library.data_layout = module.triple, module.data_layout
            for function in _exports(library):
                called = wanted.get(function.name)
                if called and called != _signature(function):
                    raise LLVMError(
                        f"{function.name} is called as {called}, "
                        f"but {path} defines it as {_signature(function)}"
                    )
                # The linker copies such a definition only if something refers to it.
                function.linkage = binding.Linkage.linkonce_odr
            module.link_in(library)
    linked = [f for f in module.functions if not f.is_declaration and f.name not in own]
    for function in linked:
        function.linkage = binding.Linkage.internal
    inlined = {f.name for f in linked if b"noinline" not in b" ".join(f.attributes)}
    # `add_function_attribute` of llvmlite 0.46 puts the attribute on the result.
    return _DEFINITION.sub(lambda m: m[0] + " alwaysinline" * (m[1] in inlined), str(module))


def require_definitions(function: Function, text: str, is_provided: Callable[[str], bool]) -> None:
    """Refuse an extern call that neither the linked module `text` nor the target answers."""
    calls = [op for op in function.body.walk() if type(op) is ops.ExternCall]
    if not calls:
        return
    with binding.create_context() as context, binding.parse_assembly(text, context) as module:
        declared = {each.name for each in module.functions if each.is_declaration}
    for call in calls:
        name = call.symbol
        if name in declared and not name.startswith("llvm.") and not is_provided(name):
            advice = 'pass its file to the launch, as in extern_libs={"name": path}'
            raise CompilationError(call.location, f"no library defines {name}", help=advice)


def _read(path: Path, context: binding.ContextRef) -> binding.ModuleRef:
    try:
        if path.suffix == ".ll":
            library = binding.parse_assembly(path.read_text(encoding="utf-8-sig"), context)
            library.verify()
        else:
            # A compiler wrote this, and it may be large. Only what gets linked is verified, later.
            library = binding.parse_bitcode(path.read_bytes(), context)
    except (OSError, RuntimeError, UnicodeDecodeError) as error:
        raise LLVMError(f"cannot read the library {path}: {str(error).strip()}") from None
    return library


def _exports(library: binding.ModuleRef) -> list[binding.ValueRef]:
    return [f for f in library.functions if not f.is_declaration and f.linkage not in _LOCAL]


def _signature(function: binding.ValueRef) -> str:
    return str(function.global_value_type)


def _architecture(module: binding.ModuleRef) -> str:
    name: str = module.triple.partition("-")[0]
    return _SAME_ARCHITECTURE.get(name, name)

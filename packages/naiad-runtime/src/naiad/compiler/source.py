"""A kernel with its argument types, its constants and what is promised of its arguments."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType, SimpleNamespace
from typing import Any

from naiad import frontend, ir, knobs
from naiad.backends import BaseBackend, GPUTarget, Options
from naiad.frontend.dependencies import Scan
from naiad.ir import Facts, Function
from naiad.runtime.cache import digest
from naiad.runtime.signatures import Path, argument_types, leaves, map_leaves, spell

DIVISIBILITY = "tt.divisibility"
POINTER_RANGE = "tt.pointer_range"
#: Pointers whose groups differ share no memory that is written. None may overlap anything.
ALIAS_GROUP = "naiad.alias_group"

_INTEGER = re.compile(r"[iu]\d+")


def symbol_for(name: str) -> str:
    """A kernel's name as it may stand in generated code and in a file's name."""
    return re.sub(r"[^A-Za-z0-9_]|^(?=\d)|^$", "_", name)


def frontend_options(backend: BaseBackend, options: Options) -> frontend.Options:
    wanted = {member.name for member in dataclasses.fields(frontend.Options)}
    # An option that is not in the key must not reach the code.
    significant = backend.significant_options(options)
    return frontend.Options(
        **{name: value for name, value in significant.items() if name in wanted},
        allow_non_constexpr_globals=knobs.compilation.allow_non_constexpr_globals,
        front_end_debugging=knobs.compilation.front_end_debugging,
        target=backend.target,
    )


class Source(ABC):
    """What `compile` takes."""

    #: The kernel's function, if there is one.
    fn: Any = None
    name: str
    #: Each parameter's type, in order.
    signature: dict[str, Any]
    constants: dict[Path, Any]
    attrs: dict[Path, list[Sequence[Any]]]
    #: The stage that it gives. Any later one than "ttir" is made for a target, and has metadata.
    stage = "ttir"
    target: GPUTarget | None = None
    metadata: Mapping[str, Any] = MappingProxyType({})
    #: A request and the frontend's answer, if someone needed that before `compile` did.
    previewed: tuple[str, Function | Exception] | None = None

    @abstractmethod
    def hash(self) -> str:
        """Covers all that `lower` reads besides its arguments."""

    def lowered_key(self, backend: BaseBackend, options: Options) -> str:
        """Covers what `hash` cannot, because only lowering finds it out."""
        return ""

    @abstractmethod
    def lower(self, backend: BaseBackend, options: Options) -> Function:
        """The IR before any pass. The caller may change it, and sets its facts."""

    def arguments(self) -> list[tuple[Path, str]]:
        """The path and type of each argument of the IR function."""
        return [
            (path, argument)
            for position, tree in enumerate(self.signature.values())
            for path, spelling in leaves(tree, (position,))
            for argument in argument_types(spelling)
        ]

    def facts(self, backend: BaseBackend) -> list[Facts]:
        """What `backend` is told of each argument of the IR function."""
        facts, previous = [], None
        for index, (path, spelling) in enumerate(self.arguments()):
            # A descriptor's attributes are those of its base.
            given = dict(map(tuple, self.attrs.get(path, ()))) if path != previous else {}
            divisibility = given.get(DIVISIBILITY, 1) if backend.divisibility > 1 else 1
            group = None
            if spelling.startswith("*"):
                group = given.get(ALIAS_GROUP, None if backend.assumes_overlap else index)
            reach = given.get(POINTER_RANGE, 64) if backend.notes_pointer_range else 64
            facts.append(Facts(divisibility, group, reach))
            previous = path
        return facts


class ASTSource(Source):
    """A function under `@jit`, specialised.

    `signature` gives types by parameter name. `constexprs` gives values and `attrs` gives lists of
    (name, value) pairs, each by parameter name, position or path. A typed argument that is given a
    value is a constant, except that an integer 1 keeps its type and is still passed.
    """

    def __init__(
        self,
        fn: Any,
        signature: Mapping[str, Any],
        constexprs: Mapping[Any, Any] | None = None,
        attrs: Mapping[Any, Sequence[Sequence[Any]]] | None = None,
    ) -> None:
        if not isinstance(fn, frontend.KernelFunction):
            raise TypeError(f"ASTSource needs a function under @jit, got {type(fn).__name__}")
        self.fn = fn
        for name in signature:
            if not isinstance(name, str):
                raise TypeError(f"a signature's keys must be parameter names, got {name!r}")
            self._path(name)
        self.constants = {self._path(key): value for key, value in (constexprs or {}).items()}
        self.attrs = {self._path(key): list(value) for key, value in (attrs or {}).items()}
        self.signature = {}
        for param in fn.params:
            given = "constexpr" if param.is_constexpr else signature.get(param.name, "constexpr")
            self.signature[param.name] = map_leaves(self._settle, given, (param.num,))
        self.name = self._choose_name()

    def _path(self, key: str | int | Path) -> Path:
        if not isinstance(key, str):
            return key if isinstance(key, tuple) else (key,)
        if key not in self.fn.arg_names:
            raise ValueError(f"{self.fn.__name__}() has no parameter {key!r}")
        return (self.fn.arg_names.index(key),)

    def _settle(self, path: Path, spelling: object) -> str:
        if not isinstance(spelling, str):
            raise TypeError(f"a signature's types must be strings like '*fp32', got {spelling!r}")
        if path in self.constants:
            value = self.constants[path]
            if not (type(value) is int and value == 1 and _INTEGER.fullmatch(spelling)):
                return "constexpr"
        elif spelling == "constexpr" and len(path) == 1:
            param = self.fn.params[path[0]]
            if param.has_default:
                self.constants[path] = param.default
        return spelling

    def _choose_name(self) -> str:
        name = self.fn.__name__
        if namer := getattr(self.fn, "repr", None):
            constants = {
                self.fn.arg_names[path[0]] if len(path) == 1 else path: value
                for path, value in self.constants.items()
            }
            name = namer(SimpleNamespace(signature=self.signature, constants=constants))
        return symbol_for(name)

    def hash(self) -> str:
        constants = sorted((path, frontend.constant_key(v)) for path, v in self.constants.items())
        loose_globals = knobs.compilation.allow_non_constexpr_globals
        types = frontend.constant_key(tuple(self.signature.values()))
        return digest(self.fn.cache_key, self.name, types, constants, loose_globals)

    def _runs_python(self) -> bool:
        scan = Scan()
        scan.key((*self.constants.values(), *self.signature.values()))
        return scan.runs_python or self.fn.dependencies().runs_python

    def _request(self, backend: BaseBackend, options: Options) -> str:
        return digest(self.hash(), backend.target, backend.significant_options(options))

    def lowered_key(self, backend: BaseBackend, options: Options) -> str:
        """A user's Python may read files or the environment, so what it leads to is the key."""
        if not self._runs_python():
            return ""
        request, known = self._request(backend, options), self.fn.lowered_keys
        if request not in known:
            # `lower` raises it again, where callers expect errors.
            with suppress(Exception):
                self.preview(backend, options)
        return str(known.get(request, "failed"))

    def preview(self, backend: BaseBackend, options: Options) -> Function:
        """What the next `lower` will give or raise. It must not be changed."""
        request = self._request(backend, options)
        try:
            function = self.lower(backend, options)
        except Exception as error:
            self.previewed = request, error
            raise
        self.previewed = request, function
        return function

    def lower(self, backend: BaseBackend, options: Options) -> Function:
        previewed, self.previewed = self.previewed, None
        if previewed and previewed[0] == self._request(backend, options):
            if isinstance(previewed[1], Exception):
                raise previewed[1]
            return previewed[1]
        settings = frontend_options(backend, options)
        function = frontend.lower(self.fn, self.signature, self.constants, {}, settings)
        function.name = self.name
        ir.expand_macros(function)
        if self._runs_python():
            text = ir.print_function(function, locations=True)
            self.fn.lowered_keys[self._request(backend, options)] = digest(text)
        return function

    def make_ir(
        self,
        target: GPUTarget,
        options: Options,
        codegen_fns: object,
        module_map: object,
        context: Any,
    ) -> Any:
        """The kernel as a module of `context`, in which PyTorch finds what it reads and writes."""
        from naiad.compiler.compiler import make_backend

        return context.module_of(self, self.lower(make_backend(target), options))


def read_stage(path: str) -> str:
    """The text of a stage that a user has edited."""
    with open(path, encoding="utf-8-sig") as file:
        try:
            return file.read()
        except UnicodeDecodeError as error:
            raise ValueError(
                f"only a text stage in UTF-8 can be compiled, and {path} is none: {error}"
            ) from None


def _read_metadata(path: str) -> Mapping[str, Any]:
    beside = f"{os.path.splitext(path)[0]}.json"
    try:
        with open(beside, "rb") as file:
            metadata: dict[str, Any] = json.load(file)
    except (FileNotFoundError, ValueError) as error:
        raise ValueError(
            f"{path} needs the metadata that TRITON_KERNEL_DUMP=1 writes beside it, or "
            f"IRSource(path, metadata=kernel.metadata); {beside} cannot be read: {error}"
        ) from None
    return metadata


class IRSource(Source):
    """A function in the tile IR, or a file that holds the text stage that its extension names.

    Its parameters are the function's arguments, and its facts are the promises. A stage after
    "ttir" also needs the `metadata` of the kernel that it came from, which gives its arguments,
    target and options. By default that is read from the `.json` file that a dump leaves beside it.
    """

    def __init__(self, source: Function | str | os.PathLike[str], *, metadata: Any = None) -> None:
        if isinstance(source, Function):
            ir.verify(source)
            function = ir.clone(source)
            # Before the text is hashed, so that the key covers what the macros do.
            ir.expand_macros(function)
        else:
            function = self._read(os.fspath(source), metadata)
        if self.stage == "ttir":
            self.text = ir.print_function(function, locations=True)
        self.name = symbol_for(function.name)
        self.signature, self.constants, self.attrs = {}, {}, {}
        for position, argument in enumerate(function.body.arguments):
            name = argument.name
            while not name or name in self.signature:
                name += f"_{position}"
            self.signature[name] = spell(argument.element)
            facts = function.facts_of(argument)
            self.attrs[position,] = [
                (DIVISIBILITY, facts.divisibility),
                (ALIAS_GROUP, facts.alias_group),
                (POINTER_RANGE, facts.pointer_range),
            ]

    def _read(self, path: str, metadata: Any) -> Function:
        """Gives the function, which for a later stage is only its declaration."""
        self.stage = os.path.splitext(path)[1].removeprefix(".")
        self.text = read_stage(path)
        if self.stage == "ttir":
            function = ir.parse_function(self.text, path)
            ir.expand_macros(function)
            return function
        given = _read_metadata(path) if metadata is None else metadata
        given = dict(given._asdict() if hasattr(given, "_asdict") else given)
        if not {"declaration", "target"} <= given.keys():
            raise ValueError(f"the metadata of {path} is not that of a kernel that naiad compiled")
        target = given.pop("target")
        self.target = target if isinstance(target, GPUTarget) else GPUTarget(**target)
        self.metadata = given | {"source_path": os.path.abspath(path)}
        return ir.parse_function(given["declaration"])

    def hash(self) -> str:
        return digest(self.stage, self.text, json.dumps(dict(self.metadata), sort_keys=True))

    def lower(self, backend: BaseBackend, options: Options) -> Function:
        function = ir.parse_function(self.text)
        function.name = self.name
        return function

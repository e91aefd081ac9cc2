"""A Python function that is compiled from its source."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from naiad.frontend.dependencies import MISSING, Dependencies, Dependent, Holder, Scan, read
from naiad.frontend.source import Source
from naiad.language import dtypes
from naiad.language.constants import constexpr, constexpr_type
from naiad.language.context import ACTIVE

_DOTTED_PREFIX = re.compile(r"\b(?:\w+\.)+")
_POINTER = re.compile(r"pointer_type\((\w+)\)")
_NAMED_TYPES = {
    each.codegen_name(): dtypes.spell_dtype(each)
    for each in map(
        dtypes.dtype, dtypes.dtype.SINT_TYPES + dtypes.dtype.UINT_TYPES + dtypes.dtype.FP_TYPES
    )
}
_ANNOTATED_TYPES = {
    **_NAMED_TYPES,
    **{spelling: spelling for spelling in _NAMED_TYPES.values()},
    "bool": "u1",
    "i1": "u1",
    "pi32_t": "*i32",
}


def _spell_annotation(annotation: Any) -> str:
    """An annotation in the spelling of signatures, whether it is an object or postponed text."""
    if annotation is inspect.Parameter.empty:
        return ""
    if isinstance(annotation, dtypes.dtype):
        return dtypes.spell_dtype(annotation)
    text = annotation if isinstance(annotation, str) else getattr(annotation, "__name__", None)
    text = _DOTTED_PREFIX.sub("", text or str(annotation)).strip("'\" ")
    if pointer := _POINTER.fullmatch(text):
        return f"*{_spell_annotation(pointer[1])}"
    if text.startswith("const ") and "*" in text:
        return f"*k{_spell_annotation(text.removeprefix('const ').strip('* '))}"
    if text.startswith("*") or text.endswith("*"):
        return f"*{_spell_annotation(text.strip('* '))}"
    return _ANNOTATED_TYPES.get(text, text)


class KernelParam:
    """One parameter of a kernel."""

    def __init__(
        self,
        num: int,
        param: inspect.Parameter,
        do_not_specialize: bool = False,
        do_not_specialize_on_alignment: bool = False,
    ) -> None:
        self.num, self.name, self.default = num, param.name, param.default
        self.has_default = param.default is not inspect.Parameter.empty
        self.do_not_specialize = do_not_specialize
        self.do_not_specialize_on_alignment = do_not_specialize_on_alignment
        self.annotation = text = _spell_annotation(param.annotation)
        #: The type that the annotation fixes, as a signature spells it, or "".
        self.annotation_type = text if text.lstrip("*k") in _NAMED_TYPES.values() else ""
        self.is_constexpr = "constexpr" in text
        self.is_const = text == "const" or text.startswith("*k")


class KernelFunction(Dependent):
    """A function in the kernel language: `lower` compiles it, and other kernels may call it."""

    def __init__(
        self,
        fn: Callable[..., Any],
        do_not_specialize: Iterable[int | str] = (),
        do_not_specialize_on_alignment: Iterable[int | str] = (),
    ) -> None:
        self.fn = fn
        self.source = Source.of(fn)
        self.signature = inspect.signature(fn)
        self.__name__, self.__qualname__ = fn.__name__, fn.__qualname__
        self.__module__, self.__doc__ = fn.__module__, fn.__doc__
        self.__globals__: dict[str, Any] = inspect.unwrap(fn).__globals__
        plain, unaligned = set(do_not_specialize), set(do_not_specialize_on_alignment)
        self.params = [
            KernelParam(n, p, bool(plain & {n, p.name}), bool(unaligned & {n, p.name}))
            for n, p in enumerate(self.signature.parameters.values())
        ]
        self.arg_names = [param.name for param in self.params]
        self.constexprs = [param.num for param in self.params if param.is_constexpr]
        self._dependencies: Dependencies | None = None
        #: If it runs a user's Python: a digest of what each request lowered to in this process.
        self.lowered_keys: dict[str, str] = {}

    @property
    def src(self) -> str:
        """The source from `def` on. Setting it changes what the kernel compiles to."""
        return self.source.text

    @src.setter
    def src(self, text: str) -> None:
        self.source = self.source.edited(text)

    def _unsafe_update_src(self, new_src: str) -> None:
        self.src = new_src

    def parse(self) -> ast.Module:
        """A fresh syntax tree of `src`."""
        return ast.parse(self.src)

    @property
    def type(self) -> constexpr_type:
        return constexpr_type(self)

    def is_gluon(self) -> bool:
        return False

    def get_capture_scope(self) -> dict[str, Any]:
        """The globals, with the enclosing variables over them."""
        enclosing = inspect.unwrap(self.fn).__code__.co_freevars
        found = {name: read(self.holder_of(name), name) for name in enclosing}
        return self.__globals__ | {name: v for name, v in found.items() if v is not MISSING}

    def holder_of(self, name: str) -> Holder:
        """The closure cell or the namespace in which the body finds a name that is not its own."""
        function = inspect.unwrap(self.fn)
        enclosing = function.__code__.co_freevars
        if name in enclosing:
            cell: Holder = function.__closure__[enclosing.index(name)]
            return cell
        return self.__globals__

    def dependencies(self) -> Dependencies:
        """The key of the source and of all it reaches, brought up to date."""
        if self._dependencies is None or not self._dependencies.are_current():
            scan = Scan()
            self._dependencies = scan.finish(scan.key(self))
        return self._dependencies

    @property
    def cache_key(self) -> str:
        return self.dependencies().key

    def describe(self, scan: Scan) -> str:
        source = scan.bind(vars(self), "source")
        paths, assigned = source.names
        # Compiled code names its file and lines in errors.
        parts = [source.file, str(source.first_line), source.text]
        parts += [p.annotation + scan.key(p.default) for p in self.params if p.has_default]
        for name, *attributes in paths:
            if name in self.arg_names:
                continue
            holder = self.holder_of(name)
            if name in assigned and not shows_through_variable(read(holder, name)):
                continue
            found = scan.follow(scan.bind(holder, name), attributes)
            parts.append("" if found is MISSING else scan.key(found))
        return f"kernel{parts}"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        semantic = ACTIVE.get()
        if semantic is None:
            raise RuntimeError(
                f"`{self.__name__}` is a kernel: launch it with {self.__name__}[grid](...), "
                "or call it from another kernel"
            )
        kwargs.pop("_semantic", None)
        return semantic.call(self, args, kwargs)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.__module__}:{self.__qualname__})"


def shows_through_variable(value: Any) -> bool:
    """Whether a global may be read before a variable of the same name is assigned, as in Triton."""
    return isinstance(value, constexpr | KernelFunction | ModuleType)

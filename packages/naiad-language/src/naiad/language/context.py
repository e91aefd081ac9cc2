"""Connects `tl` functions to the kernel that is being lowered."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from types import MethodType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from naiad.language.constants import unwrap
from naiad.language.errors import RuleError

if TYPE_CHECKING:
    from naiad.language.semantic import TritonSemantic

Result = TypeVar("Result")
Decorated = TypeVar("Decorated", bound=Callable[..., Any])

ACTIVE: ContextVar[TritonSemantic | None] = ContextVar("naiad.language.active", default=None)


def current() -> TritonSemantic:
    """The state of the kernel that this thread is lowering."""
    semantic = ACTIVE.get()
    if semantic is None:
        raise RuleError("this `tl` function works only inside a kernel: is `@jit` missing?")
    return semantic


def warn(message: str) -> None:
    """Warn about the place in the kernel that is being lowered."""
    location = current().builder.location
    warnings.warn_explicit(message, UserWarning, location.file, location.line)


class Builtin(Generic[Result]):
    """A function of the language. It sees compile-time arguments as plain Python values."""

    __triton_builtin__ = True
    __name__: str

    def __init__(self, function: Callable[..., Result]) -> None:
        self.function = function
        functools.update_wrapper(self, function, updated=())

    def __call__(self, /, *args: Any, _semantic: Any = None, **kwargs: Any) -> Result:
        current()
        if kwargs:
            kwargs.pop("_generator", None)
            kwargs = {name: unwrap(value) for name, value in kwargs.items()}
        return self.function(*map(unwrap, args), **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Result]:
        return self if instance is None else MethodType(self, instance)

    @property
    def __signature__(self) -> inspect.Signature:
        # PyTorch looks for `_semantic` here to learn how builtins are called.
        signature = inspect.signature(self.function)
        extra = inspect.Parameter("_semantic", inspect.Parameter.KEYWORD_ONLY, default=None)
        parameters = sorted([*signature.parameters.values(), extra], key=lambda p: p.kind)
        return signature.replace(parameters=parameters)

    def __repr__(self) -> str:
        return f"<tl.{self.__name__}>"


def builtin(function: Decorated) -> Decorated:
    """Let kernels call a Python function at compile time.

    It gets `_semantic` as a keyword, and compile-time arguments as `constexpr`s. It may call any
    `tl` function.
    """
    function.__triton_builtin__ = True  # type: ignore[attr-defined]
    return function


def is_builtin(function: Any) -> bool:
    return getattr(function, "__triton_builtin__", False) is True


def must_use_result(x: Any, s: bool | str = True) -> Any:
    """Make it an error to discard a function's result. Given a text, add that to the error."""
    if isinstance(x, str):
        return lambda function: must_use_result(function, x)
    x._must_use_result = s
    return x

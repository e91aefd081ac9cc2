"""Users' own record types."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, ClassVar, TypeVar

from naiad.language.constants import base_value, constexpr, unwrap, wrap
from naiad.language.context import ACTIVE
from naiad.language.rules import to_tensor
from naiad.language.tensors import Composite, tensor

Instance = TypeVar("Instance", bound="Aggregate")


def _field_value(owner: type[Aggregate], name: str, value: Any) -> Any:
    if name not in owner.__aggregate_fields__:
        raise AttributeError(f"{owner.__name__} has no field `{name}`")
    declared, plain = owner.__aggregate_fields__[name], unwrap(value)
    if declared is tensor and isinstance(plain, int | float):
        return to_tensor(plain)
    if declared is constexpr:
        suits = not isinstance(plain, base_value)
    else:
        suits = not isinstance(declared, type) or declared is Any or isinstance(plain, declared)
    if not suits:
        raise TypeError(f"{owner.__name__}.{name} is declared {declared.__name__}, got {plain}")
    return constexpr(plain) if declared is constexpr else wrap(plain)


def _run(function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    semantic = ACTIVE.get()
    if semantic is None:
        function(*args, **kwargs)
    else:
        semantic.call(function, args, kwargs)


class _Method(staticmethod):  # type: ignore[type-arg]
    """Binds a kernel function to its instance, which Python does only for plain functions."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self.__func__ if instance is None else MethodType(self.__func__, instance)


class Aggregate(Composite):
    """Base of the classes that `aggregate` makes. Fields can be set only during construction."""

    __slots__ = ("_under_construction",)
    __triton_aggregate__ = True
    __aggregate_fields__: ClassVar[dict[str, Any]] = {}
    __aggregate_init__: ClassVar[Any] = None

    def __init__(self, *args: Any, _semantic: Any = None, **kwargs: Any) -> None:
        owner = type(self)
        object.__setattr__(self, "_under_construction", True)
        if owner.__aggregate_init__ is None:
            self._set_fields(args, kwargs)
        else:
            _run(owner.__aggregate_init__, self, *args, **kwargs)
        if hasattr(owner, "__post_init__"):
            _run(owner.__post_init__, self)
        object.__setattr__(self, "_under_construction", False)
        for name in owner.__aggregate_fields__:
            if name not in vars(self) and not hasattr(owner, name):
                raise TypeError(f"{owner.__name__}() is missing a value for `{name}`")
            # Branches and loops pair the parts of two instances by position.
            vars(self)[name] = _field_value(
                owner, name, vars(self).pop(name, getattr(owner, name, None))
            )

    def _set_fields(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        title, fields = type(self).__name__, self.__aggregate_fields__
        if len(args) > len(fields):
            raise TypeError(f"{title}() takes {len(fields)} arguments, got {len(args)}")
        given = dict(zip(fields, args, strict=False))
        for name in kwargs:
            if name in given or name not in fields:
                raise TypeError(f"{title}() got a repeated or unknown argument `{name}`")
        for name, value in (given | kwargs).items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if not getattr(self, "_under_construction", False):
            raise AttributeError(
                f"cannot set `{name}`: an aggregate is immutable; use tl.aggregate_replace"
            )
        vars(self)[name] = _field_value(type(self), name, value)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={unwrap(value)}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


def aggregate(cls: type) -> type:
    """Turn a class with annotated fields into an immutable record that kernels can pass around.

    Fields are `tl.tensor`, `tl.constexpr`, `tl.tuple` or other aggregates. Methods may be `jit`
    functions, constexpr functions or builtins.
    """
    bases = tuple(base for base in cls.__bases__ if base is not object)
    if not all(issubclass(base, Aggregate) for base in bases):
        raise TypeError("Aggregates can only inherit from other aggregates")
    fields: dict[str, Any] = {}
    for base in reversed(bases):
        fields |= base.__aggregate_fields__  # type: ignore[attr-defined]
    for name, declared in inspect.get_annotations(cls).items():
        spelled = declared.rpartition(".")[2] if isinstance(declared, str) else None
        fields[name] = {"tensor": tensor, "constexpr": constexpr}.get(spelled or "", declared)
    members = {k: v for k, v in vars(cls).items() if k not in ("__dict__", "__weakref__")}
    for name, member in members.items():
        if hasattr(member, "arg_names") and name not in fields:
            members[name] = _Method(member)
    members["__aggregate_init__"] = members.pop("__init__", None)
    members |= {"__aggregate_fields__": fields, "__qualname__": cls.__qualname__}
    return type(cls.__name__, bases or (Aggregate,), members)


def aggregate_replace(instance: Instance, **changes: Any) -> Instance:
    """A copy of an aggregate with some fields changed."""
    if not isinstance(instance, Aggregate):
        raise TypeError(f"aggregate_replace needs an aggregate, got {instance}")
    for name in changes:
        if name not in instance.__aggregate_fields__:
            raise TypeError(f"{type(instance).__name__} has no field `{name}`")
    changed = {name: _field_value(type(instance), name, value) for name, value in changes.items()}
    return instance.with_parts(list((vars(instance) | changed).values()))

"""The knob mechanism: typed attributes that fall back on environment variables."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, Generic, Self, TypeVar, overload

T = TypeVar("T")

_MOST_SECONDS = 86400

#: Nonzero once a knob or hook has changed. The native dispatcher polls and clears it.
changed = bytearray(b"\x01")


def note_change() -> None:
    changed[0] = 1


class Env:
    """The type of `knobs.env`."""

    def __repr__(self) -> str:
        return "knobs.env"


#: Assigning this to a knob makes it follow the environment again.
env = Env()


def write_variable(variable: str, text: str | None) -> None:
    if text is None:
        os.environ.pop(variable, None)
    else:
        os.environ[variable] = text


class Knob(Generic[T]):
    """An attribute that reads as the value set in Python, else the variable, else the default.

    A callable default is given the knob's group, and `shown` describes it. A `latched` knob reads
    its variable once, and again at `refresh_knobs()`.
    """

    name: str

    def __init__(
        self,
        key: str,
        default: T | Callable[[Any], T],
        help: str = "",
        *,
        latched: bool = False,
        shown: str = "",
    ) -> None:
        self.key = key
        self.shown = shown
        self.default = default
        self.help = help
        self.latched = latched
        self.refresh()

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def parse(self, text: str) -> T:
        """The value that `text` spells. Raises `ValueError` if it spells none."""
        raise NotImplementedError

    def spell(self, value: Any) -> str | None:
        """The text that gives `value` to a child process, or None if there is none."""
        return str(value)

    def refresh(self) -> None:
        self._latched_text = os.environ.get(self.key)

    def source(self, group: base_knobs) -> str:
        """Where the value comes from: "python", "environment" or "default"."""
        if self.name in vars(group):
            return "python"
        return "environment" if self._text() else "default"

    def text(self, group: base_knobs) -> str | None:
        """What the variable must hold to give another process the same value."""
        if self.name not in vars(group):
            return self._text()
        value = vars(group)[self.name]
        return None if value is None else self.spell(value)

    def _text(self) -> str | None:
        return self._latched_text if self.latched else os.environ.get(self.key)

    def _checked(self, text: str) -> T:
        try:
            return self.parse(text)
        except ValueError as error:
            raise ValueError(f"{self.key}={text!r} is not valid: {error}") from None

    def _accept(self, value: Any) -> T:
        return self._checked(self.spell(value) or "")

    @overload
    def __get__(self, group: None, owner: type) -> Self: ...
    @overload
    def __get__(self, group: base_knobs, owner: type) -> T: ...
    def __get__(self, group: base_knobs | None, owner: type) -> Any:
        if group is None:
            return self
        if self.name in vars(group):
            value = vars(group)[self.name]
            if value is not None:
                return value
        elif text := self._text():
            return self._checked(text)
        return self.default(group) if callable(self.default) else self.default

    def __set__(self, group: base_knobs, value: Any) -> None:
        if isinstance(value, Env):
            self.__delete__(group)
            return
        unset = value is None or value == ""
        vars(group)[self.name] = None if unset else self._accept(value)
        if sys.modules["naiad.knobs"].propagate_env:
            write_variable(self.key, None if unset else self.spell(value))

    def __delete__(self, group: base_knobs) -> None:
        vars(group).pop(self.name, None)


def _parse_bool(text: str) -> bool:
    if text.lower() in ("1", "true", "on", "yes", "y"):
        return True
    if text.lower() in ("0", "false", "off", "no", "n"):
        return False
    raise ValueError("expected 1 or 0, true or false, on or off, yes or no")


def _spell_bool(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


class env_str(Knob[str]):
    def parse(self, text: str) -> str:
        return text


class env_bool(Knob[bool]):
    parse = staticmethod(_parse_bool)
    spell = staticmethod(_spell_bool)

    def __init__(
        self, key: str, default: bool = False, help: str = "", *, latched: bool = False
    ) -> None:
        super().__init__(key, default, help, latched=latched)


class env_int(Knob[int]):
    def parse(self, text: str) -> int:
        if not text.strip().isdecimal():
            raise ValueError("expected a whole number that is not negative")
        return int(text)


class env_seconds(Knob[float]):
    def parse(self, text: str) -> float:
        if not 0 <= float(text) <= _MOST_SECONDS:
            raise ValueError(f"expected a number of seconds from 0 to {_MOST_SECONDS}")
        return float(text)


def parse_size(text: str) -> int:
    """The bytes in a size such as "500M" or "1.5GiB". Units are powers of 1024."""
    size = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?(?:([KMGT])I?)?B?", text.strip().upper())
    if size is None:
        raise ValueError("expected a size such as 500M or 2G")
    return int(float(size[1]) * (1 << 10 * " KMGT".index(size[2] or " ")))


class env_size(Knob[int]):
    parse = staticmethod(parse_size)


class _OptionalKnob(Knob[T | None]):
    def __init__(self, key: str, help: str = "") -> None:
        super().__init__(key, None, help)


class env_opt_str(_OptionalKnob[str]):
    def parse(self, text: str) -> str:
        return text


class env_opt_bool(_OptionalKnob[bool]):
    parse = staticmethod(_parse_bool)
    spell = staticmethod(_spell_bool)


class env_class(_OptionalKnob[type[Any]]):
    """A class, written `module:Class`, that derives from the class named `base`."""

    def __init__(self, key: str, base: str, help: str = "") -> None:
        super().__init__(key, help)
        self.base = base

    def parse(self, text: str) -> type[Any]:
        module, colon, name = text.partition(":")
        if not (module and colon and name):
            raise ValueError("expected module:Class")
        try:
            found: type[Any] = getattr(import_module(module), name)
        except (ImportError, AttributeError) as error:
            raise ValueError(error) from None
        if not any(base.__name__ == self.base for base in getattr(found, "__mro__", ())):
            raise ValueError(f"expected a subclass of {self.base}")
        return found

    def spell(self, value: Any) -> str | None:
        if not isinstance(value, type):
            return str(value)
        importable = getattr(sys.modules.get(value.__module__), value.__name__, None) is value
        return f"{value.__module__}:{value.__name__}" if importable else None

    def _accept(self, value: Any) -> type[Any] | None:
        return value if isinstance(value, type) else super()._accept(value)


class base_knobs:
    """A group of knobs."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        note_change()

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        note_change()

    @property
    def knob_descriptors(self) -> dict[str, Knob[Any]]:
        return {
            name: member
            for owner in reversed(type(self).__mro__)
            for name, member in vars(owner).items()
            if isinstance(member, Knob)
        }

    @property
    def knobs(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.knob_descriptors}

    def copy(self) -> Self:
        twin = type(self)()
        vars(twin).update(vars(self))
        return twin

    def reset(self) -> Self:
        """Make every knob follow the environment again."""
        for name in self.knob_descriptors:
            delattr(self, name)
        return self

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Restore the group's attributes and variables on leaving."""
        attributes = dict(vars(self))
        variables = {knob.key: os.environ.get(knob.key) for knob in self.knob_descriptors.values()}
        try:
            yield
        finally:
            vars(self).clear()
            vars(self).update(attributes)
            for variable, text in variables.items():
                write_variable(variable, text)
            note_change()

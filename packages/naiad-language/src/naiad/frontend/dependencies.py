"""Keys that change whenever the code that a kernel lowers to may change.

A key holds the kernel's source and, recursively, every value that it reaches through global and
enclosing names. The places where those were found are kept, so that a launch can notice a change
by comparing identities.
"""

from __future__ import annotations

import dataclasses
import dis
import gc
import hashlib
import struct
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from enum import Enum
from functools import cached_property, lru_cache, partial
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
    NoneType,
)
from typing import Any, NamedTuple

from naiad.frontend.functions import ConstexprFunction
from naiad.language.constants import base_type, constexpr, unwrap
from naiad.language.context import Builtin, is_builtin
from naiad.language.dtypes import Size

MISSING: Any = type("Missing", (), {"__repr__": lambda self: "MISSING"})()

Holder = dict[str, Any] | CellType

#: How many containers deep a member is searched for kernels, and for data. A dictionary counts as two.
_DEEPEST_KERNEL, _DEEPEST_DATA = 4, 16
_GLOBAL_LOADS = "LOAD_GLOBAL", "LOAD_NAME"
_DEFAULT_REPR: object = object.__repr__
_HEAP_TYPE = 1 << 9  # In `type.__flags__`.


def read(holder: Holder, name: str) -> Any:
    """What a namespace or a closure cell holds now, or `MISSING`."""
    if isinstance(holder, dict):
        return holder.get(name, MISSING)
    try:
        return holder.cell_contents
    except ValueError:
        return MISSING


class Binding(NamedTuple):
    """`name` had `value` in `holder`."""

    holder: Holder
    name: str
    value: Any


class Dependencies(NamedTuple):
    """`key` is valid for as long as every binding has its value."""

    key: str
    bindings: tuple[Binding, ...]
    #: Whether lowering may run a user's Python, which can read more than any key covers.
    runs_python: bool

    def are_current(self) -> bool:
        for holder, name, value in self.bindings:
            if (
                holder.get(name, MISSING) if type(holder) is dict else read(holder, name)
            ) is not value:
                return False
        return True


class Dependent:
    """An object that writes its own part of a key."""

    def describe(self, scan: Scan) -> str:
        raise NotImplementedError


def is_own(value: Any) -> bool:
    """Whether naiad or Python itself defines a function, class or module."""
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    if module == "builtins" and isinstance(value, type):
        # So is a class that `exec` defines in a namespace without a name.
        return not value.__flags__ & _HEAP_TYPE
    # Under the alias, the language's own names say that they come from `triton`.
    return (module or "").partition(".")[0] in ("naiad", "triton", "builtins", "math")


def _contents(value: Any) -> Iterable[Any] | None:
    """What one of Python's own containers holds. Its `repr` would not show a function's code."""
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    if isinstance(value, (dict, MappingProxyType)):
        return value.items()
    return value if isinstance(value, (tuple, list, deque)) else None


def _holds_kernel(value: Any, depth: int = _DEEPEST_KERNEL) -> bool:
    if isinstance(value, Dependent | ConstexprFunction):
        return True
    return depth > 0 and any(_holds_kernel(each, depth - 1) for each in _contents(value) or ())


def _is_data(value: Any, depth: int = _DEEPEST_DATA) -> bool:
    if (contents := _contents(value)) is None:
        return isinstance(value, (int, float, str, NoneType, constexpr, base_type, Enum))
    return depth > 0 and all(_is_data(each, depth - 1) for each in contents)


def _is_plain(name: str, member: Any) -> bool:
    """Whether a kernel could use a member, and its key is cheap and alike in every process."""
    return not name.startswith("__") and (_is_data(member) or _holds_kernel(member))


def _is_setting(name: str, member: Any) -> bool:
    """Whether a member of an object that has a `repr` counts beside it."""
    kind = type(member)
    is_record = dataclasses.is_dataclass(kind) or hasattr(kind, "tolist")
    return is_record or kind is FunctionType or _is_plain(name, member)


def _elements_digest(value: Any) -> str:
    """Of an array or a tensor. Other objects have none."""
    if hasattr(type(value), "tobytes"):
        return hashlib.sha256(value.tobytes()).hexdigest()
    return _digest(repr(value.tolist())) if hasattr(type(value), "tolist") else ""


def _slots(value: Any) -> dict[str, Any]:
    state = object.__getstate__(value) if hasattr(value, "__slots__") else None
    return state[1] if isinstance(state, tuple) else {}


def _function_of(member: Any) -> Any:
    if isinstance(member, (staticmethod, classmethod)):
        return member.__func__
    if isinstance(member, cached_property):
        return member.func
    return member.fget if isinstance(member, property) else member


def _is_authored(name: str, member: Any) -> bool:
    """Whether a class's author wrote a member, and not `enum` or `namedtuple`."""
    if isinstance(function := _function_of(member), FunctionType):
        package = (function.__module__ or "").partition(".")[0]
        return name != "__new__" and package not in sys.stdlib_module_names
    return _is_plain(name, member) and not name.endswith("_") and not name.startswith("_field")


class _Authored(NamedTuple):
    """Where the members of a class and its bases are, and a digest of its methods' own code."""

    methods: list[tuple[dict[str, Any], str]]
    #: Its data, and the data that its methods enclose.
    others: list[tuple[Holder, str]]
    code: str


@lru_cache(maxsize=256)
def _authored_in(kind: type) -> _Authored:
    methods, texts = [], []
    others: list[tuple[Holder, str]] = []
    for namespace in (_class_namespace(owner) for owner in kind.__mro__ if not is_own(owner)):
        for name, member in namespace.items():
            if isinstance(member, kind) or not _is_authored(name, member):
                continue
            if isinstance(function := _function_of(member), FunctionType):
                methods.append((namespace, name))
                texts.append(name + _code_text(function.__code__))
                cells = zip(function.__closure__ or (), function.__code__.co_freevars, strict=True)
                others += [(cell, n) for cell, n in cells if _is_plain(n, read(cell, n))]
            else:
                others.append((namespace, name))
    return _Authored(methods, others, _digest("".join(texts)) if texts else "")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def _class_namespace(owner: type) -> dict[str, Any]:
    # `vars` gives a read-only view, and a launch compares entries of the dictionary behind it.
    namespace: dict[str, Any] = gc.get_referents(vars(owner))[0]
    return namespace


def _code_text(code: CodeType) -> str:
    constants = (
        _code_text(each) if isinstance(each, CodeType) else Scan().key(each)
        for each in code.co_consts
    )
    return f"{code.co_code.hex()}{code.co_names}{list(constants)}"


def _names_in(code: CodeType) -> set[str]:
    nested = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*nested)


@lru_cache(maxsize=1024)
def _globals_in(code: CodeType) -> frozenset[str]:
    """Not all of its names: `self.x` has nothing to do with a script's tensor `x`."""
    loads = (each for each in dis.get_instructions(code) if each.opname in _GLOBAL_LOADS)
    nested = (_globals_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return frozenset(each.argval for each in loads).union(*nested)


class Scan:
    """One walk over the values that a kernel or a constant depends on."""

    def __init__(self) -> None:
        self.bindings: dict[tuple[int, str], Binding] = {}
        self.runs_python = False
        self._visited: dict[int, tuple[int, Any]] = {}
        self._classes: set[type] = set()

    def finish(self, text: str) -> Dependencies:
        return Dependencies(_digest(text), tuple(self.bindings.values()), self.runs_python)

    def bind(self, holder: Holder, name: str) -> Any:
        value = read(holder, name)
        self.bindings[id(holder), name] = Binding(holder, name, value)
        return value

    def follow(self, value: Any, attributes: Iterable[str]) -> Any:
        """Read `attributes` in turn for as long as they lead through modules and classes."""
        for name in attributes:
            if isinstance(value, ModuleType):
                found = getattr(value, name, MISSING)
                if not (is_own(value) and is_own(found)) and name in vars(value):
                    self.bind(vars(value), name)
                value = found
            elif isinstance(value, type) and not is_own(value) and not issubclass(value, Enum):
                self.runs_python |= not is_own(type(value))
                # Each class before the owner is bound too, since it may come to hide the member.
                members = (self.bind(_class_namespace(each), name) for each in value.__mro__)
                value = next((member for member in members if member is not MISSING), MISSING)
            else:
                break
        return value

    def key(self, value: Any) -> str:
        kind = type(value)
        if kind is float:
            return f"float:{struct.pack('>d', value).hex()}"
        if kind is int or kind is Size:
            return f"int:{value:#x}" if value.bit_length() > 64 else f"int:{value}"
        if value is None or kind in (bool, str, bytes):
            return f"{kind.__name__}:{value!r}"
        if kind is constexpr:
            return self.key(self.bind(vars(value), "value"))
        if isinstance(value, (Builtin, base_type)):
            return f"{getattr(value, '__module__', '')}:{value!r}{self._additions(value)}"
        if isinstance(value, ModuleType) and is_own(value):
            return f"module:{value.__name__}"
        if isinstance(value, Enum):
            title = f"{kind.__module__}.{kind.__qualname__}.{value.name}"
            return f"{title}={self.key(value.value)}{self._additions(value)}"
        if isinstance(value, tuple):
            return f"{getattr(value, '_fields', '')}({self._keys(value)}){self._additions(value)}"
        if id(value) in self._visited:
            return f"again:{self._visited[id(value)][0]}"
        self._visited[id(value)] = len(self._visited), value
        return self._key_of_object(value)

    def _keys(self, values: Iterable[Any]) -> str:
        return ",".join(map(self.key, values))

    def _members(self, namespace: dict[str, Any], names: Iterable[str]) -> str:
        return self._keys([(name, self.bind(namespace, name)) for name in list(names)])

    def _apart(self, value: Any) -> str:
        """A key that leaves no trace in the later ones, so that their order does not matter."""
        scan = Scan()
        scan._visited, scan._classes = dict(self._visited), set(self._classes)
        key = scan.key(value)
        self.bindings |= scan.bindings
        self.runs_python |= scan.runs_python
        return key

    def _additions(self, value: Any) -> str:
        """What a subclass adds to a value that is keyed by its contents."""
        if is_own(kind := type(value)):
            return ""
        # Libraries subclass the containers that can change, and would be followed to their ends.
        own, follows = getattr(value, "__dict__", {}), not isinstance(value, (list, dict, set))
        names = [n for n in own if not n.endswith("_") and (follows or _is_plain(n, own[n]))]
        if not names or id(own) in self._visited:
            return self._authored(kind, follows)
        self._visited[id(own)] = len(self._visited), own
        return f"{{{self._members(own, names)}}}{self._authored(kind, follows)}"

    def _authored(self, kind: type, follows: bool = True) -> str:
        """The methods and constants of a class whose instances are keyed by their contents."""
        methods, others, code = _authored_in(kind)
        if not (methods or others) or kind in self._classes:
            return ""
        self._classes.add(kind)
        places = methods + others if follows else others
        return code + self._keys((name, self.bind(holder, name)) for holder, name in places)

    def _key_of_object(self, value: Any) -> str:
        title = f"{type(value).__module__}.{type(value).__qualname__}"
        if isinstance(value, Dependent):
            return value.describe(self)
        if not isinstance(value, list) and type(plain := unwrap(value)) is not type(value):
            return f"{title}:{self.key(plain)}"
        # A class can hide code in more ways than are followed here.
        self.runs_python |= not is_own(type(value))
        if isinstance(value, list):
            return f"({self._keys(value)}){self._additions(value)}"
        if isinstance(value, dict):
            factory = self.key(value.default_factory) if isinstance(value, defaultdict) else ""
            return f"dict({self._members(value, value)}){factory}{self._additions(value)}"
        if (contents := _contents(value)) is not None:
            return f"{title}({self._keys(contents)})"
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, (set, frozenset)):
            return f"set({sorted(map(self._apart, value))}){self._additions(value)}"
        if isinstance(value, ConstexprFunction):
            return self.key(value.fn if is_own(value) else self.bind(vars(value), "fn"))
        if (function := _function_of(value)) is not value:
            return self.key(function)
        if isinstance(value, MethodType):
            return self._keys((value.__func__, value.__self__))
        if isinstance(value, (FunctionType, type)):
            name = f"{value.__module__}.{value.__qualname__}"
            if is_own(value):
                return name
            return name + (self._class(value) if isinstance(value, type) else self._function(value))
        own, slots = getattr(value, "__dict__", {}), _slots(value).items()
        shows_only_address = type(value).__repr__ is _DEFAULT_REPR
        if dataclasses.is_dataclass(value) or shows_only_address or hasattr(value, "with_parts"):
            return f"{self.key(type(value))}({self._members(own, own)};{self._keys(slots)})"
        self.runs_python |= callable(value) and not is_own(value)
        # A `repr` may leave out members, and an array's rounds and skips its elements.
        shown = self._members(own, (name for name in own if _is_setting(name, own[name])))
        # A library's private slots tend to be caches.
        shown += self._keys(slot for slot in slots if slot[0][0] != "_" and _is_setting(*slot))
        shown += _elements_digest(value)
        # Such a class is often a library's, whose methods reach all of that library.
        return f"{title}:{value!r}({shown}){self._authored(type(value), follows=False)}"

    def _module(self, module: ModuleType) -> str:
        """A module that is passed around as a value, so that a kernel may read any member."""

        def counts(name: str, member: Any) -> bool:
            if isinstance(member, ModuleType):
                return member.__name__.startswith(f"{module.__name__}.")
            is_its_class = isinstance(member, type) and member.__module__ == module.__name__
            return is_its_class or _is_plain(name, member)

        self.runs_python = True
        names = sorted(name for name, member in vars(module).items() if counts(name, member))
        return f"module:{module.__name__}({self._members(vars(module), names)})"

    def _class(self, owner: type) -> str:
        names = [
            name
            for name, member in vars(owner).items()
            if isinstance(_function_of(member), Dependent | ConstexprFunction | FunctionType)
            or _is_plain(name, member)
            or not name.startswith("_")
            or name in ("_fields", "_field_defaults")
        ]
        if issubclass(owner, tuple):
            # What `namedtuple` generates follows from the fields.
            names = [
                n for n, m in vars(owner).items() if n.startswith("_field") or _is_authored(n, m)
            ]
        return f"({self._members(_class_namespace(owner), names)};{self._keys(owner.__bases__)})"

    def _function(self, function: FunctionType) -> str:
        """A function that runs as Python. What functions of other packages reach is not followed."""
        self.runs_python = True
        code, package = function.__code__, (function.__module__ or "").partition(".")[0]
        names = sorted(_names_in(code))
        scope = function.__globals__
        found = [self.bind(scope, name) for name in sorted(_globals_in(code)) if name in scope]
        found += map(self.bind, function.__closure__ or (), code.co_freevars)
        modules = set()
        for index, each in enumerate(found):  # It grows, by the members of each module.
            if isinstance(each, ModuleType):
                if each not in modules:
                    found += [self.follow(each, [name]) for name in names if name in vars(each)]
                modules.add(each)
                found[index] = each.__name__
            elif isinstance(each, FunctionType | type) and not is_builtin(each):
                if (each.__module__ or "").partition(".")[0] != package:
                    found[index] = self._foreign(each, names)
                elif isinstance(each, type):
                    for name in filter(partial(hasattr, each), names):
                        self.follow(each, [name])
        defaults = (function.__defaults__, function.__kwdefaults__)
        return f"({_code_text(code)};{self._keys(defaults)};{self._keys(found)})"

    def _foreign(self, value: FunctionType | type, names: list[str]) -> str:
        """A function's own code, or the members of a class that have one of `names`."""
        title = f"{value.__module__}.{value.__qualname__}"
        if is_own(value):
            return title
        if isinstance(value, FunctionType):
            return title + _code_text(value.__code__)
        members = [(name, self.follow(value, [name])) for name in names if hasattr(value, name)]
        return title + self._keys(pair for pair in members if _is_plain(*pair))


def _state(value: Any) -> object:
    """What may change in an object that a scan has visited, though all its bindings stay."""
    if isinstance(value, FunctionType):
        return value.__code__
    if isinstance(value, (type, dict)):
        return len(value if isinstance(value, dict) else vars(value))
    if isinstance(value, (Dependent, ConstexprFunction, ModuleType, BuiltinFunctionType)):
        return None
    return Scan().key(value) if _function_of(value) is value else None


class _ClassKey:
    """A class's part of a key. Checking it is far quicker than making it."""

    def __init__(self, describe: Callable[..., str], *arguments: Any) -> None:
        self._describe, self._arguments = describe, arguments
        self._known: tuple[Dependencies, list[Any], list[object]] | None = None

    def current(self) -> str:
        if self._known:
            found, visited, states = self._known
            if found.are_current() and list(map(_state, visited)) == states:
                return found.key
        scan = Scan()
        found = scan.finish(self._describe(scan, *self._arguments))
        visited = [value for _, value in scan._visited.values()]
        self._known = found, visited, list(map(_state, visited))
        return found.key


_class_key = lru_cache(maxsize=256)(_ClassKey)


class _LaunchScan(Scan):
    """Gives only a key, and remembers classes, since each launch keys its constants."""

    def _authored(self, kind: type, follows: bool = True) -> str:
        methods, others, _ = _authored_in(kind)
        return _class_key(Scan._authored, kind, follows).current() if methods or others else ""

    def _class(self, owner: type) -> str:
        return _class_key(Scan.key, owner).current()


def constant_key(value: Any) -> str:
    """A compile-time value's type and bits as text, which is the same in every process."""
    return _LaunchScan().key(value)

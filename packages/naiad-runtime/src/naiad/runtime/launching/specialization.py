"""Turns what the dispatcher saw of a call into the source to compile."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

from naiad.backends import BaseBackend, Options
from naiad.compiler.building import get_cache_key
from naiad.compiler.compiler import check_option_names, make_backend
from naiad.compiler.source import ALIAS_GROUP, DIVISIBILITY, POINTER_RANGE, ASTSource
from naiad.language import constexpr
from naiad.runtime.cache import digest, load_entry, store_entry
from naiad.runtime.driver import driver
from naiad.runtime.launching.calls import Call, Slot
from naiad.runtime.signatures import Path, map_leaves
from naiad.tools.tensor_descriptor import TensorDescriptor

if TYPE_CHECKING:
    from naiad.runtime.jit import JITFunction

#: A constexpr parameter with one of these names sets the option too.
_SHARED_NAMES = ("num_warps", "num_stages", "num_ctas", "maxnreg")


def _unwrap(value: Any) -> Any:
    return value.value if isinstance(value, constexpr) else value


def backend_for(call: Call) -> BaseBackend:
    target = driver.for_place(call.place).get_target(call.device)
    return make_backend(target, _unwrap(call.options.get("arch")))


def choose_options(kernel: JITFunction, call: Call, backend: BaseBackend) -> Options:
    check_option_names(kernel.__name__, backend, call.options)
    given = {name: _unwrap(value) for name, value in call.options.items()}
    for param in kernel.params:
        if param.is_constexpr and param.name in _SHARED_NAMES:
            given[param.name] = _unwrap(call.values[param.num])
    given["debug"] = given.get("debug") or kernel.debug
    given["wide_offsets"] = given.get("wide_offsets") or call.is_wide
    return backend.parse_options(given)


def _spell(param: Any, value: Any, slot: Slot) -> str:
    if isinstance(value, TensorDescriptor):
        return value.spelling(slot.element)
    if not slot.is_pointer:
        return slot.element
    return str(param.annotation_type or ("*k" if param.is_const else "*") + slot.element)


def typed_source(kernel: JITFunction, call: Call) -> ASTSource:
    """The kernel with the call's types and constants, and no promises."""
    slots = {slot.leaf: slot for slot in reversed(call.slots)}
    leaf_numbers = itertools.count()
    constants: dict[Path, Any] = {}

    def type_of(path: Path, value: Any) -> str:
        slot = slots.get(next(leaf_numbers))
        if slot is None:
            constants[path] = _unwrap(value)
            return "constexpr"
        if slot.is_one:
            constants[path] = 1
        return _spell(kernel.params[path[0]], value, slot)

    signature = {}
    for param, value in zip(kernel.params, call.values, strict=True):
        path: Path = (param.num,)
        whole = param.is_constexpr
        signature[param.name] = type_of(path, value) if whole else map_leaves(type_of, value, path)
    return ASTSource(kernel, signature, constants)


def specialize(
    kernel: JITFunction, call: Call, backend: BaseBackend, options: Options
) -> ASTSource:
    src = typed_source(kernel, call)
    groups = _alias_groups(src, call, backend, options)
    for (path, _), slot, group in zip(src.arguments(), call.slots, groups, strict=True):
        divisor = backend.divisibility
        if divisor > 1 and slot.notes_alignment and slot.bits % divisor == 0:
            src.attrs[path] = [[DIVISIBILITY, divisor]]
        if slot.is_pointer:
            src.attrs.setdefault(path, []).append([ALIAS_GROUP, group])
        if slot.is_small and backend.notes_pointer_range:
            src.attrs[path].append([POINTER_RANGE, 32])
    return src


def _alias_groups(
    src: ASTSource, call: Call, backend: BaseBackend, options: Options
) -> list[int | None]:
    """Arguments share a group if their storages overlap and one of them is written."""
    written_groups = set()
    if any(slot.group != index for index, slot in enumerate(call.slots)):
        written_groups = {call.slots[i].group for i in _written_arguments(src, backend, options)}
    return [
        (slot.group if slot.group in written_groups else index)
        if slot.bounds or slot.is_mock
        else None
        for index, slot in enumerate(call.slots)
    ]


def _written_arguments(src: ASTSource, backend: BaseBackend, options: Options) -> list[int]:
    """Only the frontend can tell, so the answer is cached and its work is left for `build`."""

    def current_key() -> str:
        return digest("written", get_cache_key(src, backend, options))

    key = current_key()
    known: dict[str, list[int]] = src.fn.written_arguments
    if key not in known:
        if entry := load_entry(key, "written"):
            known[key] = entry.record
        else:
            from naiad.ir.origins import written_arguments

            written = sorted(written_arguments(src.preview(backend, options)))
            key = current_key()  # A user's Python may have changed its answers.
            known[key] = written
            store_entry(key, "written", known[key], {})
    return known[key]

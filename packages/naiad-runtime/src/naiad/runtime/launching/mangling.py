"""Describes one value as an argument, for callers that build an `ASTSource` by hand."""

from __future__ import annotations

from typing import Any

from naiad.frontend import MISSING
from naiad.runtime._dispatch import Dispatcher
from naiad.runtime.launching.calls import Call, Parameter
from naiad.runtime.signatures import map_leaves
from naiad.tools.tensor_descriptor import TensorDescriptor

_DIVISOR = 16


def _never_launched(call: Call) -> None:
    raise AssertionError("this dispatcher only describes")


def _specialize(arg: Any, is_const: bool, specialize_value: bool, align: bool) -> tuple[str, Any]:
    parameter = Parameter("value", MISSING, "", specialize_value, specialize_value and align)
    slots = Dispatcher("mangle_type", [parameter], _never_launched).describe(arg).slots
    if not slots:
        return "constexpr", arg
    slot = slots[0]
    if isinstance(arg, TensorDescriptor):
        return arg.spelling(slot.element), None
    if slot.is_one:
        return "constexpr", 1
    if not slot.is_pointer and (isinstance(arg, bool) or slot.element[0] not in "iu"):
        return "fp32" if slot.element == "pyfloat" else slot.element, None
    prefix = ("*k" if is_const else "*") if slot.is_pointer else ""
    code = "D" if slot.notes_alignment and slot.bits % _DIVISOR == 0 else ""
    return prefix + slot.element, code if specialize_value else None


def native_specialize_impl(
    backend: object, arg: Any, is_const: bool, specialize_value: bool, align: bool
) -> tuple[Any, Any]:
    """The type of `arg`, and its value if that is "constexpr" or else a code for `parse_attr`.

    A tuple gives a tuple of each.
    """

    def part(which: int) -> Any:
        return map_leaves(
            lambda _, leaf: _specialize(leaf, is_const, specialize_value, align)[which], arg, ()
        )

    return part(0), part(1)


def mangle_type(arg: Any, specialize: bool = False) -> Any:
    """How a signature spells the type of `arg`."""
    return native_specialize_impl(None, arg, False, specialize, True)[0]

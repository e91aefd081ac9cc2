"""The spellings of argument types: "i32", "*fp16", "*kfp16", "tensordesc<fp16[64, 64]>"."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from naiad.ir.types import Element, Number, Pointer

#: A parameter's position, then positions within tuples.
Path = tuple[int, ...]

NUMBERS = {
    "u1": Number.i1,
    **{number.name: number for number in Number if number.is_integer and number.bits > 1},
    **{f"fp{number.name[1:]}": number for number in Number if number.name.startswith("f")},
    "bf16": Number.bf16,
}

_ALIASES = {
    "bool": "u1",
    "i1": "u1",
    "int1": "u1",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"fp{bits}" for bits in (16, 32, 64)},
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e4m3fnuz": "fp8e4b8",
    "float8_e5m2": "fp8e5",
    "float8_e5m2fnuz": "fp8e5b16",
    # NumPy's array interface.
    "|b1": "u1",
    "|i1": "i8",
    "|u1": "u8",
    **{f"<{kind}{size}": f"{kind}{size * 8}" for kind in "iu" for size in (2, 4, 8)},
    **{f"<f{size}": f"fp{size * 8}" for size in (2, 4, 8)},
}


def element_name(dtype: object) -> str:
    """How a signature spells a dtype of naiad, PyTorch or NumPy, or "" if kernels lack it."""
    text = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    name = _ALIASES.get(text, text)
    return name if name in NUMBERS else ""


def spell(element: Element) -> str:
    """How a signature spells one of the IR's element types."""
    if isinstance(element, Pointer):
        return f"*{spell(element.pointee)}"
    return next(name for name, number in NUMBERS.items() if number is element)


def native_spelling(spelling: str) -> str:
    """A scalar or pointer type as the dispatcher names it: it knows no const, aliases or depth."""
    if not spelling.startswith("*"):
        return _ALIASES.get(spelling, spelling)
    pointee = spelling[1:].removeprefix("k")
    return "*u64" if pointee.startswith("*") else f"*{native_spelling(pointee)}"


def argument_types(spelling: str) -> list[str]:
    """The types of the IR arguments that a value of this type becomes."""
    if spelling == "constexpr":
        return []
    if not spelling.startswith("tensordesc<"):
        return [spelling]
    element, _, block = spelling.removeprefix("tensordesc<").partition("[")
    rank = block.partition("]")[0].count(",") + 1
    return [f"*{element}", *["i32"] * rank, *["i64"] * rank, "u1"]


def leaves(tree: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """What is no tuple in `tree`, depth first."""
    if isinstance(tree, tuple):
        for position, member in enumerate(tree):
            yield from leaves(member, (*path, position))
    else:
        yield path, tree


def map_leaves(convert: Callable[[Path, Any], Any], tree: Any, path: Path) -> Any:
    """`tree` with each leaf converted, depth first. Named tuples stay what they are."""
    if not isinstance(tree, tuple):
        return convert(path, tree)
    members = [map_leaves(convert, member, (*path, at)) for at, member in enumerate(tree)]
    return getattr(tree, "_make", tuple)(members)

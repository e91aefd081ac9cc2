"""What `compile` tells `link` of a kernel, on one line of its header."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from naiad.tools.plugins import ToolError

_DIRECTIVE = b"// naiad-link: "


@dataclass(frozen=True)
class Parameter:
    name: str
    #: As a signature spells it.
    type: str
    written: bool
    #: 1 if the argument equals 1, else a power of two that divides it, or 0 for no promise.
    hint: int

    @property
    def is_pointer(self) -> bool:
        return self.type.startswith("*")


@dataclass(frozen=True)
class Variant:
    #: The kernel's name in C, which all its variants share.
    name: str
    #: The variant's own function.
    symbol: str
    backend: str
    #: What the platform's `version` gave.
    version: str
    #: The processor, constants, options and grid. One algorithm's variants differ only in hints.
    algorithm: str
    parameters: tuple[Parameter, ...]

    def directive(self) -> str:
        return _DIRECTIVE.decode() + json.dumps(asdict(self))

    def condition(self) -> str:
        """The C expression of `arg0`, `arg1` and so on that holds when the hints do."""
        tests = []
        for position, parameter in enumerate(self.parameters):
            argument = f"{'(uintptr_t)' * parameter.is_pointer}arg{position}"
            if parameter.hint == 1:
                tests.append(f"{argument} == 1")
            elif parameter.hint:
                tests.append(f"{argument} % {parameter.hint} == 0")
        return " && ".join(tests)

    def promises(self) -> str:
        """The hints in words."""
        return ", ".join(
            f"{each.name} is {'1' if each.hint == 1 else f'a multiple of {each.hint}'}"
            for each in self.parameters
            if each.hint
        )


def read_variant(header: Path) -> Variant:
    for line in header.read_bytes().splitlines():
        if line.startswith(_DIRECTIVE):
            try:
                fields = json.loads(line.removeprefix(_DIRECTIVE))
                parameters = tuple(Parameter(**each) for each in fields.pop("parameters"))
                return Variant(**fields, parameters=parameters)
            except (KeyError, TypeError, ValueError):
                raise ToolError(f"{header} was edited, or is from another naiad") from None
    raise ToolError(f"{header} is no header that naiad.tools.compile wrote")

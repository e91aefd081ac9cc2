"""What a backend gives so that C can call its kernels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from naiad.compiler import CompiledKernel
from naiad.tools import plugins
from naiad.tools.c_code.spelling import NUMBER_TYPES, declare, free_name
from naiad.tools.c_code.variants import Parameter, Variant


@dataclass(frozen=True)
class Definition:
    """C that defines three functions for a variant whose symbol is S. Its other names start with S.

    STATUS load_S(void);
    STATUS unload_S(void);
    static STATUS S_launch(CONTEXT, const uint32_t grid[3], uint64_t *arguments);
    """

    text: str
    #: An object file that the text refers to.
    object_code: bytes | None = None


@dataclass(frozen=True)
class Dependencies:
    """What a C compiler needs besides the generated files."""

    include_dirs: list[str] = field(default_factory=list)
    #: A static library, which `compile` also puts beside its output.
    archive: Path | None = None
    libraries: list[str] = field(default_factory=list)


class Platform(ABC):
    #: The type that functions return, and its value when all is well.
    status: ClassVar[str]
    success: ClassVar[str]
    #: The type and name of the parameter that comes before the kernel's own.
    context_type: ClassVar[str]
    context_name: ClassVar[str]

    @abstractmethod
    def preamble(self) -> str:
        """What a header needs before its prototypes."""

    @abstractmethod
    def pointer_type(self, parameter: Parameter) -> str: ...

    @abstractmethod
    def refusal(self, name: str, reason: str) -> str:
        """An expression that gives the status for a bad argument, and may report it."""

    @abstractmethod
    def define(self, kernel: CompiledKernel, variant: Variant) -> Definition: ...

    @abstractmethod
    def dependencies(self) -> Dependencies: ...

    def version(self) -> str:
        """Text that changes whenever generated code and the archive may stop agreeing."""
        return ""

    def prototype(
        self, function: str, parameters: Sequence[Parameter], *more: str, named: bool
    ) -> str:
        """A header has the user's names. A definition numbers them, so that they hide nothing."""
        declared = [declare(self.context_type, self.context_name)]
        taken = {self.context_name, *(each.split()[-1] for each in more)}
        for position, each in enumerate(parameters):
            name = free_name(each.name, taken) if named else f"arg{position}"
            taken.add(name)
            type = self.pointer_type(each) if each.is_pointer else NUMBER_TYPES[each.type]
            declared.append(declare(type, name))
        return f"{self.status} {function}({', '.join([*declared, *more])})"


def platform_of(backend: str) -> Platform:
    platform: Platform = plugins.load(f"{backend}.c", f"writing C for {backend} targets")()
    return platform

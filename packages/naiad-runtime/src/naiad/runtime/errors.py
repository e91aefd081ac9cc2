"""Errors that stop a launch or a tuning."""

from __future__ import annotations

from naiad.ir.errors import CompilationError, NaiadError


class OutOfResources(NaiadError):
    """The kernel needs more of something, which `name` names, than the device has."""

    def __init__(self, required: int, limit: int, name: str) -> None:
        super().__init__(required, limit, name)
        self.required = required
        self.limit = limit
        self.name = name

    def __str__(self) -> str:
        return (
            f"out of resource: {self.name}, Required: {self.required}, but the device allows "
            f"{self.limit}; try smaller blocks or a lower num_stages"
        )


class PTXASError(NaiadError):
    """NVIDIA's assembler refused the kernel."""


class AutotunerError(NaiadError):
    """The autotuner has no configuration to run."""


class InterpreterError(CompilationError):
    """A kernel that ran as Python broke a rule of the language. `__cause__` says which."""

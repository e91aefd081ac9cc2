"""What the language's rules raise. The frontend adds the place in the kernel's source."""


class RuleError(ValueError):
    """An operation was used against its rules. `help` is the likely fix."""

    def __init__(self, message: str, help: str = "") -> None:
        super().__init__(message)
        self.help = help


class StaticAssertionError(RuleError):
    """A `static_assert` failed."""

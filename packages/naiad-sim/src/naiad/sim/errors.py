"""What the simulator refuses and what it catches.

Accesses outside a tensor and failed assertions raise the errors of `naiad.ir.errors`, as on the CPU.
"""

from __future__ import annotations

from naiad.ir.errors import Diagnostic, NaiadError
from naiad.ir.location import Location


class Invalid(Exception):
    """A fault in the statement at hand. Whoever knows its line makes it a `DecodeError`."""


class DecodeError(Diagnostic, NaiadError):
    """The text is malformed, or uses something that the simulator does not know."""

    def __init__(self, location: Location, message: str, text: str) -> None:
        super().__init__(location, message)
        self.text = text

    def source_line(self, location: Location) -> str:
        return self.text


class LaunchError(NaiadError, ValueError):
    """A GPU would refuse this launch."""


class KernelError(Diagnostic, NaiadError):
    """A running kernel did something whose outcome on a GPU is undefined, or trapped."""


class RaceError(KernelError):
    """Two threads of one program access a byte with nothing to order them, and one changes it."""


class MissingWaitError(KernelError):
    """The destination of an asynchronous copy or product is used before the wait for it."""


class EarlyReuseError(KernelError):
    """A buffer is overwritten while a thread, a product or a copy may still read it."""


class MissingFenceError(KernelError):
    """A product or a bulk copy uses what threads wrote, with no fence of the right kind between."""


class BarrierError(KernelError):
    """An mbarrier is used in the wrong phase, with the wrong counts, or while it is not live."""


class UninitialisedError(KernelError):
    """A value read from shared or local memory that nothing wrote affects the outcome."""


class MisalignedError(KernelError):
    """An address is no multiple of the size of its access."""


class AddressError(KernelError, IndexError):
    """An access lies outside shared, local or parameter memory, or writes what is read-only."""


class DeadlockError(KernelError):
    """Threads wait for each other, or loop, for ever."""


class DivergenceError(KernelError):
    """A lane that must take part in an instruction of the whole warp does not."""


class ScatterWarning(Diagnostic, RuntimeWarning):
    """One store gave different values for one address. A GPU may keep any of them."""

    severity = "warning"

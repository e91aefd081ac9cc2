"""A kernel with its inputs, and the comparison of two runs of it."""

import warnings
from dataclasses import dataclass, field

import numpy as np

from naiad.ir import Function, Number, clone, evaluator, formats, verify
from naiad.ir.errors import OutOfBoundsWarning
from naiad.ir.types import f64


@dataclass(frozen=True)
class View:
    """A pointer argument: a buffer from some element on."""

    buffer: int
    start: int = 0


@dataclass(frozen=True)
class Check:
    """Elements of a buffer that must agree bit for bit, except that any NaN matches any other."""

    label: str
    buffer: int
    element: Number
    where: slice = field(default_factory=lambda: slice(None))
    #: Whether 0.0 and -0.0 differ. They do not where the op leaves the choice open.
    signed_zeros: bool = True
    #: How many steps between neighbouring floats the results may be apart.
    ulps: int = 0
    #: The same on a real GPU, where docs/ir.md allows an approximation that the simulator lacks.
    ulps_on_hardware: int = 0

    def differences(self, expected, found, on_hardware=False):
        wanted, got = (
            buffers[self.buffer][self.where].view(formats.bits_dtype(self.element))
            for buffers in (expected, found)
        )
        wrong = wanted != got
        if not wrong.any():
            return []
        a, b = (bits.view(formats.dtype_of(self.element)) for bits in (wanted, got))
        if self.element.is_float:
            a, b = (formats.convert(values, self.element, f64) for values in (a, b))
            wrong &= ~(np.isnan(a) & np.isnan(b))
            wrong &= self.signed_zeros | (a != b)
            distance = np.maximum(wanted, got) - np.minimum(wanted, got)
            allowed = max(self.ulps, self.ulps_on_hardware * on_hardware)
            wrong &= (distance > allowed) | np.isnan(a) | np.isnan(b)
        places = np.flatnonzero(wrong)
        samples = ", ".join(
            f"[{i}] {b[i]} ({got[i]:#x}) for {a[i]} ({wanted[i]:#x})" for i in places[:4]
        )
        return [f"{self.label}: {len(places)} wrong: {samples}"] if len(places) else []


@dataclass
class Case:
    function: Function
    grid: tuple[int, ...]
    buffers: list[np.ndarray]
    arguments: list[View | int | float]
    checks: list[Check]

    def run(self, launch):
        """The buffers after `launch(function, grid, arguments)`, and whether it read out of bounds."""
        buffers = [buffer.copy() for buffer in self.buffers]
        arguments = [
            buffers[given.buffer][given.start :] if isinstance(given, View) else given
            for given in self.arguments
        ]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("error", RuntimeWarning)
            warnings.simplefilter("always", OutOfBoundsWarning)
            launch(
                self.function if launch is evaluator.run else clone(self.function),
                self.grid,
                arguments,
            )
        return buffers, any(warning.category is OutOfBoundsWarning for warning in caught)

    def differences(self, launch):
        """A line for each way in which `launch` departs from the evaluator."""
        verify(self.function)
        expected, reads_outside = self.run(evaluator.run)
        found, warned = self.run(launch)
        on_hardware = getattr(launch, "is_hardware", False)
        lines = [
            line for each in self.checks for line in each.differences(expected, found, on_hardware)
        ]
        # The reverse is allowed: an unused load is removed, and its warning with it.
        if warned and not reads_outside:
            lines.append("a warning about a load that is in bounds")
        return lines

    def check(self, launch):
        lines = self.differences(launch)
        assert not lines, "\n".join(lines)

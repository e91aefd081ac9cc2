"""The address analysis that every backend shares."""

from naiad.ir.addresses.advance import carry_offsets
from naiad.ir.addresses.boxes import Box, find_box
from naiad.ir.addresses.inference import Patterns
from naiad.ir.addresses.patterns import Pattern, Runs
from naiad.ir.addresses.views import View, source_axes, uniform_scalar

__all__ = [
    "Box",
    "Pattern",
    "Patterns",
    "Runs",
    "View",
    "carry_offsets",
    "find_box",
    "source_axes",
    "uniform_scalar",
]

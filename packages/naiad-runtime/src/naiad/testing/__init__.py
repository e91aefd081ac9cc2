"""Helpers for testing and timing kernels."""

from naiad.testing.comparison import assert_close
from naiad.testing.timing import do_bench

__all__ = ["assert_close", "do_bench"]

"""The meaning of every op, written once with NumPy.

`run` launches a whole function. `Program.evaluate` applies one op to arrays, which is all that
constant folding and an interpreter need.
"""

# Importing these registers the meanings.
from naiad.ir.evaluator import access, collective, control, elementwise, shapes  # noqa: F401
from naiad.ir.evaluator.launch import run
from naiad.ir.evaluator.memory import POINTER, Memory, Storage, dtype_of
from naiad.ir.evaluator.program import Program, meaning

__all__ = ["POINTER", "Memory", "Program", "Storage", "dtype_of", "meaning", "run"]

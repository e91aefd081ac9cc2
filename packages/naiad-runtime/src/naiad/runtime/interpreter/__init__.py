"""Runs a kernel's body as Python, as TRITON_INTERPRET=1 asks.

The language's own rules turn each operation into IR ops, and the IR's evaluator computes each op at
once. So the interpreter has no arithmetic and no type rules of its own.
"""

from naiad.runtime.interpreter.kernels import InterpretedFunction, NotCompilableWarning

__all__ = ["InterpretedFunction", "NotCompilableWarning"]

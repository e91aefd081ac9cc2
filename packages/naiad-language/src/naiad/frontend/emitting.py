"""How another package's builtin adds an op to the kernel."""

from __future__ import annotations

from typing import Any

from naiad.ir import Op
from naiad.language.constants import unwrap
from naiad.language.tensors import emit_all, tensor


def emit(op: Op) -> Any:
    """Add `op`, whose fields may hold the tensors and constants that a builtin is given.

    Gives a tensor for an op with one result, a tuple of them for several, and None for none.
    """
    for name in op.roles:
        setattr(op, name, _for_ir(unwrap(getattr(op, name))))
    results = emit_all(op)
    return results[0] if len(results) == 1 else results or None


def _for_ir(value: Any) -> Any:
    if isinstance(value, tensor):
        return value.handle
    return tuple(map(_for_ir, value)) if isinstance(value, tuple) else value

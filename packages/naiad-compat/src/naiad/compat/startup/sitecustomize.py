"""Activates the alias as Python starts, then runs the `sitecustomize` that this one hides.

Every Python under `naiad run` executes this file, also one of another version or environment.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder


class _Refusal:
    """Keeps a Python without naiad from falling back on the real Triton unnoticed."""

    def __init__(self, reason: Exception) -> None:
        self.reason = reason

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "triton":
            raise ImportError(
                f"`import triton` should give naiad here, but {sys.executable} cannot import "
                f"naiad.compat ({self.reason}). Install naiad for that Python.",
                name=name,
            )


def _activate_alias() -> None:
    try:
        from naiad.compat.alias import activate
    except ImportError as error:
        sys.meta_path.insert(0, _Refusal(error))
    else:
        activate()


def _run_hidden_sitecustomize() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    if PathFinder.find_spec("sitecustomize") is not None:
        del sys.modules["sitecustomize"]
        import_module("sitecustomize")
    # Some parents, such as PyTorch, make their children's PYTHONPATH from `sys.path`.
    sys.path.insert(0, folder)


_activate_alias()
_run_hidden_sitecustomize()

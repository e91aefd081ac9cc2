"""Makes `import triton` give naiad."""

import os

from naiad.compat.alias import TRITON_VERSION, activate
from naiad.compat.children import python_path

__all__ = ["TRITON_VERSION", "install"]


def install() -> None:
    """Make `import triton` give naiad in this process and in those that it starts from now on.

    Raises `RuntimeError`, and changes nothing, if the real Triton is already imported.
    """
    activate()
    os.environ["PYTHONPATH"] = python_path()

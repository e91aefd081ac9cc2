"""Makes `import triton` give naiad."""

import os
import sys

from naiad.compat.alias import TRITON_VERSION, activate
from naiad.compat.children import STARTUP_FOLDER, python_path

__all__ = ["TRITON_VERSION", "install"]


def install() -> None:
    """Make `import triton` give naiad in this process and in those that it starts from now on.

    Raises `RuntimeError`, and changes nothing, if the real Triton is already imported.
    """
    activate()
    os.environ["PYTHONPATH"] = python_path()
    # Some parents, such as PyTorch, make their children's PYTHONPATH from `sys.path`.
    if STARTUP_FOLDER not in sys.path:
        sys.path.insert(0, STARTUP_FOLDER)

"""Imports the tutorials, whose kernels and default block sizes are what gets measured."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

_FOLDER = str(Path(__file__).resolve().parents[2] / "docs" / "tutorials")


def tutorial(name: str) -> Any:
    if _FOLDER not in sys.path:
        sys.path.insert(0, _FOLDER)
    return import_module(name)

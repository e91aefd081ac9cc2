"""Hands the alias down to child processes, through a `sitecustomize` on their PYTHONPATH."""

import os

STARTUP_FOLDER = os.path.join(os.path.dirname(__file__), "startup")


def python_path() -> str:
    """The current PYTHONPATH, with the folder of our `sitecustomize` first and only there."""
    current = os.environ.get("PYTHONPATH")
    others = current.split(os.pathsep) if current else []
    return os.pathsep.join([STARTUP_FOLDER, *(p for p in others if p != STARTUP_FOLDER)])

"""What other packages add to the tools, under the entry point `naiad.tools`.

| Name | Gives |
|---|---|
| `alias` | A function that makes `import triton` give naiad |
| `bitcode` | A module that reads LLVM libraries, as `naiad.llvm.libraries` does |
| `cuda.lines` | A function from a cubin to the source lines of each offset in its code |
| `profiler` | The module that `naiad.runtime.profiling` calls |
| `sim.record` | `naiad.sim.record` |
| `sass` | A function from a cubin and a kernel's name to its instructions |
| `<backend>.c` | A subclass of `c_code.platforms.Platform` |
| `<backend>.listing` | A subclass of `listing.Lister` |
"""

from __future__ import annotations

from importlib.metadata import entry_points
from typing import Any

from naiad.ir.errors import NaiadError

_PROVIDERS = {
    "alias": "naiad-compat",
    "bitcode": "naiad-llvm",
    "profiler": "naiad-profiler",
    "sass": "naiad-nvidia",
    "sim": "naiad-sim",
    "cpu": "naiad-cpu",
    "cuda": "naiad-nvidia",
}


class ToolError(NaiadError):
    """A tool cannot do what it was asked to."""


def find(name: str) -> Any:
    """The tool, or None if no package has it."""
    return next((point.load() for point in entry_points(group="naiad.tools", name=name)), None)


def load(name: str, purpose: str) -> Any:
    """`purpose` is the subject of the error for a missing one, such as "reading bitcode"."""
    if (tool := find(name)) is not None:
        return tool
    if package := _PROVIDERS.get(name.partition(".")[0]):
        raise ToolError(f"{purpose} needs the package {package}")
    raise ToolError(f"no installed package supports {purpose}")

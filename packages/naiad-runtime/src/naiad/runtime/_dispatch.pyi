from collections.abc import Callable, Sequence
from typing import Any

from naiad.runtime.launching.calls import Call, Choice, Parameter

class Dispatcher:
    """Launches one kernel. It asks `resolve` what to run for each new kind of call."""

    def __init__(
        self,
        name: str,
        parameters: Sequence[Parameter],
        resolve: Callable[[Call], Choice | None] | None,
        /,
    ) -> None: ...
    def __call__(self, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Launch, with the launch hooks, and give the compiled kernel."""

    def launch_on(self, stream: int | None, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Launch on a stream, or on the current one, without the launch hooks."""

    def describe(self, /, *args: Any, **kwargs: Any) -> Call:
        """Bind and read the arguments, and launch nothing."""

class PythonEntry:
    """The `LoadedKernel` of a backend that launches in Python.

    `launch` gets each argument's (bits, begin, end), the grid, the device and the stream.
    """

    def __init__(
        self,
        launch: Callable[
            [list[tuple[int, int, int]], tuple[int, int, int], int, int | None], object
        ],
        /,
    ) -> None: ...
    @property
    def entry(self) -> object: ...

def subscript(kernel: Any, grid: Any, /) -> Callable[..., Any]: ...
def subscript_heuristics(kernel: Any, grid: Any, /) -> Callable[..., Any]: ...
def subscript_autotuner(kernel: Any, grid: Any, /) -> Callable[..., Any]: ...
def tuning_key(tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> tuple[Any, ...]:
    """The values of the tuner's `keys`, each tensor's dtype, and any device but the first seen."""

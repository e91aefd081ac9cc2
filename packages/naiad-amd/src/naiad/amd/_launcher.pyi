from collections.abc import Callable, Sequence

class Connection:
    """What all launchers share."""

    #: Gives the handle of a device's current stream.
    current_stream: Callable[[int], int]

    def __init__(
        self, address_of: Callable[[str], int], current_stream: Callable[[int], int]
    ) -> None: ...

class Launcher:
    """Launches one kernel on one device.

    `refuse` makes the exception for a grid and HIP's status, which is None if the grid is beyond
    `grid_limits`.
    """

    def __init__(
        self,
        connection: Connection,
        *,
        function: int,
        device: int,
        threads: int,
        shared_bytes: int,
        parameter_count: int,
        grid_limits: tuple[int, ...],
        cooperative: bool,
        refuse: Callable[[int | None, tuple[int, int, int]], Exception],
    ) -> None: ...
    def launch(self, values: Sequence[int], grid: tuple[int, int, int], stream: int, /) -> None:
        """What `entry` does, for Python. `values` are the bits of the arguments."""

    @property
    def captured(self) -> bool:
        """Whether a launch has gone into a graph."""

    @property
    def entry(self) -> object:
        """The capsule that `naiad/launch.h` describes."""

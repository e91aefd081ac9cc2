from collections.abc import Callable

class Connection:
    """What all launchers share. The functions of a device's ordinal give a handle."""

    current_stream: Callable[[int], int]

    def __init__(
        self,
        address_of: Callable[[str], int],
        primary_context: Callable[[int], int],
        current_stream: Callable[[int], int],
    ) -> None: ...

class Launcher:
    """Launches one kernel on one device.

    `refuse` makes the exception for a grid and the driver's status, which is None if the grid is
    beyond `grid_limits`.
    """

    def __init__(
        self,
        connection: Connection,
        *,
        kernel: int,
        ordinal: int,
        device: int,
        threads: int,
        shared_bytes: int,
        parameter_count: int,
        grid_limits: tuple[int, ...],
        cooperative: bool,
        overlaps_previous: bool,
        refuse: Callable[[int | None, tuple[int, int, int]], Exception],
    ) -> None: ...
    @property
    def captured(self) -> bool:
        """Whether a launch has gone into a CUDA graph."""

    @property
    def entry(self) -> object:
        """The capsule that `naiad/launch.h` describes."""

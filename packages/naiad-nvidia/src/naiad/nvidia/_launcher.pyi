from collections.abc import Callable, Sequence

from naiad.backends.tensor_maps import Product
from naiad.runtime.allocation import Scratch

class Connection:
    """What all launchers share. The functions of a device's ordinal give a handle."""

    current_stream: Callable[[int], int]

    def __init__(
        self,
        address_of: Callable[[str], int],
        primary_context: Callable[[int], int],
        current_stream: Callable[[int], int],
    ) -> None: ...

class Recipe:
    """`naiad.backends.tensor_maps.Recipe`, with the driver's numbers for the element and swizzle."""

    def __init__(
        self,
        base: int,
        element: int,
        sizes: Sequence[Product],
        strides: Sequence[Product],
        box: Sequence[int],
        swizzle: int,
        nan_fill: Product,
        /,
    ) -> None: ...

class Launcher:
    """Launches one kernel on one device.

    `refuse` makes the exception for a grid and the driver's status, which is None if the grid is
    beyond `grid_limits`. After its own arguments the kernel gets a tensor map for each of `recipes`,
    and then any memory that `allocate_scratch` gives for the grid and the stream.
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
        recipes: Sequence[Recipe],
        allocate_scratch: Callable[[tuple[int, int, int], int], Scratch] | None,
        refuse: Callable[[int | None, tuple[int, int, int]], Exception],
    ) -> None: ...
    @property
    def captured(self) -> bool:
        """Whether a launch has gone into a CUDA graph."""

    @property
    def entry(self) -> object:
        """The capsule that `naiad/launch.h` describes."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

#: A site: its epoch, scopes, Python frames and state, whether it is a scope, its name, its metrics
#: as JSON, the kernel's number or -1, and its device or -1 for the host.
_Site: TypeAlias = tuple[int, tuple[str, ...], tuple[str, ...], str, bool, str, str, int, int]
#: A site, when it was first met, the count and the words of its rows, and its samples.
_Totals: TypeAlias = tuple[_Site, int, int, bytes, dict[tuple[int, str], int]]
_AddressOf: TypeAlias = Callable[[str], int]

def connect(harvest: Callable[[], object], kernels: dict[int, Any], /) -> None:
    """`harvest` is called when much has piled up. Probes put their kernels into `kernels`."""

def begin_epoch(epoch: int, reads_frames: bool, events: int, /) -> None:
    """Record under `epoch` from now on, or nothing under -1, and keep so many more events."""

def lead() -> None:
    """Threads that have no scope open count under this thread's."""

def harvest() -> tuple[list[_Totals], bytes]:
    """Take the totals and the events since the last call, as `native/recorder.h` lays them out."""

def set_sampling_interval(nanoseconds: int, /) -> None: ...
def cycle_counter() -> int:
    """What the IR's `clock` reads on this CPU."""

def push(name: str, note: str, /) -> None: ...
def pop(note: str, /) -> bool: ...
def open_scopes() -> list[tuple[str, bool]]:
    """This thread's, outermost first, and whether each is a range of NVTX or ROCTx."""

def swap_state(name: str, /) -> str:
    """Set this thread's state, and give the one before."""

def label_launch(name: str, note: str, /) -> None:
    """Give this thread's next launch a name and metrics."""

class Collector:
    def start(
        self,
        address_of: _AddressOf,
        buffer_bytes: int,
        records_ranges: bool,
        traces_in_hardware: bool,
        sampling_period: int,
        /,
    ) -> None: ...
    def flush(self) -> None: ...
    def stop(self) -> None: ...
    def take_losses(self) -> dict[str, int]: ...
    def take_devices(self) -> int:
        """A bit for each device that is known to have had a launch since the last call."""

cupti: Collector
roctracer: Collector

class Probe:
    """Records the launches of `entry`, which must outlive it.

    A launch's shape is its grid, the bits of the arguments `numbers`, and the bytes of the storages
    of `pointers`. A `wrapper` is called with the grid and a function that makes the launch: that
    takes more arguments, and gives the site or None. The garbage collector does not look inside a
    probe, so nothing that it holds may lead back to it.
    """

    def __init__(
        self,
        entry: object,
        *,
        number: int,
        kernel: object,
        wrapper: Callable[..., object] | None,
        device: int,
        is_timed: bool,
        numbers: Sequence[int],
        pointers: Sequence[int],
        code: int,
        code_bytes: int,
    ) -> None: ...
    @property
    def entry(self) -> object: ...

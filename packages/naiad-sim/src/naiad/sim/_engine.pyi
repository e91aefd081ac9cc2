from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

_Triple: TypeAlias = tuple[int, int, int]
_Places: TypeAlias = Sequence[_Triple]

MAX_INSTRUCTIONS: int
MAX_THREADS: int

def window(space: str) -> int: ...

class MatrixProduct:
    def __init__(
        self,
        shape: _Triple,
        a_type: str,
        b_type: str,
        a: _Places,
        b: _Places,
        c: _Places,
        d: _Places,
        /,
    ) -> None: ...

class Form:
    def __init__(self, operation: str, type: str, /, **options: object) -> None: ...

class Event:
    pc: int
    thread: int

class Finding:
    problem: str
    space: str
    program: list[int]
    event: Event
    others: list[Event]
    use: Event | None
    address: int
    size: int
    detail: str
    range: int

class Code:
    lockstep: bool
    barriers_need_fences: bool
    banks: int
    def __init__(
        self,
        warp_size: int,
        registers: int,
        entry: int,
        shared_bytes: int,
        local_bytes: int,
        instructions: Sequence[tuple[Form, Sequence[int], Sequence[int], int, bool, int, int, int]],
        constants: Sequence[tuple[int, int]],
        presets: Mapping[str, int],
        /,
    ) -> None: ...
    def launch(
        self,
        grid: _Triple,
        block: _Triple,
        shared_bytes: int,
        parameters: bytes,
        ranges: Sequence[tuple[int, int, bool, int]],
        resident_programs: int,
        strict_loads: bool,
        host: Callable[[int, list[int], list[int], Event, Callable[[int, int], bytes]], int],
        /,
    ) -> tuple[bytes, list[Finding], Finding | None]: ...

from naiad.cpu.reports import Reporter

def default_thread_count() -> int: ...

class Kernel:
    def __init__(
        self,
        *,
        address: int,
        arena_bytes: int,
        work: int,
        sites: int,
        cooperative: bool,
        communicates: bool,
        loads_must_be_inside: bool,
        reporter: Reporter,
    ) -> None: ...
    @property
    def entry(self) -> object: ...

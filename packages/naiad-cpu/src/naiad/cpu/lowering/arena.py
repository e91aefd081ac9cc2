"""Places tiles in a thread's arena while compiling, reusing memory so that it stays in cache."""

import sys
from bisect import insort

_CACHE_LINE = 64


class Arena:
    def __init__(self) -> None:
        self.size = 0
        self._taken: list[tuple[int, int, int]] = []  # Start, end and last time needed, by start.

    def allocate(self, size: int, until: int) -> int:
        """The offset of the first gap that fits."""
        size = -(-size // _CACHE_LINE) * _CACHE_LINE
        offset = 0
        for start, end, _ in self._taken:
            if start - offset >= size:
                break
            offset = end
        insort(self._taken, (offset, offset + size, until))
        self.size = max(self.size, offset + size)
        return offset

    def reserve_line(self) -> int:
        """The offset of a cache line that nothing else has used or will use."""
        offset = self.size
        self.size += _CACHE_LINE
        self._taken.append((offset, self.size, sys.maxsize))
        return offset

    def release_before(self, time: int) -> None:
        self._taken = [block for block in self._taken if block[2] >= time]

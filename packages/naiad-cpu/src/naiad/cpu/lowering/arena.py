"""Places tiles in a thread's arena while compiling, reusing memory so that it stays in cache."""

import sys
from bisect import bisect_left
from heapq import heappop, heappush

CACHE_LINE = 64


class Arena:
    def __init__(self) -> None:
        self.size = 0
        self._gaps = [(0, sys.maxsize)]  # Start and end, in order.
        self._taken: list[tuple[int, int, int]] = []  # A heap of last time needed, start and end.

    def allocate(self, size: int, until: int) -> int:
        """The offset of the first gap that fits."""
        size = -(-size // CACHE_LINE) * CACHE_LINE
        gap = next(k for k, (start, end) in enumerate(self._gaps) if end - start >= size)
        offset = self._take(gap, self._gaps[gap][0], size)
        heappush(self._taken, (until, offset, offset + size))
        return offset

    def reserve(self, size: int = CACHE_LINE) -> int:
        """The offset of bytes that nothing else has used or will use."""
        alignment = min(1 << (size - 1).bit_length(), CACHE_LINE)
        offset = -(-self.size // alignment) * alignment
        return self._take(len(self._gaps) - 1, offset, size)

    def release_before(self, time: int) -> None:
        gaps = self._gaps
        while self._taken and self._taken[0][0] < time:
            _, start, end = heappop(self._taken)
            first = last = bisect_left(gaps, (start, end))
            if first and gaps[first - 1][1] == start:
                first, start = first - 1, gaps[first - 1][0]
            if gaps[last][0] == end:
                last, end = last + 1, gaps[last][1]
            gaps[first:last] = [(start, end)]

    def _take(self, gap: int, offset: int, size: int) -> int:
        start, end = self._gaps[gap]
        parts = (start, offset), (offset + size, end)
        self._gaps[gap : gap + 1] = [(low, high) for low, high in parts if low < high]
        self.size = max(self.size, offset + size)
        return offset

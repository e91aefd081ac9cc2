"""Numbers for people to read."""

_TIMES = (1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1, "ns")
_PREFIXES = (1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")


def _digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def scale_of(nanoseconds: float) -> tuple[float, str]:
    return next((pair for pair in _TIMES if nanoseconds >= pair[0]), _TIMES[-1])


def duration(nanoseconds: float) -> str:
    scale, unit = scale_of(nanoseconds)
    return f"{_digits(nanoseconds / scale)} {unit}"


def amount(count: float) -> str:
    return f"{count:,.0f}"


def rate(work: float, seconds: float, unit: str) -> str:
    """Empty if there is no work or no time."""
    if not (work and seconds):
        return ""
    scale, prefix = next((pair for pair in _PREFIXES if work / seconds >= pair[0]), _PREFIXES[-1])
    return f"{_digits(work / seconds / scale)} {prefix}{unit}/s"

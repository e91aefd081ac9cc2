"""The metrics that a viewer can show: those of the file, and those that follow from them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from naiad.profiler.errors import ProfilerError
from naiad.profiler.metrics import COUNT, SAMPLES, TIME
from naiad.profiler.viewing.limits import Limits
from naiad.profiler.viewing.profile import Frame, Profile

#: Gives None for a frame that lacks the metric.
Column = Callable[[Frame], Any]

DERIVED = """\
time/s, time/ms, time/us, time/ns   also of cpu_time
avg_time/s, ..., avg_time/ns        time / count; also avg_cpu_time
flop/s, gflop/s, tflop/s            flops / time; also of one width, as in tflop16/s
byte/s, gbyte/s, tbyte/s            bytes / time
util                                the time at the device's peaks / time
METRIC/%                            the share of an inclusive metric's total"""

_NANOSECONDS = {"s": 1e9, "ms": 1e6, "us": 1e3, "ns": 1}
_PREFIXES = {"": 1, "g": 1e9, "t": 1e12}
_DURATION = re.compile(r"(avg_)?((?:cpu_)?time)/(s|ms|us|ns)")
_RATE = re.compile(r"([gt]?)(flop|byte)(8|16|32|64|)/s")


def _bare(name: str) -> str:
    return name.partition("(")[0].strip().lower()


def _stored(profile: Profile, wanted: str) -> str:
    """Case and units do not matter."""
    for name in (*filter(wanted.__eq__, profile.metrics), *profile.metrics):
        if _bare(name) == _bare(wanted):
            return name
    known = ", ".join(map(_bare, profile.metrics)) or "none"
    raise ProfilerError(f"{profile.name} has no metric {wanted!r}; it has {known}")


def _ratio(above: str, below: str | None, factor: float) -> Column:
    def value(frame: Frame) -> float | None:
        divisor = frame.totals.get(below) if below else 1
        return frame.totals[above] * factor / divisor if above in frame.totals and divisor else None

    return value


def column(profile: Profile, wanted: str) -> Column:
    name = wanted.strip().lower()
    if found := _DURATION.fullmatch(name):
        count = _stored(profile, COUNT) if found[1] else None
        return _ratio(_stored(profile, found[2]), count, 1 / _NANOSECONDS[found[3]])
    if found := _RATE.fullmatch(name):
        work = _stored(profile, f"{found[2]}s{found[3]}")
        return _ratio(work, _stored(profile, TIME), 1e9 / _PREFIXES[found[1]])
    if name == "util":
        time, least = _stored(profile, TIME), Limits(profile).total
        return lambda f: (
            least[f] * 1e9 / f.totals[time] if least[f] and f.totals.get(time) else None
        )
    if name.endswith("/%"):
        stored = _stored(profile, name.removesuffix("/%"))
        if stored not in profile.inclusive:
            raise ProfilerError(f"{stored} is not inclusive, so it has no shares")
        return _ratio(stored, None, 100 / (profile.root.totals[stored] or 1))
    stored = _stored(profile, wanted.strip())
    return lambda frame: frame.totals.get(stored, frame.metrics.get(stored))


def usual_metrics(profile: Profile) -> list[str]:
    """What is shown when the user names none."""
    has = set(profile.metrics)
    names = ["time/ms", "time/%", COUNT, "avg_time/us"] if {TIME, COUNT} <= has else []
    names = names or [name for name in (TIME, COUNT) if name in has]
    if TIME in has:
        names += [
            rate for rate, work in (("gflop/s", "flops"), ("gbyte/s", "bytes")) if work in has
        ]
        names += ["util"] if any(Limits(profile).total.values()) else []
    if SAMPLES in profile.inclusive:
        names.append(f"{SAMPLES}/%")
    if "cpu_time (ns)" in has:
        names.append("cpu_time/ms")
    inside = ("normalized_cycles", "runs", "dropped_records", "dropped_programs")
    return names + [name for name in profile.metrics if name in inside or name.endswith("(count)")]

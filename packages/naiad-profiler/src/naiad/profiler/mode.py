"""What a profile measures besides times. `start` takes a mode, or its text `name:key=value:...`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, TypeVar

Member = TypeVar("Member", bound=StrEnum)

FORMATS = ("hatchet", "hatchet_msgpack", "chrome_trace")


class MetricType(StrEnum):
    CYCLE = auto()


class SamplingStrategy(StrEnum):
    NONE = auto()
    SELECTIVE = auto()


class Granularity(StrEnum):
    WARP = auto()
    CTA = auto()
    WARP_2 = auto()
    WARP_4 = auto()
    WARP_8 = auto()
    WARP_GROUP = auto()
    WARP_GROUP_2 = auto()
    WARP_GROUP_4 = auto()
    WARP_GROUP_8 = auto()


class BufferStrategy(StrEnum):
    CIRCULAR = auto()
    FLUSH = auto()


class BufferType(StrEnum):
    SHARED = auto()
    GLOBAL = auto()


class Optimize(StrEnum):
    TIMESHIFT = "time_shift"
    SCHED_STORES = auto()
    SCHED_BARRIERS = auto()
    CLOCK32 = auto()


def _by_name(members: type[Member]) -> dict[str, Member]:
    return {member.value: member for member in members}


metric_types = _by_name(MetricType)
sampling_strategies = _by_name(SamplingStrategy)
granularities = _by_name(Granularity)
buffer_strategies = _by_name(BufferStrategy)
buffer_types = _by_name(BufferType)
optimizations = _by_name(Optimize)

_CHOICES: dict[str, Mapping[str, StrEnum]] = {
    "metric_type": metric_types,
    "sampling_strategy": sampling_strategies,
    "granularity": granularities,
    "buffer_strategy": buffer_strategies,
    "buffer_type": buffer_types,
}


def _chosen(name: str, value: object, choices: Mapping[str, Member]) -> Member:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"Unknown {name}: {value}")
    return choices[value]


def _integer(name: str, value: object, least: int) -> int:
    if isinstance(value, str) and value.strip().isdecimal():
        value = int(value)
    if not isinstance(value, int) or not least <= value < 2**31:
        kind = "positive" if least else "zero or positive"
        raise ValueError(f"{name} must be a {kind} integer below 2**31, got {value!r}")
    return value


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


@dataclass(frozen=True)
class BaseMode:
    name: str

    def __str__(self) -> str:
        def spell(value: Any) -> str:
            return ",".join(value) if isinstance(value, list) else str(value)

        names = (each.name for each in dataclasses.fields(self)[1:])
        return ":".join([self.name, *(f"{name}={spell(getattr(self, name))}" for name in names)])

    def _settle(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


@dataclass(frozen=True)
class PCSampling(BaseMode):
    """Samples by source line. `interval` is microseconds on the CPU, and cycles on a GPU."""

    name: str = field(default="pcsampling", init=False)
    interval: int = 1000

    def __post_init__(self) -> None:
        self._settle("interval", _integer("interval", self.interval, 1))


@dataclass(frozen=True)
class PeriodicFlushing(BaseMode):
    """Writes each phase to a file of its own when the next one begins."""

    name: str = field(default="periodic_flushing", init=False)
    format: str = "hatchet"

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise ValueError(f"Unknown format: {self.format}")


@dataclass(frozen=True)
class InstrumentationMode(BaseMode):
    """Times the scopes inside kernels. Each choice is given as its enum or its name."""

    metric_type: MetricType | str = MetricType.CYCLE
    sampling_strategy: SamplingStrategy | str = SamplingStrategy.NONE
    #: For `selective`, the units that record, such as "0,2".
    sampling_options: str = ""
    granularity: Granularity | str = Granularity.WARP
    buffer_strategy: BufferStrategy | str = BufferStrategy.CIRCULAR
    buffer_type: BufferType | str = BufferType.SHARED
    #: Bytes for each program, or 0 to let naiad choose.
    buffer_size: int = 0
    optimizations: Sequence[Optimize | str] | str = field(default_factory=list, hash=False)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            self._settle(name, _chosen(name, getattr(self, name), choices))
        given = self.optimizations
        listed = _items(given) if isinstance(given, str) else given
        self._settle("optimizations", [_chosen("optimization", v, optimizations) for v in listed])
        self._settle("buffer_size", _integer("buffer_size", self.buffer_size, 0))
        if not isinstance(self.sampling_options, str):
            raise TypeError(f"sampling_options must be text, got {self.sampling_options!r}")
        if bool(self.units) != (self.sampling_strategy == SamplingStrategy.SELECTIVE):
            raise ValueError('sampling_strategy="selective" and sampling_options need each other')

    @property
    def units(self) -> list[int]:
        """The units that `sampling_options` chooses, rising."""
        items = _items(self.sampling_options)
        return sorted({_integer("each of sampling_options", item, 0) for item in items})


@dataclass(frozen=True)
class Default(InstrumentationMode):
    """Times the scopes of `profiler.language`."""

    name: str = field(default="default", init=False)


@dataclass(frozen=True)
class MMA(InstrumentationMode):
    """As `Default`, with one more scope around each `dot`."""

    name: str = field(default="mma", init=False)


_MODES: dict[str, Any] = {cls.name: cls for cls in (PCSampling, PeriodicFlushing, Default, MMA)}


def parse(mode: BaseMode | str) -> BaseMode:
    """The mode that a text spells."""
    name, *settings = str(mode).split(":")
    if name not in _MODES:
        raise ValueError(f"Unknown mode: {name}; the modes are {', '.join(_MODES)}")
    known = [each.name for each in dataclasses.fields(_MODES[name])[1:]]
    given = dict(setting.partition("=")[::2] for setting in settings if setting)
    for key in given.keys() - known:
        raise ValueError(f"the mode {name} has no setting {key!r}; it has {', '.join(known)}")
    parsed: BaseMode = _MODES[name](**given)
    return parsed

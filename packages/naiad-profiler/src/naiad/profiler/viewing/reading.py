"""Reads the trees and traces of naiad and of Proton, and says what is wrong with any other file."""

from __future__ import annotations

import gc
import gzip
import json
import os
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from naiad.profiler.errors import ProfilerError, optional_module
from naiad.profiler.metrics import COUNT, TIME
from naiad.profiler.recording.store import FORMAT_VERSION, deep_recursion
from naiad.profiler.scopes import COMPUTE_METADATA_SCOPE_NAME
from naiad.profiler.viewing.profile import Frame, Profile, Span, is_number

T = TypeVar("T")

_GZIP = b"\x1f\x8b"
#: MessagePack's first byte for a list of two.
_PAIR = b"\x92"
_LARGEST = 1e150


class _Fault(Exception):
    """Its text follows the file's name."""


class _Event(NamedTuple):
    span: Span
    stack: tuple[str, ...] | None


def read(path: str | os.PathLike[str]) -> Profile:
    path = os.fspath(path)
    collects = gc.isenabled()
    gc.disable()  # Each collection would visit all the events so far.
    try:
        with open(path, "rb") as file, deep_recursion():
            return _interpret(os.path.basename(path), _decode(file.read()))
    except OSError as error:
        raise ProfilerError(f"{path} cannot be read: {error.strerror or error}") from None
    except RecursionError:
        raise ProfilerError(f"{path} is nested too deeply to be a profile") from None
    except _Fault as fault:
        raise ProfilerError(f"{path} {fault}") from None
    finally:
        if collects:
            gc.enable()


def _decode(content: bytes) -> Any:
    if content.startswith(_GZIP):
        try:
            content = gzip.decompress(content)
        except (EOFError, OSError, zlib.error) as error:
            raise _Fault(f"is damaged: its compression is broken ({error})") from None
    if not content.strip():
        raise _Fault("is empty")
    if content.startswith(_PAIR):
        msgpack = optional_module("msgpack", "MessagePack")
        try:
            return msgpack.unpackb(content, strict_map_key=False)
        except (ValueError, TypeError) as error:
            raise _Fault(f"is damaged: it is not whole MessagePack ({error})") from None
    try:
        return json.loads(content, object_hook=_event_reader())
    except UnicodeDecodeError:
        raise _Fault("is not a profile: it is neither text nor MessagePack") from None
    except json.JSONDecodeError as error:
        if error.doc.lstrip()[:1] not in "[{":
            raise _Fault("is not a profile: it is text, but not JSON") from None
        if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
            raise _Fault("is damaged: its JSON is cut short") from None
        place = f"line {error.lineno}, column {error.colno}"
        raise _Fault(f"is damaged: its JSON is broken at {place} ({error.msg})") from None
    except ValueError as error:
        raise _Fault(f"is damaged: {error}") from None


def _event_reader() -> Callable[[dict[str, Any]], Any]:
    """Shrinks each event as it is parsed, and shares what repeats."""
    share = dict[Any, Any]().setdefault

    def shrink(entry: dict[str, Any]) -> Any:
        if entry.get("ph") != "X":
            return entry
        try:
            name, category = str(entry["name"]), str(entry.get("cat"))
            lane = str(entry.get("pid")), str(entry.get("tid"))
            start, length = _bounded(entry["ts"]) * 1e3, _bounded(entry["dur"]) * 1e3
            stack = entry.get("args", {}).get("call_stack")
            stack = stack and share(stack := tuple(stack), stack)
        except (KeyError, TypeError, AttributeError):
            raise _Fault("is damaged: an event lacks a name, a time or a duration") from None
        span = Span(share(name, name), share(category, category), share(lane, lane), start, length)
        return _Event(span, stack)

    return shrink


def _bounded(number: Any) -> Any:
    if not -_LARGEST < number < _LARGEST:
        raise _Fault("is damaged: a number in it is not finite")
    return number


def _expect(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise _Fault(f"is damaged: {what} should be a {kind.__name__}, but is {value!r:.40}")
    return value


def _check_version(extra: object) -> dict[str, Any]:
    known = _expect(extra, dict, "its entry 'naiad'")
    version = _expect(known.get("version"), int, "its format's version")
    if version != FORMAT_VERSION:
        raise _Fault(f"has format version {version}, but this naiad reads version {FORMAT_VERSION}")
    return known


def _interpret(name: str, content: Any) -> Profile:
    if isinstance(content, dict) and "traceEvents" in content:
        return _from_trace(name, content)
    if isinstance(content, list) and content and isinstance(content[0], dict):  # noqa: SIM102
        if {"frame", "children"} & content[0].keys():
            return _from_tree(name, content)
    raise _Fault("is not a profile: its JSON is neither Hatchet's tree nor a Chrome trace")


def _frame(entry: object) -> Frame:
    entry = _expect(entry, dict, "a node")
    name = _expect(_expect(entry.get("frame"), dict, "a node's frame").get("name"), str, "a name")
    metrics = _expect(entry.get("metrics", {}), dict, f"the metrics of {name!r}")
    for key, value in metrics.items():
        _expect(key, str, "a metric's name")
        if is_number(value):
            _bounded(value)
    children = map(_frame, _expect(entry.get("children", []), list, f"the children of {name!r}"))
    kept = [child for child in children if not child.name.startswith(COMPUTE_METADATA_SCOPE_NAME)]
    return Frame(name, metrics, kept)


def _from_tree(name: str, content: list[Any]) -> Profile:
    top = _expect(content[0], dict, "its tree")
    extra = _check_version(top["naiad"]) if "naiad" in top else {}
    profile = Profile(name, _frame(top), is_own=bool(extra))
    for kind, numbered in _expect(content[1] if content[1:] else {}, dict, "its devices").items():
        for number, device in _expect(numbered, dict, f"its {kind} devices").items():
            profile.devices.setdefault(str(kind), {})[str(number)] = _expect(
                device, dict, "a device"
            )
    try:
        _add_extra(profile, extra)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise _Fault(
            f"is damaged: its sources, peaks or timeline are malformed ({error})"
        ) from None
    return profile


def _add_extra(profile: Profile, extra: dict[str, Any]) -> None:
    for file, lines in extra.get("sources", {}).items():
        profile.sources[file] = {int(number): str(text) for number, text in lines.items()}
    profile.losses = {str(what): int(count) for what, count in extra.get("losses", {}).items()}
    for device in (each for numbered in profile.devices.values() for each in numbered.values()):
        for table in (device["peaks"][key] for key in ("flops", "bandwidth") if "peaks" in device):
            if min(min(int(key), _bounded(rate)) for key, rate in table.items()) <= 0:
                raise ValueError("a peak is not positive")
    if timeline := extra.get("timeline"):
        names = [(str(name), str(category)) for name, category in timeline["names"]]
        lanes = [(str(process), str(lane)) for process, lane in timeline["lanes"]]
        for kind, lane, start, length in timeline["spans"]:
            name, category = names[kind]
            span = Span(name, category, lanes[lane], _bounded(start), _bounded(length))
            profile.spans.append(span)
        profile.is_cut = bool(timeline["is_cut"])


def _from_trace(name: str, content: dict[str, Any]) -> Profile:
    listed = _expect(content["traceEvents"], list, "its traceEvents")
    events = [event for event in listed if type(event) is _Event]
    if "naiad" in content:
        tree = _check_version(content["naiad"]).get("tree")
        profile = _from_tree(name, _expect(tree or None, list, "its tree"))
    elif listed and not any(event.stack for event in events):
        raise _Fault("is a Chrome trace of another tool: its events have no call_stack")
    else:
        profile = Profile(name, _tree_of(events))
    profile.spans = [event.span for event in events]
    return profile


def _tree_of(events: list[_Event]) -> Frame:
    """For Proton's traces, which hold no totals."""
    frames: dict[tuple[str, ...], Frame] = {(): Frame("ROOT", {TIME: 0, COUNT: 0})}

    def frame_at(path: tuple[str, ...]) -> Frame:
        if path not in frames:
            frame_at(path[:-1]).children.append(frames.setdefault(path, Frame(str(path[-1]))))
        return frames[path]

    for span, stack in events:
        if stack and span.lane[1].startswith("warp"):
            metrics = frame_at((*stack[1:], span.name)).metrics
            metrics["cycles"] = metrics.get("cycles", 0) + round(span.length)
        elif stack and span.category == "kernel":
            metrics = frame_at(stack[1:]).metrics
            metrics.update({TIME: metrics.get(TIME, 0) + round(span.length), "device_type": "GPU"})
            metrics[COUNT] = metrics.get(COUNT, 0) + 1
    return frames[()]

"""A profile as one page of HTML that needs no network."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import cycle
from string import Template

from naiad.profiler.errors import optional_module
from naiad.profiler.metrics import COUNT, SAMPLES, TIME
from naiad.profiler.recording.devices import CPU, SIMULATOR
from naiad.profiler.viewing import units
from naiad.profiler.viewing.charts.flame_graph import flames
from naiad.profiler.viewing.charts.roofline import roofline
from naiad.profiler.viewing.charts.style import GREY, PALETTE, Figure
from naiad.profiler.viewing.charts.timeline import timeline
from naiad.profiler.viewing.kernels import INSTRUCTIONS, KernelTotals, kernels_of
from naiad.profiler.viewing.limits import Limits
from naiad.profiler.viewing.listings import listing
from naiad.profiler.viewing.profile import Profile

_MOST_KERNELS, _MOST_POINTS, _OPEN_LISTINGS = 200, 20, 3


def _asset(name: str) -> str:
    return (files("naiad.profiler.viewing") / name).read_text(encoding="utf-8")


def make_page(profile: Profile) -> str:
    page = _Page(profile)
    sections = {
        "Kernels": page.kernel_table(),
        "Flame graph": page.flame_graph(),
        "Timeline": page.timeline(),
        "Roofline": page.rooflines(),
        "Source": page.sources(),
    }
    anchors = {title: title.split()[0].lower() for title in sections}
    body = "".join(
        f'<section id="{anchors[title]}"><h2>{title}</h2>{"".join(parts)}</section>'
        for title, parts in sections.items()
    )
    return Template(_asset("page.html")).substitute(
        title=escape(profile.name),
        devices=escape(", ".join(page.device_names())),
        links="".join(f'<a href="#{anchor}">{title}</a>' for title, anchor in anchors.items()),
        body="".join(page.summary()) + body,
        # No text can then end the script, or start a comment in it.
        figures=json.dumps(page.figures).replace("<", "\\u003c"),
        style=_asset("page.css"),
        script=_asset("page.js"),
        plotly=optional_module("plotly.offline", "the page").get_plotlyjs(),
    )


def _note(text: str, kind: str = "note") -> str:
    return f'<p class="{kind}">{escape(text)}</p>'


def _cell(value: float, text: str) -> str:
    return f'<td data-value="{value}">{escape(text)}</td>'


def _meter(share: float, colour: str) -> str:
    bar = f'<i style="width:{min(max(share, 0), 1):.1%};background:{colour}"></i>'
    return f'<td data-value="{share}"><span class="meter">{bar}</span><span class="percent">{share:.1%}</span></td>'


def _table(titles: Iterable[str], rows: Iterable[str], kind: str = "") -> str:
    head = "".join(f"<th>{escape(title)}</th>" for title in titles)
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="scroll"><table class="{kind}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


class _Page:
    def __init__(self, profile: Profile) -> None:
        self.profile, self.limits = profile, Limits(profile)
        self.totals = profile.root.totals
        self.all_kernels = kernels_of(profile, self.limits)
        self.kernels = self.all_kernels[:_MOST_KERNELS]
        names = dict.fromkeys(kernel.name for kernel in self.kernels)
        self.colours = dict(zip(names, cycle(PALETTE)))
        self.cost = next((m for m in (TIME, SAMPLES, INSTRUCTIONS) if self.totals.get(m)), COUNT)
        self.figures: list[Figure] = []

    def chart(self, figure: Figure, is_hidden: bool = False) -> str:
        self.figures.append(figure)
        return f'<div class="chart" data-figure="{len(self.figures) - 1}"{" hidden" * is_hidden}></div>'

    def device_names(self) -> Iterator[str]:
        for kind, numbered in self.profile.devices.items():
            for number, device in numbered.items():
                arch, count = device.get("arch", ""), device.get("num_sms")
                if kind == SIMULATOR:
                    yield f"simulated {arch}"
                else:
                    yield (
                        f"CPU {arch}, {count} threads"
                        if kind == CPU
                        else f"{kind} {number}: {arch}"
                    )

    def name_of(self, kernel: KernelTotals) -> str:
        dot = f'<i class="dot" style="background:{self.colours[kernel.name]}"></i>'
        return dot + escape(kernel.name) + " <small>scope</small>" * kernel.is_scope

    def share_of(self, kernel: KernelTotals) -> float:
        return kernel.totals[self.cost] / (self.totals.get(self.cost) or 1)

    def summary(self) -> Iterator[str]:
        kernels = [kernel for kernel in self.all_kernels if not kernel.is_scope]
        launches = f"{units.amount(self.totals.get(COUNT, 0))} launches of {len(kernels)} kernel"
        launches += "s" * (len(kernels) != 1)
        spell = units.duration if self.cost == TIME else units.amount
        title = {TIME: "Time in kernels", SAMPLES: "Samples", INSTRUCTIONS: "Instructions"}
        tiles = [(title.get(self.cost, "Launches"), spell(self.totals.get(self.cost, 0)), launches)]
        for top in kernels[:1]:
            tiles.append(("Costliest kernel", top.name, f"{self.share_of(top):.0%} of the total"))
            if top.least and top.seconds:
                bound = f"which {'arithmetic' if top.compute > top.memory else 'memory'} sets"
                tiles.append(("It runs at", f"{top.least / top.seconds:.0%} of the limit", bound))
            metric = SAMPLES if top.totals[SAMPLES] else INSTRUCTIONS
            if top.lines and top.totals[metric]:
                place = max(top.lines, key=lambda place: top.lines[place][metric])
                line = f"Line {place.line}: {top.lines[place][metric] / top.totals[metric]:.0%}"
                tiles.append(("Its costliest line", line, self.profile.source_of(place)))
        yield '<div class="tiles">'
        for caption, value, detail in tiles:
            texts = (
                f'<div class="{kind}">{escape(text)}</div>'
                for kind, text in (("caption", caption), ("value", value), ("detail", detail))
            )
            yield f'<div class="tile">{"".join(texts)}</div>'
        yield "</div>"
        if SIMULATOR in self.profile.devices:
            yield _note("The simulator's figures are counts. They are not times.", "warning")
        for what, count in self.profile.losses.items():
            yield _note(f"The profile lacks {count:,} {what}.", "warning")

    def kernel_table(self) -> Iterator[str]:
        if not self.kernels:
            yield _note("No kernel was launched.")
            return
        is_timed = self.cost == TIME
        counted = [m for m in self.profile.inclusive if m.endswith("(count)") or m == self.cost]
        counted = [] if is_timed else [metric for metric in counted if metric != COUNT]
        titles = ["Time", "Each", "Arithmetic", "Memory", "Of the limit", "Set by"] * is_timed
        rows = []
        for number, kernel in enumerate(self.kernels):
            name = self.name_of(kernel)
            name = (
                f'<a href="#kernel{number}">{name}</a>' if kernel.lines or kernel.scopes else name
            )
            cells = [f'<td class="name" title="{escape(kernel.name)}">{name}</td>']
            cells.append(_meter(self.share_of(kernel), self.colours[kernel.name]))
            cells += (
                _cell(kernel.totals[m], units.amount(kernel.totals[m])) for m in (COUNT, *counted)
            )
            rows.append("".join([*cells, *(self.timing_cells(kernel) if is_timed else ())]))
        yield _table(["Kernel", "Share", "Launches", *counted, *titles], rows, "sortable")
        if any(kernel.is_guessed for kernel in self.kernels) and is_timed:
            yield _note("≈ marks work that depends on data. Such a loop counts as one trip.")
        if len(self.kernels) < len(self.all_kernels):
            yield _note(f"These are the costliest {len(self.kernels)} of {len(self.all_kernels)}.")

    def timing_cells(self, kernel: KernelTotals) -> Iterator[str]:
        time, seconds = kernel.totals[TIME], kernel.seconds
        for each in (time, time / (kernel.totals[COUNT] or 1)):
            yield _cell(each, units.duration(each) if each else "")
        for work, unit in ((kernel.flops, "FLOP"), (kernel.moved, "B")):
            text = units.rate(work, seconds, unit)
            yield _cell(
                work / seconds if seconds else 0, "≈ " * bool(text and kernel.is_guessed) + text
            )
        if kernel.least and seconds:
            yield _meter(kernel.least / seconds, GREY)
            yield f"<td>{'arithmetic' if kernel.compute > kernel.memory else 'memory'}</td>"
        else:
            yield _cell(0, "") + "<td></td>"

    def flame_graph(self) -> Iterator[str]:
        figures = flames(self.profile, self.colours)
        if len(figures) > 1:
            buttons = (
                f'<button aria-pressed="{json.dumps(not n)}">{title}</button>'
                for n, title in enumerate(figures)
            )
            yield f'<div class="switch">{"".join(buttons)}</div>'
        for number, figure in enumerate(figures.values()):
            yield self.chart(figure, is_hidden=number > 0)
        yield _note(
            "Click a frame to widen it, and again to go back." if figures else "Nothing has a cost."
        )

    def timeline(self) -> Iterator[str]:
        if not self.profile.spans:
            yield _note('The profile has no events. A profile with data="trace" keeps them.')
            return
        is_time = "ticks (count)" not in self.profile.metrics
        figure, notes = timeline(self.profile, self.colours, is_time)
        yield self.chart(figure)
        yield _note(" ".join(["Drag to zoom, and double-click to go back.", *notes]))

    def rooflines(self) -> Iterator[str]:
        placed = [k for k in self.kernels if k.seconds > 0 and (k.flops or k.moved)]
        if not placed:
            yield _note("A roofline needs kernels with a time, and with flops or bytes.")
        for device in dict.fromkeys(kernel.device for kernel in placed):
            members = [kernel for kernel in placed if kernel.device == device][:_MOST_POINTS]
            roof = self.limits.roofs.get(device)
            yield self.chart(roofline(members, roof, self.colours))
            origin = "are not known: view the profile on the machine that made it"
            if roof:
                origin = "were measured on it" if roof.is_measured else "are from its data sheet"
            name = "the CPU" if device[0] == CPU else " ".join(device)
            yield _note(
                f"The peaks of {name} {origin}. A larger mark took more time, and its stem ends at "
                "the limit for its work and size. A diamond has no flops or no bytes."
            )

    def sources(self) -> Iterator[str]:
        shown = [(n, k) for n, k in enumerate(self.kernels) if k.lines or k.scopes]
        if not shown:
            yield _note('The profile has no lines. The mode "pcsampling" finds them.')
        for position, (number, kernel) in enumerate(shown):
            samples = kernel.totals[SAMPLES]
            count = f"<small>{units.amount(samples)} samples</small>" if samples else ""
            yield f'<details id="kernel{number}"{" open" * (position < _OPEN_LISTINGS)}>'
            yield f"<summary>{self.name_of(kernel)} {count}</summary>"
            yield from listing(self.profile, kernel) if kernel.lines else ()
            yield _scope_table(kernel) if kernel.scopes else ""
            yield "</details>"


def _scope_table(kernel: KernelTotals) -> str:
    metrics: Sequence[str] = list({name: None for each in kernel.scopes.values() for name in each})
    rows = (
        f'<td class="name" style="padding-left:{len(path) * 1.2}em">{escape(path[-1])}</td>'
        + "".join(_cell(values[name], units.amount(values[name])) for name in metrics)
        for path, values in kernel.scopes.items()
    )
    return _table(["Scope", *(name.replace("_", " ") for name in metrics)], rows)

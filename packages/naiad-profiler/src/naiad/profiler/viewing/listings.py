"""The source of a kernel as HTML, with its lines shaded by cost."""

from __future__ import annotations

import linecache
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from html import escape

from naiad.profiler.errors import optional_module
from naiad.profiler.metrics import SAMPLES
from naiad.profiler.viewing import units
from naiad.profiler.viewing.kernels import INSTRUCTIONS, KernelTotals
from naiad.profiler.viewing.profile import Profile

_STALLED = "stalled_"
#: How far to look for the start and the end of a function.
_REACH = 40


def _text_of(profile: Profile, file: str) -> Mapping[int, str]:
    """Proton's profiles hold no source, so the file is read as it is now, if it is Python."""
    if file in profile.sources or not file.endswith(".py"):
        return profile.sources.get(file, {})
    return dict(enumerate(map(str.rstrip, linecache.getlines(file)), start=1))


def _function_around(text: Mapping[int, str], first: int, last: int) -> range:
    def indent(number: int) -> int:
        return len(text[number]) - len(text[number].lstrip())

    above = range(first, first - _REACH - 1, -1)
    start = next((n for n in above if text.get(n, "").lstrip().startswith("def ")), None)
    if start is None:
        return range(first, last + 1)
    for number in range(last + 1, last + _REACH + 1):
        if number not in text or (text[number] and indent(number) <= indent(start)):
            break
        last = number if text[number] else last
    return range(start, last + 1)


def _highlighted(lines: list[str]) -> list[str]:
    lexer = optional_module("pygments.lexers.python", "the page").PythonLexer(stripnl=False)
    formatter = optional_module("pygments.formatters.html", "the page").HtmlFormatter(nowrap=True)
    text = "\n".join(line.replace("\r", " ").replace("\n", " ") for line in lines) + "\n"
    marked: str = optional_module("pygments", "the page").highlight(text, lexer, formatter)
    return marked.split("\n")[: len(lines)]


def _details(metrics: Counter[str]) -> str:
    """Why a line stalls, or what else the simulator counted in it."""
    stalls = [(name, n) for name, n in metrics.most_common() if name.startswith(_STALLED) and n]
    counts = [(name, n) for name, n in metrics.items() if name.endswith("(count)") and n]
    parts = [
        f"{name.removeprefix(_STALLED)} {n / (metrics[SAMPLES] or n):.0%}" for name, n in stalls[:2]
    ]
    parts += [
        f"{units.amount(n)} {name.removesuffix(' (count)')}"
        for name, n in counts
        if name != INSTRUCTIONS
    ]
    return ", ".join(parts).replace("_", " ")


def listing(profile: Profile, kernel: KernelTotals) -> Iterator[str]:
    metric = SAMPLES if kernel.totals[SAMPLES] else INSTRUCTIONS
    total = kernel.totals[metric] or 1
    hottest = max(metrics[metric] for metrics in kernel.lines.values()) or 1
    functions: dict[tuple[str, str], dict[int, Counter[str]]] = defaultdict(dict)
    for place, metrics in kernel.lines.items():
        functions[place.file, place.function][place.line] = metrics
    for (file, _), lines in functions.items():
        text = _text_of(profile, file)
        around = _function_around(text, min(lines), max(lines))
        numbers = sorted({*lines, *(number for number in text if number in around)})
        yield f'<div class="file">{escape(file)}</div><div class="scroll"><table class="code">'
        marked = _highlighted([text.get(number, "") for number in numbers])
        for number, code in zip(numbers, marked, strict=True):
            metrics = lines.get(number, Counter())
            cost = metrics[metric]
            share = f"{cost / total:.1%}" if cost else ""
            yield (
                f'<tr style="--heat:{cost / hottest:.3f}"><td class="share">{share}</td>'
                f'<td class="number">{number}</td><td class="text">{code}</td>'
                f'<td class="details">{escape(_details(metrics))}</td></tr>'
            )
        yield "</table></div>"

"""The file of outcomes, and the short report that is made from it."""

import json
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

_STATUSES = ("passed", "failed", "crashed", "hung", "skipped", "not run")
_KINDS_SHOWN, _CHARACTERS_SHOWN = 12, 400


@dataclass(frozen=True)
class Outcome:
    test: str
    status: str
    details: str = ""
    #: What the test recorded. A benchmark gives "work", each rival's seconds, and "targets".
    figures: dict[str, Any] = field(default_factory=dict)


def append(results: Path, outcome: Outcome) -> None:
    # One write to a file that is open for appending is not mixed with those of other processes.
    with results.open("ab", buffering=0) as file:
        file.write(f"\n{json.dumps(asdict(outcome))}".encode())


def read(results: Path) -> list[Outcome]:
    """The first outcome of each test. A line that a dying worker left unfinished is dropped."""
    outcomes: dict[str, Outcome] = {}
    for line in results.read_bytes().splitlines():
        with suppress(json.JSONDecodeError):
            outcome = Outcome(**json.loads(line))
            outcomes.setdefault(outcome.test, outcome)
    return list(outcomes.values())


def all_passed(outcomes: list[Outcome]) -> bool:
    return {outcome.status for outcome in outcomes} == {"passed"}


def render(outcomes: list[Outcome], simulated: bool) -> str:
    parts = [*_failures(outcomes), _counts(outcomes), _speeds(outcomes, simulated)]
    return "\n\n".join(filter(None, parts))


def _failures(outcomes: list[Outcome]) -> list[str]:
    """One example of each of the commonest messages."""
    kinds = defaultdict(list)
    for outcome in outcomes:
        if outcome.status in ("failed", "crashed", "hung"):
            lines = outcome.details.splitlines()
            message = "\n".join([line for line in lines if line.startswith("E ")] or lines[-6:])
            kinds[message[:_CHARACTERS_SHOWN]].append(outcome)
    ranked = sorted(kinds.items(), key=lambda kind: -len(kind[1]))
    return [
        f"{first.status.upper()} {first.test}" + f" and {len(rest)} more" * bool(rest) + f"\n{text}"
        for text, (first, *rest) in ranked[:_KINDS_SHOWN]
    ]


def _counts(outcomes: list[Outcome]) -> str:
    suites: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for outcome in outcomes:
        path = Path(outcome.test.partition("::")[0])
        is_alone = path.parent.name in ("", "tests", "gpu_checks")
        suites[path.stem.removeprefix("test_") if is_alone else path.parent.name][
            outcome.status
        ] += 1
    rows = [[name, *(counts[status] for status in _STATUSES)] for name, counts in suites.items()]
    return _table(["Checks", *_STATUSES], rows)


def _speeds(outcomes: list[Outcome], simulated: bool) -> str:
    rows = []
    for figures in (outcome.figures for outcome in outcomes if "naiad" in outcome.figures):
        ours = figures["naiad"]
        cells = [figures["work"], f"{1e6 * ours:.1f}"]
        for rival in ("Triton", "PyTorch"):
            theirs = figures.get(rival)
            cells.append(f"{1e6 * theirs:.1f} ({theirs / ours:.2f} x)" if theirs else "-")
        verdicts = [
            f"{target} x {rival}: {'met' if figures[rival] / ours >= target else 'MISSED'}"
            for rival, target in figures.get("targets", {}).items()
            if rival in figures and not simulated
        ]
        rows.append([*cells, "; ".join(verdicts) or "-"])
    if not rows:
        return ""
    note = "Median µs, and naiad's speed over the rival's. PyTorch's matmul is the vendor's."
    if simulated:
        note = "These are the simulator's times, which say nothing about a GPU."
    return f"{_table(['Work', 'naiad', 'Triton', 'PyTorch', 'Target'], rows)}\n\n{note}"


def _table(titles: list[str], rows: list[list[Any]]) -> str:
    lines = [f"| {' | '.join(map(str, cells))} |" for cells in (titles, *rows)]
    return "\n".join([lines[0], "|---" * len(titles) + "|", *lines[1:]])

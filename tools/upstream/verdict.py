"""Compares a run with the exceptions that docs/compatibility.md lists."""

import re
from collections import defaultdict
from collections.abc import Collection

from upstream.journal import Entry

_ROW = re.compile(
    r"^\| `(test_\w+\.py::[\w:]+)` \| ([^|]+) \| ([^|]+) \| `([^|]+)` \|", re.MULTILINE
)

REASONS = ("MLIR text or file layout", "Needs a GPU", "Error wording", "Deliberate difference")

#: For each test function, the texts of which an excused failure's report holds one.
Exceptions = dict[str, list[str]]


def read_exceptions(page: str, suite: str) -> Exceptions:
    """What the page's tables excuse in `suite`."""
    exceptions: Exceptions = {}
    for function, suites, reason, symptom in _ROW.findall(page):
        if reason not in REASONS:
            raise ValueError(f"{function} is listed for {reason!r}, which is none of {REASONS}")
        if suite in suites.split(", "):
            exceptions.setdefault(function, []).append(symptom)
    return exceptions


def is_excused(entry: Entry, exceptions: Exceptions) -> bool:
    """A listed function that fails in another way, as with a wrong value, is not."""
    symptoms = exceptions.get(entry.function, ())
    return entry.outcome == "failed" and any(symptom in entry.detail for symptom in symptoms)


def objections(
    entries: Collection[Entry], exceptions: Exceptions, allowance: float, *, whole: bool
) -> list[str]:
    """What keeps the run from passing. Only a `whole` run shows that the list is out of date."""
    if not entries:
        return ["no case ran"]
    excused = [entry for entry in entries if is_excused(entry, exceptions)]
    unexpected = defaultdict(list)
    for entry in entries:
        if entry.outcome == "failed" and not is_excused(entry, exceptions):
            unexpected[entry.function].append(entry)
    found = [
        f"{function} has {len(failed)} failures that are not listed, such as {failed[0].case}\n"
        + failed[0].detail
        for function, failed in unexpected.items()
    ]
    if whole:
        passing = exceptions.keys() - {entry.function for entry in excused} - unexpected.keys()
        found += [f"{function} is listed but does not fail" for function in sorted(passing)]
        if len(excused) >= allowance * len(entries):
            found.append(
                f"{len(excused)} of {len(entries)} cases are exceptions: over {allowance:.0%}"
            )
    return found

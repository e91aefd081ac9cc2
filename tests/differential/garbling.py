"""Gives garbled compiler output to each parser, which must answer with a module or a located error.

python -m tests.differential.garbling ptx 0 10000
"""

import argparse
import random
import re
import traceback
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from naiad import sim
from naiad.backends import GPUTarget
from naiad.compiler import compile
from naiad.ir import parse_function, print_function, verify
from naiad.ir.errors import Diagnostic

from .backends import Given, afresh
from .hunt import Failure, isolated
from .kernels import random_case

NAME = "garbled"
#: Texts in a row come from one kernel, since compiling costs far more than parsing.
TEXTS_OF_A_KERNEL = 50

_TOKEN = re.compile(r"[%@$.!]?\w+|\s+|.")
_ODD_TOKENS = [
    "", "0", "-1", "1", "3", "65", "4096", "2147483648", "18446744073709551616", "9" * 5000, "1e999",
    "nan", "0x", "0f", "1.5", "08", "²", "٣", "é", "\0", "\r", "\f", "\ud800", '"', "\\", "/*", "//", ";",
    "_", "-", "none", "[]", "{}", "()", *(bracket * 3000 for bracket in "([{<*-!"),
]  # fmt: skip


def _read_ir(text):
    function = parse_function(text, NAME)
    verify(function)
    printed = print_function(function, locations=True)
    assert print_function(parse_function(printed), locations=True) == printed


class Reader(NamedTuple):
    target: GPUTarget
    stage: str
    read: Callable[[str], object]


_HOPPER, _MI300 = GPUTarget("cuda", 90, 32), GPUTarget("hip", "gfx942", 64)
READERS = {
    "ttir": Reader(_HOPPER, "ttir", _read_ir),
    "ttgir": Reader(_HOPPER, "ttgir", _read_ir),
    "ptx": Reader(_HOPPER, "ptx", partial(sim.load_ptx, name=NAME)),
    "llir": Reader(_MI300, "llir", partial(sim.load_amdgpu, target=_MI300.arch, name=NAME)),
}


@cache
def sound_text(target, stage, seed):
    with afresh(assemble=False):
        return compile(Given(random_case(seed).function), target, {"num_warps": 4}).asm[stage]


def garble(text, seed):
    """Change a few tokens or lines. Each form of line has the same chance, however common it is."""
    chooser, lines, forms = random.Random(seed), text.splitlines(keepends=True), {}
    for number, line in enumerate(lines):
        forms.setdefault(re.sub(r"[%$!]\w+|\b\d+", "", line), []).append(number)

    def some_line():
        return chooser.choice(chooser.choice(list(forms.values())))

    for _ in range(chooser.choice([1, 1, 1, 2, 5])):
        here, other = some_line(), lines[some_line()]
        tokens = _TOKEN.findall(lines[here]) or [""]
        solid = [index for index, token in enumerate(tokens) if token.strip()] or [0]
        at = chooser.choice(solid)
        match chooser.choice(["odd", "odd", "borrow", "borrow", "number", "swap", "line", "cut"]):
            case "odd":
                tokens[at] = chooser.choice(_ODD_TOKENS) + chooser.choice(["", "", tokens[at]])
            case "borrow":
                tokens[at] = chooser.choice(_TOKEN.findall(other) or [""])
            case "number":
                at = chooser.choice([i for i in solid if re.search(r"\d", tokens[i])] or solid)
                number = chooser.choice(_ODD_TOKENS[1:10] + ["2", "8", "16", "32", "64", "128"])
                tokens[at] = re.sub(r"\d+", number, tokens[at], count=1)
            case "swap":
                there = chooser.choice(solid)
                tokens[at], tokens[there] = tokens[there], tokens[at]
            case "line":
                tokens = chooser.choice([[], [other], [*tokens, other], tokens * 2])
            case "cut":
                if chooser.random() < 0.3:
                    return "".join([*lines[:here], *tokens[:at]])
                del tokens[at : at + chooser.randint(1, 6)]
        lines[here] = "".join(tokens)
    return "".join(lines)


def outcome_of(read, text):
    """Either word, or a failure."""
    try:
        read(text)
    except Exception as error:  # noqa: BLE001 (any other exception is a finding)
        place = error.location if isinstance(error, Diagnostic) else None
        if place and place.file == NAME and 1 <= place.line <= text.count("\n") + 1 and str(error):
            return "refused"
        frame = traceback.extract_tb(error.__traceback__)[-1]
        kind = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
        return Failure(kind, ascii(str(error)[:200]))
    return "accepted"


def attempt(reader, seed):
    text = sound_text(reader.target, reader.stage, seed // TEXTS_OF_A_KERNEL)
    return outcome_of(reader.read, garble(text, seed))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parser", choices=READERS)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many texts")
    options = parser.parse_args()
    seeds, tally = range(options.first, options.first + options.count), Counter()
    work = partial(attempt, READERS[options.parser])
    work(0)  # Children inherit what this imports.
    for seed, outcome in zip(seeds, isolated(work, seeds), strict=True):
        kind = getattr(outcome, "kind", outcome)
        if isinstance(outcome, Failure) and not tally[kind]:
            print(f"seed {seed}: {kind}: {outcome.details}", flush=True)
        tally[kind] += 1
    print(", ".join(f"{count} {kind}" for kind, count in tally.most_common()))
    return int(bool(tally.keys() - {"accepted", "refused"}))


if __name__ == "__main__":
    raise SystemExit(main())

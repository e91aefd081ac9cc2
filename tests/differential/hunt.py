"""Runs many random kernels, and shrinks those that fail.

python -m tests.differential.hunt cpu,sm_80,sm_90x4 0 1000 --shrink-into failures
python -m tests.differential.hunt sm_80x1 --replay failures/17.ttir
"""

import argparse
import gc
import multiprocessing
import random
import signal
import traceback
from collections import Counter, defaultdict, deque
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from naiad import OutOfResources
from naiad.ir import formats, parse_function, print_function
from naiad.ir.types import bf16

from .backends import BACKENDS, SIMULATED
from .kernels import PRODUCT_PERIOD, random_case
from .shrinking import has_one_right_result, shrink

LAUNCHES = BACKENDS | SIMULATED
#: CPU time, so that a busy machine makes no false alarm. Waiting may take ten times as long.
SECONDS_FOR_A_KERNEL = 30
#: Kernels share a child process, since a new one pays for every page that it touches.
BATCH = 100
#: One simulated kernel in this many also goes through the vendor's assembler.
ASSEMBLED = 5
TOO_LARGE = "too large"


class Failure(NamedTuple):
    kind: str
    details: str = ""


def isolated(work, items):
    """Yield `work(item)` for each item from a child process, which a crash or a hang only replaces."""

    def serve(sender, items):
        gc.freeze()
        gc.set_threshold(100_000)
        for item in items:
            signal.setitimer(signal.ITIMER_PROF, SECONDS_FOR_A_KERNEL)
            sender.send(work(item))

    context, left = multiprocessing.get_context("fork"), deque(items)
    while left:
        receiver, sender = context.Pipe(duplex=False)
        batch = list(islice(left, BATCH))
        child = context.Process(target=serve, args=(sender, batch))
        child.start()
        sender.close()
        try:
            for _ in batch:
                left.popleft()
                if not receiver.poll(10 * SECONDS_FOR_A_KERNEL):
                    yield Failure("hang")
                    break
                yield receiver.recv()
        except EOFError:
            child.join()
            yield Failure("hang" if child.exitcode == -signal.SIGPROF else "crash")
        finally:
            child.kill()
            child.join()


def failure_of(case, launch):
    try:
        lines = case.differences(launch)
    except OutOfResources as error:
        return Failure(TOO_LARGE, str(error))
    except Exception as error:  # noqa: BLE001 (any exception is a finding)
        place = traceback.extract_tb(error.__traceback__)[-1]
        kind = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
        return Failure(kind, str(error)[:600])
    return Failure("wrong result", "\n".join(lines)) if lines else None


def shrunk(case, launch, kind):
    """The smallest case found that fails in the same way."""

    def attempt(smaller):
        try:
            return failure_of(smaller, launch) if has_one_right_result(smaller) else None
        except IndexError:  # The edit made a store go out of bounds.
            return None

    def still_fails(smaller):
        (failure,) = (
            isolated(attempt, [smaller]) if kind in ("crash", "hang") else [attempt(smaller)]
        )
        return failure is not None and failure.kind == kind

    return shrink(case, still_fails)


def with_function(case, function):
    """`case` with another function, whose arguments are some of the original's, by name."""
    given = dict(zip((value.name for value in case.function.body.arguments), case.arguments))
    return replace(
        case, function=function, arguments=[given[a.name] for a in function.body.arguments]
    )


def describe(case, failure):
    body = case.function.body
    used = {operand for op in body.walk() for operand in op.operands}
    used |= {value for op in body.walk() for region in op.regions for value in region.yields}
    kept = {a: given for a, given in zip(body.arguments, case.arguments) if a in used}
    function = replace(case.function, body=replace(body, arguments=list(kept)))
    arguments = ", ".join(f"{argument.name}={given}" for argument, given in kept.items())
    comments = [f"programs: {case.grid[0]}", arguments, *"\n".join(failure).splitlines()]
    return "".join(f"// {line}\n" for line in comments) + print_function(function)


def replay(path, launch):
    text = path.read_text(encoding="utf-8")
    case = with_function(random_case(int(path.stem)), parse_function(text, str(path)))
    replace(case, grid=(int(text.split()[2]),)).check(launch)


def backends_named(text):
    """A GPU without a number of warps stands for each number."""
    names = []
    for name in text.split(","):
        found = [known for known in LAUNCHES if name in (known, known.rpartition("x")[0])]
        if not found:
            raise argparse.ArgumentTypeError(f"{name!r} is none of {', '.join(LAUNCHES)}")
        names.append(found)
    return names


def backend_of(seed, names):
    chooser = random.Random(f"backend {seed}")
    return chooser.choice(chooser.choice(names))


def hunt(names, seeds):
    """Yield each seed with its backend and its failure, if any."""

    def attempt(seed):
        name = backend_of(seed, names)
        is_quick = name in SIMULATED and seed % ASSEMBLED
        launch = partial(LAUNCHES[name], thorough=False) if is_quick else LAUNCHES[name]
        return failure_of(random_case(seed), launch)

    formats.dtype_of(bf16)  # Children inherit what these import.
    for group in names:
        failure_of(random_case(1), LAUNCHES[group[0]])
    for seed, failure in zip(seeds, isolated(attempt, seeds), strict=True):
        yield seed, backend_of(seed, names), failure


def save_shrunk(seed, launch, failure, folder):
    case = shrunk(random_case(seed), launch, failure.kind)
    (last,) = isolated(partial(failure_of, launch=launch), [case])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{seed}.ttir").write_text(describe(case, last or failure), "utf-8")


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("backends", type=backends_named, help="each kernel runs on one of these")
    parser.add_argument("first", type=int, nargs="?", default=0, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=100, help="how many seeds")
    parser.add_argument("--shrink-into", type=Path, metavar="FOLDER", help="write SEED.ttir there")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one such file")
    parser.add_argument("--products", action="store_true", help="only the seeds of matrix products")
    options = parser.parse_args(arguments)
    if options.replay:
        return replay(options.replay, LAUNCHES[options.backends[0][0]])
    seeds, tallies = range(options.first, options.first + options.count), defaultdict(Counter)
    if options.products:
        seeds = [seed for seed in seeds if seed % PRODUCT_PERIOD == 1]
    for seed, name, failure in hunt(options.backends, seeds):
        outcome = "agreed" if not failure else TOO_LARGE if failure.kind == TOO_LARGE else "failed"
        tallies[name][outcome] += 1
        if outcome == "failed":
            first_line = failure.details.partition("\n")[0]
            print(f"seed {seed} on {name}: {failure.kind}: {first_line}", flush=True)
            if options.shrink_into:
                save_shrunk(seed, LAUNCHES[name], failure, options.shrink_into)
    for name, tally in sorted(tallies.items()):
        print(f"{name}: {', '.join(f'{n} {outcome}' for outcome, n in sorted(tally.items()))}")
    return int(any(tally["failed"] for tally in tallies.values()))


if __name__ == "__main__":
    raise SystemExit(main())

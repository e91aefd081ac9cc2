"""Runs many random kernels, and shrinks those that fail.

python -m tests.differential.hunt cpu,sm_80,sm_90x4 0 1000 --shrink-into failures
python -m tests.differential.hunt sm_80x1 --replay failures/17.ttir
python -m tests.differential.hunt cpu,interpreter 0 1000 --source
"""

import argparse
import gc
import multiprocessing
import random
import signal
import traceback
from collections import Counter, defaultdict, deque
from collections.abc import Callable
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
from .scripts import Script, interpret, is_valid, random_script, shrink_script
from .shrinking import has_one_right_result, shrink

LAUNCHES = BACKENDS | SIMULATED | {"interpreter": interpret}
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


def shrunk(case, launch, kind, family):
    """The smallest case found that fails in the same way."""

    def attempt(smaller):
        try:
            return failure_of(smaller, launch) if family.is_valid(smaller) else None
        except IndexError:  # The edit made a store go out of bounds.
            return None

    def still_fails(smaller):
        (failure,) = (
            isolated(attempt, [smaller]) if kind in ("crash", "hang") else [attempt(smaller)]
        )
        return failure is not None and failure.kind == kind

    return family.shrink(case, still_fails)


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


def describe_script(script, failure):
    return "".join(f"# {line}\n" for line in "\n".join(failure).splitlines()) + script.text


class Family(NamedTuple):
    """A kind of random kernel, with what it takes to cut one down and write it to a file."""

    make: Callable
    is_valid: Callable
    shrink: Callable
    describe: Callable
    suffix: str


IR = Family(random_case, has_one_right_result, shrink, describe, ".ttir")
SOURCE = Family(random_script, is_valid, shrink_script, describe_script, ".py")


def replay(path, launch):
    text = path.read_text(encoding="utf-8")
    if path.suffix == SOURCE.suffix:
        Script(text).check(launch)
        return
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


def hunt(names, seeds, family):
    """Yield each seed with its backend and its failure, if any."""

    def attempt(seed):
        name = backend_of(seed, names)
        is_quick = name in SIMULATED and seed % ASSEMBLED
        launch = partial(LAUNCHES[name], thorough=False) if is_quick else LAUNCHES[name]
        return failure_of(family.make(seed), launch)

    formats.dtype_of(bf16)  # Children inherit what these import.
    for group in names:
        failure_of(family.make(1), LAUNCHES[group[0]])
    for seed, failure in zip(seeds, isolated(attempt, seeds), strict=True):
        yield seed, backend_of(seed, names), failure


def save_shrunk(seed, launch, failure, folder, family):
    case = shrunk(family.make(seed), launch, failure.kind, family)
    (last,) = isolated(partial(failure_of, launch=launch), [case])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{seed}{family.suffix}").write_text(family.describe(case, last or failure), "utf-8")


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("backends", type=backends_named, help="each kernel runs on one of these")
    parser.add_argument("first", type=int, nargs="?", default=0, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=100, help="how many seeds")
    parser.add_argument(
        "--shrink-into", type=Path, metavar="FOLDER", help="a file for each failure"
    )
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one such file")
    parser.add_argument("--products", action="store_true", help="only the seeds of matrix products")
    parser.add_argument("--source", action="store_true", help="Python source, against NumPy")
    options = parser.parse_args(arguments)
    family = SOURCE if options.source else IR
    if ["interpreter"] in options.backends and not (options.source or options.replay):
        parser.error("the interpreter needs --source")
    if options.replay:
        return replay(options.replay, LAUNCHES[options.backends[0][0]])
    seeds, tallies = range(options.first, options.first + options.count), defaultdict(Counter)
    if options.products:
        seeds = [seed for seed in seeds if seed % PRODUCT_PERIOD == 1]
    for seed, name, failure in hunt(options.backends, seeds, family):
        outcome = "agreed" if not failure else TOO_LARGE if failure.kind == TOO_LARGE else "failed"
        tallies[name][outcome] += 1
        if outcome == "failed":
            first_line = failure.details.partition("\n")[0]
            print(f"seed {seed} on {name}: {failure.kind}: {first_line}", flush=True)
            if options.shrink_into:
                save_shrunk(seed, LAUNCHES[name], failure, options.shrink_into, family)
    for name, tally in sorted(tallies.items()):
        print(f"{name}: {', '.join(f'{n} {outcome}' for outcome, n in sorted(tally.items()))}")
    return int(any(tally["failed"] for tally in tallies.values()))


if __name__ == "__main__":
    raise SystemExit(main())

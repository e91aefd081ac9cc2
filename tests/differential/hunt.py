"""Runs many random kernels, and shrinks those that fail.

python -m tests.differential.hunt cpu 0 1000 --shrink-into failures
python -m tests.differential.hunt cpu --replay failures/17.ttir
"""

import argparse
import multiprocessing
import traceback
from dataclasses import replace
from pathlib import Path

from naiad.ir import parse_function, print_function

from .backends import BACKENDS, SIMULATED
from .kernels import random_case
from .shrinking import has_one_right_result, shrink

SECONDS_FOR_A_KERNEL = 20


def isolated(work):
    """What `work` returns in a child process, so that a crash or a hang does not end the hunt."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(work()))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(SECONDS_FOR_A_KERNEL) else ("hang", "")
    except EOFError:
        return "crash", ""
    finally:
        child.kill()
        child.join()


def failure_of(case, launch):
    """The kind of failure and its details, or None."""
    try:
        lines = case.differences(launch)
    except Exception as error:  # noqa: BLE001 (any exception is a finding)
        place = traceback.extract_tb(error.__traceback__)[-1]
        kind = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
        return kind, str(error)[:600]
    return ("wrong result", "\n".join(lines)) if lines else None


def shrunk(case, launch, kind):
    def still_fails(smaller):
        def attempt():
            try:
                return failure_of(smaller, launch) if has_one_right_result(smaller) else None
            except IndexError:  # The edit made a store go out of bounds.
                return None

        failure = isolated(attempt)
        return failure is not None and failure[0] == kind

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


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("backend", choices=[*BACKENDS, *SIMULATED])
    parser.add_argument("first", type=int, nargs="?", default=0, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=100, help="how many seeds")
    parser.add_argument("--shrink-into", type=Path, metavar="FOLDER", help="write SEED.ttir there")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one such file")
    options = parser.parse_args()
    launch = (BACKENDS | SIMULATED)[options.backend]
    if options.replay:
        return replay(options.replay, launch)
    failure_of(random_case(0), launch)  # Children inherit what this imports.
    failures = 0
    for seed in range(options.first, options.first + options.count):
        case = random_case(seed)
        failure = isolated(lambda case=case: failure_of(case, launch))
        if failure:
            failures += 1
            print(f"seed {seed}: {failure[0]}: {failure[1].partition(chr(10))[0]}", flush=True)
        if failure and options.shrink_into:
            case = shrunk(case, launch, failure[0])
            failure = isolated(lambda case=case: failure_of(case, launch)) or failure
            options.shrink_into.mkdir(parents=True, exist_ok=True)
            (options.shrink_into / f"{seed}.ttir").write_text(describe(case, failure), "utf-8")
    print(f"{failures} of {options.count} kernels failed")
    return int(failures > 0)


if __name__ == "__main__":
    raise SystemExit(main())

"""Run Triton's own tests on naiad, and compare the failures with docs/compatibility.md."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from upstream import journal, verdict
from upstream.suites import SUITES

_TOOLS = Path(__file__).resolve().parents[1]


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("upstream", description=__doc__)
    add = parser.add_argument
    add("checkout", type=Path, help="triton-lang/triton-cpu at commit 910ba2e")
    add("--suite", choices=SUITES, default="cpu", help="see docs/compatibility.md (default: cpu)")
    add("--sample", type=int, metavar="N", help="run at most N cases of each test function")
    add("-k", dest="keywords", help="run only the cases that match, as in pytest")
    add("--journal", type=Path, help="keep the results in this file, and run only what it lacks")
    add("--retry", action="store_true", help="also run the journal's failures again")
    add("--exceptions", type=Path, default=_TOOLS.parent / "docs" / "compatibility.md")
    options = parser.parse_args(arguments)
    options.tests = options.checkout.resolve() / "python" / "test"
    if not (options.tests / "unit" / "language").is_dir():
        parser.error(f"{options.checkout} has no python/test/unit/language")
    return options


def _run_pytest(options: argparse.Namespace, scratch: Path) -> int:
    suite = SUITES[options.suite]
    command = [sys.executable, "-m", "naiad", "run", sys.executable, "-B", "-m", "pytest"]
    command += ["-p", "upstream.plugin", "-p", "no:cacheprovider", "--device", "cpu"]
    command += [
        "-c",
        os.devnull,
        "--rootdir",
        str(options.tests),
        "--confcutdir",
        str(options.tests),
    ]
    command += ["-qq", "--tb=short", "--no-summary"]
    # This ends a process that waits for ever, or that native code holds up.
    command += ["-o", f"faulthandler_timeout={10 * suite.seconds}"]
    command += ["-o", "faulthandler_exit_on_timeout=true"]
    command += [f"--suite={options.suite}", f"--journal={options.journal}"]
    command += [f"--sample={options.sample}"] if options.sample else []
    command += ["-k", options.keywords] if options.keywords else []
    command += suite.paths
    search_path = filter(None, [str(_TOOLS), os.environ.get("PYTHONPATH")])
    environment = {
        # A cache that the caller names is kept, which makes a second run much faster.
        "TRITON_CACHE_DIR": str(scratch / "cache"),
        **os.environ,
        **suite.environment,
        "PYTHONPATH": os.pathsep.join(search_path),
    }
    return subprocess.run(command, cwd=options.tests, env=environment, check=False).returncode


def _run_all(options: argparse.Namespace, scratch: Path) -> None:
    """Start pytest again after each case that ends its process."""
    while True:
        status = _run_pytest(options, scratch)
        if status == pytest.ExitCode.INTERRUPTED:
            sys.exit("pytest was interrupted, or could not collect the tests")
        unfinished = [e for e in journal.read(options.journal).values() if e.outcome == "started"]
        for entry in unfinished:
            detail = f"the process ended with status {status}"
            journal.append(options.journal, journal.Entry(entry.case, "failed", detail))
        if unfinished:
            continue
        codes = pytest.ExitCode
        if status not in (codes.OK, codes.TESTS_FAILED, codes.NO_TESTS_COLLECTED):
            sys.exit(f"pytest ended with status {status} outside any case")
        return


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    listed = verdict.read_exceptions(options.exceptions.read_text("utf-8"), options.suite)
    with tempfile.TemporaryDirectory(prefix="naiad-upstream-") as scratch:
        options.journal = (options.journal or Path(scratch, "journal.jsonl")).resolve()
        dropped = ("started", "failed") if options.retry else ("started",)
        earlier = journal.read(options.journal).values()
        journal.rewrite(options.journal, [e for e in earlier if e.outcome not in dropped])
        _run_all(options, Path(scratch))
        entries = journal.read(options.journal).values()

    whole = not (options.keywords or options.sample)
    found = verdict.objections(entries, listed, SUITES[options.suite].allowance, whole=whole)
    for objection in found:
        print(f"\n{objection}")
    for entry in entries:
        if entry.outcome == "unfinished":
            print(f"unfinished after {entry.seconds:.0f} s: {entry.case}")
    counts = Counter(entry.outcome for entry in entries)
    excused = sum(verdict.is_excused(entry, listed) for entry in entries)
    print(
        f"\n{options.suite}: {len(entries)} cases, {counts['passed']} passed, {counts['failed']} "
        f"failed ({excused} of them listed), {counts['skipped']} skipped by the tests themselves"
        + f", {counts['unfinished']} unfinished"
        * bool(counts["unfinished"])
    )
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())

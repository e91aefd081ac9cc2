"""The cache's bound, and `naiad cache`."""

import os
import time
from pathlib import Path

import pytest

from naiad import knobs
from naiad.cli.cache import cache as command
from naiad.runtime.cache import load_entry, store_entry
from naiad.runtime.cache.size import cache_folder, list_entries


def store(key, days_ago=0):
    paths = store_entry(key, "k", None, {"bin": bytes(8 << 10)})
    os.utime(os.path.dirname(paths["k.bin"]), (then := time.time() - days_ago * 86400, then))


def stored(keys):
    return "".join(key for key in keys if load_entry(key, "k"))


def test_the_cache_stays_within_its_bound_and_keeps_what_is_used():
    assert knobs.cache.size_limit == 1 << 30
    knobs.cache.size_limit = "256K"
    store("favourite", 100)
    for n in range(60):
        store(str(n), 99 - n)
        assert load_entry("favourite", "k")
        assert sum(entry.size for entry in list_entries()) <= 256 << 10
    kept = [n for n in range(60) if load_entry(str(n), "k")]
    assert kept == list(range(60 - len(kept), 60))
    assert len(kept) >= 12


@pytest.mark.parametrize(("limit", "kept"), [(0, "abc"), (1, "c")])
def test_no_bound_and_a_bound_below_one_entry(limit, kept):
    knobs.cache.size_limit = limit
    for key in "abc":
        store(key)
    assert stored("abc") == kept


@pytest.mark.parametrize(("text", "size"), [("12", 12), ("1.5k", 1536), ("2 GiB", 2 << 30)])
def test_sizes(text, size):
    knobs.cache.size_limit = text
    assert knobs.cache.size_limit == size


@pytest.mark.parametrize(
    ("arguments", "kept"),
    [
        ([], "abc"),
        (["prune"], "abc"),
        (["prune", "--size", "32K"], "bc"),
        (["prune", "--days", "3"], "c"),
        (["clear"], ""),
    ],
)
def test_the_command_removes_only_what_is_asked_and_is_naiads(capsys, tmp_path, arguments, kept):
    for key, age in zip("abc", (9, 5, 1), strict=True):
        store(key, age)
    others = [Path(knobs.cache.dir, "f" * 64, "x"), Path(cache_folder(), "notes", "x")]
    others.append(tmp_path / "linked" / "x")
    for path in others:
        path.parent.mkdir()
        path.touch()
    Path(cache_folder(), "e" * 64).symlink_to(tmp_path / "linked")
    assert command(arguments) == 0
    summary = capsys.readouterr().out.splitlines()[-1]
    assert summary.startswith(f"{cache_folder()}: {len(kept)} entr")
    assert summary.endswith(f", {f'{16 * len(kept)} KiB' if kept else '0 B'}, bound 1 GiB")
    assert stored("abc") == kept
    assert all(path.exists() for path in others)


def test_the_command_lists_entries_and_needs_no_folder(capsys):
    assert command(["list"]) == command(["clear"]) == 0
    capsys.readouterr()
    store("a")
    command(["list"])
    assert capsys.readouterr().out.endswith("16 KiB  k.bin k.json k.json.group\n")


@pytest.mark.parametrize("option", ["--size=lots", "--size=-1", "--days=-1", "--days=nan"])
def test_a_bad_option_removes_nothing(capsys, option):
    store("a")
    with pytest.raises(SystemExit):
        command(["prune", option])
    assert "invalid" in capsys.readouterr().err
    assert stored("a") == "a"

"""`naiad view` in the terminal."""

import gzip
import json
import os

import msgpack
import pytest

import naiad.profiler as proton
from naiad import knobs
from naiad.cli import main
from naiad.profiler import viewer
from naiad.profiler.recording import stress

from .examples import node, proton_tree, write
from .kernels import launch_add, profiled

WHOLE = json.dumps(proton_tree(), indent=1).encode()


@pytest.fixture
def view(capsys):
    """Gives the rows by name, each with its values."""

    def view(*arguments):
        assert main(["view", *arguments]) == 0
        header, *lines = capsys.readouterr().out.splitlines()
        return {line[len(header) :].strip(" │├└─"): line[: len(header)].split() for line in lines}

    return view


def test_the_derived_metrics_of_a_tree_that_proton_wrote(view):
    file = write("a.hatchet", proton_tree())
    assert view(file, "-m", "time/ms,time/%,avg_time/us,tflop16/s,gbyte/s,util,CPU_TIME/ms") == {
        "ROOT": ["5.000", "100.000", "833.333", "163.840", "256.200", "0.300"],
        "warmup": ["1.000", "20.000", "250.000", "1280.000", "0.500"],
        "copy": ["1.000", "20.000", "250.000", "1280.000", "0.500"],
        "/code/model.py:12@forward": [
            "4.000",
            "80.000",
            "2000.000",
            "204.800",
            "0.250",
            "0.250",
            "7.000",
        ],
        "matmul": ["4.000", "80.000", "2000.000", "204.800", "0.250", "0.250"],
    }
    assert view(file, "-m", "Time,device_type")["copy"] == ["1000000.000", "CUDA"]
    assert view(file)["copy"] == ["1.000", "20.000", "4", "250.000", "1280.000", "0.500"]


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (["-i", ".*mul"], "ROOT 12@forward matmul"),
        (["-i", "warm"], "ROOT warmup copy"),
        (["-e", "warm"], "ROOT 12@forward matmul"),
        (["-t", "1.5"], "ROOT 12@forward matmul"),
        (["-d", "2"], "ROOT warmup 12@forward"),
        (["--print-sorted"], "ROOT 12@forward matmul warmup copy"),
        (["-d", "2", "-f", "file_function"], "ROOT warmup model.py@forward"),
        (["-d", "2", "-f", "file_function_line"], "ROOT warmup model.py:12@forward"),
    ],
)
def test_filters_and_formats(view, options, names):
    file = write("a.hatchet", proton_tree())
    assert list(view(file, "-m", "time/ms", "-f", "function_line", *options)) == names.split()


def test_a_diff_has_the_frames_of_both(view):
    before = write("before.hatchet", proton_tree(4e6, node("gone", time=2e6, count=1)))
    after = write("after.hatchet", proton_tree(3e6, node("new", time=5e5, count=1)))
    rows = view(after, "-diff", before, "-m", "time/ms,count", "-t", "0.1", "-f", "function_line")
    assert rows == {
        "ROOT": ["-2.500", "0"],
        "12@forward": ["-1.000", "0"],
        "matmul": ["-1.000", "0"],
        "new": ["0.500", "1"],
        "gone": ["-2.000", "-1"],
    }


def test_the_list_and_the_python_functions(capsys):
    file = write("a.hatchet", proton_tree())
    assert main(["view", "--list", file]) == 0
    assert {"flops16", "cpu_time", "util"} <= set(capsys.readouterr().out.split())
    viewer.print_tree(*viewer.parse(["tflop16/s", "time/ms"], file, exclude="warmup"))
    assert capsys.readouterr().out.splitlines() == [
        "tflop16/s  time/ms",
        "  163.840    5.000  ROOT",
        "  204.800    4.000  └─ /code/model.py:12@forward",
        "  204.800    4.000     └─ matmul",
    ]


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + WHOLE.replace(b"\n", b"\r\n") + b"\n\n",
        WHOLE.decode().encode("utf-16"),
        gzip.compress(WHOLE),
        msgpack.packb(proton_tree()),
    ],
    ids=["BOM and CRLF", "UTF-16", "gzip", "MessagePack"],
)
def test_a_file_reads_the_same_however_it_was_saved(view, content):
    assert view(write("saved", content)) == view(write("clean", WHOLE))


def test_a_trace_of_proton_becomes_a_tree(view):
    def event(name, length, stack, cat="kernel", tid=7):
        fields = {"name": name, "cat": cat, "ph": "X", "ts": 0, "dur": length, "tid": tid}
        return fields | {"args": {"call_stack": ["ROOT", *stack]}}

    events = [event("add", 1.5, ["step", "add"]), event("add", 2, ["step", "add"])]
    events += [event("load", 0.25, ["step", "add"], "add", "warp 0 (line 0)"), {"ph": "M"}]
    rows = view(write("a.chrome_trace", {"traceEvents": events}), "-m", "time/us,count,cycles")
    assert rows == {name: ["3.500", "2"] for name in ("ROOT", "step", "add")} | {"load": ["250"]}


def with_extra(**extra):
    root, devices = proton_tree()
    return [root | {"naiad": {"version": 1} | extra}, devices]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (WHOLE[:-30], "JSON is cut short"),
        (WHOLE[:31], "JSON is cut short"),
        (WHOLE.replace(b'"copy"', b"copy"), "JSON is broken at line"),
        (gzip.compress(WHOLE)[:-20], "compression is broken"),
        (msgpack.packb(proton_tree())[:-5], "not whole MessagePack"),
        (b"\x89PNG\r\n\x1a\n\xff", "neither text nor MessagePack"),
        (b"import torch\n", "text, but not JSON"),
        (b"[" * 100000, "nested too deeply"),
        ({"name": "package"}, "neither Hatchet's tree nor a Chrome trace"),
        ([1, 2], "neither Hatchet's tree nor a Chrome trace"),
        ({"traceEvents": [{"ph": "X", "name": "a", "ts": 0, "dur": 1}]}, "trace of another tool"),
        ({"traceEvents": [{"ph": "X", "name": "a", "ts": "soon"}]}, "an event lacks"),
        ([{"frame": {"name": 3}}], "a name should be a str, but is 3"),
        ([node("ROOT", [[]])], "a node should be a dict"),
        ([node("ROOT", time=float("inf"))], "not finite"),
        ([node("ROOT"), {"CUDA": 4}], "its CUDA devices should be a dict"),
        (with_extra(version=2), "format version 2, but this naiad reads version 1"),
        (with_extra(timeline={"names": []}), "timeline are malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_foreign_file_is_named_with_the_cause(capsys, content, cause):
    assert main(["view", write("odd.hatchet", content), "--html"]) == 1
    out, err = capsys.readouterr()
    assert (out, os.listdir()) == ("", ["odd.hatchet"])
    assert err.startswith("naiad view: odd.hatchet ") and cause in err and err.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent"], "absent cannot be read: No such file"),
        (["."], "cannot be read: Is a directory"),
        (["a.html", "-m", "flop64/s"], "no metric 'flops64'; it has count, flops16, bytes, time"),
        (["a.html", "-m", "cpu_time/%"], "is not inclusive"),
        (["a.html", "-i", "("], "not a regular expression"),
        (["a.html", "--html"], "would overwrite the profile"),
    ],
)
def test_bad_arguments_are_explained(capsys, arguments, cause):
    write("a.html", WHOLE)
    assert main(["view", *arguments]) == 1
    assert cause in capsys.readouterr().err
    assert viewer.read("a.html").root.totals["count"] == 6


def test_a_name_cannot_steer_the_terminal(view):
    assert "\\x1b[2J\\nnew" in view(write("a", [node("ROOT", [node("\x1b[2J\nnew")], time=0)]))


@pytest.mark.parametrize("data", ["tree", "trace"])
def test_peaks_are_measured_once_and_then_travel_with_profiles(view, monkeypatch, tmp_path, data):
    measured = []
    monkeypatch.setattr(stress, "flops", lambda device, width: measured.append(width) or 1e9)
    monkeypatch.setattr(stress, "bandwidths", lambda device: {"1024": 4e9, "4096": 1e8})
    file = f"profile.{'hatchet' if data == 'tree' else 'chrome_trace'}"
    with knobs.cache.scope():
        knobs.cache.dir = str(tmp_path / "cache")
        with profiled(data=data) as found:
            with proton.scope("small"):
                launch_add(128)
            with proton.scope("large"):
                launch_add(1024)
        assert "peaks" not in found.devices["CPU"]["0"]
        # The small launch moves 1,536 bytes from the cache, and the large one 12,288 from memory.
        root, _ = viewer.parse(["util", "time/ns"], file)
        least = [row.values[0] * row.values[1] for row in root.children]
        assert least == pytest.approx([1536 / 4, 12288 * 10])
        with profiled(data=data) as found:
            launch_add()
        view(file)
        assert (measured, found.devices["CPU"]["0"]["peaks"]["flops"]) == ([32], {"32": 1e9})
        view(file, "--measure")
        assert measured == [32, 32]

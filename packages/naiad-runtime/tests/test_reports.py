"""`perf_report`, and what `naiad.testing` knows of hardware."""

import os
import subprocess
import sys

import pytest

import naiad
import naiad.language as tl
from naiad import testing
from naiad.backends import GPUTarget
from naiad.testing import Benchmark, perf_report


def benchmark(**changes):
    settings = {
        "x_names": ["m", "n"],
        "x_vals": [2, (3, 5)],
        "line_arg": "factor",
        "line_vals": [1, 10],
        "line_names": ["One", "Ten"],
        "plot_name": "areas",
        "args": {"offset": 0.5},
    }
    return Benchmark(**settings | changes)


def area(m, n, factor, offset, banded=False):
    value = m * n * factor + offset
    return (value, value - 1, value + 2) if banded else value


def test_the_table(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)  # A table needs none.
    report = perf_report(benchmark(ylabel="m2"))(area)
    table = report.run(print_data=True, return_df=True, diff_col=True, banded=True)
    assert list(table.columns) == ["m", "n", "One (m2)", "Ten (m2)", "Diff"]
    assert table.to_numpy().tolist() == [[2, 2, 4.5, 40.5, 36], [3, 5, 15.5, 150.5, 135]]
    assert capsys.readouterr().out == f"areas:\n{table.to_string()}\n"
    assert report.run() is None


def test_saved_files_and_plots(tmp_path, monkeypatch):
    from matplotlib import pyplot

    shown = []
    pyplot.switch_backend("agg")
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(pyplot.gcf()))
    styled = benchmark(plot_name="../a<b", styles=[("red", "--"), ("blue", "-")], y_log=True)
    folder = tmp_path / "new" / "folder"
    report = perf_report([styled, benchmark(plot_name="")])(area)
    assert len(report.run(True, False, folder, True, save_precision=2, banded=True)) == 2
    assert sorted(os.listdir(folder)) == [".._a<b.csv", ".._a<b.png", "results.html", "table-2.csv"]
    assert (folder / "table-2.csv").read_text() == "m,n,One,Ten\n2,2,4.50,40.50\n3,5,15.50,150.50\n"
    assert (folder / ".._a<b.png").read_bytes().startswith(b"\x89PNG")
    assert '<h2>../a&lt;b</h2>\n<img src=".._a%3Cb.png"' in (folder / "results.html").read_text()
    ((axes,),) = (figure.axes for figure in shown)
    one, ten = axes.lines
    assert (one.get_color(), one.get_linestyle(), ten.get_label()) == ("red", "--", "Ten")
    assert ten.get_xydata().tolist() == [[2, 40.5], [3, 150.5]]
    assert (axes.get_xlabel(), axes.get_xscale(), axes.get_yscale()) == ("m", "linear", "log")
    assert set(axes.collections[0].get_paths()[0].vertices[:, 1]) == {3.5, 6.5, 14.5, 17.5}
    pyplot.close("all")


def test_a_mistake_shows_before_anything_is_measured(monkeypatch, tmp_path):
    for changes, message in [({"x_vals": [1, (1, 2, 3)]}, "values"), ({"line_names": []}, "name")]:
        with pytest.raises(ValueError, match=message):
            perf_report([benchmark(), benchmark(**changes)])(None).run()
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib pandas"):
        perf_report(benchmark())(None).run(save_path=tmp_path)


def test_peak_rates_match_the_data_sheet_of_an_a100(backend, gpu, monkeypatch):
    a100 = {"multiprocessor_count": 108, "mem_clock_rate": 1_215_000, "mem_bus_width": 5120}
    with pytest.raises(naiad.NaiadError, match="bandwidth"):
        testing.get_dram_gbps()
    monkeypatch.setattr(backend.DeviceDriver, "get_device_properties", lambda *_: a100)
    assert round(testing.get_dram_gbps()) == 1555
    tensor = [
        testing.get_max_tensorcore_tflops(t, 1_410_000) for t in (tl.float32, "fp16", tl.int8)
    ]
    assert list(map(round, tensor)) == [156, 312, 624]
    simd = [testing.get_max_simd_tflops(t, 1_410_000, 0) for t in (tl.float32, tl.float16)]
    assert [round(rate, 1) for rate in simd] == [19.5, 78]
    with pytest.raises(naiad.NaiadError, match="no such peak"):
        testing.get_max_tensorcore_tflops(tl.float8e5, 1_410_000)


def test_bandwidth_matches_the_data_sheet_of_an_mi300x(backend, gpu, monkeypatch):
    mi300x = {"mem_clock_rate": 1_300_000, "mem_bus_width": 8192}
    monkeypatch.setattr(backend.DeviceDriver, "get_device_properties", lambda *_: mi300x)
    monkeypatch.setattr(
        backend.DeviceDriver, "get_target", lambda *_: GPUTarget("hip", "gfx942", 64)
    )
    assert round(testing.get_dram_gbps()) == 5325


def test_clocks_are_read_and_locked_through_nvidia_smi(tmp_path, monkeypatch):
    program, log = tmp_path / "nvidia-smi", tmp_path / "log"
    program.write_text(f'#!/bin/sh\necho "$3" >> {log}\necho "1410, 1215"\n[ "$3" != "$REFUSE" ]\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert testing.nvsmi(["clocks.sm", "clocks.mem"]) == [1410, 1215]
    with testing.set_gpu_clock(5, 6):
        pass
    monkeypatch.setenv("REFUSE", "--lock-memory-clocks=8,8")
    with pytest.raises(subprocess.CalledProcessError), testing.set_gpu_clock(7, 8):
        pass
    assert log.read_text().split() == [
        "--query-gpu=clocks.sm,clocks.mem",
        *("--lock-gpu-clocks=5,5", "--lock-memory-clocks=6,6"),
        *("--reset-memory-clocks", "--reset-gpu-clocks"),
        *("--lock-gpu-clocks=7,7", "--lock-memory-clocks=8,8", "--reset-gpu-clocks"),
    ]

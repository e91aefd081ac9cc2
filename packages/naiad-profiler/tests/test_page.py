"""The page, as headless Chromium shows it."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from naiad.cli import main
from naiad.profiler.viewer import read
from naiad.profiler.viewing.charts.timeline import timeline
from naiad.profiler.viewing.page import make_page
from naiad.profiler.viewing.profile import Span

from .examples import H100, node, proton_tree, write
from .kernels import launch_add, profiled

SCOPE = "</script><b id=injected>&amp; $title"
KERNEL = '<a href="#x"><img id=injected src=x>'
SOURCE = "    tl.store(p, '</td></table><script>document.body.id = \"injected\"</script>')"

#: Runs in the page once its charts are drawn, and puts what it sees in the document's place.
INSPECT = """<script>
const texts = (query) => [...document.querySelectorAll(query)].map((each) => each.textContent);
const pause = () => new Promise((resume) => setTimeout(resume, 50));
(async () => {
  while (!document.body.dataset.drawn) await pause();
  const seen = {
    injected: document.querySelectorAll("#injected, svg a, main img").length,
    requests: performance.getEntriesByType("resource").length,
    tiles: texts(".tile .value"),
    kernels: texts("#kernels .name"),
    flame: texts("#flame .slicetext"),
    bars: texts("#timeline .bartext"),
    legend: texts("#roofline .legendtext"),
    marks: document.querySelectorAll("#roofline .scatterlayer .point").length,
    code: texts(".code .text"),
    shades: [...document.querySelectorAll(".code tr")].map((r) => getComputedStyle(r).backgroundColor),
  };
  Plotly.Fx.hover(document.querySelector("#timeline .chart"), [{ curveNumber: 0, pointNumber: 1 }]);
  seen.hover = texts("#timeline .hovertext .line");
  document.querySelectorAll("#kernels th")[2].click();
  seen.sorted = texts("#kernels .name");
  document.querySelector("#flame .chart").emit("plotly_icicleclick", { nextLevel: "1" });
  for (let i = 0; i < 30; ++i) await pause();
  seen.widened = texts("#flame .slicetext");
  document.querySelectorAll("#flame button")[1].click();
  await pause();
  seen.switched = texts("#flame .chart:not([hidden]) .slicetext");
  document.documentElement.replaceChildren(`seen:${JSON.stringify(seen)}:seen`);
})();
</script>"""


def in_chromium(page):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "the test needs Chromium: apt-get install chromium"
    Path("inspected.html").write_text(page.replace("</body>\n</html>", INSPECT))
    flags = "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update --user-data-dir=browser"
    flags += " --window-size=1300,2000 --virtual-time-budget=20000 --dump-dom"
    command = [chromium, *flags.split(), Path("inspected.html").resolve().as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    found = re.search(r"<html[^>]*>seen:(.*):seen", done.stdout)
    assert found, done.stderr[-2000:]
    return json.loads(html.unescape(found[1]))


@pytest.mark.system
def test_the_page_draws_offline_and_keeps_names_and_source_as_text():
    lines = [node(f"/<i>.py:{n}@f", num_samples=count) for n, count in ((2, 10), (3, 90))]
    kernel = node(KERNEL, lines, time=9e6, count=1, flops16=8.192e11, bytes=1e9)
    small = node("a copy with a name that is too long for its frame", time=1e6, count=5, bytes=1e8)
    root = node(
        "ROOT", [node(SCOPE, [kernel]), small], time=0, count=0, flops16=0, bytes=0, num_samples=0
    )
    source = ["def f(p):", "    x = 1 < 2", SOURCE, "    return", "outside = 1"]
    timeline = {"names": [[SCOPE, "scope"], [KERNEL, "kernel"]], "is_cut": False}
    timeline |= {"lanes": [["CPU", "thread 0"], ["CUDA 0", "stream 7"]]}
    timeline |= {"spans": [[0, 0, 0, 1e7], [1, 1, 1e6, 9e6]]}
    root["naiad"] = {
        "version": 1,
        "timeline": timeline,
        "sources": {"/<i>.py": dict(enumerate(source, 1))},
    }
    assert main(["view", write("a.hatchet", [root, {"CUDA": {"0": H100}}]), "--html"]) == 0

    seen = in_chromium(Path("a.html").read_text())
    small_name = small["frame"]["name"]
    assert (seen["injected"], seen["requests"]) == (0, 0)
    assert seen["tiles"] == ["10.0 ms", KERNEL, "11% of the limit", "Line 3: 90%"]
    assert (seen["kernels"], seen["sorted"]) == ([KERNEL, small_name], [small_name, KERNEL])
    assert {"all", SCOPE, KERNEL, f"3: {SOURCE.strip()}"} <= set(seen["flame"])
    assert small_name not in seen["flame"] and small_name in seen["widened"]
    assert KERNEL in seen["switched"] and not any("a copy" in text for text in seen["switched"])
    assert (seen["bars"], seen["hover"]) == ([SCOPE, KERNEL], [KERNEL, "9.00 ms"])
    assert {KERNEL[:31] + "…", "16-bit 819 TFLOP/s", "memory 2.56 TB/s"} <= set(seen["legend"])
    assert seen["marks"] == 2 * 3  # A kernel has a mark, and two ends of a stem.
    assert seen["code"] == source[:4]
    alphas = [float(re.search(r"([\d.]+)\)", shade)[1]) for shade in seen["shades"]]
    assert alphas[0] == alphas[3] == 0 < alphas[1] < alphas[2]


@pytest.mark.parametrize("settings", [{}, {"data": "trace", "mode": "mma"}, {"context": "python"}])
@pytest.mark.parametrize("launches", [0, 2])
def test_every_kind_of_profile_makes_a_page(settings, launches):
    with profiled(**settings):
        for _ in range(launches):
            launch_add()
    page = make_page(read(next(Path().glob("profile.*"))))
    assert f"{launches} launches of {launches // 2} kernel" in page


def test_a_long_timeline_is_merged_into_few_bars_that_cover_it():
    profile = read(write("a", proton_tree()))
    profile.spans = [Span("add", "kernel", ("CPU", "thread 0"), 10 * n, 8) for n in range(50000)]
    figure, notes = timeline(profile, {}, is_time=True)
    (bars,) = figure["data"]
    assert len(bars["x"]) <= 6000 and "one bar" in notes[0]
    assert bars["base"][-1] + bars["x"][-1] == pytest.approx(499.998)
    assert sum(int(re.search(r"(\d+) more", text)[1]) + 1 for text in bars["hovertext"]) == 50000


@pytest.mark.parametrize(
    ("device", "rows"), [("CPU", ["k Core0"]), ("CUDA", ["k Core0 CTA9", "k Core0 CTA10"])]
)
def test_programs_have_lanes_of_their_own_only_where_they_overlap(device, rows):
    profile = read(write("a", [node("ROOT"), {device: {"0": {}}}]))
    profile.spans = [Span("load", "k", (f"k Core0 CTA{n}", "warp 0"), n, 1) for n in (10, 9)]
    figure, _ = timeline(profile, {}, is_time=True)
    assert figure["layout"]["yaxis"]["ticktext"] == [f"{row} warp 0" for row in rows]

"use strict";

const figures = JSON.parse(document.getElementById("figures").textContent);
const darkness = matchMedia("(prefers-color-scheme: dark)");

// The labels of a flame graph whose frame `top` fills the chart. Plotly reads tags in them.
function labels(chart, frames, top) {
  const letters = chart.clientWidth / 7 / frames[top][1];
  return frames.map(([name, width]) => {
    const room = Math.floor(Math.min(width, frames[top][1]) * letters) - 2;
    const cut = name.length <= room ? name : room > 2 ? name.slice(0, room - 1) + "…" : " ";
    return cut.replace(/[&<>]/g, (letter) => `&#${letter.charCodeAt(0)};`);
  });
}

function widenOnClick(chart, frames) {
  chart.on("plotly_icicleclick", ({ nextLevel }) => {
    const level = nextLevel || "0";
    Plotly.restyle(chart, { level, labels: [labels(chart, frames, level)] });
    return false;
  });
}

async function draw(chart) {
  const { data, layout } = figures[chart.dataset.figure];
  const { color, fontFamily, backgroundColor, borderTopColor } = getComputedStyle(chart.parentNode);
  for (const axis of [layout.xaxis, layout.yaxis]) if (axis) axis.gridcolor = borderTopColor;
  Object.assign(layout, {
    font: { color, family: fontFamily, size: 12 },
    paper_bgcolor: backgroundColor,
    plot_bgcolor: backgroundColor,
    hoverlabel: { align: "left" },
  });
  const modeBarButtons = [["zoom2d", "pan2d", "resetScale2d", "toImage"]];
  const bar = layout.xaxis ? { modeBarButtons } : { displayModeBar: false };
  const frames = data[0].customdata;
  if (frames) data[0].labels = labels(chart, frames, data[0].level ?? 0);
  await Plotly.newPlot(chart, data, layout, { responsive: true, displaylogo: false, ...bar });
  if (frames) widenOnClick(chart, frames);
}

function drawAll() {
  return Promise.all([...document.querySelectorAll(".chart:not([hidden])")].map(draw));
}

for (const group of document.querySelectorAll(".switch")) {
  const buttons = [...group.children];
  const charts = group.parentNode.querySelectorAll(".chart");
  buttons.forEach((button, chosen) => {
    button.onclick = () => {
      buttons.forEach((each, at) => each.setAttribute("aria-pressed", at === chosen));
      charts.forEach((each, at) => (each.hidden = at !== chosen));
      draw(charts[chosen]);
    };
  });
}

for (const title of document.querySelectorAll(".sortable th")) {
  title.onclick = () => {
    const rises = title.ariaSort === "descending";
    for (const each of title.parentNode.children) each.removeAttribute("aria-sort");
    title.ariaSort = rises ? "ascending" : "descending";
    const key = ({ cells }) => {
      const cell = cells[title.cellIndex];
      return "value" in cell.dataset ? Number(cell.dataset.value) : cell.textContent;
    };
    const order = (a, b) => (key(a) > key(b)) - (key(a) < key(b));
    const body = title.closest("table").tBodies[0];
    body.append(...[...body.rows].sort((a, b) => (rises ? order(a, b) : order(b, a))));
  };
}

for (const link of document.querySelectorAll(".name a")) {
  link.onclick = () => void (document.querySelector(link.hash).open = true);
}

darkness.onchange = drawAll;
drawAll().then(() => (document.body.dataset.drawn = "true"));

"use strict";

const figures = JSON.parse(document.getElementById("figures").textContent);
const darkness = matchMedia("(prefers-color-scheme: dark)");

function draw(chart) {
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
  return Plotly.newPlot(chart, data, layout, { responsive: true, displaylogo: false, ...bar });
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

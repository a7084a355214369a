// Draws each [data-chart] with Plotly, in the colours of the page's theme.
let library;

// Plotly reads a few HTML tags in labels, and names come from models.
const asText = (name) => name.match(/.{1,28}/gsu).map((line) => line.replaceAll("&", "&amp;").replaceAll("<", "&lt;")).join("<br>");
const localTime = (iso) => new Date(new Date(iso) - new Date(iso).getTimezoneOffset() * 60000).toISOString();
const DAY = 86400000;
const CENTS = [{ dtickrange: [0.01, 0.99], value: ",.2f" }];
const amountAxis = (money) => ({ rangemode: "tozero", exponentformat: "none", ...(money ? { tickprefix: "$", hoverformat: ",.3f", tickformatstops: CENTS } : {}) });
const MERIT_AXIS = { range: [-0.1, 1.14], tickformat: ".0%", tickvals: [0, 0.25, 0.5, 0.75, 1] };

/** A cap far above the data would flatten it, so that one is left out. */
function capLine(cap, highest, text, colour) {
  if (!cap || cap > 4 * highest) return [];
  const label = { text, textposition: "start", yanchor: "top", font: { color: colour.muted } };
  return [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: cap, y1: cap, label, line: { color: colour.bad, width: 1, dash: "dot" } }];
}

function candidates(points, x, colour) {
  const tints = { leader: colour.accent, baseline: colour.text, other: colour.faint };
  const middle = (Math.min(0, ...points.map(x)) + Math.max(...points.map(x))) / 2;
  return ["other", "baseline", "leader"].map((part) => {
    const some = points.filter((point) => point.part === part);
    return {
      x: some.map(x),
      y: some.map((point) => point.merit),
      text: some.map((point) => asText(point.name)),
      customdata: some.map((point) => point.interval),
      mode: part === "other" ? "markers" : "markers+text",
      textposition: some.map((point) => `${part === "baseline" ? "bottom" : "top"} ${x(point) > middle ? "left" : "right"}`),
      textfont: { color: tints[part] },
      marker: { color: tints[part], size: part === "other" ? 8 : 11, line: { color: colour.surface, width: 1 } },
      cliponaxis: false,
      hovertemplate: "%{text}<br>%{y:.0%} (%{customdata[0]:.0%} to %{customdata[1]:.0%})<extra></extra>",
    };
  });
}

const FIGURES = {
  days({ range, days, series, money, cap }, colour) {
    const totals = days.map((_, day) => Object.values(series).reduce((sum, values) => sum + values[day], 0));
    const [first, last] = range.map((day) => Date.parse(day));
    const bar = { type: "bar", x: days, width: 0.8 * DAY };
    const bars = Object.entries(series).map(([role, y]) => ({ ...bar, name: role, y, marker: { color: colour[role] } }));
    // A single day's bar would otherwise fill the chart.
    const margin = Math.max(0.5 * DAY, (5 * DAY - (last - first)) / 2);
    const ticks = last - first < 5 * DAY ? { tickvals: days } : { nticks: 7 };
    const layout = {
      barmode: "stack",
      hovermode: "x unified",
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
      xaxis: { type: "date", tickformat: "%b %-d", range: [first - margin, last + margin].map((at) => new Date(at).toISOString()), ...ticks },
      yaxis: amountAxis(money),
      shapes: capLine(cap, Math.max(...totals), "daily cap", colour),
    };
    return [bars, layout];
  },

  time({ points, projected, money, cap }, colour) {
    const line = (some, name, more) => ({ name, mode: "lines", x: some.map(([at]) => localTime(at)), y: some.map(([, y]) => y), ...more });
    const lines = [line(points, "so far", { line: { color: colour.accent }, fill: "tozeroy", fillcolor: colour.wash })];
    if (projected) lines.push(line([points.at(-1), projected], "projected", { line: { color: colour.accent, dash: "dash", width: 1.5 } }));
    const shapes = capLine(cap, (projected ?? points.at(-1))[1], "budget", colour);
    const span = Date.parse((projected ?? points.at(-1))[0]) - Date.parse(points[0][0]);
    const tickformat = span > DAY ? "%b %-d, %H:%M" : span > 300000 ? "%H:%M" : "%H:%M:%S";
    return [lines, { hovermode: "x", xaxis: { nticks: 4, tickformat, ...(span < 4000 && { dtick: 1000 }) }, yaxis: amountAxis(money), shapes }];
  },

  cost({ points, frontier, money }, colour) {
    const xaxis = { ...amountAxis(money), nticks: 5, ticksuffix: money ? "" : " s" };
    const line = { color: colour.accent, width: 1.5, shape: "hv" };
    const steps = { name: "frontier", x: frontier.map(({ cost }) => cost), y: frontier.map(({ merit }) => merit), mode: "lines", hoverinfo: "skip", line };
    return [[steps, ...candidates(points, (point) => point.cost, colour)], { xaxis, yaxis: MERIT_AXIS }];
  },

  accepted({ points, chosen }, colour) {
    const hovertemplate = "%{x:.0%} accepted, %{y:.1%} right<extra></extra>";
    const traces = [{ name: "curve", x: points.map(([x]) => x), y: points.map(([, y]) => y), mode: "lines", line: { color: colour.accent }, hovertemplate, cliponaxis: false }];
    if (chosen?.items) {
      const text = [`threshold ${chosen.threshold.toFixed(2)}`];
      const look = { marker: { color: colour.accent, size: 11 }, textposition: chosen.share > 0.5 ? "bottom left" : "top right", textfont: { color: colour.text } };
      traces.push({ name: "chosen", x: [chosen.share], y: [chosen.accuracy], text, mode: "markers+text", hovertemplate, cliponaxis: false, ...look });
    }
    const lowest = Math.min(0.9, chosen?.wanted ?? 1, ...points.map(([, y]) => y));
    const [margin, shapes] = [{ l: 8, r: 20, t: 22, b: 8 }, capLine(chosen?.wanted, 1, "wanted", colour)];
    return [traces, { xaxis: { range: [0, 1], tickformat: ".0%" }, yaxis: { range: [lowest - 0.02, 1.002], tickformat: ".0%" }, margin, shapes }];
  },

  lineage({ points }, colour) {
    const named = new Map(points.map((point) => [point.name, point]));
    const parentOf = (point) => point.round && named.get(point.parent ?? "baseline");
    const ancestry = new Set();
    for (let point = points.find(({ part }) => part === "leader"); point && !ancestry.has(point); point = parentOf(point)) ancestry.add(point);
    const edges = (children, line) => {
      const path = (key) => children.filter(parentOf).flatMap((child) => [parentOf(child)[key], child[key], null]);
      return { x: path("round"), y: path("merit"), mode: "lines", hoverinfo: "skip", line };
    };
    const rounds = [...new Set(points.map((point) => point.round))];
    const xaxis = { tickvals: rounds, ticktext: rounds.map((round) => (round ? `Round ${round}` : "Start")) };
    const lines = [edges(points, { color: colour.line, width: 1.5 }), edges([...ancestry], { color: colour.accent, width: 2 })];
    return [[...lines, ...candidates(points, (point) => point.round, colour)], { xaxis, yaxis: MERIT_AXIS }];
  },
};

/** A custom property holds `light-dark(...)` unresolved, so each is read back through an element's colour. */
function themeColours() {
  const probe = document.body.appendChild(document.createElement("i"));
  const names = ["text", "muted", "faint", "line", "surface", "accent", "wash", "bad", "reasoner", "generator", "proposer", "judge"];
  const colours = names.map((name) => {
    probe.style.color = `var(--${name})`;
    return [name, getComputedStyle(probe).color];
  });
  probe.remove();
  return Object.fromEntries(colours);
}

export async function drawCharts() {
  if (!document.querySelector("[data-chart]")) return;
  library ??= new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src: "/static/plotly.min.js", onload, onerror }));
  });
  await library;
  const colour = themeColours();
  for (const element of document.querySelectorAll("[data-chart]")) {
    const wanted = element.dataset.chart + colour.text;
    if (element.drawn === wanted) continue;
    element.drawn = wanted;
    const figures = JSON.parse(element.dataset.chart);
    const [traces, { xaxis, yaxis, ...rest }] = FIGURES[figures.kind](figures, colour);
    const axis = { fixedrange: true, zeroline: false, automargin: true, gridcolor: colour.line, ticklabelstandoff: 6 };
    const layout = {
      margin: { l: 8, r: 12, t: 12, b: 8 },
      font: { family: getComputedStyle(element).fontFamily, size: 12, color: colour.muted },
      paper_bgcolor: colour.surface,
      plot_bgcolor: colour.surface,
      hoverlabel: { bgcolor: colour.surface, bordercolor: colour.line, font: { color: colour.text } },
      showlegend: false,
      xaxis: { ...axis, showgrid: false, ...xaxis },
      yaxis: { ...axis, nticks: 5, ...yaxis },
      ...rest,
    };
    Plotly.react(element, traces, layout, { displayModeBar: false, responsive: true });
  }
}

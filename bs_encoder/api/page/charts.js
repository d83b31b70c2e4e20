// The live page's pictures and charts, drawn by Plotly. They are given numbers alone.

const CONFIG = { displayModeBar: false, responsive: true };
const PATTERN_FLOOR_DB = -30;
const MOST_STRETCH = 8; // a map that is longer than this many times its width is drawn thicker
const [BLUE, ORANGE] = ["#1f6fd1", "#c2570c"];
const CYCLIC = ["#e2d9e2", "#6276ba", "#2f1436", "#b25652", "#e2d9e2"].map((colour, at) => [at / 4, colour]);

const axis = (text, more) => ({ title: { text, standoff: 4 }, fixedrange: true, zeroline: false, automargin: true, ...more });
const colourKey = (text, more) => ({ title: { text, side: "right" }, thickness: 10, outlinewidth: 0, xpad: 4, ...more });

function draw(id, traces, layout) {
  Plotly.react(id, traces, { margin: { l: 45, r: 10, t: 8, b: 40 }, font: { size: 12 }, ...layout }, CONFIG);
}

function drawGrid(id, trace, xaxis, yaxis) {
  const edges = { constrain: "domain", showgrid: false };
  draw(id, [{ type: "heatmap", ...trace }], {
    xaxis: { ...xaxis, ...edges },
    yaxis: { ...yaxis, ...edges, autorange: "reversed", scaleanchor: "x" },
  });
}

export function drawPhases(id, states, phasesDeg) {
  const [rows, cols] = [states.length, states[0].length];
  const scaleratio = Math.max(cols / rows / MOST_STRETCH, 1) / Math.max(rows / cols / MOST_STRETCH, 1);
  const ticks = (count) => ({ tickvals: [0, count - 1] });
  const z = states.map((row) => row.map((state) => phasesDeg[state]));
  const key = { zmin: 0, zmax: 360, colorscale: CYCLIC, colorbar: colourKey("phase (degrees)", { dtick: 90 }) };
  const trace = { z, ...key, hovertemplate: "row %{y}, column %{x}: %{z:.0f} degrees<extra></extra>" };
  drawGrid(id, trace, axis("column", ticks(cols)), axis("row", { scaleratio, ...ticks(rows) }));
}

export function drawPattern(id, z) {
  const cellEdges = (count) => Array.from({ length: count + 1 }, (_, at) => (2 * at) / count - 1);
  const key = { zmin: PATTERN_FLOOR_DB, zmax: 0, colorscale: "Viridis", colorbar: colourKey("power (dB)") };
  const trace = { z, x: cellEdges(z[0].length), y: cellEdges(z.length), ...key, hovertemplate: "%{z} dB<extra></extra>" };
  const ticks = { tickvals: [-1, 0, 1] };
  drawGrid(id, trace, axis("direction cosine, across", ticks), axis("direction cosine, down", ticks));
}

// Tukey's far fence, so that a few outliers do not flatten the rest.
function topOfScale(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const [low, high] = [0.25, 0.75].map((share) => sorted[Math.floor(share * (sorted.length - 1))]);
  const recent = values.slice(-5).toSorted((a, b) => a - b)[2] ?? sorted.at(-1); // a lasting change is no outlier
  const fence = Math.max(high + 3 * (high - low), 3 * high, 1.5 * recent);
  return 1.1 * Math.max(...sorted.filter((value) => value <= fence), 0.1);
}

// `series` maps each name in the legend to a field of the history.
export function drawHistory(id, title, history, series) {
  const top = Math.max(...Object.values(series).map((name) => topOfScale(history.map((sample) => sample[name]))));
  const traces = Object.entries(series).map(([label, name], at) => ({
    name: label,
    mode: "markers",
    cliponaxis: false,
    x: history.map((sample) => sample.number),
    y: history.map((sample) => Math.min(sample[name], top)),
    customdata: history.map((sample) => sample[name]),
    hovertemplate: "%{customdata:.3~r}<extra></extra>",
    marker: {
      color: [BLUE, ORANGE][at],
      symbol: history.map((sample) => (sample[name] > top ? "triangle-up" : "circle") + ["", "-open"][at]),
      size: 5 + 3 * at,
    },
  }));
  const [first, last] = [history[0].number, history.at(-1).number];
  draw(id, traces, {
    xaxis: axis("request", { range: [first - 1, Math.max(last, first + 8) + 1], tickformat: "d" }),
    yaxis: axis(title, { range: [0, top] }),
    showlegend: traces.length > 1,
    legend: { orientation: "h", y: 1.03, yanchor: "bottom" },
  });
}

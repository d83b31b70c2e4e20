// The live page. Whatever comes from the node goes into the page as text, never as markup.
"use strict";

const REFRESH_MS = 400;
const PLAY_MS = 200;
const PATTERN_FLOOR_DB = -30;
const byId = (id) => document.getElementById(id);
const form = byId("controls");
const field = (name) => form.elements.namedItem(name);
let playing = false;
let lostNode = false;

function say(text, isProblem = false) {
  byId("message").textContent = text;
  byId("message").classList.toggle("problem", isProblem);
}

function fillOnce(select, names, chosen) {
  if (!select.length) select.append(...names.map((name) => new Option(name, name, false, name === chosen)));
}

function drawGrid(id, rows, colourOf) {
  const canvas = byId(id);
  [canvas.width, canvas.height] = [rows?.[0].length ?? 1, rows?.length ?? 1];
  const context = canvas.getContext("2d");
  rows?.forEach((row, y) => row.forEach((value, x) => {
    context.fillStyle = colourOf(value);
    context.fillRect(x, y, 1, 1);
  }));
}

function drawHistory(name, history) {
  const canvas = byId(name);
  const context = canvas.getContext("2d");
  const [left, top, right, bottom] = [80, 20, canvas.width - 16, canvas.height - 40];
  context.reset();
  if (!history.length) return;
  const most = Math.max(...history.map((sample) => sample[name]), 0.1);
  const [first, last] = [history[0].time_s, history.at(-1).time_s];
  const span = Math.max(last - first, 1e-3);
  context.font = "24px system-ui, sans-serif";
  context.fillStyle = "#4a5568";
  context.fillText(most.toPrecision(3), 8, top + 8);
  context.fillText("0", 8, bottom);
  context.fillText(`${span.toFixed(0)} s before the last map`, left, canvas.height - 8);
  context.strokeStyle = context.fillStyle = "#1f6fd1";
  context.lineWidth = 2;
  for (const sample of history) {
    const x = left + ((right - left) * (sample.time_s - first)) / span;
    const y = bottom - ((bottom - top) * sample[name]) / most;
    context.lineTo(x, y);
    context.fillRect(x - 3, y - 3, 6, 6);
  }
  context.stroke();
}

function listSurfaces(surfaces) {
  byId("surfaces").replaceChildren(...surfaces.map((each) => {
    const row = document.createElement("tr");
    const maps = Object.entries(each.maps).map(([outcome, count]) => `${count} ${outcome}`).join(", ");
    for (const text of [each.name, each.address, each.surface ?? "any", each.problem ?? "connected", maps]) {
      row.insertCell().textContent = text;
    }
    row.classList.toggle("problem", each.problem !== null);
    return row;
  }));
}

async function refresh() {
  try {
    const view = await (await fetch(`v1/live?${new URLSearchParams({ irs: field("irs").value })}`)).json();
    fillOnce(field("irs"), view.surfaces.map((each) => each.name));
    fillOnce(field("scenario"), view.scenarios, "multipath");
    listSurfaces(view.surfaces);
    for (const name of ["sent", "applied"]) {
      drawGrid(name, view.last?.[name], (state) => `hsl(${(360 * state) / view.last.levels} 65% 58%)`);
      drawGrid(`${name}_pattern_db`, view.last?.[`${name}_pattern_db`], (db) => {
        const level = Math.max(1 - db / PATTERN_FLOOR_DB, 0);
        return `hsl(${260 + 160 * level} 75% ${4 + 76 * level}%)`;
      });
    }
    for (const name of ["gain_loss_db", "latency_ms"]) drawHistory(name, view.history);
    if (lostNode) say("");
    lostNode = false;
  } catch {
    lostNode = true;
    say("The base station does not answer.", true);
  }
  setTimeout(refresh, REFRESH_MS);
}

async function sendOne() {
  const body = { live: true, snr_db: field("snr_db").valueAsNumber };
  for (const name of ["irs", "scenario", "channel"]) body[name] = field(name).value;
  body[field("length").value] = field("value").valueAsNumber;
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  try {
    const result = await (await fetch("v1/play", request)).json();
    if (result.detail) return say(result.detail, true);
    const cost = result.bytes ? `${result.bytes} bytes` : `${result.symbols} symbols`;
    const missed = result.target_missed_maps > 0;
    const summary = `${Object.keys(result.codecs)}: ${result.gain_loss_db.toFixed(2)} dB lost, in ${cost}`;
    say(missed ? `${summary}; the target is out of reach` : summary, missed);
  } catch {
    say("The base station does not answer.", true);
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  sendOne();
});
byId("play").addEventListener("click", () => {
  playing = !playing && form.reportValidity();
  byId("play").textContent = playing ? "Stop" : "Play";
});
(async function play() {
  if (playing) await sendOne();
  setTimeout(play, PLAY_MS);
})();
refresh();

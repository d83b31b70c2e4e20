// The live page. Whatever comes from the node goes into the page as text, never as markup.
import { drawHistory, drawPattern, drawPhases } from "./charts.js";

const REFRESH_MS = 400;
const PLAY_MS = 200;
const ANSWER_MS = 2500;
const SEND_MS = 20_000;
const COLUMNS = ["name", "address", "shape", "state", "maps"];
const byId = (id) => document.getElementById(id);
const form = byId("controls");
const field = (name) => form.elements.namedItem(name);
let playing = false;
let shown = {}; // the surface and the time of the map that is drawn
let surfaces = [];

function offer(select, names, usual) {
  if (JSON.stringify(names) === JSON.stringify([...select.options].map((option) => option.value))) return;
  const chosen = names.includes(select.value) ? select.value : usual;
  select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
}

// Shows only the controls that the chosen channel and kind of length take.
function fitControls() {
  const [digital, length] = [field("channel").value === "digital", field("length")];
  for (const option of length.options) option.disabled = option.hidden = option.value === (digital ? "rate" : "lossless");
  if (length.selectedOptions[0].disabled) length.value = "max_loss_db";
  const used = { snr_db: !digital, max_loss_db: length.value === "max_loss_db", rate: length.value === "rate" };
  for (const [name, isUsed] of Object.entries(used)) field(name).disabled = field(name).parentElement.hidden = !isUsed;
}

function listSurfaces(isKnown) {
  byId("surfaces").replaceChildren(...surfaces.map((each) => {
    const row = document.createElement("tr");
    const maps = Object.entries(each.maps).map(([outcome, count]) => `${count} ${outcome}`).join(", ");
    const state = isKnown ? each.problem ?? "connected" : "unknown";
    [each.name, each.address, each.surface ?? "any", state, maps || "none"].forEach((text, at) => {
      Object.assign(row.insertCell(), { textContent: text }).dataset.label = COLUMNS[at];
    });
    row.classList.toggle("problem", state !== "connected");
    return row;
  }));
}

function describe(last) {
  const cost = last.codec === "packet" ? `${last.symbols / 8} bytes` : `${last.symbols} symbols`;
  const remarks = [
    last.frames > 1 && `It took ${last.frames} frames.`,
    last.outcome !== "applied" && `It was ${last.outcome}, so the surface got nothing new.`,
    last.frames === 0 && "Nothing had to be sent.",
    last.target_missed && "The target is out of reach.",
  ];
  const when = new Date(1000 * last.time_s).toLocaleTimeString();
  const facts = `${last.surface}, by ${last.codec}, at ${when}: ${last.gain_loss_db.toFixed(2)} dB lost, in ${cost}.`;
  return [facts, ...remarks.filter(Boolean)].join(" ");
}

function showSurface({ irs, last, history }) {
  byId("last").textContent = last ? describe(last) : "No map has been sent to this surface yet.";
  byId("pictures").hidden = byId("charts").hidden = !last;
  if (last?.sent) {
    for (const name of ["sent", "applied"]) {
      drawPhases(name, last[name], last.phases_deg);
      drawPattern(`${name}_pattern_db`, last[`${name}_pattern_db`]);
    }
    drawHistory("symbols", "symbols a map", history, { mean: "symbols" });
    drawHistory("gain_loss_db", "gain loss (dB)", history, { mean: "gain_loss_db", "worst map": "worst_gain_loss_db" });
    drawHistory("latency_ms", "ms a map", history, { mean: "latency_ms" });
  }
  shown = { irs, time_s: last?.time_s };
}

function warn(text, isStale) {
  Object.assign(byId("warning"), { textContent: text ?? "", hidden: !text });
  document.body.classList.toggle("stale", isStale);
}

async function fetchView(irs) {
  const query = new URLSearchParams(shown.irs === irs && shown.time_s ? { irs, seen: shown.time_s } : { irs });
  const response = await fetch(`v1/live?${query}`, { signal: AbortSignal.timeout(ANSWER_MS) });
  if (response.status === 400 && irs) return fetchView(""); // the base station has come back with other names
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

async function refresh() {
  const view = await fetchView(field("irs").value).catch(() => null);
  setTimeout(refresh, REFRESH_MS);
  surfaces = view?.surfaces ?? surfaces;
  listSurfaces(view !== null);
  if (!view) return warn("The base station does not answer. What is shown here is old.", true);
  offer(field("irs"), surfaces.map((each) => each.name), view.irs);
  offer(field("scenario"), view.scenarios, "multipath");
  warn(surfaces.find((each) => each.name === view.irs).problem, false);
  if (view.irs === field("irs").value) showSurface(view);
}

async function sendOne() {
  const invalid = form.querySelector("input:invalid");
  if (invalid) {
    const label = invalid.parentElement.textContent.trim();
    byId("message").textContent = `Nothing is sent until "${label}" is put right. ${invalid.validationMessage}`;
    return;
  }
  const body = { live: true, track: field("track").value === "on", lossless: field("length").value === "lossless" };
  for (const name of ["irs", "scenario", "channel"]) body[name] = field(name).value;
  for (const input of form.querySelectorAll("input:enabled")) body[input.name] = input.valueAsNumber;
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  try {
    const response = await fetch("v1/play", { ...request, signal: AbortSignal.timeout(SEND_MS) });
    byId("message").textContent = (await response.json()).detail ?? "";
  } catch {
    byId("message").textContent = "The map was not confirmed: the base station did not answer.";
  }
}

async function play() {
  if (playing) await sendOne();
  setTimeout(play, PLAY_MS);
}

form.addEventListener("change", fitControls);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  sendOne();
});
byId("play").addEventListener("click", () => {
  playing = !playing;
  byId("play").textContent = playing ? "Stop" : "Play";
});
fitControls();
play();
refresh();

// @ts-check
// Asks for the pipeline's state while the page is in view, and draws it.

import { drawDetail } from "./detail.js";
import { byId, worstFirst } from "./dom.js";
import { drawFlow } from "./flow.js";
import { drawErrors, drawHeader, drawLeftovers, drawStorage, drawTables, drawTiles, firstRows } from "./panels.js";
import { drawPlot } from "./plot.js";

const pollEvery = 2000, patience = 15_000, keptRates = 30;

const filter = /** @type {HTMLInputElement} */ (byId("filter"));
/** @type {Choice} */
const choice = { filter: "", selected: "", shown: firstRows, above: false };
/** @type {State | undefined} */
let state;
/** What was selected when the state was asked for, and when that was by this browser's clock. */
let asked = { selected: "", at: 0 };
/** @type {"silent" | "locked" | undefined} Why the last request got no state. */
let fault;
/** @type {Map<string, number[]>} */
let rates = new Map();

/** @type {Choose} */
function choose(change) {
  filter.value = Object.assign(choice, change).filter;
  draw();
  if (change.selected?.startsWith("layer:")) refresh();
}

function draw() {
  // While no answer comes, the server's time is worked out from the browser's.
  if (state || fault) drawHeader(state && fault ? { ...state, at: state.at + Date.now() - asked.at } : state, fault);
  if (!state) return;
  const words = choice.filter.toLowerCase().split(/\s+/);
  const tables = state.parts
    .filter((p) => p.kind === "table" && words.every((word) => `${p.name} ${p.state}`.toLowerCase().includes(word)))
    .sort(worstFirst);
  drawTiles(state);
  const selected = drawFlow(state, tables, rates, choice, choose);
  drawDetail(selected, state, asked.selected === choice.selected ? state.definition : undefined, choice, choose);
  byId("copy").hidden = !state.history.some((p) => Object.values(p.copy).some((rate) => rate > 0));
  drawPlot("lag", state.history);
  drawPlot("rate", state.history);
  drawPlot("copy", state.history);
  drawStorage(state);
  drawErrors(state);
  drawLeftovers(state);
  drawTables(tables, state.at, choice, choose);
}

async function refresh() {
  if (fault === "locked") return;
  const asking = { selected: choice.selected, at: Date.now() };
  // fetch refuses a URL that inherits a password from the page's.
  const url = new URL(`page/state.json?selected=${encodeURIComponent(asking.selected)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(patience) }).catch(() => undefined);
  /** @type {State | undefined} */
  const answer = response?.ok ? await response.json().catch(() => undefined) : undefined;
  if (asking.at < asked.at) return; // a later request has been answered
  fault = answer ? undefined : response?.status === 401 ? "locked" : "silent";
  if (answer) {
    [state, asked] = [answer, asking];
    rates = new Map(answer.parts.map((p) => [p.id, [...(rates.get(p.id) ?? []), ...(p.rate === undefined ? [] : [p.rate])].slice(-keptRates)]));
  }
  draw();
}

async function poll() {
  const resting = document.hidden && state;
  if (!resting) await refresh();
  setTimeout(poll, resting ? 250 : pollEvery);
}

filter.addEventListener("input", () => choose({ filter: filter.value, shown: firstRows }));
addEventListener("keydown", (event) => event.key === "Escape" && choose({ selected: "" }));
addEventListener("resize", draw);
poll();

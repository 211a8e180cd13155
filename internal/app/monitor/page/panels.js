// @ts-check
// The parts of the page that are text and bars.

import { ago, bar, button, byId, bytes, clock, copied, copying, count, duration, fill, h, label, most, number, pace, select, sum } from "./dom.js";

/** How many rows the list of tables has at first, and how many more it gets at a time. */
export const firstRows = 20;
const moreRows = 500;
const shownCauses = 5;

const verdicts = { GREEN: "Healthy", YELLOW: "Needs watching", RED: "Failing" };

/** What the page says when it gets no state. */
const faults = {
  silent: ["No answer", "Tailrace does not answer, so its run may have ended. The page keeps trying."],
  locked: ["Token needed", "The token has changed. "],
};

/** @type {(state: State | undefined, fault: keyof typeof faults | undefined) => void} */
export function drawHeader(state, fault) {
  const [verdict, cause] = fault ? faults[fault] : [verdicts[state?.health.status ?? "RED"]];
  const { status, cause: causes = [] } = fault || !state ? { status: "RED", cause: [cause] } : state.health;
  document.title = `${status === "GREEN" ? "" : `${verdict}: `}${state ? `${state.pipeline} · ` : ""}Tailrace`;
  document.body.classList.toggle("outdated", fault !== undefined || state?.outdated);
  fill("pipeline", state?.pipeline);
  fill("health", h(`span.pill.${status}`, h("span.dot"), verdict));
  fill("owner", state && (fault || state.outdated ? state.seen > 0 && `as last seen at ${clock(state.seen)}, ${ago(state.seen, state.at)}` : describeOwner(state)));
  const signIn = fault === "locked" && button("token", "more", () => location.replace(location.origin + location.pathname), "Enter the new one");
  fill("causes", ...causes.slice(0, shownCauses).map((cause) => h(`li.${status}`, cause, signIn)),
    causes.length > shownCauses && h(`li.faint.${status}`, "The parts below show the other causes."));
}

/** @type {(state: State) => string} */
function describeOwner({ owner, at }) {
  if (!owner) return "not running";
  const where = owner.cluster ? "on a cluster" : `as process ${owner.pid} on ${owner.host}`;
  return `running ${where}, for ${duration(Math.round(Math.max(0, at - Date.parse(owner.since)) / 1000))}`;
}

/** @type {(state: State) => void} */
export function drawTiles({ parts, volumes, purge_seconds }) {
  const tables = parts.filter((p) => p.kind === "table"), copy = copying(tables);
  /** @type {(title: string, value: string, note: string) => HTMLElement} */
  const tile = (title, value, note) => h("section", h("h3", title), h("strong", value), h("span.faint", note));
  fill("tiles",
    tile("Tables live", `${tables.filter((t) => t.state === "live").length} of ${tables.length}`,
      copy ? `copied ${number(copy.rows)} of about ${number(copy.total)} rows` : "no copy in progress"),
    tile("Lag", duration(most(parts.map((p) => p.lag))), "of the slowest part"),
    tile("Changes", pace(tables.map((t) => t.rate)), `${number(sum(tables.map((t) => t.changes)))} in all`),
    volumes.length > 0
      ? tile("Stored", bytes(sum(volumes.map((v) => v.bytes))), `in ${count(sum(volumes.map((v) => v.parts)), "part")}`)
      : tile("Stored", "–", "not known"),
    purge_seconds !== undefined && tile("Binlog time left", duration(purge_seconds), "before the position is purged"));
}

/** @type {(state: State) => void} */
export function drawStorage({ volumes, parts }) {
  const total = sum(volumes.map((v) => v.bytes));
  const largest = parts.filter((p) => p.bytes).sort((a, b) => (b.bytes ?? 0) - (a.bytes ?? 0)).slice(0, 3);
  /** @type {(item: {name: string, bytes?: number, parts?: number}) => HTMLElement} */
  const row = (item) => h("div.share", label(item.name), bar((item.bytes ?? 0) / Math.max(total, 1)),
    h("b", bytes(item.bytes)), h("span.faint", count(item.parts ?? 0, "part")));
  fill("storage", ...(volumes.length === 0 ? [h("p.empty", "There are no figures.")] : [
    h("h3", "By volume"), ...volumes.map(row), largest.length > 0 && h("h3", "Largest"), ...largest.map(row),
  ]));
}

/** @type {(state: State) => void} */
export function drawErrors({ errors, at }) {
  fill("errors", errors.length === 0 && h("p.empty", "No error has been recorded."), ...errors.map((e) => h(`div.error.${e.present ? "RED" : "past"}`,
    h("div.line", label(e.part), h("span.faint", e.count > 1 && count(e.count, "failed attempt")), h("span.when", e.present ? "now" : `past, ${ago(e.at, at)}`)),
    h("code", e.error))));
}

/** @type {(state: State) => void} */
export function drawLeftovers({ leftovers }) {
  byId("left").hidden = leftovers.length === 0;
  fill("leftovers", ...leftovers.map((l) => h("div.error", h("div.line", label(l.name), h("span.faint", l.kind)), h("span.faint", l.reason))));
}

/** @type {(tables: Part[], at: number, choice: Choice, choose: Choose) => void} */
export function drawTables(tables, at, choice, choose) {
  if (tables.length === 0) {
    fill("tables", h("p.empty", choice.filter ? "No table matches the filter." : "There is no table yet."));
    return;
  }
  const rows = tables.slice(0, choice.shown).map((t) => h(`tr.${t.health.status}`,
    h("td", button(t.id, "line", select(choose, t.id), h("span.dot"), label(t.name))),
    h("td", h("div.line", h("span.state", t.state), t.copy ? bar(copied(t.copy)) : t.health.cause && h("span.why", t.health.cause[0].replace(`table ${t.name}: `, "")))),
    ...[duration(t.lag), number(t.rate), number(t.changes), bytes(t.bytes), number(t.parts),
      t.checks?.equal_at ? ago(t.checks.equal_at, at) : "–", number(t.checks?.repaired_rows)].map((text) => h("td", text))));
  const hidden = tables.length - rows.length;
  fill("tables",
    h("table", h("thead", h("tr", ...["Name", "State", "Lag", "Changes/s", "Changes", "Size", "Parts", "Verified", "Repaired"].map((name) => h("th", name)))), h("tbody", ...rows)),
    hidden > 0 && button("more", "more", () => choose({ shown: choice.shown + moreRows }), `Show ${count(Math.min(hidden, moreRows), "more table")}`));
}

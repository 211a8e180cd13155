// @ts-check
// The drawing of sources, tables, layers and outputs.

import { bar, button, byId, copied, copying, count, duration, fill, h, label, most, pace, select, svg, worstFirst } from "./dom.js";
import { sparkline } from "./plot.js";

/** Beyond this many tables, most of them share cards. */
const tableCards = 10;
/** Of those, this many can keep a card of their own, and this many databases get one. */
const singledOut = 5, databaseCards = 4;
/** A shared card has a square for each of its tables, up to this many. */
const squares = 150;

/** @type {(part: Part) => Card} */
const own = (part) => ({ id: part.id, name: part.name, members: [part] });

/**
 * Tables with problems keep cards of their own first, and then those that a layer or an output reads with few others.
 * @param {Part[]} tables Worst first.
 * @param {State} state
 * @param {string} selected
 * @returns {Card[]}
 */
function groupTables(tables, state, selected) {
  if (tables.length <= tableCards) return tables.map(own);
  const inputs = Map.groupBy(state.edges.filter(([from]) => from.startsWith("table:")), ([, to]) => to);
  /** @type {(edges: [string, string][]) => string[]} */
  const few = (edges) => (edges.length <= singledOut ? edges.map(([from]) => from) : []);
  const read = new Set([...inputs.values()].flatMap(few));
  const notable = tables.filter((t) => t.health.status !== "GREEN" || read.has(t.id)).slice(0, singledOut);
  const chosen = [selected, ...few(inputs.get(selected) ?? [])];
  const alone = new Set([...notable, ...tables.filter((t) => chosen.includes(t.id))]);
  const databases = [...Map.groupBy(tables.filter((t) => !alone.has(t)), (t) => t.group ?? "")]
    .sort(([, a], [, b]) => worstFirst(a[0], b[0]) || b.length - a.length);
  const rest = databases.length > databaseCards + 1 ? databases.splice(databaseCards) : [];
  const cards = [...alone].map(own);
  for (const [name, members] of databases) {
    cards.push(members.length === 1 ? own(members[0]) : { id: `database:${name}`, name: `${name}.*`, members });
  }
  if (rest.length > 0) {
    cards.push({ id: "rest", name: count(rest.length, "more database"), members: rest.flatMap(([, members]) => members).sort(worstFirst) });
  }
  return cards;
}

/** @type {(state: State) => Part[][]} Each layer stands to the right of those that it reads. */
function layerColumns(state) {
  const columns = [];
  for (let left = state.parts.filter((p) => p.kind === "layer"); left.length > 0; ) {
    const waiting = new Set(left.map((p) => p.id));
    const blocked = new Set(state.edges.filter(([from]) => waiting.has(from)).map(([, to]) => to));
    const ready = left.filter((p) => !blocked.has(p.id));
    columns.push(ready.length > 0 ? ready : left);
    left = ready.length > 0 ? left.filter((p) => blocked.has(p.id)) : [];
  }
  return columns;
}

/** @type {(ids: string[], edges: [string, string][]) => Set<string>} Some parts, with all that they read and all that reads them. */
function lineage(ids, edges) {
  return new Set([[0, 1], [1, 0]].flatMap(([near, far]) => {
    const next = Map.groupBy(edges, (edge) => edge[near]);
    const found = new Set(ids);
    for (const at of found) for (const edge of next.get(at) ?? []) found.add(edge[far]);
    return [...found];
  }));
}

/** @type {(card: Card, rates: Map<string, number[]>, choice: Choice, choose: Choose) => HTMLElement} */
function drawCard({ id, name, members }, rates, choice, choose) {
  const [first] = members, shared = members.length > 1;
  const copy = copying(members), lag = most(members.map((m) => m.lag));
  const state = shared ? [count(members.length, "table")] : [first.state, first.remark];
  const card = button(id, `card.${first.health.status}`, select(choose, id === choice.selected ? "" : id),
    h("span.line", h("span.dot"), label(name), !shared && sparkline(rates.get(id) ?? [])),
    !shared && first.destination && h("span.faint.destination", first.destination),
    h("span.line.faint.figures",
      h("span.state", [...state, copy && `${Math.floor(100 * copied(copy))}%`].filter(Boolean).join(" · ")),
      lag !== undefined && h("span", `lag ${duration(lag)}`),
      h("span", pace(members.map((m) => (copy ? m.copy?.rate : m.rate))))),
    copy && bar(copied(copy)),
    shared && h("span.squares", ...members.slice(0, squares).map((m) => Object.assign(h(`i.${m.health.status}`), { title: m.name }))));
  card.ariaPressed = String(id === choice.selected);
  return card;
}

/**
 * An edge that skips columns passes each in the gap between cards that is nearest its way.
 * @param {DOMRect} from
 * @param {DOMRect} to
 * @param {DOMRect[][]} between
 * @returns {string}
 */
function route(from, to, between) {
  let x = from.right, y = from.top + from.height / 2, path = `M${x} ${y}`;
  const end = to.top + to.height / 2;
  /** @type {(nextX: number, nextY: number) => void} */
  const curve = (nextX, nextY) => {
    path += `C${(x + nextX) / 2} ${y} ${(x + nextX) / 2} ${nextY} ${nextX} ${nextY}`;
    [x, y] = [nextX, nextY];
  };
  for (const cards of between) {
    const wanted = (y + end) / 2;
    const hit = cards.find((c) => wanted > c.top - 6 && wanted < c.bottom + 6);
    curve(cards[0].left, !hit ? wanted : wanted < hit.top + hit.height / 2 ? hit.top - 6 : hit.bottom + 6);
    path += `H${(x = cards[0].right)}`;
  }
  curve(to.left, end);
  return path;
}

/**
 * @param {State} state
 * @param {Part[]} tables Those that pass the filter, worst first.
 * @param {Map<string, number[]>} rates The recent ones of each part.
 * @param {Choice} choice
 * @param {Choose} choose
 * @returns {Card | undefined} The one that is selected.
 */
export function drawFlow(state, tables, rates, choice, choose) {
  /** @type {(kind: Kind) => Card[]} */
  const all = (kind) => state.parts.filter((p) => p.kind === kind).sort(worstFirst).map(own);
  const columns = [
    { title: "Sources", cards: all("source") },
    { title: "Tables", cards: groupTables(tables, state, choice.selected) },
    ...layerColumns(state).map((layers, i) => ({ title: i === 0 ? "Layers" : "", cards: layers.sort(worstFirst).map(own) })),
    { title: "Outputs", cards: all("output") },
  ].filter((column) => column.cards.length > 0);

  const selected = [...columns.flatMap((column) => column.cards), ...state.parts.map(own)].find((card) => card.id === choice.selected);
  const related = selected && lineage(selected.members.map((m) => m.id), state.edges);
  fill("columns", ...columns.map(({ title, cards }) => h("div.column", h("h3", title), h("div.cards", ...cards.map((card) => {
    const element = drawCard(card, rates, choice, choose);
    element.classList.toggle("dim", related !== undefined && !card.members.some((m) => related.has(m.id)));
    return element;
  })))));
  drawEdges(state, columns.map((column) => column.cards), related);
  return selected;
}

/** @type {(state: State, columns: Card[][], related: Set<string> | undefined) => void} The cards must have been drawn. */
function drawEdges(state, columns, related) {
  const origin = byId("flow").getBoundingClientRect();
  const boxes = [...byId("columns").children].map((column) => [...column.querySelectorAll(".card")].map((card) => {
    const r = card.getBoundingClientRect();
    return new DOMRect(r.x - origin.x, r.y - origin.y, r.width, r.height);
  }));
  const places = new Map(columns.flatMap((cards, column) => cards.flatMap((card, i) => card.members.map((m) => [m.id, { box: boxes[column][i], column }]))));
  const busy = new Set(state.parts.filter((p) => p.rate).map((p) => p.id));
  /** @type {Map<string, {busy: boolean, related: boolean}>} */
  const paths = new Map();
  for (const [from, to] of state.edges) {
    const a = places.get(from), b = places.get(to);
    if (!a || !b) continue;
    const d = route(a.box, b.box, boxes.slice(a.column + 1, b.column));
    const path = paths.get(d) ?? { busy: false, related: false };
    path.busy ||= busy.has(from) && busy.has(to);
    path.related ||= !related || (related.has(from) && related.has(to));
    paths.set(d, path);
  }
  fill("edges", ...[...paths].map(([d, path]) => svg("path", { d, class: `${path.busy ? "busy" : ""} ${path.related ? "" : "dim"}` })));
}

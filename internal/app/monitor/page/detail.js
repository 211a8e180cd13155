// @ts-check
// The details of the card that is selected.

import { button, byId, fill, h, label } from "./dom.js";

/** A list of parts ends after this many. The list of tables has the rest. */
const listed = 200;

/** @type {(sql: string, mark?: [number, number]) => HTMLElement} It marks the word at a line and a column, both from 1. */
function drawSQL(sql, mark) {
  if (!mark) return h("pre", sql);
  const lines = sql.split(/(?<=\n)/), [line, column] = mark;
  const before = lines.slice(0, line - 1).join("") + [...(lines[line - 1] ?? "")].slice(0, column - 1).join("");
  const word = /^[\p{L}\p{N}_.`]+|^\S?/u.exec(sql.slice(before.length))?.[0] ?? "";
  return h("pre", before, h("mark", word || " "), sql.slice(before.length + word.length));
}

/** @type {(definition: Definition) => HTMLElement} */
function drawDefinition({ sql, file, refused, key, plan, mark }) {
  return h("div.definition",
    refused && h("div", h("h3", "The edit that was refused"), drawSQL(refused, mark)),
    h("div", h("h3", "SQL", file && h("span.file", ` ${file}`)), drawSQL(sql, refused ? undefined : mark)),
    plan !== "" && h("div", h("h3", "Key"), h("p.key", key || "none: equal rows are kept as duplicates"), h("h3", "Plan"), h("pre", plan)));
}

/** @type {(title: string, parts: Part[], choose: Choose) => HTMLElement | false} */
function drawList(title, parts, choose) {
  return parts.length > 0 && h("div.list", h("h3", title),
    ...parts.slice(0, listed).map((p) => button(p.id, `line.${p.health.status}`, () => choose({ selected: p.id }), h("span.dot"), label(p.name))),
    parts.length > listed && h("span.faint", `and ${parts.length - listed} more`));
}

/** @type {(card: Card | undefined, state: State, definition: Definition | undefined, choice: Choice, choose: Choose) => void} */
export function drawDetail(card, state, definition, choice, choose) {
  byId("detail").classList.toggle("above", choice.above);
  if (!card) {
    fill("detail");
    return;
  }
  const [part] = card.members, shared = card.members.length > 1;
  const heading = h("div.heading", h("h2", !shared && `${part.kind} `, h("bdi", card.name)), button("close", "more", () => choose({ selected: "" }), "Close"));
  if (shared) {
    fill("detail", heading, drawList("Tables", card.members, choose));
    return;
  }
  const inputs = new Set(state.edges.filter(([, to]) => to === part.id).map(([from]) => from));
  const facts = [...(part.destination ? [["Destination", part.destination]] : []), ...part.facts];
  fill("detail", heading,
    ...(part.health.cause ?? []).map((cause) => h(`p.cause.${part.health.status}`, cause)),
    part.advice && h("p.advice", part.advice),
    h("dl", ...facts.map(([name, value]) => h("div", h("dt", name), h("dd", value)))),
    part.kind !== "table" && drawList("Reads", state.parts.filter((p) => inputs.has(p.id)), choose),
    definition && drawDefinition(definition));
}

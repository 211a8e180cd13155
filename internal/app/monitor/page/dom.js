// @ts-check
// Elements and formats. Text enters the page only as text nodes and attribute values.

/** @typedef {Node | string | false | undefined} Child */

/**
 * @param {string} tag The name, then any classes, as in "div.card.wide".
 * @param {Child[]} children
 * @returns {HTMLElement}
 */
export function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

/**
 * @param {string} name
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 * @returns {SVGElement}
 */
export function svg(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  element.append(...present(children));
  return element;
}

/** @type {(children: Child[]) => (Node | string)[]} */
const present = (children) => children.filter((child) => child !== false && child !== undefined);

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Gives an element new content. It changes only what differs, so that a click, the focus and a selection outlast it.
 * @param {string} id
 * @param {Child[]} children
 */
export function fill(id, ...children) {
  patchChildren(byId(id), h("div", ...children));
}

/** @type {(node: Node) => string} Nodes with one identity can be made into one another. */
const identity = (node) => `${node.nodeName} ${node instanceof HTMLElement ? node.dataset.id : ""}`;

/** @type {(have: Node, want: Node) => void} */
function patchChildren(have, want) {
  const spare = Map.groupBy(have.childNodes, identity);
  const kept = [...want.childNodes].map((child) => {
    const old = spare.get(identity(child))?.shift();
    if (old instanceof Text && child instanceof Text) patchText(old, child.data);
    else if (old) patchElement(/** @type {HTMLElement} */ (old), /** @type {HTMLElement} */ (child));
    return old ?? child;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = have.firstChild;
  for (const child of kept) {
    if (child === next) next = child.nextSibling;
    else have.insertBefore(child, next);
  }
}

/** @type {(have: HTMLElement, want: HTMLElement) => void} */
function patchElement(have, want) {
  for (const { name } of [...have.attributes]) if (!want.hasAttribute(name)) have.removeAttribute(name);
  for (const { name, value } of want.attributes) {
    if (name === "style") have.style.cssText = value; // the page's policy refuses the attribute
    else if (have.getAttribute(name) !== value) have.setAttribute(name, value);
  }
  Object.assign(have, { onclick: want.onclick, onpointermove: want.onpointermove, onpointerleave: want.onpointerleave });
  patchChildren(have, want);
}

/** @type {(node: Text, text: string) => void} It leaves the start and the end that the two have in common. */
function patchText(node, text) {
  const old = node.data, shorter = Math.min(old.length, text.length);
  let start = 0, end = 0;
  while (start < shorter && old[start] === text[start]) start++;
  while (start + end < shorter && old.at(-1 - end) === text.at(-1 - end)) end++;
  if (old !== text) node.replaceData(start, old.length - start - end, text.slice(start, text.length - end));
}

/** @type {(id: string, classes: string, act: (event: MouseEvent) => void, ...children: Child[]) => HTMLElement} */
export function button(id, classes, act, ...children) {
  const element = h(`button.${classes}`, ...children);
  element.dataset.id = id;
  element.onclick = act;
  return element;
}

/** @type {(choose: Choose, id: string) => (event: MouseEvent) => void} It shows the details of a card, away from the pointer. */
export const select = (choose, id) => (event) => choose({ selected: id, above: event.clientY > innerHeight / 2 });

/** @type {(text: string) => HTMLElement} A name, which breaks between its words where a line is too short. */
export const label = (text) => h("bdi.name", ...text.split(/(?<=[._])/).flatMap((word, i) => [i > 0 && h("wbr"), word]));

/** @type {(share: number) => HTMLElement} */
export function bar(share) {
  const done = h("span");
  done.style.width = `${100 * share}%`;
  return h("span.bar", done);
}

/** @type {(copy: {rows: number, total: number}) => number} It stays short of 1, since the total is an estimate. */
export const copied = (copy) => Math.min(0.99, copy.rows / Math.max(copy.total, 1));

/** @type {(parts: Part[]) => {rows: number, total: number} | undefined} Their copies together, unless none is in progress. */
export function copying(parts) {
  if (!parts.some((p) => p.copy)) return undefined;
  return { rows: sum(parts.map((p) => p.copy?.rows ?? p.copied)), total: sum(parts.map((p) => p.copy?.total ?? p.copied)) };
}

/** @type {(values: (number | undefined)[]) => number | undefined} */
export const most = (values) => values.reduce((a, b) => (a === undefined || (b !== undefined && b > a) ? b : a), undefined);

/** @type {(values: (number | undefined)[]) => number} */
export const sum = (values) => values.map((value) => value ?? 0).reduce((a, b) => a + b, 0);

/** @type {(rates: (number | undefined)[]) => string} */
export const pace = (rates) => (rates.some((rate) => rate !== undefined) ? `${number(sum(rates))}/s` : "–");

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3, maximumFractionDigits: 1, roundingPriority: "lessPrecision" });

/** @type {(n: number | undefined) => string} */
export const number = (n) => (n === undefined ? "–" : compact.format(n));

/** @type {(n: number, noun: string) => string} */
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/** @type {(n: number | undefined, units: [number, string][]) => string} The units go from the largest. */
function measure(n, units) {
  if (n === undefined) return "–";
  const [size, unit] = units.find(([size]) => n >= size) ?? units[units.length - 1];
  return `${Number((n / size).toFixed(n / size < 100 ? 1 : 0))} ${unit}`;
}

/** @type {[number, string][]} */
const times = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];

/** @type {(seconds: number | undefined) => string} From a minute on it is in two whole units, as in "1 min 40 s". */
export function duration(seconds) {
  if (seconds === undefined || seconds < 60) return measure(seconds, times);
  const [[large, unit], [small, smallUnit]] = times.filter(([size]) => seconds >= size);
  const rest = Math.floor((seconds % large) / small);
  return `${Math.floor(seconds / large)} ${unit}${rest > 0 ? ` ${rest} ${smallUnit}` : ""}`;
}

/** @type {(then: number, now: number) => string} */
export const ago = (then, now) => `${duration(Math.round(Math.max(0, now - then) / 1000))} ago`;

/** @type {(n: number | undefined) => string} */
export const bytes = (n) => measure(n, [[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]]);

/** @type {(at: number) => string} */
export const clock = (at) => new Date(at).toLocaleTimeString("en-GB");

const ranks = { RED: 0, YELLOW: 1, GREEN: 2 };

/** @type {(a: {health: Health}, b: {health: Health}) => number} */
export const worstFirst = (a, b) => ranks[a.health.status] - ranks[b.health.status];

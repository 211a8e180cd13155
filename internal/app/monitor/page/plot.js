// @ts-check
// Plots over time.

import { byId, clock, duration, fill, h, number, svg } from "./dom.js";

const height = 150, left = 56, top = 10, bottom = 20;

/** The stages that a point may have a value for. Each key is also the class that gives its colour. */
const stages = { source: "Sources", table: "Tables", layer: "Layers", output: "Outputs" };

/** @type {(rates: number[]) => SVGElement} */
export function sparkline(rates) {
  const peak = Math.max(...rates) || 1;
  const points = rates.map((rate, i) => `${(36 * i) / Math.max(rates.length - 1, 1)},${13 - (12 * rate) / peak}`);
  return svg("svg", { class: "spark", width: 36, height: 14, "aria-hidden": "true" }, svg("polyline", { points: points.join(" ") }));
}

/** @type {(value: number) => number} The least round number that is no less. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** Each of these many seconds is a whole unit, and so is its half. */
const roundTimes = [2, 4, 10, 20, 40, 60, 120, 240, 600, 1200, 2400, 3600, 7200, 14400, 43200, 86400];

/** @type {(seconds: number) => number} */
const timeCeiling = (seconds) => roundTimes.find((round) => round >= seconds) ?? 172800 * Math.ceil(seconds / 172800);

const measures = {
  lag: { title: "Lag", format: duration, round: timeCeiling },
  rate: { title: "Changes a second", format: number, round: ceiling },
  copy: { title: "Rows copied a second", format: number, round: ceiling },
};

/** @type {Map<string, number>} How far from its left the pointer is over a plot. */
const pointers = new Map();

/**
 * Draws one measure of the history into the element of that name. The legend follows the pointer.
 * @param {keyof typeof measures} measure
 * @param {Point[]} history
 */
export function drawPlot(measure, history) {
  const { title, format, round } = measures[measure];
  const series = Object.entries(stages).filter(([key]) => history.some((p) => key in p[measure]));
  if (series.length === 0) {
    fill(measure, h("h2", title), h("p.empty", "Nothing has been measured yet."));
    return;
  }
  const width = byId(measure).clientWidth - 2 * parseFloat(getComputedStyle(byId(measure)).paddingLeft);
  const last = history[history.length - 1], span = Math.max(last.at - history[0].at, 60_000);
  const peak = round(Math.max(1, ...history.flatMap((p) => Object.values(p[measure]))));
  /** @type {(at: number) => number} */
  const x = (at) => width - ((width - left) * (last.at - at)) / span;
  /** @type {(value: number) => number} */
  const y = (value) => height - bottom - ((height - bottom - top) * value) / peak;

  const pointer = pointers.get(measure);
  const shown = pointer === undefined ? last : history.reduce((a, b) => (Math.abs(x(b.at) - pointer) < Math.abs(x(a.at) - pointer) ? b : a));
  const plot = svg("svg", { class: "plot", width, height, role: "img", "aria-label": title },
    ...[0, peak / 2, peak].flatMap((value) => [
      svg("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, format(value)),
    ]),
    ...["end", "middle", "start"].map((anchor, i) => {
      const at = last.at - (span * i) / 2;
      return svg("text", { x: x(at), y: height - 3, "text-anchor": anchor }, clock(at));
    }),
    ...series.toReversed().map(([key]) => {
      // The line breaks where the value was not known.
      const steps = history.map((p, i) => (key in p[measure] ? `${i > 0 && key in history[i - 1][measure] ? "L" : "M"}${x(p.at)} ${y(p[measure][key])}h0` : ""));
      return svg("path", { class: key, d: steps.join("") });
    }),
    pointer !== undefined && svg("line", { class: "cursor", x1: x(shown.at), x2: x(shown.at), y1: top, y2: y(0) }));
  plot.onpointermove = plot.onpointerleave = (event) => {
    if (event.type === "pointerleave") pointers.delete(measure);
    else pointers.set(measure, event.clientX - /** @type {Element} */ (event.currentTarget).getBoundingClientRect().left);
    drawPlot(measure, history);
  };
  const legend = h("div.legend", ...series.map(([key, name]) => h(`span.${key}`, `${name} `, h("b", format(shown[measure][key])))));
  fill(measure, h("div.heading", h("h2", title), legend), plot);
}

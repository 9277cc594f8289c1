// Draws lines and bands over time.
//
// A chart is plain data: the times of its `start` and `end`, its `lines` and its `bands`. A line has
// a `name`, a `kind` ("actual" or "predicted") and `values`. A band has a `name`, `lower` and `upper`.
// Each of those arrays begins at the step `first`, and has null for a missing value. If the chart has
// `labels`, a value is the index of one.

import { element, svg } from "./elements.js";

const LEVELS = 5; // about so many spaces between the lines of the grid

export function drawChart({ start, end, lines, bands = [], labels = [] }) {
  const arrays = [...lines.map((line) => line.values), ...bands.flatMap((band) => [band.lower, band.upper])];
  const levels = labels.length ? [...labels.keys()] : ticks(arrays.flat().filter((value) => value !== null));
  const [low, high] = [levels[0], levels.at(-1)];
  const lastStep = Math.max(1, ...lines.map(({ first, values }) => first + values.length - 1));
  const y = (value) => (100 * (high - value)) / (high - low);
  const point = (value, step) => `${(100 * step) / lastStep},${y(value)}`;

  function drawLine({ kind, first, values }) {
    const moves = values.map((value, index) => {
      if (value === null) return "";
      const command = (values[index - 1] ?? null) === null ? "M" : "L";
      return `${command}${point(value, first + index)}h0`; // `h0` makes a lone value a dot
    });
    return svg("path", { class: kind, d: moves.join("") });
  }

  function drawBand({ first, lower, upper }) {
    const edge = (values) => values.map((value, index) => point(value, first + index));
    return svg("polygon", { class: "band", points: [...edge(upper), ...edge(lower).reverse()].join(" ") });
  }

  const levelNames = levels.map((level) => labels[level] ?? level.toLocaleString("en", { maximumSignificantDigits: 10 }));
  const plot = svg(
    "svg",
    { role: "img", "aria-label": `${lines.map((line) => line.name).join(" and ")}, from ${start} to ${end}` },
    ...levels.flatMap((level, index) => [
      svg("line", { x2: "100%", y1: `${y(level)}%`, y2: `${y(level)}%` }),
      svg("text", { x: -6, y: `${y(level)}%`, dy: 4, "text-anchor": "end" }, levelNames[index]),
    ]),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, ...bands.map(drawBand), ...lines.map(drawLine)),
  );
  const times = element("div", "times", element("span", "", start), element("span", "", end));
  const keys = [...lines, ...bands].map(({ name, kind }) => element("small", kind ?? "band", name));
  const figure = element("figure", "", plot, times, element("figcaption", "legend", ...keys));
  figure.style.setProperty("--margin", `${Math.max(...levelNames.map((name) => name.length)) + 1}ch`);
  return figure;
}

/** Returns a few round numbers that span the values. */
function ticks(values) {
  const sorted = Float64Array.from(values).sort(); // `Math.min(...values)` fails on a long array
  const [low, high] = [sorted[0], sorted.at(-1)];
  const roughStep = (high - low || Math.abs(high) || 1) / LEVELS;
  const power = 10 ** Math.floor(Math.log10(roughStep));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= roughStep);
  const first = Math.floor(low / step);
  const length = Math.max(Math.ceil(high / step) - first, 1) + 1;
  return Array.from({ length }, (_, index) => (first + index) * step);
}

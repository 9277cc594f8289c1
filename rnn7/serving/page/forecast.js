// Shows forecasts: as a chart of each series' past, forecast and interval, and as CSV.

import { element, svg } from "./elements.js";

const COLUMNS = ["series", "time", "forecast", "lower", "upper"];

export function asCsv(rows) {
  const lines = rows.map((row) => COLUMNS.map((name) => cell(String(row[name]))));
  return [COLUMNS, ...lines].map((line) => `${line.join(",")}\n`).join("");
}

function cell(text) {
  const safe = /^[=+\-@\t\r]/.test(text) && isNaN(text) ? `'${text}` : text; // not a formula
  return /[",\n\r]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

/** Charts one series at a time. `past` has each one's last `values`, and the time of their `start`. */
export function charts({ data, past }) {
  const choice = element("select", "", ...past.map(({ series }) => element("option", "", series)));
  Object.assign(choice, { ariaLabel: "Series", disabled: past.length === 1 });
  const figure = element("figure", "");
  choice.onchange = () => {
    const before = past[choice.selectedIndex];
    figure.replaceChildren(chart(before, data.filter((row) => row.series === before.series)));
  };
  choice.onchange();
  const legend = [["past", "Values"], ["ahead", "Forecast"], ["band", "80% interval"]];
  const keys = legend.map(([className, name]) => element("small", className, name));
  return [element("div", "legend", choice, ...keys), figure];
}

function chart({ start, values }, rows) {
  const known = values.filter((value) => value !== null);
  const levels = ticks([...known, ...rows.flatMap((row) => [row.lower, row.upper])]);
  const [low, high, now] = [levels[0], levels.at(-1), values.length - 1];
  const x = (step) => (100 * step) / (now + rows.length);
  const y = (value) => (100 * (high - value)) / (high - low);
  const point = (value, step) => `${x(step)},${y(value)}`;
  const ahead = (name) => [values[now], ...rows.map((row) => row[name])].map((value, step) => point(value, now + step));
  const past = values.map((value, step) => {
    if (value === null) return ""; // a missing value
    return `${(values[step - 1] ?? null) === null ? "M" : "L"}${point(value, step)}h0`;
  });
  const names = levels.map((level) => level.toLocaleString("en", { maximumSignificantDigits: 10 }));
  const drawn = svg(
    "svg",
    { role: "img", "aria-label": `A forecast from ${rows[0].time} to ${rows.at(-1).time}` },
    ...levels.flatMap((level, index) => [
      svg("line", { x2: "100%", y1: `${y(level)}%`, y2: `${y(level)}%` }),
      svg("text", { x: -6, y: `${y(level)}%`, dy: 4, "text-anchor": "end" }, names[index]),
    ]),
    svg("text", { y: "100%", dy: 20 }, start),
    svg("text", { x: "100%", y: "100%", dy: 20, "text-anchor": "end" }, rows.at(-1).time),
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
      svg("polygon", { class: "band", points: [...ahead("upper"), ...ahead("lower").reverse()].join(" ") }),
      svg("path", { class: "past", d: past.join("") }),
      svg("polyline", { class: "ahead", points: ahead("forecast").join(" ") }),
    ),
  );
  drawn.style.setProperty("--margin", `${Math.max(...names.map((name) => name.length)) + 1}ch`);
  return drawn;
}

/** Returns a few round numbers that span the values. */
function ticks(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const rough = (high - low || Math.abs(high) || 1) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((each) => each * power >= rough);
  const first = Math.floor(low / step);
  const length = Math.max(Math.ceil(high / step) - first, 1) + 1;
  return Array.from({ length }, (_, index) => (first + index) * step);
}

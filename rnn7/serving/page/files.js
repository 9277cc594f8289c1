// What all the models that take a file share: sending its bytes, and showing rows, notes and a chart.
//
// An entry has a `file`, whose name is its `input`, or else its `input` is pasted text. Its `flags`
// say how to read it. They belong to the one entry, so that they cannot spoil the next file.

import { drawChart } from "./chart.js";
import { button, byId, element, text } from "./elements.js";

const MAX_SHOWN_ROWS = 500;
const SIGNIFICANT_DIGITS = 5; // of a column's largest number
const MAX_DECIMALS = 20;
const PREVIEWED_LINES = 3;
const PASTED = "pasted text"; // The server's messages call it so.

/**
 * Completes a mode, whose `drawReply` turns the server's reply and its entry into elements. With
 * `readsTables`, a visitor can also paste cells, and say how to read them.
 */
export function fileMode({ drawReply, ...mode }) {
  return {
    takesFiles: true,
    needsText: true,
    async ask(entry, { client }) {
      const query = { name: entry.file?.name ?? PASTED, ...entry.flags };
      entry.output = await client.upload(entry.file ?? new Blob([entry.input]), query);
    },
    draw(entry) {
      const { input, output } = entry;
      if (!output) return [text("div", "card", input.split("\n", PREVIEWED_LINES).join("\n"))];
      const { notes = [], report = [] } = output;
      return [element("div", "card", sentences("warnings", notes), ...drawReply(output, entry), sentences("report", report))];
    },
    copied: ({ output }) => output.csv,
    ...mode,
  };
}

/** Returns a button for each value of a flag that the server has offered in its refusal. */
export function choiceButtons({ flags, refusal }, readAgain) {
  return (refusal?.choices ?? []).map(({ value, meaning }) =>
    button(meaning, () => readAgain({ ...flags, [refusal.param]: value })),
  );
}

/**
 * A spreadsheet puts tabs between the cells that it copies. A single column has none, so its decimal
 * commas would pass for delimiters. This returns such a column with Excel's line that names the delimiter.
 */
export function declaredColumn(clipboard) {
  const cells = clipboard.getData("text/plain");
  const isColumn = /<table/i.test(clipboard.getData("text/html")) && !cells.includes("\t");
  return isColumn && cells.includes(",") ? `sep=\t\n${cells}` : null;
}

/** Shows one view at a time. Each has a `title`, `rows` and perhaps a `chart`. */
export function drawViews(views) {
  const choice = text("select", "");
  for (const { title } of views) choice.append(text("option", "", title));
  Object.assign(choice, { ariaLabel: "Series", disabled: views.length === 1 });
  const shown = element("div", "");
  choice.onchange = () => {
    const { rows, chart } = views[choice.selectedIndex];
    shown.replaceChildren(...(chart ? [drawChart(chart)] : []), drawTable(rows));
  };
  choice.onchange();
  return [choice, shown];
}

function drawTable(allRows) {
  const rows = allRows.slice(0, MAX_SHOWN_ROWS);
  const columns = Object.keys(rows[0]).map((name) => {
    const cells = rows.map((row) => row[name]);
    const isNumeric = cells.some((cell) => typeof cell === "number");
    return { name, className: isNumeric ? "numeric" : "", cells: isNumeric ? formatted(cells) : cells };
  });
  const head = element("tr", "", ...columns.map(({ name, className }) => text("th", className, name)));
  const body = rows.map((_, index) =>
    element("tr", "", ...columns.map(({ className, cells }) => text("td", className, cells[index] ?? ""))),
  );
  const table = element("table", "", element("thead", "", head), element("tbody", "", ...body));
  if (rows.length < allRows.length) {
    const total = allRows.length.toLocaleString("en");
    table.createCaption().append(`The first ${rows.length} of ${total} rows. Download has them all.`);
  }
  return Object.assign(element("div", "rows", table), { tabIndex: 0 }); // so that keys can scroll it
}

/** Gives all of a column's numbers as many decimals, so that they line up. */
function formatted(numbers) {
  const largest = Math.max(...numbers.map(Math.abs));
  const needed = SIGNIFICANT_DIGITS - 1 - Math.floor(Math.log10(largest));
  const areWhole = numbers.every((number) => Number.isInteger(number ?? 0));
  const decimals = areWhole ? 0 : Math.min(Math.max(needed, 0), MAX_DECIMALS);
  const format = new Intl.NumberFormat("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
  return numbers.map((number) => (number === null ? null : format.format(number)));
}

function sentences(className, lines) {
  return element("div", className, ...lines.map((line) => text("div", "", line)));
}

/** If the server has named a flag and offered no values for it, the form is open, with that field first. */
export function flagsForm({ flags, refusal }, readAgain) {
  const details = byId("reading").content.firstElementChild.cloneNode(true);
  const form = details.querySelector("form");
  for (const [name, value] of Object.entries(flags ?? {})) form.elements[name].value = value;
  const namedField = refusal?.param && form.elements[refusal.param];
  if (namedField && !refusal.choices?.length) {
    details.open = true;
    namedField.ariaInvalid = true;
    form.prepend(namedField.closest("label"));
  }
  form.onsubmit = (event) => {
    event.preventDefault();
    const typed = [...new FormData(form)].map(([name, value]) => [name, value.trim()]);
    readAgain(Object.fromEntries(typed.filter(([_, value]) => value)));
  };
  return details;
}

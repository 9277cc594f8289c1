// What each kind of model asks of the server, and how its results look.
//
// An entry is plain data, so that it can be saved: its `input`, and then its `output` and `notes`.
// `ask` fills it in, `draw` gives its elements, and `copied` the text for the clipboard. A mode that
// takes a file gets all three from `fileMode`.

import { element, text } from "./elements.js";
import { drawViews, fileMode } from "./files.js";
import { forecastViews } from "./forecast.js";
import { signalViews } from "./signal.js";

const MOST_LINES = 128;
const LOOK_BACK = 8000; // characters of a growing text that are sent again
const LIKELY = 0.5;
const CUT = "Cut short by the limit on tokens.";
const UNFINISHED = "Stopped before the end.";

const chat = {
  name: "chatbot", verb: "Send", hint: "Say something", needsText: true, decodes: true,
  async ask(entry, { client, model, earlier, decoding, write }) {
    const turns = earlier.flatMap(({ input, output }) => [
      { role: "user", content: input },
      { role: "assistant", content: output },
    ]);
    const messages = [...turns, { role: "user", content: entry.input }].slice(-model.context);
    await follow(entry, client.stream("chat/completions", { ...decoding, messages }), write);
  },
  draw: ({ input, output }) => [text("div", "user", input), text("div", "reply", output ?? "")],
  copied: ({ output }) => output,
};

const languageModel = {
  name: "language model", verb: "Begin", hint: "Begin a text, or leave it to the model",
  decodes: true, repeats: true, grows: true,
  async ask(entry, { client, decoding, write }) {
    const prompt = entry.output ? (entry.input + entry.output).slice(-LOOK_BACK) : entry.input;
    await follow(entry, client.stream("completions", { ...decoding, prompt }), write);
  },
  draw: ({ input, output }) => [
    textCard("text", element("span", "prompt", input), element("span", "reply", output ?? "")),
  ],
  copied: ({ input, output }) => input + output,
};

const lines = {
  name: "line generator", verb: "Generate", hint: "Give a beginning, or none",
  decodes: true, repeats: true, counts: true,
  async ask(entry, { client, decoding, count, samples }) {
    const n = samples ? Math.min(2 * count, MOST_LINES) : 1; // some will be repeats
    const reply = await client.post("completions", { ...decoding, prompt: entry.input, n, echo: true });
    const drawn = reply.choices.map((choice) => choice.text + (choice.finish_reason === "length" ? "…" : ""));
    entry.output = [...new Set(drawn)].slice(0, count);
    entry.notes = reply.notes ?? [];
    if (entry.output.length < count) {
      const why = samples ? `the rest of ${n} draws were repeats` : "a search finds one line";
      entry.notes.push(`Only ${entry.output.length} of ${count}: ${why}. Raise the temperature for more.`);
    }
    if (reply.choices.some((choice) => choice.finish_reason === "length" && entry.output.includes(`${choice.text}…`))) {
      entry.notes.push("Lines that end in … were cut short by the limit on tokens.");
    }
  },
  draw: ({ input, output }) => [
    output ? card("lines", ...output.map((line) => text("div", "line", line))) : textCard("", input),
  ],
  copied: ({ output }) => output.join("\n"),
};

const labels = {
  name: "classifier", verb: "Classify", hint: "Type a text to label", needsText: true,
  ask: (entry, { client }) => predict(entry, client, "classify"),
  draw: ({ input, output }) => [card("labels", text("div", "", input), ...(output ? drawRanking(output) : []))],
  copied: ({ output }) => labelsText(output),
};

const regress = {
  name: "regressor", verb: "Predict", hint: "Type a text to get its number", needsText: true,
  ask: (entry, { client }) => predict(entry, client, "predict"),
  draw: ({ input, output }) => [card("", text("div", "", input), element("div", "number", output?.predicted ?? ""))],
  copied: ({ output }) => String(output.predicted),
};

const tag = {
  name: "tagger", verb: "Tag", hint: "Type a text to tag", needsText: true,
  async ask(entry, { client }) {
    const { spans } = await predict(entry, client, "predict");
    if (!spans.length) entry.notes.push("Nothing was found to tag.");
  },
  draw({ input, output }) {
    const [characters, tagged] = [[...input], textCard("tagged")]; // the server counts code points
    let done = 0;
    for (const span of output?.spans ?? []) {
      const mark = coloured(span.label, span.text, element("small", "", span.label));
      tagged.append(characters.slice(done, span.start).join(""), mark);
      done = span.end;
    }
    tagged.append(characters.slice(done).join(""));
    return [tagged];
  },
  copied: ({ output }) => output.spans.map((span) => `${span.text}\t${span.label}`).join("\n"),
};

const forecast = fileMode({
  name: "forecaster", verb: "Forecast", hint: "Open or drop a table of the past, or paste its cells",
  readsTables: true, download: "forecast.csv", drawReply: (reply) => drawViews(forecastViews(reply)),
});

const signal = fileMode({
  name: "signal model", verb: "Predict", hint: "Open or drop a recording, or paste its cells",
  readsTables: true, download: "predictions.csv", drawReply: (reply) => drawViews(signalViews(reply)),
});

const sound = fileMode({
  name: "sound model", hint: "Record a clip, or open or drop one", records: true,
  drawReply: ({ data, ranking }, { file }) => [
    ...(file instanceof File ? [player(file)] : []), // a reload loses the file
    ...(ranking ? drawRanking(ranking) : [element("div", "number", data[0].predicted)]),
  ],
  copied: ({ output: { data, ranking } }) => (ranking ? labelsText(ranking) : String(data[0].predicted)),
});

export const MODES = { chat, text: languageModel, lines, labels, regress, tag, forecast, signal, sound };

async function follow(entry, chunks, write) {
  for await (const { choices, notes = [] } of chunks) {
    const [choice] = choices;
    entry.notes = [...new Set([...entry.notes, ...notes])];
    entry.ending = { stop: "", length: CUT }[choice.finish_reason] ?? UNFINISHED;
    write(choice.text ?? choice.delta.content ?? "");
  }
}

async function predict(entry, client, route) {
  const { data, notes = [] } = await client.post(route, { input: entry.input });
  Object.assign(entry, { output: data[0], notes });
  return entry.output;
}

/** Draws an entry of the classifier's route. Only a multi-label one has `predicted`. */
function drawRanking({ label: likeliest, probability: confidence, predicted, labels: ranked }) {
  const chosen = predicted ?? (confidence < LIKELY ? [] : [likeliest]);
  const rows = ranked.map(({ label, probability }) =>
    element(
      "div",
      chosen.includes(label) ? "label chosen" : "label",
      text("span", "", label),
      element("span", "", `${(100 * probability).toFixed(1)}%`),
      Object.assign(element("progress", ""), { value: probability }),
    ),
  );
  const marks = (predicted ?? []).map((label) => coloured(label, label));
  const doubt = predicted ? "No label applies." : "The model is unsure: no label reaches 50%.";
  return [element("div", "marks", ...marks), ...rows, ...(chosen.length ? [] : [element("small", "note", doubt)])];
}

function labelsText({ label, predicted }) {
  return predicted?.join("|") ?? label;
}

function player(file) {
  return Object.assign(element("audio", ""), { controls: true, src: URL.createObjectURL(file) });
}

function card(className, ...children) {
  return element("div", `card ${className}`, ...children);
}

function textCard(className, ...children) {
  return text("div", `card ${className}`, ...children);
}

const hues = new Map();

function coloured(label, ...children) {
  if (!hues.has(label)) hues.set(label, 170 + 137.5 * hues.size); // the golden angle keeps them apart
  const mark = element("mark", "", ...children);
  mark.style.setProperty("--hue", hues.get(label));
  return mark;
}

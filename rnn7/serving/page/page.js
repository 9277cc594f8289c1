// Keeps the entries, sends them in turn, and follows the server's model.

import { Client } from "./client.js";
import { button, byId, copyButton, downloadButton, element, followEnd, text } from "./elements.js";
import { choiceButtons, declaredColumn, flagsForm } from "./files.js";
import { record } from "./microphone.js";
import { MODES } from "./modes.js";
import * as settings from "./settings.js";

const CHECK_EVERY = 5000; // milliseconds
const MEGABYTE = 2 ** 20;
const [log, box, keyField] = ["log", "text", "key"].map(byId);
const { toEnd, toStartOf } = followEnd(byId("view"), log);

const articles = new Map(); // each entry's element, in the order of the log
const pending = []; // the entry under way, and then those that wait
let model = null;
let key = "";
let aborter = new AbortController();
let shownError = null; // the Error that is shown
let recorder = null; // While the microphone is in use, aborting this ends the recording.

// The model

function modeName() {
  return model.reads_sound ? "sound" : (model.page ?? model.task);
}

async function connect(signal = new AbortController().signal) {
  const client = new Client(key, signal);
  const current = await client.model().catch((error) => {
    throw Object.assign(error, { offline: true });
  });
  if (shownError?.offline) showError(null);
  if (JSON.stringify(current) === JSON.stringify(model)) return client;
  if (model && (current.id !== model.id || current.task !== model.task)) {
    settings.restore({});
    if (articles.size) show({ divider: `The server now has ${current.id}` });
  }
  model = current;
  update();
  return client;
}

/** Returns the answered entries since the model last changed. */
function conversation() {
  const entries = [...articles.keys()];
  const since = entries.findLastIndex((entry) => entry.divider) + 1;
  return entries.slice(since).filter((entry) => entry.output !== undefined);
}

// Sending

/** Returns the entry that the button would continue, if any. */
function growing() {
  const last = [...articles.keys()].at(-1);
  return !box.value && MODES[last?.mode]?.grows && !last.failure ? last : null;
}

function submit() {
  if (!model) return;
  const mode = MODES[modeName()];
  if (mode.needsText && !box.value.trim()) return;
  const entry = growing() ?? newEntry(box.value);
  if (pending.includes(entry)) return; // It is being continued already.
  if (!mode.counts) box.value = ""; // a list's prefix is kept for the next list
  enqueue(entry);
}

function newEntry(input, fields = {}) {
  return { mode: modeName(), input, notes: [], ...fields };
}

/** Says so at once if the size is over a limit. A text has a lower one, since a huge text freezes the tab. */
function refuseIfTooLarge(blob, name, maxBytes) {
  if (!(blob.size > maxBytes)) return false;
  showError(new Error(`${name} is over the server's limit of ${maxBytes / MEGABYTE} MB. Send a part of it.`));
  return true;
}

/** Returns a function that sends an entry anew in its place, or null if a reload has lost its file. */
function resender(entry) {
  if (entry.file && !(entry.file instanceof File)) return null;
  return (flags) => {
    remove(entry);
    enqueue(newEntry(entry.input, { file: entry.file, flags }));
  };
}

async function enqueue(entry) {
  if (!shownError?.offline) showError(null);
  [...articles.keys()].filter((earlier) => earlier.refusal).forEach(remove);
  pending.push(entry);
  show(entry);
  toEnd();
  if (pending.length > 1) return;
  const { signal } = (aborter = new AbortController());
  while (pending.length) {
    const error = await answer(pending[0], signal).catch((error) => error);
    const done = pending.shift();
    if (articles.has(done)) settle(done, error && signal.aborted ? new Error("Stopped.") : error);
  }
  update();
}

async function answer(entry, signal) {
  const client = await connect(signal);
  if (entry.mode !== modeName()) throw new Error("The server now has another kind of model.");
  const wrong = settings.problem(model.defaults);
  if (wrong) throw new Error(wrong);
  const { count: _, ...decoding } = settings.given();
  const { count, temperature } = settings.inEffect(model.defaults);
  function write(piece) {
    entry.output = (entry.output ?? "") + piece;
    articles.get(entry)?.querySelector(".reply").append(piece); // appending keeps the reader's selection
  }
  const asking = { client, model, earlier: conversation(), decoding, count, samples: temperature > 0, write };
  await MODES[entry.mode].ask(entry, asking);
}

/**
 * A text that got no answer goes back to the box, unless a later one is there or under way. It then
 * stays in the log with its error. So does a file, and if the server refused it, that lasts only
 * until the next one is sent.
 */
function settle(entry, error) {
  const isStopped = aborter.signal.aborted;
  if (error && entry.output === undefined) {
    entry.failure = error.message;
    const isBoxFree = (!box.value || box.value === entry.input) && (isStopped || !pending.length);
    if (MODES[entry.mode].takesFiles && error.refusal) entry.refusal = error.refusal;
    else if (isBoxFree && !entry.file) takeBack(entry);
  }
  if (articles.has(entry)) show(entry);
  if (articles.has(entry) && MODES[entry.mode].takesFiles) toStartOf(articles.get(entry));
  if (!error) showError(null);
  else if (!isStopped && !entry.refusal) showError(error);
}

function takeBack(entry) {
  if (box.value !== entry.input) box.value = [entry.input, box.value].filter(Boolean).join("\n");
  remove(entry);
}

function remove(entry) {
  articles.get(entry).remove();
  articles.delete(entry);
  update();
}

// Showing

function show(entry) {
  if (!articles.has(entry)) articles.set(entry, log.appendChild(element("article", "")));
  const article = articles.get(entry);
  const busy = pending.includes(entry);
  article.ariaBusy = busy;
  article.classList.toggle("failed", Boolean(entry.failure));
  if (entry.divider) article.replaceChildren(element("small", "divider", entry.divider));
  else article.replaceChildren(...MODES[entry.mode].draw(entry), ...(busy ? [] : controls(entry)));
  update();
}

function controls(entry) {
  const resend = resender(entry);
  const wasRead = MODES[entry.mode].readsTables && (entry.output || entry.refusal);
  const form = wasRead && resend ? [flagsForm(entry, resend)] : [];
  return [entry.failure ? failureFooter(entry, resend) : footer(entry), ...form];
}

function footer(entry) {
  const mode = MODES[entry.mode];
  const made = element("footer", "", copyButton(mode.copied(entry)));
  if (mode.download) made.append(downloadButton(mode.download, mode.copied(entry)));
  if (mode.repeats) made.append(button("Again", () => enqueue(newEntry(entry.input))));
  made.append(...[...entry.notes, entry.ending].filter(Boolean).map(note));
  return made;
}

function failureFooter(entry, resend) {
  const reason = entry.refusal ? `Refused: ${entry.refusal.message}` : `Not answered. ${entry.failure}`;
  const made = element("footer", "", note(reason));
  if (resend) made.append(element("div", "choices", ...choiceButtons(entry, resend)));
  if (resend && !entry.refusal) made.append(button("Send again", () => resend(entry.flags)));
  if (!entry.file) made.append(button("Edit", () => takeBack(entry)));
  return made;
}

function note(sentence) {
  return text("small", "note", sentence[0].toUpperCase() + sentence.slice(1));
}

function showError(error) {
  const needsKey = Boolean(error?.needsKey);
  shownError = error;
  byId("trouble").hidden = !error;
  byId("message").textContent = error?.message ?? "";
  byId("retry").hidden = !error?.offline;
  byId("retry").textContent = needsKey ? "Use key" : "Try again";
  keyField.hidden = !needsKey;
  if (needsKey) keyField.focus();
}

/** Redraws everything but the log. */
function update() {
  byId("stop").hidden = !pending.length;
  if (!model) return;
  const mode = MODES[modeName()];
  document.title = byId("name").textContent = model.id;
  byId("kind").textContent = mode.name;
  byId("settings").hidden = !mode.decodes;
  byId("counting").hidden = !mode.counts;
  byId("choose").hidden = !mode.takesFiles;
  byId("record").hidden = !(mode.records || recorder);
  box.hidden = byId("send").hidden = Boolean(mode.takesFiles && !mode.readsTables);
  byId("send").textContent = growing() ? "Continue" : mode.verb;
  byId("send").disabled = false;
  log.dataset.hint = mode.hint;
  settings.explain(model.defaults);
}

// Saving and restoring across a reload

function save() {
  const state = { model, key, draft: box.value, settings: settings.typed() };
  const entries = [...articles.keys()];
  do {
    try {
      return sessionStorage.setItem(location.pathname, JSON.stringify({ ...state, entries }));
    } catch {} // the storage is full, so the oldest entry is dropped
  } while (entries.shift());
}

function restore() {
  let saved;
  try {
    saved = JSON.parse(sessionStorage.getItem(location.pathname));
  } catch {} // a browser may forbid storage
  if (!saved) return;
  ({ model, key, draft: box.value } = saved);
  settings.restore(saved.settings);
  for (const entry of saved.entries) {
    if (!entry.divider && entry.output === undefined) entry.failure ??= "The page was reloaded.";
    show(entry);
  }
  update();
}

// Events

function sendFile(file) {
  if (file && !refuseIfTooLarge(file, file.name, model.max_file_bytes)) enqueue(newEntry(file.name, { file }));
}

async function recordAndSend() {
  const control = byId("record");
  function showProgress(seconds) {
    const label = `Finish (${Math.floor(seconds)} s)`;
    if (control.textContent !== label) control.textContent = label;
    control.classList.add("recording");
  }
  if (!shownError?.offline) showError(null);
  recorder = new AbortController();
  control.textContent = "Starting…";
  const file = await record(recorder.signal, model.max_file_bytes, showProgress).catch(showError);
  recorder = null;
  control.textContent = "Record";
  control.classList.remove("recording");
  update();
  if (MODES[modeName()].records) sendFile(file);
}

/** A reply may come between the two clicks of a double click, and the second would ask again. */
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.matches("button")) return;
  event.preventDefault();
  event.stopPropagation();
}

byId("ask").onsubmit = (event) => {
  event.preventDefault();
  submit();
};
box.onkeydown = byId("count").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  submit();
};
box.onpaste = (event) => {
  if (refuseIfTooLarge(new Blob([event.clipboardData.getData("text/plain")]), "That text", model?.max_bytes)) {
    event.preventDefault();
    return;
  }
  const column = model && MODES[modeName()].readsTables && !box.value && declaredColumn(event.clipboardData);
  if (column) {
    event.preventDefault();
    box.value = column;
  }
};
byId("trouble").onsubmit = (event) => {
  event.preventDefault();
  if (!keyField.hidden) key = keyField.value.trim();
  connect().catch(showError);
};
byId("stop").onclick = () => aborter.abort();
byId("clear").onclick = () => {
  aborter.abort();
  if (!shownError?.offline) showError(null);
  [...articles.keys()].forEach(remove);
};
byId("record").onclick = () => (recorder ? recorder.abort() : recordAndSend());
byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  sendFile(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
};
document.ondragover = document.ondrop = (event) => {
  if (byId("choose").hidden || !event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  if (event.type === "drop") sendFile(event.dataTransfer.files[0]);
};
document.addEventListener("click", ignoreSecondClick, { capture: true });
document.onclick = (event) => {
  const tapped = event.pointerType === "touch"; // the focus would raise a phone's keyboard
  if (event.target.matches("button") && !tapped) box.focus();
};
document.oninput = update;
document.onvisibilitychange = window.onpagehide = save;

restore();
connect().catch(showError);
setInterval(() => {
  if (!document.hidden && !pending.length && !shownError?.needsKey) connect().catch(showError);
}, CHECK_EVERY);

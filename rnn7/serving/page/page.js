// Keeps the entries, sends them in turn, and follows the server's model.

import { Client } from "./client.js";
import { button, byId, copyButton, downloadButton, element, followEnd } from "./elements.js";
import { MODES } from "./modes.js";
import * as settings from "./settings.js";

const CHECK_EVERY = 5000; // milliseconds
const [log, box, keyField] = ["log", "text", "key"].map(byId);
const toEnd = followEnd(byId("view"), log);

const articles = new Map(); // each entry's element, in the order of the log
const pending = []; // the entry under way, and then those that wait
let model = null;
let key = "";
let aborter = new AbortController();
let shownError = null; // the Error that is shown

// The model

function modeName() {
  return model.page ?? model.task;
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
  if (!mode.counts) box.value = ""; // a list's prefix is kept for the next list
  enqueue(entry);
}

function newEntry(input) {
  return { mode: modeName(), input, notes: [] };
}

async function enqueue(entry) {
  if (!shownError?.offline) showError(null);
  pending.push(entry);
  if (pending.indexOf(entry) === pending.length - 1) show(entry);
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

/** A text that got no answer goes back to the box or, if another is there, stays in the log. */
function settle(entry, error) {
  if (error && entry.output === undefined) {
    entry.failure = error.message;
    if (!box.value || box.value === entry.input) takeBack(entry);
  }
  if (articles.has(entry)) show(entry);
  if (error && !aborter.signal.aborted) showError(error);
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
  else article.replaceChildren(...MODES[entry.mode].draw(entry), ...(busy ? [] : [footer(entry)]));
  update();
}

function footer(entry) {
  const mode = MODES[entry.mode];
  const note = (text) => element("small", "note", text[0].toUpperCase() + text.slice(1));
  const again = () => enqueue(newEntry(entry.input));
  if (entry.failure) {
    const resend = button("Send again", () => {
      remove(entry);
      again();
    });
    const edit = button("Edit", () => takeBack(entry));
    return element("footer", "", resend, edit, note(`Not answered. ${entry.failure}`));
  }
  const made = element("footer", "", copyButton(mode.copied(entry)));
  if (mode.download) made.append(downloadButton(mode.download, mode.copied(entry)));
  if (mode.repeats) made.append(button("Again", again));
  made.append(...[...entry.notes, entry.ending].filter(Boolean).map(note));
  return made;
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

async function sendFile(file) {
  if (file) enqueue(newEntry(await file.text()));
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
byId("trouble").onsubmit = (event) => {
  event.preventDefault();
  if (!keyField.hidden) key = keyField.value.trim();
  connect().catch(showError);
};
byId("stop").onclick = () => aborter.abort();
byId("clear").onclick = () => {
  aborter.abort();
  [...articles.keys()].forEach(remove);
};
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

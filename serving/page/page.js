// The user's and the model's text enters the page only as text nodes.

const [log, text, send, decoding] = ["log", "text", "send", "decoding"].map(byId);
const LINES = 24;
let messages = [];
let asking = null; // the AbortController of the request under way

function byId(id) {
  return document.getElementById(id);
}

function add(parent, className, content = "", tag = "div") {
  const element = Object.assign(document.createElement(tag), { className, textContent: content });
  parent.append(element);
  log.scrollTop = log.scrollHeight;
  return element;
}

function settings() {
  const values = Object.fromEntries([...decoding].map((input) => [input.name, +input.value]));
  return values.beam > 1 ? { ...values, temperature: 0 } : values;
}

async function post(route, body) {
  const response = await fetch(`v1/${route}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: asking.signal,
  });
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

async function streamInto(element, route, body) {
  const response = await post(route, { ...settings(), ...body, stream: true });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done; ) {
    const events = (rest + read.value).split("\n\n");
    rest = events.pop();
    for (const event of events.filter((each) => each !== "data: [DONE]")) {
      const { choices, error } = JSON.parse(event.slice("data: ".length));
      if (error) throw new Error(error.message);
      element.append(choices[0].text ?? choices[0].delta.content ?? "");
      log.scrollTop = log.scrollHeight;
    }
  }
}

const PAGES = {
  chat: {
    kind: "chatbot", button: "Send", hint: "Say something", needsText: true,
    async ask(content) {
      add(log, "user", content);
      const reply = add(log, "reply");
      const asked = [...messages, { role: "user", content }].slice(-model.context);
      await streamInto(reply, "chat/completions", { messages: asked });
      messages = [...asked, { role: "assistant", content: reply.textContent }];
    },
  },
  text: {
    kind: "language model", button: "Continue", hint: "Begin a text, or leave it to the model",
    async ask(prompt) {
      const card = add(log, "text");
      add(card, "prompt", prompt, "span");
      await streamInto(card, "completions", { prompt });
    },
  },
  lines: {
    kind: "line generator", button: "Generate", hint: "Give a beginning, or none",
    async ask(prompt) {
      const n = settings().temperature ? LINES : 1;
      const response = await post("completions", { ...settings(), prompt, n, echo: true });
      const { choices } = await response.json();
      const card = add(log, "lines");
      for (const line of new Set(choices.map((choice) => choice.text))) add(card, "line", line);
    },
  },
  labels: {
    kind: "classifier", button: "Classify", hint: "Type a text to label", needsText: true,
    async ask(input) {
      const { data } = await (await post("classify", { input })).json();
      const card = add(log, "labels", input);
      for (const { label, probability } of data[0].labels) {
        const row = add(card, "label");
        add(row, "", label, "span");
        add(row, "", `${(100 * probability).toFixed(1)}%`, "span");
        add(row, "", "", "progress").value = probability;
      }
    },
  },
};

async function submit(event) {
  event.preventDefault();
  const typed = text.value;
  if (asking || (page.needsText && !typed.trim())) return;
  if (page.needsText) text.value = "";
  [asking, send.disabled] = [new AbortController(), true];
  try {
    await page.ask(typed);
  } catch (error) {
    log.querySelector(".reply:empty")?.remove();
    if (error.name !== "AbortError") add(log, "error", error.message);
  }
  [asking, send.disabled] = [null, false];
}

const [model] = (await (await fetch("v1/models")).json()).data;
const page = PAGES[model.page];
document.title = byId("name").textContent = model.id;
byId("kind").textContent = page.kind;
byId("settings").hidden = model.page === "labels";
for (const input of decoding) input.value = model.defaults[input.name];
log.dataset.hint = page.hint;
send.textContent = page.button;
send.disabled = false;

byId("ask").addEventListener("submit", submit);
text.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submit(event);
});
byId("clear").addEventListener("click", () => {
  asking?.abort();
  messages = [];
  log.replaceChildren();
});

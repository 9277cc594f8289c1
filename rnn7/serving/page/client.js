// Calls the server. Every failure becomes an Error whose message can be shown.

const MODEL_TIMEOUT = 10_000; // in milliseconds
const BROKE_OFF = "The server's reply broke off.";

export class Client {
  constructor(key, signal) {
    Object.assign(this, { key, signal });
  }

  async model() {
    const signal = AbortSignal.any([this.signal, AbortSignal.timeout(MODEL_TIMEOUT)]);
    return (await json(await this.#fetch("models", { signal }))).data[0];
  }

  async post(route, body) {
    return json(await this.#post(route, body));
  }

  /** Sends a file's bytes as they are. `query` has its name, and the flags that say how to read it. */
  async upload(file, query) {
    const options = { method: "POST", body: file, signal: this.signal };
    return json(await this.#fetch(`predict/file?${new URLSearchParams(query)}`, options, "application/octet-stream"));
  }

  async *stream(route, body) {
    const response = await this.#post(route, { ...body, stream: true });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ""; ; ) {
      const { value, done } = await reader.read().catch(() => ({ done: true }));
      if (done) throw new Error(BROKE_OFF);
      const events = (rest + value).split("\n\n");
      rest = events.pop();
      for (const event of events.filter((text) => text.startsWith("data: "))) {
        if (event === "data: [DONE]") return;
        const chunk = JSON.parse(event.slice("data: ".length));
        if (chunk.error) throw requestError(chunk.error);
        yield chunk;
      }
    }
  }

  #post(route, body) {
    return this.#fetch(route, { method: "POST", body: JSON.stringify(body), signal: this.signal });
  }

  async #fetch(route, options, contentType = "application/json") {
    const headers = { "Content-Type": contentType };
    if (this.key) headers.Authorization = `Bearer ${this.key}`;
    const response = await fetch(`v1/${route}`, { ...options, headers }).catch(() => {
      throw new Error("The server cannot be reached. Is it still running?");
    });
    if (response.ok) return response;
    if (response.status === 413) throw new Error("That is more than the server takes. Send less of it.");
    if (response.status === 401) {
      const message = this.key ? "The server refused that key." : "This server needs a key.";
      throw Object.assign(new Error(message), { needsKey: true });
    }
    const body = await response.json().catch(() => null); // a proxy answers with a page
    if (!body?.error?.message) throw new Error(`The server is not answering (HTTP ${response.status}).`);
    const error = requestError(body.error);
    // A refusal's `param` names the flag at fault, and its `choices` are values that might do.
    if (response.status === 400) error.refusal = body.error;
    throw error;
  }
}

function json(response) {
  return response.json().catch(() => {
    throw new Error(BROKE_OFF);
  });
}

function requestError({ message }) {
  return new Error(message[0].toUpperCase() + message.slice(1) + ".");
}

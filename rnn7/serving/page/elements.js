// Strings among an element's children become text nodes, so no text is ever read as HTML.

export function byId(id) {
  return document.getElementById(id);
}

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** Makes an element for a user's or a model's text, which may run from right to left. */
export function text(tag, className, ...children) {
  return Object.assign(element(tag, className, ...children), { dir: "auto" });
}

export function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function button(name, onclick) {
  return Object.assign(element("button", "", name), { type: "button", onclick });
}

export function copyButton(content) {
  const made = button("Copy", () => {
    // navigator.clipboard is absent from a page that another machine serves without TLS.
    const source = Object.assign(element("textarea", "unseen"), { value: content, readOnly: true });
    document.body.append(source);
    source.select();
    made.textContent = document.execCommand("copy") ? "Copied" : "Not copied";
    source.remove();
    setTimeout(() => (made.textContent = "Copy"), 1500);
  });
  return made;
}

export function downloadButton(name, content) {
  return button("Download", () => {
    const href = URL.createObjectURL(new Blob([content]));
    Object.assign(element("a", ""), { href, download: name }).click();
    URL.revokeObjectURL(href);
  });
}

/** Keeps the end of `content` in `view`, unless the reader scrolls up. Returns two functions that scroll. */
export function followEnd(view, content) {
  let top, seen;
  const size = () => `${view.clientWidth} ${view.clientHeight}`;
  function toEnd() {
    view.classList.add("following");
    view.scrollTop = view.scrollHeight;
    top = view.scrollTop;
  }
  function toStartOf(child) {
    view.classList.remove("following");
    child.scrollIntoView();
  }
  view.addEventListener("scroll", () => {
    if (size() !== seen) return; // a new size moved it, and not the reader
    const atEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 2;
    if (atEnd || view.scrollTop < top) view.classList.toggle("following", atEnd);
    top = view.scrollTop;
  });
  const observer = new ResizeObserver(() => {
    seen = size();
    if (view.classList.contains("following")) toEnd();
  });
  observer.observe(view);
  observer.observe(content);
  toEnd();
  return { toEnd, toStartOf };
}

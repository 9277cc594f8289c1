// The settings form. A blank field is left to the server, and shows in grey what it then gets.

import { byId } from "./elements.js";

const LINES = 24;
const form = byId("decoding");
const fields = [...form.elements];

export function typed() {
  return Object.fromEntries(fields.map((field) => [field.name, field.value]));
}

export function restore(values) {
  for (const field of fields) field.value = values[field.name] ?? "";
}

export function given() {
  const filled = fields.filter((field) => field.value && !field.closest("[hidden]"));
  return Object.fromEntries(filled.map((field) => [field.name, field.valueAsNumber]));
}

/** Fills in the blanks as the server does: a beam searches, and a temperature samples. */
export function inEffect(defaults) {
  const asked = given();
  const beam = asked.beam ?? (asked.temperature ? 1 : defaults.beam);
  const temperature = beam > 1 ? 0 : defaults.temperature || Number(asked.top_p < defaults.top_p);
  return { ...defaults, count: LINES, beam, temperature, ...asked };
}

/** Says what is wrong with the settings, if anything. */
export function problem(defaults) {
  const bad = fields.find((field) => !field.validity.valid && !field.closest("[hidden]"));
  if (bad) {
    const range = bad.max ? `from ${bad.min} to ${bad.max}` : `of ${bad.min} or more`;
    return `${bad.labels[0].firstElementChild.textContent} must be a ${bad.step ? "" : "whole "}number ${range}.`;
  }
  const { beam, temperature } = inEffect(defaults);
  const sampling = temperature ? "Temperature" : given().top_p < 1 ? "Top-p" : "";
  return beam > 1 && sampling ? `Beam searches and ${sampling} samples: set only one of them.` : "";
}

export function explain(defaults) {
  const [values, wrong] = [inEffect(defaults), problem(defaults)];
  for (const field of fields) field.placeholder = values[field.name];
  byId("advice").textContent = wrong || "A blank field takes the default, shown in grey.";
  byId("advice").classList.toggle("wrong", Boolean(wrong));
}

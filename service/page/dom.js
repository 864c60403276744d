// Text only ever enters the page as text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function button(text, onclick) {
  return element("button", { type: "button", className: "quiet", onclick }, text);
}

// A hidden control is also disabled, so that it is neither validated nor sent.
export function show(id, shown) {
  const control = byId(id);
  (control.closest("label") ?? control).hidden = control.disabled = !shown;
}

// Undefined if the control is hidden or empty.
export function valueOf(id) {
  const control = byId(id);
  if (control.matches(":disabled") || control.value === "") return undefined;
  if (control.type === "checkbox") return control.checked;
  return control.type === "number" ? control.valueAsNumber : control.value;
}

// What is typed between commas. Quotes hold a value that has one.
export function listIn(id) {
  const typed = (valueOf(id) ?? "").matchAll(/\s*(?:"([^"]*)"|([^,]+))/g);
  return [...typed].map(([, quoted, bare]) => quoted ?? bare.trim()).filter(Boolean);
}

export function writeList(id, values) {
  byId(id).value = values.map((value) => (String(value).includes(",") ? `"${value}"` : value)).join(", ");
}

// Keeps the choice, if it is still there.
export function setOptions(id, values, preferred = values[0]) {
  const select = byId(id);
  const before = select.value;
  select.replaceChildren();
  for (const value of values) select.append(new Option(value, value));
  select.value = values.includes(before) ? before : preferred;
}

// Hides the options that do not suit. If the chosen one is among them, the first other takes its place.
export function keepOptions(id, suits) {
  const options = [...byId(id).options];
  for (const option of options) option.hidden = option.disabled = !suits(option);
  if (byId(id).selectedOptions[0].hidden) options.find(({ hidden }) => !hidden).selected = true;
}

// Messages put a field's name in backticks. Users' own text stands in quotes, and keeps its own.
export function prose(text) {
  const nodes = [];
  let done = 0;
  for (const { 0: whole, 1: field, index } of text.matchAll(/(?<!\w)'[^']*'(?!\w)|`([\w.=-]+)`/g)) {
    if (!field) continue;
    nodes.push(text.slice(done, index), element("code", {}, field));
    done = index + whole.length;
  }
  return [...nodes, text.slice(done)];
}

export const unmarked = (text) => element("span", {}, ...prose(text)).textContent;

export const inPercent = (share, digits = 6) => Number((100 * share).toPrecision(digits));

// No text hides it.
export function say(id, text = "") {
  byId(id).replaceChildren(...prose(text));
  byId(id).hidden = !text;
}

export function unfold(control) {
  const folded = control.closest("details");
  if (folded) folded.open = true;
}

export const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));

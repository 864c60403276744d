// What an opened job had that the form cannot say, such as a scaling's constants. It is listed, and
// sent again until the user drops it or changes the control that it stands behind.

import { button, byId, element } from "./dom.js";

const MOST_CHARACTERS = 50;
// The job's own name would mislead on another question, and a class left out is the positive one.
const isIdle = (field, value) => field === "name" || (field === "class_value" && value === null);
const text = (value) => JSON.stringify(value ?? null);
let kept = [];

// Each object has a name that says what it is, so that a field goes only to one of its own kind.
function partsOf(request) {
  const whole = request.models?.length === 1 ? request.models[0] : request.model;
  const model = whole?.vote ?? whole;
  const parts = [
    [request.kind, request],
    ["vote", whole?.vote && whole],
    [model?.estimator ?? "model", model],
    [`criterion ${request.criterion?.type}`, request.criterion],
    [`contamination ${request.contamination?.type}`, request.contamination],
  ];
  return new Map(parts.filter(([, part]) => part));
}

// `sent` is the form's request, and `resolved` is that with the service's defaults.
export function keepDifferences(wanted, sent, resolved) {
  const [ofJob, ofForm, withDefaults] = [wanted, sent, resolved].map(partsOf);
  const shared = [...ofJob].filter(([name]) => ofForm.has(name));
  const isShared = (value) => shared.some(([, part]) => part === value || (value?.length === 1 && part === value[0]));
  const isSaid = (name, field, value) => [ofForm, withDefaults].some((parts) => text(parts.get(name)[field]) === text(value));
  kept = shared.flatMap(([name, part]) =>
    Object.entries(part)
      .filter(([field, value]) => !isIdle(field, value) && !isShared(value) && !isSaid(name, field, value))
      .map(([field, value]) => ({ name, field, value, inForm: text(ofForm.get(name)[field]) })),
  );
}

function inForce(request) {
  const parts = partsOf(request);
  return kept.filter(({ name, field, inForm }) => parts.has(name) && text(parts.get(name)[field]) === inForm);
}

export function withKept(request) {
  const parts = partsOf(request);
  for (const { name, field, value } of inForce(request)) parts.get(name)[field] = value;
  return request;
}

// `request` is the form's own, or null without a table.
export function listKept(request, onDropped) {
  const lines = (request ? inForce(request) : []).map((entry) => (entry.line ??= lineOf(entry, onDropped)));
  const list = byId("kept-fields");
  // A line that is put in again would lose a click that has begun on it.
  if (lines.length !== list.children.length || lines.some((line) => !line.isConnected)) list.replaceChildren(...lines);
  byId("kept").hidden = !lines.length;
}

function lineOf(entry, onDropped) {
  const value = text(entry.value);
  const shown = value.length > MOST_CHARACTERS ? `${value.slice(0, MOST_CHARACTERS)}…` : value;
  const drop = button("Drop", () => {
    kept = kept.filter((other) => other !== entry);
    byId("run").focus({ preventScroll: true });
    onDropped();
  });
  drop.ariaLabel = `Drop ${entry.field}`;
  return element("li", {}, element("code", {}, `${entry.field}: ${shown}`), drop);
}

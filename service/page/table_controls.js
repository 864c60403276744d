// The controls that are made from the table: its classes, groups and features, and a row of its columns.

import { get } from "./api.js";
import { byId, element, setOptions } from "./dom.js";

export const MOST_FEATURES_LISTED = 1000;
let filledFor = null;
let namedClass = null;
let rowFor = null;

export function fillFromTable(dataset) {
  if (!dataset) return;
  // Naming the class that sorts last leaves the dataset's id as it was.
  const named = dataset.positive_named ? dataset.positive : null;
  if (dataset.id === filledFor && named === namedClass) return;
  const renamed = named !== namedClass;
  [filledFor, namedClass] = [dataset.id, named];
  const classes = dataset.classes.map(({ value }) => value);
  byId("find-feature").oninput = () => listFeatures(dataset);
  listFeatures(dataset);
  if (renamed) byId("class_value").replaceChildren();
  if (named === null) setOptional("class_value", classes, "no class is named");
  else setOptions("class_value", classes, named);
  setOptional("suspect-from_class", classes, "any");
  setOptional("suspect-column", dataset.group_columns, "no column: any row");
  setOptional("suspect-by", dataset.group_columns, "no column: each row alone");
  setOptions("by", dataset.group_columns);
  // Against the rest, the other classes count as one.
  const weighted = classes.length > 2 && dataset.positive !== null ? [dataset.positive] : classes;
  const weight = { type: "number", min: 1e-6, max: 1e6, step: "any", value: 1, required: true };
  refill("weights", weighted.map((name) => [name, `Weight of ${name}`, element("input", weight)]));
}

function setOptional(id, values, none) {
  setOptions(id, ["", ...values]);
  byId(id).options[0].text = none;
}

function listFeatures({ feature_names }) {
  const long = feature_names.length > MOST_FEATURES_LISTED;
  const wanted = long ? byId("find-feature").value.trim().toLowerCase() : "";
  const matching = feature_names.filter((name) => name.toLowerCase().includes(wanted));
  setOptions("feature", matching.slice(0, MOST_FEATURES_LISTED));
  // A search for the feature must not take away the other one that was chosen.
  const kept = feature_names.filter((name) => name === byId("minus").value);
  setOptional("minus", [...new Set([...matching.slice(0, MOST_FEATURES_LISTED), ...kept])], "no other feature");
}

export async function fillRow(dataset) {
  if (!dataset || byId("row").hidden || dataset.id === rowFor) return;
  const { encoding } = await get(`datasets/${dataset.id}/provenance`);
  if (dataset.id !== filledFor) return;
  rowFor = dataset.id;
  refill("cells", encoding.columns.map((column) => [column.name, column.name, cellControl(column)]));
}

function cellControl({ type, levels, fill }) {
  if (type === "category") return element("select", {}, ...levels.map((level) => new Option(level, level)));
  return element("input", { type: "number", step: "any", required: fill === null });
}

// What was typed under a name that is still there stays.
function refill(id, controls) {
  const typed = new Map(controlsIn(id).map((control) => [control.dataset.name, control.value]));
  const labels = controls.map(([name, text, control]) => {
    control.dataset.name = name;
    const kept = typed.get(name);
    if (kept && (!control.options || [...control.options].some(({ value }) => value === kept))) {
      control.value = kept;
    }
    return element("label", {}, text, control);
  });
  byId(id).replaceChildren(...labels);
}

const controlsIn = (id) => [...byId(id).querySelectorAll("input, select")];

export function setValuesIn(id, values) {
  for (const control of controlsIn(id)) if (Object.hasOwn(values, control.dataset.name)) control.value = values[control.dataset.name] ?? "";
}

export function valuesIn(id) {
  const read = ({ type, value }) => (type !== "number" ? value : value === "" ? null : Number(value));
  return Object.fromEntries(controlsIn(id).map((control) => [control.dataset.name, read(control)]));
}

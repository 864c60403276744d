// The form as a job's request. A control that is hidden or empty gives undefined, which JSON omits.

import { columnsWith } from "./columns.js";
import { byId, listIn, valueOf } from "./dom.js";
import { withKept } from "./kept.js";
import { LIMITS, chosenHas, metricBoxes } from "./offers.js";
import { waldOptions } from "./regression.js";
import { valuesIn } from "./table_controls.js";

const values = (...ids) => Object.fromEntries(ids.map((id) => [id, valueOf(id)]));

const CONSTANTS = new Map([["none", null], ["true", true], ["false", false]]);

// Rounding keeps 29% at 0.29, which a bare division may miss by a last digit.
export const rounded = (number) => Number(number.toPrecision(12));
const share = (id) => valueOf(id) && rounded(valueOf(id) / 100);

export const requestFor = (tables, name) => withKept(formRequest(tables, name));

export function formRequest({ training, test }, name) {
  const kind = valueOf("kind");
  const threat = valueOf("contamination");
  return {
    ...values("kind", "effort", "time_limit_s", "rows", "draws", "replications", "prove", "tol"),
    name,
    dataset_id: training.id,
    test_dataset_id: byId("test").disabled ? undefined : test?.id,
    contamination: threat && { type: threat, ...values("within", "radius", "low", "high"), ...suspects() },
    tolerate_fraction: share("tolerate"),
    fraction: share("fraction"),
    // Only null lifts the limit.
    max_cost: byId("max_cost").disabled ? undefined : (share("max_cost") ?? null),
    criterion: criterion(),
    ...(kind === "guarantee" && { ...values("class_value", "by"), metrics: metrics(), features: valueOf("feature") && [valueOf("feature")] }),
    ...(["guarantee", "fit"].includes(kind) && waldOptions()),
    ...(kind === "pab" ? { models: [model()], whole_table: true, perturbation: flips() } : { model: model() }),
  };
}

const flips = () => ({ ...JSON.parse(byId("replications").dataset.flips), ...suspects() });

function suspects() {
  const column = valueOf("suspect-column");
  return { only: column && { column, values: listIn("suspect-values") }, from_class: valueOf("suspect-from_class"), by: valueOf("suspect-by") };
}

// The usual ones are left to the service, which leaves out any that the test rows cannot give.
function metrics() {
  const offered = metricBoxes().filter(({ disabled }) => !disabled);
  if (offered.every(({ checked, defaultChecked }) => checked === defaultChecked)) return undefined;
  const ticked = offered.filter(({ checked }) => checked).map(({ id }) => id);
  return ticked.length ? ticked : ["accuracy"];
}

function criterion() {
  const type = valueOf("criterion");
  if (!type) return undefined;
  return {
    type,
    ...values("degrees", "feature", "minus", "value", "level", "metric", "class_value", "by"),
    ...waldOptions(),
    ...Object.fromEntries(LIMITS.map((id) => [id, chosenHas("metric", "share") ? share(id) : valueOf(id)])),
    row: type === "prediction" ? valuesIn("cells") : undefined,
  };
}

function model() {
  if (byId("model").disabled) return undefined;
  return valueOf("parts") ? { vote: oneModel(), ...values("parts") } : oneModel();
}

function oneModel() {
  if (valueOf("estimator")) return { estimator: valueOf("estimator"), params: params(), ...values("threshold") };
  const [kernel, effects] = [valueOf("kernel"), columnsWith("fixed_effects")];
  return {
    ...values("loss", "rho", "regularization", "C", "l1_ratio", "transform", "fit_intercept", "threshold"),
    // The control is hidden where no scaling can change the answer.
    standardize: { true: true, fixed: "fixed", false: false }[valueOf("standardize") ?? "false"],
    fixed_effects: effects.length ? effects : undefined,
    class_weight: byId("weights").disabled ? valueOf("class_weight") : valuesIn("weights"),
    kernel: kernel && { type: kernel, ...values("degree", "gamma") },
    ...(valueOf("criterion") === "significance" && !valueOf("C") && { regularization: valueOf("regularization") ?? 0 }),
  };
}

function params() {
  const typed = [...byId("params").querySelectorAll("input:enabled")].filter(({ value }) => value.trim());
  return Object.fromEntries(typed.map(({ dataset, value }) => [dataset.param, parameter(value.trim())]));
}

// JSON, one of Python's constants, or else text.
function parameter(text) {
  if (CONSTANTS.has(text.toLowerCase())) return CONSTANTS.get(text.toLowerCase());
  // It is a share, where 1 would be a count.
  if (/^1\.0*$/.test(text)) return JSON.rawJSON("1.0");
  if (Number.isFinite(Number(text))) return Number(text);
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

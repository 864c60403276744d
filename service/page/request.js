// The form as a job's request. A control that is hidden or empty gives undefined, which JSON omits.

import { byId, valueOf } from "./dom.js";
import { valuesIn } from "./table_controls.js";

const values = (...ids) => Object.fromEntries(ids.map((id) => [id, valueOf(id)]));

const CONSTANTS = new Map([["none", null], ["true", true], ["false", false]]);

// Rounding keeps 29% at 0.29, which a bare division may miss by a last digit.
const share = (id) => valueOf(id) && Number((valueOf(id) / 100).toPrecision(12));

export function requestFor({ training, test }, name) {
  const kind = valueOf("kind");
  const threat = valueOf("contamination");
  return {
    ...values("kind", "effort", "time_limit_s", "rows", "draws", "replications", "prove", "tol"),
    name,
    dataset_id: training.id,
    test_dataset_id: byId("test").disabled ? undefined : test?.id,
    contamination: threat && { type: threat, radius: valueOf("radius") },
    tolerate_fraction: share("tolerate"),
    criterion: criterion(),
    ...(kind === "guarantee" && values("class_value")),
    ...(kind === "pab" ? { models: [model()], whole_table: true } : { model: model() }),
  };
}

function criterion() {
  const type = valueOf("criterion");
  if (!type) return undefined;
  return {
    type,
    ...values("degrees", "feature", "level", "metric", "class_value"),
    at_least: share("at_least"),
    max_drop: share("max_drop"),
    row: type === "prediction" ? valuesIn("cells") : undefined,
  };
}

function model() {
  if (byId("model").disabled) return undefined;
  if (valueOf("estimator")) return { estimator: valueOf("estimator"), params: params() };
  const kernel = valueOf("kernel");
  return {
    ...values("loss", "rho", "regularization", "C", "l1_ratio", "fit_intercept"),
    standardize: { true: true, fixed: "fixed", false: false }[valueOf("standardize")],
    class_weight: byId("weights").disabled ? valueOf("class_weight") : valuesIn("weights"),
    kernel: kernel && { type: kernel, ...values("degree", "gamma") },
    ...(valueOf("criterion") === "significance" && { loss: "logistic", regularization: 0 }),
  };
}

function params() {
  const typed = [...byId("params").querySelectorAll("input:enabled")].filter(({ value }) => value.trim());
  return Object.fromEntries(typed.map(({ dataset, value }) => [dataset.param, parameter(value.trim())]));
}

// JSON, one of Python's constants, or else text.
function parameter(text) {
  if (CONSTANTS.has(text.toLowerCase())) return CONSTANTS.get(text.toLowerCase());
  // scikit-learn reads 1.0 as a share and 1 as a count, and JavaScript would write both as 1.
  if (/^1\.0*$/.test(text)) return JSON.rawJSON("1.0");
  if (Number.isFinite(Number(text))) return Number(text);
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

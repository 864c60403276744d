// Putting a job's request back into the form: the inverse of request.js.

import { get, post } from "./api.js";
import { byId, say, writeList } from "./dom.js";
import { keepDifferences } from "./kept.js";
import { LIMITS, chosenHas, metricBoxes } from "./offers.js";
import { formRequest, rounded } from "./request.js";
import { tables, useTablesOf } from "./table.js";
import { setValuesIn } from "./table_controls.js";

const pick = (object, ...names) => Object.fromEntries(names.map((name) => [name, object?.[name]]));
const percent = (share) => (share == null ? share : rounded(100 * share));
let last = Promise.resolve();

// `fitForm` brings the offers up to date. Jobs that are opened in quick succession take turns.
export function refillForm(request, fitForm) {
  const turn = last.then(async () => {
    byId("ask").inert = true;
    await refill(request, fitForm).finally(() => (byId("ask").inert = false));
  });
  last = turn.catch(() => {});
  return turn;
}

async function refill(request, fitForm) {
  const isOffered = request.dataset_id && [...byId("kind").options].some(({ value }) => value === request.kind);
  const [training, test] = isOffered ? await Promise.all([request.dataset_id, request.test_dataset_id].map(stored)) : [];
  const why = isOffered ? "its table has been deleted" : "the form has no such question";
  say("unfilled", training ? "" : `The form above does not show this job, since ${why}.`);
  if (!training) return;
  byId("find-feature").value = "";
  byId("kind").value = request.kind;
  await useTablesOf(request, training, test);
  if (!tables.training) return;
  for (const control of byId("ask").querySelectorAll(":is(#question, #model, #search) :is(input, select)")) reset(control);
  // The first values decide which options, units and cells the others have.
  for (let pass = 0; pass < 2; pass++) {
    fill(request);
    await fitForm({ check: false });
  }
  const sent = formRequest(tables);
  const checked = await post("checks", sent).catch(() => ({ request: sent }));
  keepDifferences(request, sent, checked.request);
  await fitForm();
}

function stored(id) {
  return id ? get(`datasets/${id}`).catch((problem) => (problem.status === 404 ? null : Promise.reject(problem))) : null;
}

function reset(control) {
  // A limit's default depends on its unit, and the test table has just been read.
  if (LIMITS.includes(control.id) || control.closest("#test-table")) return;
  if (control.type === "checkbox") control.checked = control.defaultChecked;
  else if (!control.options) control.value = control.defaultValue;
  else control.selectedIndex = Math.max([...control.options].findIndex(({ defaultSelected }) => defaultSelected), 0);
}

// A value that no option has is left to kept.js.
function put(values) {
  for (const [id, value] of Object.entries(values)) {
    const control = byId(id);
    if (value == null || !control) continue;
    if (control.type === "checkbox") control.checked = value;
    else if (!control.options || [...control.options].some((option) => option.value === String(value))) control.value = value;
  }
}

function fill(request) {
  const { contamination: threat, criterion, metrics } = request;
  const suspects = threat ?? request.perturbation;
  put({
    ...pick(request, "kind", "effort", "time_limit_s", "draws", "replications", "prove", "tol", "class_value", "by", "cov_type", "use_t"),
    ...pick(threat, "radius", "low", "high"),
    contamination: threat?.type,
    within: threat?.within === null ? "" : threat?.within,
    "suspect-column": suspects?.only?.column,
    "suspect-from_class": suspects?.from_class,
    "suspect-by": suspects?.by,
    rows: request.rows === null ? "" : request.rows,
    fraction: percent(request.fraction),
    tolerate: percent(request.tolerate_fraction),
    max_cost: request.max_cost === null ? "" : percent(request.max_cost),
  });
  writeList("suspect-values", suspects?.only?.values ?? []);
  if (metrics) for (const box of metricBoxes()) box.checked = metrics.includes(box.id) || (box.disabled && box.defaultChecked);
  fillFeature(criterion?.feature ?? request.features?.[0]);
  if (criterion) fillCriterion(criterion);
  const model = request.model ?? request.models?.[0];
  if (model) fillModel(model.vote ?? model);
  put({ parts: model?.parts });
}

// A long list holds only the features that are searched for.
function fillFeature(feature) {
  if (!feature) return;
  byId("find-feature").value = feature;
  byId("find-feature").oninput();
  put({ feature });
}

function fillCriterion(criterion) {
  put({ criterion: criterion.type, ...pick(criterion, "degrees", "minus", "value", "level", "metric", "class_value", "by", "cov_type", "use_t") });
  const limit = LIMITS.find((id) => criterion[id] != null);
  if (limit) put({ limit, [limit]: chosenHas("metric", "share") ? percent(criterion[limit]) : criterion[limit] });
  setValuesIn("cells", criterion.row ?? {});
}

function fillModel(model) {
  const { standardize, transform, class_weight, kernel } = model;
  put({
    ...pick(model, "estimator", "threshold", "loss", "rho", "regularization", "C", "fit_intercept"),
    ...pick(kernel, "degree", "gamma"),
    kernel: kernel?.type,
    l1_ratio: model.l1_ratio || null,
    standardize: standardize?.scale ? "fixed" : standardize,
    transform: transform?.knots ? (transform.ranks ? "rank" : "clip") : transform,
    class_weight: class_weight && class_weight !== "balanced" ? "own" : class_weight,
  });
  if (byId("class_weight").value === "own") setValuesIn("weights", class_weight);
  const defaults = JSON.parse(byId("estimator").selectedOptions[0].dataset.defaults);
  for (const [name, value] of Object.entries(model.params ?? {})) {
    const typed = typeof value === "string" ? value : value === null ? "None" : JSON.stringify(value);
    if (JSON.stringify(value) !== JSON.stringify(defaults[name])) put({ [`param-${name}`]: typed });
  }
}

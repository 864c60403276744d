// What the label and the columns' roles say of a regression, and the controls that only it has.

import { QUANTITIES, columnsWith } from "./columns.js";
import { byId, show, valueOf } from "./dom.js";

const hasRole = (...roles) => roles.some((role) => columnsWith(role).length > 0);

// The form says this, and not the dataset, so that no choice is lost while the table is read again.
export const isNumber = () =>
  (!byId("sample").checked && byId("label-outcome").value === "number") || hasRole("exposure_column", "trials_column");

// The table then takes no question about a classifier.
export const isForRegression = () => isNumber() || hasRole("offset_column", "fixed_effects", "cluster");

// The columns that have such roles in a job.
export function rolesIn(request, dataset) {
  return {
    ...Object.fromEntries(QUANTITIES.map((role) => [role, [dataset[role]].filter(Boolean)])),
    fixed_effects: request.model?.fixed_effects ?? [],
    cluster: [request.cluster ?? request.criterion?.cluster].filter(Boolean),
  };
}

// Of two classes, only a regression has a probit's test, or errors other than the classical ones.
export function isRegression(criterion) {
  const hasOwnTest = byId("cov_type").value !== "nonrobust" || byId("use_t").value === "true" || byId("loss").value === "probit";
  return isForRegression() || (criterion === "significance" && hasOwnTest);
}

export function suitsAsLoss({ value, dataset }, isBinomial) {
  if (hasRole("exposure_column")) return value === "poisson";
  if (isNumber() && !hasRole("trials_column")) return "number" in dataset;
  return isBinomial ? "binomial" in dataset : !("number" in dataset);
}

export function suitsAsThreat({ value }, regression) {
  return regression ? ["drop", isNumber() ? "outcome" : "label_flip"].includes(value) : value !== "outcome";
}

export function offerTest(criterion) {
  const isPenalised = valueOf("regularization") > 0 || valueOf("C") > 0;
  const tested = criterion === "significance" || (isForRegression() && !isPenalised);
  const [cluster] = columnsWith("cluster");
  for (const id of ["minus", "value"]) show(id, criterion === "sign");
  show("cov_type", tested && !cluster);
  show("use_t", tested);
  Object.assign(byId("clustered"), { hidden: !(tested && cluster), textContent: `The errors are clustered by ${cluster}.` });
  byId("coefficient").hidden = !tested && criterion !== "sign";
  byId("coefficient").open ||= isForRegression();
}

// The fields of the Wald test, if the model has one.
export function waldOptions() {
  if (byId("use_t").disabled) return {};
  const [cluster] = columnsWith("cluster");
  return { cov_type: cluster ? "cluster" : valueOf("cov_type"), cluster, use_t: { true: true, false: false }[valueOf("use_t")] };
}

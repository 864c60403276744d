// Which controls bear on the question. Earlier ones decide later ones: the kind of question, the
// criterion, the model. Whether their values go together is for the service to say.

import { columnsWith } from "./columns.js";
import { byId, keepOptions, show, unmarked, valueOf } from "./dom.js";
import { isForRegression, isNumber, isRegression, offerTest, suitsAsLoss, suitsAsThreat } from "./regression.js";
import { MOST_FEATURES_LISTED } from "./table_controls.js";

const OF_A_COEFFICIENT = ["sign", "significance"];
const OF_A_SPEC = ["angle", ...OF_A_COEFFICIENT];
export const LIMITS = ["max_drop", "at_least", "max_rise", "at_most"];
const MOST_ROW_CELLS = 200;

// Shows or hides the control, and returns its value.
function offer(id, shown) {
  show(id, shown);
  return valueOf(id);
}

export function updateOffers({ training, refused, ofJob }) {
  keepOptions("kind", ({ dataset }) => !isForRegression() || "regression" in dataset);
  for (const option of byId("kind").options) {
    const problem = training && refused.get(option.value);
    Object.assign(option, { disabled: option.hidden || Boolean(problem), title: unmarked(problem?.message ?? "") });
  }
  const kind = valueOf("kind");
  const asks = (...kinds) => kinds.includes(kind);
  const criterion = offerCriterion(kind, training);
  keepOptions("loss", (option) => suitsAsLoss(option, isForRegression() || criterion === "significance"));
  const regression = isRegression(criterion);

  keepOptions("contamination", (option) => suitsAsThreat(option, regression));
  const threat = offer("contamination", asks("breakdown", "guarantee", "harden", "influence"));
  const limited = Boolean(threat) && chosenHas("contamination", "radius");
  const within = offer("within", limited);
  show("radius", limited);
  byId("radius").placeholder = within ? "no limit but the ranges" : "as far as the farthest row";
  show("radius-note", limited && (!within || Boolean(valueOf("radius"))));
  for (const id of ["low", "high"]) show(id, threat === "outcome");
  for (const id of ["rows", "fraction"]) show(id, asks("guarantee"));
  byId("rows").required = !byId("fraction").value;
  show("tolerate", asks("breakdown", "harden"));
  Object.assign(byId("tolerate"), { required: asks("harden"), placeholder: asks("harden") ? "" : "optional" });
  show("max_cost", !regression && (asks("harden") || valueOf("tolerate") !== undefined));
  show("replications", asks("pab"));

  const tested = asks("breakdown", "guarantee", "harden", "pab") && !regression;
  offerTestTable(tested, ofJob.test);

  offerMetrics(asks("guarantee") && !regression);
  offerGroups(training, asks("pab") || (Boolean(threat) && !chosenHas("contamination", "adds")));
  show("model", kind !== "overlap");
  show("threshold", (tested || asks("fit")) && !regression && training?.positive !== null);
  const needsSpec = OF_A_SPEC.includes(criterion) || regression;
  const takesAnyModel = asks("breakdown", "guarantee", "harden", "pab");
  const votes = Boolean(offer("parts", (takesAnyModel || asks("fit")) && !needsSpec));
  const estimator = offerEstimator((takesAnyModel || votes) && !needsSpec);
  show("vote-note", votes);
  show("refits-note", !votes);
  show("no-harm", valueOf("tolerate") !== undefined && asks("breakdown") && !criterion && !estimator && !votes);
  show("prove", asks("breakdown", "guarantee") && (!estimator || votes));
  show("draws", (asks("guarantee") && !regression) || (asks("breakdown") && Boolean(estimator) && !votes));
  offerSpec(kind, criterion, regression);
  offerTest(criterion);
  const byProbability = estimator || (["logistic", "probit"].includes(byId("loss").value) && (valueOf("rho") ?? 1) === 1);
  byId("threshold").placeholder = byProbability ? "a probability of 0.5" : "a score of 0";
  const watched = asks("pab") ? "accuracy" : "accuracy or a recall";
  if ((estimator || votes) && !asks("harden")) byId("no-criterion").text = `the default: ${watched} falls by five points`;
  const onMetrics = asks("guarantee") || (asks("breakdown") && criterion === "metric");
  show("tol", onMetrics && !regression && !votes && valueOf("loss") === "logistic");
  explainSteps(kind, threat);
}

// The service marks each option with what its schema says of it.
export function chosenHas(id, mark) {
  return mark in byId(id).selectedOptions[0].dataset;
}

function offerTestTable(tested, ofJob) {
  const hasFile = byId("test").files.length > 0;
  for (const id of ["test-table", "test"]) show(id, tested);
  for (const id of ["test-missing", "unseen", "test-format"]) show(id, hasFile);
  show("no-test", hasFile || Boolean(ofJob));
}

function offerCriterion(kind, training) {
  const features = training?.feature_names.length ?? 0;
  byId("no-criterion").text = kind === "harden" ? "nothing: prove the best accuracy" : "the default: it turns by 90°";
  keepOptions("criterion", ({ value }) => !isForRegression() || OF_A_COEFFICIENT.includes(value));
  // The row to watch is typed cell by cell, and a sparse table does not list its columns.
  const byRow = byId("criterion").querySelector("[value=prediction]");
  byRow.disabled ||= training?.stored_entries != null || features > MOST_ROW_CELLS;
  if (byRow.disabled && byRow.selected) byId("no-criterion").selected = true;
  const criterion = offer("criterion", ["breakdown", "harden", "pab"].includes(kind));
  const metric = offer("metric", criterion === "metric");
  // With no positive class, each class has its own coefficients.
  const ofOneClass = metric ? chosenHas("metric", "classed") : criterion === "sign" && training?.positive === null;
  show("class_value", (ofOneClass || kind === "guarantee") && !isForRegression());
  offerLimit(criterion === "metric");
  show("degrees", criterion === "angle");
  const ofFeature = OF_A_COEFFICIENT.includes(criterion) || (kind === "guarantee" && isForRegression());
  show("feature", ofFeature);
  show("find-feature", ofFeature && features > MOST_FEATURES_LISTED);
  show("level", criterion === "significance");
  show("row", criterion === "prediction");
  return criterion;
}

// A metric has a floor or a ceiling, which is typed in percent if the metric is a share.
function offerLimit(asked) {
  const { options, selectedIndex } = byId("limit");
  for (const option of options) option.hidden = option.disabled = "lower" in option.dataset !== chosenHas("metric", "lower");
  if (options[selectedIndex].disabled) options.selectedIndex = (selectedIndex + 2) % options.length;
  const limit = offer("limit", asked);
  const inPercent = chosenHas("metric", "share");
  for (const input of LIMITS.map(byId)) {
    show(input.id, limit === input.id);
    const caption = input.previousElementSibling;
    const unit = inPercent ? caption.dataset.share : "Number";
    if (caption.textContent === unit) continue;
    caption.textContent = unit;
    Object.assign(input, { max: inPercent ? 100 : "", value: input.defaultValue / (inPercent ? 1 : 100) });
  }
}

export const metricBoxes = () => [...byId("metrics").querySelectorAll("input")];

function offerMetrics(asked) {
  byId("metrics").hidden = !asked;
  // A metric of one class is among the usual ones only once a class is named.
  const isIdle = ({ dataset }) => "usual" in dataset && "classed" in dataset && !valueOf("class_value");
  for (const box of metricBoxes()) show(box.id, asked && !isIdle(box));
}

function offerGroups(training, takesSuspects) {
  const hasGroups = training?.group_columns.length > 0;
  const ticked = metricBoxes().some(({ id, dataset }) => valueOf(id) && "grouped" in dataset);
  const compares = ticked || (Boolean(valueOf("metric")) && chosenHas("metric", "grouped"));
  show("by", compares && hasGroups);
  byId("suspects").hidden = !takesSuspects;
  const column = offer("suspect-column", takesSuspects && hasGroups);
  show("suspect-values", Boolean(column));
  const fromClass = offer("suspect-from_class", takesSuspects && !isNumber());
  const by = offer("suspect-by", takesSuspects && hasGroups);
  show("no-groups", !hasGroups && (compares || (takesSuspects && byId("suspects").open)));
  // The choices still count while they are folded away.
  const chosen = [column && `some values of ${column}`, fromClass && `class ${fromClass}`, by && `whole groups of ${by}`];
  byId("suspects-now").textContent = chosen.filter(Boolean).join(", ") || "any";
  for (const unit of byId("ask").querySelectorAll("[data-unit]")) unit.textContent = by ? "groups" : "rows";
}

// Each estimator's option lists its parameters, with their defaults.
function offerEstimator(allowed) {
  const estimator = offer("estimator", allowed);
  show("params", Boolean(estimator));
  show("spec", !estimator);
  const defaults = JSON.parse(byId("estimator").selectedOptions[0].dataset.defaults);
  for (const input of byId("params").querySelectorAll("input")) {
    show(input.id, input.dataset.param in defaults);
    input.placeholder = defaults[input.dataset.param] ?? "None";
  }
  return estimator;
}

function offerSpec(kind, criterion, regression) {
  // A Wald test is of a plain model, and `loss_design` chooses the cap.
  const wald = criterion === "significance";
  show("rho", !wald && !regression && kind !== "loss_design");
  const usual = regression || wald || byId("loss").value === "probit" ? "0" : byId("tolerate").value || kind === "guarantee" ? "" : "0.01";
  byId("regularization").placeholder = byId("C").value ? "" : usual;
  show("standardize", !regression || valueOf("regularization") > 0 || valueOf("C") > 0);
  byId("scaling-note").hidden = byId("standardize").disabled || Boolean(valueOf("parts"));
  show("class_weight", !regression);
  show("transform", !regression && !wald);
  show("fit_intercept", !columnsWith("fixed_effects").length);
  byId("fit_intercept").closest("details").hidden = byId("fit_intercept").disabled;
  const kernel = offer("kernel", !wald && !regression);
  show("degree", kernel === "polynomial");
  show("gamma", kernel === "gaussian");
  show("l1_ratio", !wald && !regression);
  show("weights", valueOf("class_weight") === "own");
}

// Says before the run what the scaling means for a proof.
function explainSteps(kind, threat) {
  const proving = valueOf("prove") === true;
  const bounded = chosenHas("loss", "bounded") || (valueOf("rho") ?? 1) < 1;
  const by = bounded && valueOf("loss") ? "median and a robust spread" : "mean and standard deviation";
  let again = `Each training scales the columns again, by their ${by}.`;
  if (["harden", "loss_design"].includes(kind)) again += " Where a proof needs it, the choice gets a fixed scaling.";
  else if (proving && threat && chosenHas("contamination", "relabels")) again += " Flipped labels cannot change that, so a proof covers it.";
  else if (proving && valueOf("transform")) again += " These bad rows can change that and the transform, so for a proof choose fixed.";
  else if (proving && valueOf("regularization") !== 0 && valueOf("criterion") !== "significance") {
    again += ["polynomial", "gaussian"].includes(valueOf("kernel"))
      ? " These bad rows can change that, so with a kernel nothing is proved. For a proof, choose fixed or none."
      : " These bad rows can change that. A proof allows for it, and may reach further with fixed or none.";
  }
  byId("scaling-note").textContent = {
    true: again,
    fixed: `The columns keep this table's ${valueOf("transform") ? "transform, " : ""}means and standard deviations. A proof holds only if you train with those constants.`,
    false: valueOf("transform")
      ? "Each training works the transform out again, so only flipped labels get a proof. For other bad rows, choose fixed."
      : "The columns stay as they are, so bad rows have no scaling to change.",
  }[byId("standardize").value];
}

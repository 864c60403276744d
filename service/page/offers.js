// Which controls and choices are on offer, so that none is refused later. Earlier ones decide later
// ones: the table, the question, the criterion, the model.

import { byId, show, valueOf } from "./dom.js";
import { hasBalancedAccuracy, hasSeveralClasses, isSparse, takesContamination, takesKind } from "./support.js";
import { MOST_FEATURES_LISTED } from "./table_controls.js";

const BOUNDED = ["sigmoid", "truncated_hinge", "psi"];
const UNCAPPABLE = ["square", ...BOUNDED];
const OF_A_COEFFICIENT = ["sign", "significance"];
const MOST_ROW_CELLS = 200;

// What `allowed` rules out is greyed, and the choice then moves to the first that is left.
function offer(id, shown, allowed = () => true) {
  const select = byId(id);
  for (const option of select.options) option.disabled = !allowed(option.value);
  const first = [...select.options].find((option) => !option.disabled);
  if (first && select.selectedOptions[0]?.disabled) first.selected = true;
  show(id, shown);
  return valueOf(id);
}

export function updateOffers({ training, test }) {
  const kind = offer("kind", true, (each) => takesKind(each, training));
  const asks = (...kinds) => kinds.includes(kind);

  const attacked = asks("breakdown", "guarantee", "harden", "influence");
  const threat = offer("contamination", attacked, (each) => takesContamination(each, training));
  show("radius", ["bounded", "insert"].includes(threat));
  show("rows", asks("guarantee"));
  byId("rows").max = training?.n_rows ?? "";
  show("tolerate", asks("breakdown", "harden"));
  Object.assign(byId("tolerate"), { required: asks("harden"), placeholder: asks("harden") ? "" : "optional" });
  show("replications", asks("pab"));

  const tested = asks("breakdown", "guarantee", "harden", "pab");
  show("test", tested);
  for (const id of ["unseen", "no-test"]) show(id, tested && byId("test").files.length > 0);
  byId("test-problem").hidden = !(tested && byId("test-problem").textContent);

  show("prove", asks("breakdown", "guarantee"));

  const criterion = offerCriterion(kind, training, tested ? test : null);
  const gated = asks("breakdown") && valueOf("tolerate") !== undefined;
  show("no-harm", gated && !criterion);
  offerModel(kind, criterion, training, gated || asks("guarantee"));
  const onMetrics = asks("guarantee") || (asks("breakdown") && criterion === "metric");
  show("tol", onMetrics && valueOf("loss") === "logistic");
  explainSteps(kind, threat);
}

function offerCriterion(kind, training, test) {
  const features = training?.feature_names.length ?? 0;
  byId("no-criterion").text = kind === "harden" ? "nothing: prove the best accuracy" : "the default: it turns by 90°";
  const criterion = offer("criterion", ["breakdown", "harden", "pab"].includes(kind), (each) => {
    if (each === "prediction") return !isSparse(training) && features <= MOST_ROW_CELLS;
    if (hasSeveralClasses(training)) return !OF_A_COEFFICIENT.includes(each);
    // Only the unpenalised model has a Wald test.
    return each !== "significance" || !(kind === "harden" || isSparse(training));
  });
  const counts = new Map((test ?? training)?.classes.map(({ value, count }) => [value, count]));
  const metric = offer("metric", criterion === "metric", (each) => each !== "balanced_accuracy" || hasBalancedAccuracy(test));
  offer("class_value", metric === "recall" || kind === "guarantee", (each) => !each || counts.get(each) > 0);
  byId("class_value").required = metric === "recall";
  const limit = offer("limit", criterion === "metric");
  for (const id of ["max_drop", "at_least"]) show(id, limit === id);
  show("degrees", criterion === "angle");
  show("feature", OF_A_COEFFICIENT.includes(criterion));
  show("find-feature", OF_A_COEFFICIENT.includes(criterion) && features > MOST_FEATURES_LISTED);
  for (const id of ["level", "wald"]) show(id, criterion === "significance");
  show("row", criterion === "prediction");
  return criterion;
}

function offerModel(kind, criterion, training, decisive) {
  const wald = criterion === "significance";
  const designing = kind === "loss_design";
  const sparse = isSparse(training);
  // A plain fit of several classes takes any model.
  const several = hasSeveralClasses(training) && kind !== "fit";
  show("model", kind !== "overlap");
  const barred = designing ? UNCAPPABLE : sparse ? BOUNDED : [];
  const loss = offer("loss", !wald, (each) => !barred.includes(each));
  const linearOnly = criterion === "sign" || sparse || several;
  const kernel = offer("kernel", !wald, (each) => each === "linear" || !linearOnly);
  show("rho", !(wald || designing || sparse || UNCAPPABLE.includes(loss)));
  for (const id of ["regularization", "C"]) show(id, !wald);
  const needsPenalty = decisive && !wald && !isBounded();
  const hasC = byId("C").value !== "";
  const placeholder = hasC ? "" : needsPenalty ? "this or C is needed" : "0.01";
  Object.assign(byId("regularization"), { required: needsPenalty && !hasC, placeholder });
  show("penalty-note", needsPenalty);
  const unpenalised = (kernel !== "linear" || sparse) && valueOf("regularization") === 0;
  const needy = sparse ? "A sparse table" : "This kernel";
  byId("regularization").setCustomValidity(unpenalised ? `${needy} needs a penalty above 0.` : "");
  show("degree", kernel === "polynomial");
  show("gamma", kernel === "gaussian");
  const multinomial = several && loss === "logistic" && (valueOf("rho") ?? 1) === 1;
  show("l1_ratio", kernel === "linear" && !sparse && !multinomial);
  show("fit_intercept", kernel !== "polynomial" && !(sparse && valueOf("standardize") !== "false"));
  show("weights", valueOf("class_weight") === "own");
}

const isBounded = () => BOUNDED.includes(valueOf("loss")) || (valueOf("rho") ?? 1) < 1;

// Says before the run which steps would stand in the way of a proof.
function explainSteps(kind, threat) {
  const proving = valueOf("prove") === true;
  show("balanced-note", proving && valueOf("class_weight") === "balanced");
  const by = isBounded() ? "median and a robust spread" : "mean and standard deviation";
  let again = `Each training scales the columns again, by their ${by}.`;
  if (["harden", "loss_design"].includes(kind)) again += " Where a proof needs it, the choice gets a fixed scaling.";
  else if (proving && threat === "label_flip") again += " Flipped labels cannot change that, so a proof covers it.";
  else if (proving && valueOf("regularization") !== 0 && valueOf("criterion") !== "significance") {
    again += " These bad rows can change that, so they are tried, but nothing is proved. For a proof, choose fixed or none.";
  }
  byId("scaling-note").textContent = {
    true: again,
    fixed: "The columns keep this table's means and standard deviations. A proof holds only if you train with those constants.",
    false: "The columns stay as they are, so bad rows have no scaling to change.",
  }[byId("standardize").value];
}

// What the service takes of a table. It has the last word; tests/page/test_offers.py keeps us in step.

const MOST_CLASSES = 100;
const MOST_OVERLAP_DIMENSIONS = 300;
const MOST_FEATURES_OF_NEW_ROWS = 2500;
const SPARSE_KINDS = ["fit", "breakdown", "guarantee"];
const TWO_CLASS_KINDS = ["loss_design", "influence", "overlap"];

export const isSparse = (dataset) => dataset?.stored_entries != null;
export const hasSeveralClasses = (dataset) => dataset?.positive === null;

export function takesKind(kind, training) {
  if (!training) return true;
  const rank = Math.min(training.n_rows, training.feature_names.length);
  return !(
    (isSparse(training) && !SPARSE_KINDS.includes(kind)) ||
    (hasSeveralClasses(training) && TWO_CLASS_KINDS.includes(kind)) ||
    (kind === "overlap" && rank > MOST_OVERLAP_DIMENSIONS)
  );
}

export function takesContamination(type, training) {
  const wide = hasSeveralClasses(training) && training.feature_names.length > MOST_FEATURES_OF_NEW_ROWS;
  return !wide || ["label_flip", "drop"].includes(type);
}

export function hasBalancedAccuracy(test) {
  if (!test) return true;
  if (hasSeveralClasses(test)) return test.classes.every(({ count }) => count > 0);
  const { count } = test.classes.find(({ value }) => value === test.positive);
  return count > 0 && count < test.n_rows;
}

// Why no question at all can be asked of it, as a problem's fields; else null.
export function obstacleOf(dataset) {
  const { classes } = dataset;
  const [several, sparse] = [hasSeveralClasses(dataset), isSparse(dataset)];
  if (several && (sparse || classes.length > MOST_CLASSES)) {
    const most = sparse ? "a sparse table takes two" : `the limit is ${MOST_CLASSES}`;
    const cure = "Set `positive` to the class to run against the rest, or choose another `label`.";
    return { detail: `The label has ${classes.length} classes, and ${most}. ${cure}`, errors: [{ field: "positive" }] };
  }
  return null;
}

// Why some choices are greyed or missing.
export function limitsOf(dataset) {
  return [
    isSparse(dataset) && "The table is sparse, so fewer questions and models are offered.",
    hasSeveralClasses(dataset) && "Some questions and models need two classes. For those, set `positive`.",
  ].filter(Boolean);
}

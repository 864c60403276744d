// What the page says of each table that the service has taken.

import { byId, element, prose } from "./dom.js";

const count = (number) => number.toLocaleString("en");
const messages = ({ warnings }) => warnings.map(({ message }) => message);

export function tell(id, lines) {
  byId(id).replaceChildren(...lines.map((line) => element("p", {}, ...prose(line))));
}

// `name` is given for the table of an opened job.
export function ofTraining(training, refused, name) {
  const { n_rows, feature_names, classes, positive, label } = training;
  const source = name && `The job's table is in use: ${name}, with the label ${label}. To change its columns, choose its file.`;
  const size = `Rows: ${count(n_rows)}. Features: ${count(feature_names.length)}.`;
  const areNumbers = classes.length > 2 && classes.every(({ value }) => Number.isFinite(Number(value)));
  const hint = areNumbers ? " The label was read as classes. For a regression, set its outcome under “Columns and their roles”." : "";
  const whose = positive === null ? hint : ` Positive class: ${positive}.`;
  const greyed = [...refused].slice(0, 1).map(([kind, why]) => `Some questions are greyed, such as ${kind}. ${why.message}`);
  return [source, size + whose, ...greyed, ...messages(training)].filter(Boolean);
}

export function ofTest(test) {
  const name = test.file_name ? ` ${test.file_name}` : "";
  return [`The test table${name} was read. Rows: ${count(test.n_rows)}. Dropped: ${count(test.n_dropped)}.`, ...messages(test)];
}

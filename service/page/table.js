// Reading the chosen files as soon as they change, so that the questions can fit the table.

import { refusedKinds } from "./admission.js";
import { post } from "./api.js";
import { addExcluded, addRoles, blameColumns, drawRoles, hasColumn, hideLabelsRole, setColumns } from "./columns.js";
import { byId, element, listIn, pause, setOptions, show, valueOf } from "./dom.js";
import { clearProblem, showProblem } from "./problems.js";
import { isForRegression, isNumber } from "./regression.js";

const SETTLE_SECONDS = 0.3;
const FORMAT = ["header", "delimiter", "decimal", "encoding", "sheet"];

// A table is null until the service has taken it. `refused` has the kinds of question that the
// training table rules out.
export const tables = { training: null, test: null, refused: new Map() };
let columnsAreStale = false;
// Aborted once a reading is over, or overtaken.
let current = new AbortController();
let reading = Promise.resolve();
let announce;

export function watchTables(onRead) {
  announce = onRead;
  byId("find").oninput = byId("unassigned").onchange = drawRoles;
  byId("table").onchange = ({ target }) => {
    if (target.id === "find") return;
    if (target.id === "file") setColumns({ columns: [], sparse_features: [] });
    const unlisted = target.id === "label" && !hasColumn(target.value.trim());
    columnsAreStale ||= unlisted || ["file", ...FORMAT].includes(target.id);
    tables.training = null;
    readTables();
  };
  byId("test").onchange = byId("unseen").onchange = readTables;
  byId("no-test").onclick = () => {
    byId("test").value = "";
    byId("test").focus();
    readTables();
  };
}

export function tableName() {
  return byId("sample").checked ? "wdbc" : byId("file").files[0].name.slice(0, 100);
}

const wantsTest = () => !byId("test").disabled && byId("test").files.length > 0;

// Whether the tables were taken. If not, the reason stands beside them.
export async function tablesAreTaken() {
  // Since an earlier reading, the file may have changed, or its dataset been deleted.
  if (current.signal.aborted) {
    tables.training = null;
    readTables();
  }
  for (let awaited; awaited !== reading; ) await (awaited = reading);
  return Boolean(tables.training && (tables.test || !wantsTest()));
}

export function readTables() {
  current.abort();
  const mine = (current = new AbortController());
  tables.test = null;
  for (const id of ["file", "upload"]) show(id, !byId("sample").checked);
  show("positive", !isNumber());
  reading = read(mine.signal).finally(() => mine.abort());
}

async function read(signal) {
  try {
    // A field changes as a click on something else begins, and that must not move meanwhile.
    await pause(SETTLE_SECONDS);
    signal.throwIfAborted();
    hideLabelsRole();
    for (const place of ["table-problem", "test-problem"]) clearProblem(place);
    if (!tables.training) tell(["Reading the table…"]);
    if (!tables.training) await takeTraining(signal);
    if (tables.training && byId("test").files.length && !isForRegression()) tables.test = await readTest(signal);
  } catch (problem) {
    if (signal.aborted) return;
    showProblem(tables.training ? "test-problem" : "table-problem", problem);
    if (!tables.training) blameColumns(problem, "table-problem");
  }
  tell(findings());
  announce();
}

async function takeTraining(signal) {
  const training = await readTraining(signal);
  const refused = training && !isForRegression() ? await refusedKinds(training) : new Map();
  signal.throwIfAborted();
  Object.assign(tables, { training, refused });
}

async function readTraining(signal) {
  if (byId("sample").checked) return post("datasets/samples/wdbc", undefined, signal);
  if (!byId("file").files.length) return null;
  if (columnsAreStale) {
    setColumns(await post("columns", formOf("file", ["label"]), signal));
    columnsAreStale = false;
  }
  if (!valueOf("label")) return null;
  const form = formOf("file", ["label", "positive", "missing"]);
  form.append("outcome", isNumber() ? "number" : "class");
  for (const text of listIn("missing_values")) form.append("missing_values", text);
  addRoles(form);
  const dataset = await post("datasets", form, signal);
  setOptions("classes", dataset.classes.map(({ value }) => value));
  return dataset;
}

function readTest(signal) {
  const form = formOf("test", ["missing"]);
  form.append("unseen", byId("unseen").value);
  form.append("like", tables.training.id);
  addExcluded(form);
  return post("datasets", form, signal);
}

function formOf(file, options) {
  const form = new FormData();
  for (const name of [...FORMAT, ...options]) form.append(name, valueOf(name) ?? "");
  form.append("file", byId(file).files[0]);
  return form;
}

function findings() {
  if (!tables.training) return [];
  const { n_rows, feature_names, classes, positive, warnings } = tables.training;
  const size = `Rows: ${n_rows.toLocaleString("en")}. Features: ${feature_names.length.toLocaleString("en")}.`;
  const areNumbers = classes.length > 2 && classes.every(({ value }) => Number.isFinite(Number(value)));
  const hint = areNumbers ? " The label was read as classes. For a regression, set its outcome under “Columns and their roles”." : "";
  const label = positive === null ? hint : ` Positive class: ${positive}.`;
  const greyed = [...tables.refused].slice(0, 1).map(([kind, why]) => `Some questions are greyed, such as ${kind}. ${why.message}`);
  return [size + label, ...greyed, ...warnings.map(({ message }) => message)];
}

function tell(lines) {
  byId("reading").replaceChildren(...lines.map((line) => element("p", {}, line)));
}

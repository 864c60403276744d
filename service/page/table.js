// Reading the chosen files as soon as they change, so that the questions can fit the table.

import { refusedKinds } from "./admission.js";
import { get, post } from "./api.js";
import * as columns from "./columns.js";
import { byId, listIn, pause, setOptions, show, valueOf } from "./dom.js";
import { clearProblem, showProblem } from "./problems.js";
import { ofTest, ofTraining, tell } from "./readings.js";
import { isForRegression, isNumber, rolesIn } from "./regression.js";

const SETTLE_SECONDS = 0.3;
const FORMAT = ["header", "delimiter", "decimal", "encoding", "sheet"];
// Each file has its own controls for its format, whose ids begin so.
const PREFIXES = { file: "", test: "test-" };

// A table is null until the service has taken it. `refused` has the kinds of question that the
// training table rules out. `ofJob` has an opened job's datasets, which stand in for files.
export const tables = { training: null, test: null, refused: new Map(), ofJob: {} };
let columnsAreStale = false;
let hadTable = false;
let labelIsCarried = false;
// Aborted once a reading is over, or overtaken.
let current = new AbortController();
let reading = Promise.resolve();
let announce;

export function watchTables(onRead) {
  announce = onRead;
  byId("find").oninput = byId("unassigned").onchange = columns.drawRoles;
  byId("table").onchange = ({ target }) => {
    if (target.id === "find") return;
    if (target.id === "file" || tables.ofJob.training) forgetTable();
    if (target.id === "label") labelIsCarried = false;
    const unlisted = target.id === "label" && !columns.hasColumn(target.value.trim());
    columnsAreStale ||= unlisted || ["file", ...FORMAT].includes(target.id);
    tables.training = null;
    readTables();
  };
  byId("test-table").onchange = ({ target }) => {
    if (target.id === "test") forgetTest();
    readTables();
  };
  byId("no-test").onclick = () => {
    byId("test").value = "";
    byId("test").focus();
    forgetTest();
    readTables();
  };
}

// What was said of one file is not assumed of the next. The label stays if that has such a column.
function forgetTable() {
  columns.clearColumns();
  setOptions("classes", []);
  if (hadTable) for (const id of ["positive", "missing_values", ...FORMAT]) byId(id).value = "";
  [labelIsCarried, hadTable, tables.ofJob.training] = [hadTable, true, null];
}

function forgetTest() {
  for (const name of FORMAT) byId(PREFIXES.test + name).value = "";
  tables.ofJob.test = null;
}

// A file that gives the job's own dataset stays chosen, so that its columns can still be changed.
export async function useTablesOf(request, training, test) {
  await settled();
  const roles = rolesIn(request, training);
  if (tables.training?.id !== training.id || !columns.hasRoles(roles)) {
    byId("file").value = "";
    byId("sample").checked = false;
    hadTable = true;
    forgetTable();
    columns.setRoles(roles);
    byId("label").value = training.label;
    byId("label-outcome").value = training.outcome;
    tables.training = null;
    tables.ofJob.training = { id: training.id, name: training.file_name ?? request.name ?? training.id };
  }
  if (!test || tables.test?.id !== test.id) {
    byId("test").value = "";
    tables.ofJob.test = test;
  }
  readTables();
  await settled();
}

export function tableName() {
  return (tables.ofJob.training?.name ?? (byId("sample").checked ? "wdbc" : byId("file").files[0].name)).slice(0, 100);
}

const wantsTest = () => !byId("test").disabled && Boolean(byId("test").files.length || tables.ofJob.test);

async function settled() {
  for (let awaited; awaited !== reading; ) await (awaited = reading);
}

// Whether the tables were taken. If not, the reason stands beside them.
export async function tablesAreTaken() {
  // Since an earlier reading, the file may have changed, or its dataset been deleted.
  if (current.signal.aborted) {
    tables.training = null;
    readTables();
  }
  await settled();
  return Boolean(tables.training && (tables.test || !wantsTest()));
}

export function readTables() {
  current.abort();
  const mine = (current = new AbortController());
  tables.test = null;
  show("file", !byId("sample").checked);
  byId("file").required = !tables.ofJob.training;
  for (const id of ["upload", "format"]) show(id, !byId("sample").checked && !tables.ofJob.training);
  show("positive", !isNumber());
  reading = read(mine.signal).finally(() => mine.abort());
}

async function read(signal) {
  try {
    // A field changes as a click on something else begins, and that must not move meanwhile.
    await pause(SETTLE_SECONDS);
    signal.throwIfAborted();
    columns.hideLabelsRole();
    for (const place of ["table-problem", "test-problem"]) clearProblem(place);
    if (!tables.training) tell("reading", ["Reading the table…"]);
    if (!tables.training) await takeTraining(signal);
    if (tables.training && !isForRegression()) await takeTest(signal);
  } catch (problem) {
    if (signal.aborted) return;
    const [file, place] = tables.training ? ["test", "test-problem"] : ["file", "table-problem"];
    if (valueOf(file)) problem.message = `${byId(file).files[0].name}: ${problem.message}`;
    showProblem(place, problem);
    if (!tables.training) columns.blameColumns(problem, place);
  }
  tell("reading", tables.training ? ofTraining(tables.training, tables.refused, tables.ofJob.training?.name) : []);
  tell("test-reading", tables.test ? ofTest(tables.test) : []);
  announce();
}

async function takeTraining(signal) {
  const training = await readTraining(signal);
  const refused = training && !isForRegression() ? await refusedKinds(training) : new Map();
  signal.throwIfAborted();
  Object.assign(tables, { training, refused });
}

async function readTraining(signal) {
  if (tables.ofJob.training) return get(`datasets/${tables.ofJob.training.id}`);
  if (byId("sample").checked) return post("datasets/samples/wdbc", undefined, signal);
  if (!byId("file").files.length) return null;
  if (columnsAreStale) await readColumns(signal);
  if (!valueOf("label")) return null;
  const form = formOf("file", ["label", "positive", "missing"]);
  form.append("outcome", isNumber() ? "number" : "class");
  for (const text of listIn("missing_values")) form.append("missing_values", text);
  columns.addRoles(form);
  const dataset = await post("datasets", form, signal);
  setOptions("classes", dataset.classes.map(({ value }) => value));
  return dataset;
}

async function readColumns(signal) {
  columns.setColumns(await post("columns", formOf("file", ["label"]), signal));
  if (labelIsCarried && !columns.hasColumn(byId("label").value.trim())) {
    byId("label").value = "";
    byId("label-outcome").value = "class";
    show("positive", true);
  }
  columnsAreStale = labelIsCarried = false;
}

async function takeTest(signal) {
  if (!byId("test").files.length) return (tables.test = tables.ofJob.test ?? null);
  const form = formOf("test", []);
  form.append("missing", byId("test-missing").value || (valueOf("missing") ?? ""));
  form.append("unseen", byId("unseen").value);
  form.append("like", tables.training.id);
  columns.addExcluded(form);
  tables.test = await post("datasets", form, signal);
}

function formOf(file, options) {
  const form = new FormData();
  for (const name of FORMAT) form.append(name, byId(PREFIXES[file] + name).value);
  for (const name of options) form.append(name, valueOf(name) ?? "");
  form.append("file", byId(file).files[0]);
  return form;
}

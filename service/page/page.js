// Ties the page's parts together, and runs the question.

import { checkRequest } from "./admission.js";
import { post } from "./api.js";
import { byId, unfold } from "./dom.js";
import { listKept } from "./kept.js";
import { watchKey } from "./key.js";
import { watchNextSteps } from "./next_steps.js";
import { updateOffers } from "./offers.js";
import { guarded, showProblem } from "./problems.js";
import { refreshJobs, watchPages } from "./recent.js";
import { refillForm } from "./refill.js";
import { formRequest, requestFor } from "./request.js";
import { readTables, tableName, tables, tablesAreTaken, watchTables } from "./table.js";
import { fillFromTable, fillRow } from "./table_controls.js";
import { showProgress, stopWatching, watchAddress } from "./watch.js";

async function fitFormToChoices({ check = true } = {}) {
  fillFromTable(tables.training);
  updateOffers(tables);
  await fillRow(tables.training).catch((problem) => showProblem("problem", problem));
  if (!check) return;
  listKept(tables.training && formRequest(tables), fitFormToChoices);
  const complete = tables.training && !byId("ask").querySelector("input:invalid, select:invalid");
  await checkRequest(complete ? requestFor(tables) : null);
}

// Null if the form needs the user first.
async function submit() {
  const before = byId("criterion").value;
  if (!(await tablesAreTaken())) return turnTo(tables.training ? "test-problem" : "table-problem");
  const [taken, name] = [{ ...tables }, tableName()];
  await fitFormToChoices();
  if (byId("criterion").value !== before) throw new Error("A row of this table is too long to type. Choose another criterion.");
  if (!byId("ask").reportValidity()) return null;
  const request = requestFor(taken, name);
  const refusedAt = await checkRequest(request, { again: true });
  return refusedAt ? turnTo(refusedAt) : post("jobs", request);
}

function turnTo(place) {
  byId(place).scrollIntoView({ block: "center" });
  return null;
}

async function run() {
  // A disabled button would lose the keyboard's focus.
  if (byId("run").ariaDisabled === "true") return;
  byId("run").ariaDisabled = true;
  stopWatching();
  showProgress("reading the table");
  const job = await submit().finally(() => {
    byId("run").ariaDisabled = null;
    stopWatching();
  });
  if (!job) return;
  history.pushState(null, "", `#${job.id}`);
  await watchAddress();
}

const openAddress = () => watchAddress((request) => refillForm(request, fitFormToChoices));

// For a request that is not the form's. `state` stays with the job's place in the tab's history.
async function start(request, state = null) {
  byId("job").focus({ preventScroll: true });
  byId("next").inert = true;
  const job = await post("jobs", request).finally(() => (byId("next").inert = false));
  history.pushState(state, "", `#${job.id}`);
  await openAddress();
}

watchTables(fitFormToChoices);
watchNextSteps(start);
watchPages();
watchKey(() => {
  readTables();
  refreshJobs();
  guarded(openAddress)();
});
// Each of a pair is typed instead of the other.
for (const pair of [["C", "regularization"], ["rows", "fraction"]]) {
  for (const [typed, other] of [pair, pair.toReversed()]) byId(typed).oninput = () => (byId(other).value = "");
}
byId("ask").oninput = byId("ask").onchange = byId("suspects").ontoggle = fitFormToChoices;
byId("ask").addEventListener("invalid", ({ target }) => unfold(target), true);
for (const id of ["find", "find-feature"]) byId(id).onkeydown = ({ key }) => key !== "Enter";
byId("ask").onsubmit = guarded(run);
onhashchange = guarded(() => {
  byId("job").focus({ preventScroll: true });
  return openAddress();
});
fitFormToChoices();
refreshJobs();
guarded(openAddress)();

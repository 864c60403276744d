// Ties the page's parts together, and runs the question.

import { checkRequest } from "./admission.js";
import { post } from "./api.js";
import { byId, unfold } from "./dom.js";
import { watchKey } from "./key.js";
import { updateOffers } from "./offers.js";
import { guarded, showProblem } from "./problems.js";
import { refreshJobs, watchPages } from "./recent.js";
import { requestFor } from "./request.js";
import { readTables, tableName, tables, tablesAreTaken, watchTables } from "./table.js";
import { fillFromTable, fillRow } from "./table_controls.js";
import { showProgress, stopWatching, watchAddress } from "./watch.js";

async function fitFormToChoices() {
  fillFromTable(tables.training);
  updateOffers(tables);
  await fillRow(tables.training).catch((problem) => showProblem("problem", problem));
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

watchTables(fitFormToChoices);
watchPages();
watchKey(() => {
  readTables();
  refreshJobs();
  guarded(watchAddress)();
});
for (const [typed, other] of [["C", "regularization"], ["regularization", "C"]]) {
  byId(typed).oninput = () => (byId(other).value = "");
}
byId("ask").oninput = byId("ask").onchange = byId("suspects").ontoggle = fitFormToChoices;
byId("ask").addEventListener("invalid", ({ target }) => unfold(target), true);
for (const id of ["find", "find-feature"]) byId(id).onkeydown = ({ key }) => key !== "Enter";
byId("ask").onsubmit = guarded(run);
onhashchange = guarded(() => {
  byId("job").focus({ preventScroll: true });
  return watchAddress();
});
fitFormToChoices();
refreshJobs();
guarded(watchAddress)();

// Ties the page's parts together, and runs the question.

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
}

// Null if the form needs the user first.
async function submit() {
  const asked = () => ["kind", "criterion", "loss"].map((id) => byId(id).value).join();
  const before = asked();
  if (!(await tablesAreTaken())) {
    byId(tables.training ? "test-problem" : "table-problem").scrollIntoView({ block: "center" });
    return null;
  }
  const [taken, name] = [{ ...tables }, tableName()];
  await fitFormToChoices();
  if (asked() !== before) throw new Error("This table rules out that question. Check it, and run again.");
  return byId("ask").reportValidity() ? post("jobs", requestFor(taken, name)) : null;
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
byId("ask").oninput = byId("ask").onchange = fitFormToChoices;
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

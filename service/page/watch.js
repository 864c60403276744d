// Following the job or the batch in the page's address, until there is a report to show.

import { get, patiently, post, Problem } from "./api.js";
import { byId, say } from "./dom.js";
import { showNextSteps } from "./next_steps.js";
import { filesOf, showReport } from "./outcome.js";
import { guarded } from "./problems.js";
import { refreshJobs } from "./recent.js";

const POLL_SECONDS = 0.5;
const ROUTES = { job: "jobs", batch: "batches" };
let current = new AbortController();

export function showProgress(stage, fraction) {
  byId("running").hidden = false;
  byId("stage").textContent = stage;
  if (fraction) byId("progress").value = fraction;
  else byId("progress").removeAttribute("value");
}

function hideCancel() {
  if (document.activeElement === byId("cancel")) byId("run").focus({ preventScroll: true });
  byId("cancel").hidden = true;
}

export function stopWatching() {
  current.abort();
  hideCancel();
  byId("running").hidden = byId("outcome").hidden = true;
}

// `refill` is given the job's request, unless the form has just sent that.
export async function watchAddress(refill) {
  stopWatching();
  const [, id, type] = location.hash.match(/^#((job|batch)_\w+)$/) ?? [];
  say("unfilled");
  if (!id) return;
  const { signal } = (current = new AbortController());
  try {
    await follow(`${ROUTES[type]}/${id}`, signal, refill);
  } catch (problem) {
    if (signal.aborted) return;
    stopWatching();
    throw problem;
  }
}

async function follow(path, signal, refill) {
  const ask = (attempt) =>
    patiently(attempt, signal, (outage) => showProgress(`${outage.message} Trying again…`));
  const unlessOver = (problem) => {
    if (!signal.aborted) throw problem;
  };
  byId("cancel").onclick = guarded(() => ask(() => post(`${path}/cancel`)).catch(unlessOver));
  showProgress("opening");
  byId("job").scrollIntoView({ block: "nearest" });
  let state = await ask(() => get(path));
  if (refill && state.request) {
    await ask(() => refill(state.request));
    byId("job").scrollIntoView({ block: "nearest" });
  }
  byId("cancel").hidden = state.done;
  refreshJobs();
  while (!state.done) {
    const { stage, fraction } = state.progress ?? batchProgress(state);
    showProgress(stage, fraction);
    state = await ask(() => get(`${path}?wait=${POLL_SECONDS}`));
  }
  hideCancel();
  refreshJobs();
  if (state.result === null) throw new Problem(state.error ?? { detail: "The job was canceled." });
  showProgress("drawing the report", 1);
  const report = await ask(() => get(`${path}/report`, "text"));
  byId("running").hidden = true;
  showNextSteps(state);
  showReport(report, filesOf(state, path));
}

function batchProgress({ job_ids, counts }) {
  const done = job_ids.length - counts.queued - counts.running;
  return { stage: `${done} of ${job_ids.length} jobs done`, fraction: done / job_ids.length };
}

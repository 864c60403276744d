// Asking a question, watching its job, and showing its report.

import { call, get, post, Problem, useKey } from "./api.js";
import { button, byId, element } from "./dom.js";
import { tableName, uploadTable, watchTableChoice } from "./table.js";

const POLL_SECONDS = 0.5;
const RECENT_JOBS = 15;
const FILES = {
  breakdown: { "witness.csv": "witness.csv", certificate: "certificate.json" },
  loss_design: { certificate: "certificate.json" },
};
let watched = null;

function requestFor(dataset) {
  const value = (id) => byId(id).value;
  const kind = value("kind");
  const request = { kind, dataset_id: dataset.id, effort: value("effort"), name: tableName() };
  const model = {
    loss: value("loss"),
    regularization: Number(value("regularization")),
    kernel: { type: value("kernel") },
  };
  if (kind === "pab") request.models = [model];
  else if (kind !== "overlap") request.model = model;
  if (!byId("contamination").disabled) request.contamination = { type: value("contamination") };
  if (kind === "breakdown" && value("tolerate")) {
    // Rounding keeps 29% at 0.29, which a bare division may miss by a last digit.
    request.tolerate_fraction = Number((value("tolerate") / 100).toPrecision(12));
  }
  return request;
}

function showFieldsOfKind() {
  for (const label of document.querySelectorAll("[data-kinds]")) {
    label.hidden = !label.dataset.kinds.split(" ").includes(byId("kind").value);
    label.control.disabled = label.hidden;
  }
}

function showProgress(stage, fraction) {
  byId("running").hidden = false;
  byId("cancel").hidden = watched === null;
  byId("stage").textContent = stage;
  if (fraction) byId("progress").value = fraction;
  else byId("progress").removeAttribute("value");
}

async function submit() {
  watched = null;
  byId("run").disabled = byId("outcome").hidden = true;
  showProgress("reading the table");
  try {
    return await post("jobs", requestFor(await uploadTable()));
  } finally {
    byId("run").disabled = false;
    byId("running").hidden = true;
  }
}

// Stops as soon as another job is watched instead.
async function watch({ id }) {
  watched = id;
  byId("outcome").hidden = true;
  try {
    let job = await get(`jobs/${id}`);
    await listJobs();
    while (!job.done && watched === id) {
      showProgress(job.progress.stage, job.progress.fraction);
      job = await get(`jobs/${id}?wait=${POLL_SECONDS}`);
    }
    await listJobs();
    if (watched !== id) return;
    if (!job.result) throw new Problem(job.error ?? { detail: "The job was canceled." });
    showProgress("drawing the report", 1);
    const report = await (await call(`jobs/${id}/report`)).text();
    if (watched === id) showReport(job, report);
  } finally {
    if (watched === id) byId("running").hidden = true;
  }
}

function showReport(job, report) {
  const files = Object.entries({ report: "report.html", ...FILES[job.kind] });
  byId("downloads").replaceChildren(
    ...files.map(([route, name]) => button(`Save ${name}`, guarded(() => save(job, route, name)))),
  );
  const frame = byId("report");
  frame.onload = () => {
    const { body } = frame.contentDocument;
    new ResizeObserver(() => (frame.style.height = `${body.offsetHeight + 4}px`)).observe(body);
    frame.style.height = `${body.offsetHeight + 4}px`;
    byId("outcome").scrollIntoView({ behavior: "smooth" });
  };
  frame.srcdoc = report;
  byId("outcome").hidden = false;
}

// A plain link could not carry the key.
async function save(job, route, name) {
  const href = URL.createObjectURL(await (await call(`jobs/${job.id}/${route}`)).blob());
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function listJobs() {
  const { items } = await get(`jobs?limit=${RECENT_JOBS}`);
  byId("jobs").replaceChildren(...items.map(jobLine));
}

function jobLine(job) {
  const { name, scenario, model, contamination } = job.request;
  const what = [name ?? scenario, job.kind, model?.loss, contamination?.type].filter(Boolean);
  const when = `${job.status}, ${new Date(job.created_at).toLocaleString()}`;
  const text = element("span", {}, what.join(" · "), element("div", { className: "note" }, when));
  const action = job.status === "succeeded" ? "Open report" : job.done ? "See why" : "Watch";
  return element("li", {}, text, button(action, guarded(() => watch(job))));
}

function guarded(action) {
  return async (event) => {
    event?.preventDefault();
    byId("problem").hidden = true;
    try {
      await action();
    } catch (problem) {
      const locked = problem.code === "unauthorized";
      if (locked) byId("unlock").hidden = false;
      if (locked && !event) return;
      byId("problem").textContent = locked ? "Enter a key that this service knows." : problem.message;
      byId("problem").hidden = false;
      byId(locked ? "unlock" : "problem").scrollIntoView({ block: "nearest" });
    }
  };
}

watchTableChoice();
showFieldsOfKind();
byId("kind").onchange = showFieldsOfKind;
byId("ask").onsubmit = guarded(async () => watch(await submit()));
byId("cancel").onclick = guarded(() => post(`jobs/${watched}/cancel`));
byId("unlock").onsubmit = guarded(async () => {
  useKey(byId("key").value);
  await listJobs();
  byId("unlock").hidden = true;
});
guarded(listJobs)();

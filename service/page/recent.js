// The list of jobs, a page at a time, kept up to date.

import { get } from "./api.js";
import { byId, element } from "./dom.js";
import { askedForKey } from "./key.js";

const PAGE_JOBS = 15;
const BUSY_SECONDS = 1;
const IDLE_SECONDS = 10;
const STATUSES = { succeeded: "done", failed: "error" };
// Of the older pages that were opened, the last being the one shown.
const cursors = [];
const verdicts = new Map();
let latest = 0;
let timer;

export function watchPages() {
  byId("newer").onclick = () => turn(() => cursors.pop());
  document.onvisibilitychange = refreshJobs;
}

function turn(move) {
  move();
  byId("recent").focus();
  refreshJobs();
}

export async function refreshJobs() {
  clearTimeout(timer);
  if (document.hidden) return;
  const mine = ++latest;
  let busy = true;
  try {
    const after = cursors.length ? `&cursor=${cursors.at(-1)}` : "";
    const { items, next_cursor } = await get(`jobs?limit=${PAGE_JOBS}${after}`);
    await Promise.all(items.map(learnVerdict));
    if (mine !== latest) return;
    draw(items, next_cursor);
    busy = items.some((job) => !job.done);
  } catch (problem) {
    // Any other failure is tried again.
    if (mine !== latest || askedForKey(problem)) return;
  }
  timer = setTimeout(refreshJobs, 1000 * (busy ? BUSY_SECONDS : IDLE_SECONDS));
}

// The list has no results.
async function learnVerdict({ id, status, request }) {
  if (status !== "succeeded" || request.tolerate_fraction == null || verdicts.has(id)) return;
  const { result } = await get(`jobs/${id}`);
  const search = result?.kind === "harden" && (result.model ? (result.verdict ?? "found a model") : "no model will do");
  verdicts.set(id, search || result?.verdict);
}

function draw(jobs, next) {
  const list = byId("jobs");
  const ids = jobs.map(({ id }) => id);
  // Lines that stay are not drawn again, which would take the focus from their links.
  for (const line of [...list.children]) if (!ids.includes(line.dataset.id)) line.remove();
  jobs.forEach((job, place) => {
    if (list.children[place]?.dataset.id !== job.id) list.insertBefore(jobLine(job), list.children[place] ?? null);
    const outcome = verdicts.get(job.id) ?? job.status;
    const progress = job.status === "running" ? ` ${Math.floor(100 * job.progress.fraction)}%` : "";
    const status = list.children[place].lastChild;
    status.textContent = (STATUSES[outcome] ?? outcome) + progress;
    status.className = `status ${outcome}`;
  });
  byId("newer").hidden = !cursors.length;
  byId("older").hidden = !next;
  byId("older").onclick = () => turn(() => cursors.at(-1) === next || cursors.push(next));
}

function jobLine({ id, kind, request, batch_id, created_at }) {
  const { name, scenario, model, models, contamination, criterion, tolerate_fraction } = request;
  const title = [name ?? scenario, kind, ...(models ?? [model]).map(modelName)];
  const terms = [
    contamination?.type,
    contamination?.only && `only some of ${contamination.only.column}`,
    contamination?.from_class != null && `from class ${contamination.from_class}`,
    contamination?.by && `by ${contamination.by}`,
    criterion?.metric ?? criterion?.type,
    tolerate_fraction != null && `must survive ${Number((100 * tolerate_fraction).toPrecision(6))}%`,
    new Date(created_at).toLocaleString(),
  ];
  const note = element("div", { className: "note" }, joined(terms));
  if (batch_id) note.append(" · ", link(batch_id, "compare with its batch"));
  const line = element("li", {}, element("div", {}, link(id, joined(title)), note), element("span"));
  line.dataset.id = id;
  return line;
}

const joined = (parts) => parts.filter(Boolean).join(" · ");

function link(id, text) {
  const onclick = () => {
    // The browser announces only an address that changes.
    if (location.hash === `#${id}`) dispatchEvent(new HashChangeEvent("hashchange"));
  };
  return element("a", { href: `#${id}`, onclick }, text);
}

function modelName(model) {
  if (!model) return null;
  if (model.estimator) return model.name ?? model.estimator;
  const { name, loss, rho, C, regularization, kernel, class_weight, standardize } = model;
  const parts = [
    name ?? loss.replace("_", " "),
    rho !== null && rho < 1 && `ρ = ${rho}`,
    kernel && kernel.type !== "linear" && `${kernel.type} kernel`,
    C !== null ? `C = ${C}` : regularization !== null ? `λ = ${regularization}` : "λ tuned",
    class_weight && "class weights",
    standardize === false ? "unscaled" : standardize && standardize !== true && "fixed scaling",
  ];
  return parts.filter(Boolean).join(", ");
}

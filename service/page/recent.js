// The list of jobs, a page at a time, kept up to date.

import { get } from "./api.js";
import { byId, element } from "./dom.js";
import { termsOf, titleOf } from "./job_words.js";
import { askedForKey } from "./key.js";

const PAGE_JOBS = 15;
const BUSY_SECONDS = 1;
const IDLE_SECONDS = 10;
const STATUSES = { succeeded: "done", failed: "error" };
// Of the older pages that were opened, the last being the one shown.
const cursors = [];
const verdicts = new Map();
const testNames = new Map();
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
    const tests = new Set(items.map(({ request }) => request.test_dataset_id));
    await Promise.all([...items.map(learnVerdict), ...[...tests].map(learnName)]);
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

// A deleted table has no name.
async function learnName(id) {
  if (id && !testNames.has(id)) testNames.set(id, (await get(`datasets/${id}`).catch(() => ({}))).file_name);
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

function jobLine({ id, request, batch_id, created_at }) {
  const terms = [...termsOf(request, testNames.get(request.test_dataset_id)), new Date(created_at).toLocaleString()];
  const note = element("div", { className: "note" }, joined(terms));
  if (batch_id) note.append(" · ", link(batch_id, "compare with its batch"));
  const line = element("li", {}, element("div", {}, link(id, joined(titleOf(request))), note), element("span"));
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

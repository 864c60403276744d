// The public API. The key lasts as long as the tab.

import { pause } from "./dom.js";

const RETRY_SECONDS = 1;
// What a proxy answers while the service restarts.
const PASSING_STATUSES = [502, 503, 504];
const SHARES_OR_COUNTS = /^(max_features|max_samples|min_samples_split|min_samples_leaf)$/;

export class Problem extends Error {
  constructor({ detail, code, status, errors = [] }) {
    super(detail);
    Object.assign(this, { code, status, errors });
  }
}

export function useKey(key) {
  sessionStorage.setItem("key", key.trim());
}

// scikit-learn reads 1.0 as a share and 1 as a count, and JavaScript would write both as 1.
function keepingShares(key, value, context) {
  return value === 1 && SHARES_OR_COUNTS.test(key) && context?.source.includes(".") ? JSON.rawJSON("1.0") : value;
}

async function call(path, read, options = {}) {
  const key = sessionStorage.getItem("key");
  const headers = { ...options.headers };
  // A header holds bytes, and the service compares a key's UTF-8.
  if (key) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
  let answer;
  try {
    answer = await fetch(`v1/${path}`, { ...options, headers });
    if (answer.ok) return read === "json" ? JSON.parse(await answer.text(), keepingShares) : await answer[read]();
  } catch {
    const changed = options.body instanceof FormData ? ", or the file changed since it was chosen" : "";
    throw new Problem({ detail: `The service did not answer${changed}.`, status: 503 });
  }
  const plain = { detail: `The service answered ${answer.status}.`, status: answer.status };
  throw new Problem({ ...plain, ...(await answer.json().catch(() => ({}))) });
}

// `read` is json, text or blob.
export function get(path, read = "json") {
  return call(path, read);
}

export function post(path, body, signal) {
  const asJson = { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const options = body === undefined || body instanceof FormData ? { body } : asJson;
  return call(path, "json", { method: "POST", signal, ...options });
}

// Rides out a lost network or a restart, as the job does, until `signal` is aborted.
export async function patiently(attempt, signal, onOutage) {
  for (;;) {
    try {
      const answer = await attempt();
      signal.throwIfAborted();
      return answer;
    } catch (problem) {
      if (signal.aborted || !PASSING_STATUSES.includes(problem.status)) throw problem;
      onOutage(problem);
      await pause(RETRY_SECONDS);
    }
  }
}

// The public API. The key lasts as long as the tab.

export class Problem extends Error {
  constructor({ detail, code, errors = [] }) {
    super(detail);
    Object.assign(this, { code, errors });
  }
}

export function useKey(key) {
  sessionStorage.setItem("key", key.trim());
}

export async function call(path, options = {}) {
  const key = sessionStorage.getItem("key");
  const headers = { ...options.headers };
  // A header holds bytes, and the service compares a key's UTF-8.
  if (key) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
  const answer = await fetch(`v1/${path}`, { ...options, headers }).catch(() => {
    const detail = "The service did not answer, or the file changed since it was chosen.";
    throw new Problem({ detail, code: "unreachable" });
  });
  if (answer.ok) return answer;
  const detail = `The service answered ${answer.status}.`;
  throw new Problem(await answer.json().catch(() => ({ detail })));
}

export async function get(path) {
  return (await call(path)).json();
}

export async function post(path, body) {
  const asJson = { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const options = body === undefined || body instanceof FormData ? { body } : asJson;
  return (await call(path, { method: "POST", ...options })).json();
}

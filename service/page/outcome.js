// A report in its frame, and the files that go with it.

import { get } from "./api.js";
import { button, byId, element } from "./dom.js";
import { guarded } from "./problems.js";

const HAVE_PROOFS = ["breakdown", "guarantee", "harden", "loss_design"];

// The name and the route of each file that this job or batch has.
export function filesOf({ kind, result }, path) {
  const routes = {
    "report.html": "/report",
    "results.csv": !kind && "/results.csv",
    "rows.csv": namesRows(result) && "/rows.csv",
    ...Object.fromEntries(
      otherWitnesses(result).map((of) => [`rows-${of.replace(":", "-")}.csv`, `/rows.csv?of=${encodeURIComponent(of)}`]),
    ),
    "scores.csv": kind === "guarantee" && result?.predictions && "/scores.csv",
    "witness.csv": hasRows(result?.witness) && "/witness.csv",
    "certificate.json": HAVE_PROOFS.includes(kind) && "/certificate",
  };
  const files = Object.entries(routes).filter(([, route]) => route);
  return [...files, kind ? ["job.json", ""] : ["results.jsonl", "/results"]].map(
    ([name, route]) => [name, path + route],
  );
}

const hasRows = (witness) => ["replacements", "dropped_row_indices", "inserted"].some((part) => witness?.[part].length);

// A witness, the ranking of `influence`, or the rows of `overlap` or `depth`. Each may be empty.
function namesRows(result) {
  return hasRows(result?.witness) || [result?.rows, result?.n_overlap?.row_indices, result?.row_indices].some((rows) => rows?.length);
}

// rows.csv has accuracy's, and a metric that no attack moved has no rows.
function otherWitnesses(result) {
  const witnesses = result?.witnesses ?? {};
  return Object.keys(witnesses).filter((metric) => metric !== "accuracy" && hasRows(witnesses[metric]));
}

export function showReport(report, files) {
  byId("downloads").replaceChildren(
    ...files.map(([name, path]) => button(`Save ${name}`, guarded(() => save(name, path)))),
  );
  // A new frame, since loading another page into the old one would add a step to Back.
  const frame = byId("report").cloneNode();
  frame.srcdoc = report;
  frame.onload = () => {
    const { body } = frame.contentDocument;
    const fit = () => (frame.style.height = `${body.offsetHeight + 4}px`);
    new frame.contentWindow.ResizeObserver(fit).observe(body);
    fit();
    byId("outcome").scrollIntoView({ behavior: "smooth" });
  };
  byId("report").replaceWith(frame);
  byId("outcome").hidden = false;
}

// A plain link could not carry the key.
async function save(name, path) {
  const href = URL.createObjectURL(await get(path, "blob"));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

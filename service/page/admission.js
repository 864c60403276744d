// Asking the service whether it would take a request, so that a refusal shows before Run is pressed.
// The rules are the service's alone.

import { post } from "./api.js";
import { byId, unmarked } from "./dom.js";
import { clearProblem, showProblem } from "./problems.js";

const PLACES = ["question-problem", "model-problem"];
const model = { loss: "logistic", C: 1 };
const contamination = { type: "label_flip" };
// The plainest question of each kind. If a table rules that out, it rules out the kind.
const PLAINEST = {
  breakdown: { model, contamination },
  guarantee: { model, contamination, rows: 1 },
  harden: { model, contamination, tolerate_fraction: 0.01 },
  pab: { models: [model], whole_table: true },
  loss_design: { model },
  influence: { model, contamination },
  overlap: {},
  fit: { model },
};
let latest = {};

// Null if the request is taken. Any other trouble is left for Run to meet and show.
function refusalOf(request) {
  return post("checks", request).then(
    () => null,
    (problem) => (problem.status === 422 ? problem : null),
  );
}

// The refusal of each kind of question that the dataset rules out. Throws if that is all of them.
export async function refusedKinds(dataset) {
  const ask = async ([kind, fields]) => [kind, await refusalOf({ kind, dataset_id: dataset.id, ...fields })];
  const answers = await Promise.all(Object.entries(PLAINEST).map(ask));
  const refused = new Map(answers.filter(([, problem]) => problem));
  if (refused.size === answers.length) throw refused.get("fit");
  return refused;
}

// Shows any refusal under the controls that it is about, and returns the id of that place.
// A null request, of a form that is incomplete, only clears the last refusal.
export async function checkRequest(request, { again = false } = {}) {
  const text = JSON.stringify(request);
  if (again || text !== latest.text) latest = { text, answer: request && refusalOf(request) };
  const mine = latest;
  const problem = await mine.answer;
  const place = problem && (problem.errors[0]?.field?.startsWith("model") ? "model-problem" : "question-problem");
  // The same message is not drawn again, or a screen reader would read it out at every key.
  if (mine === latest && !(place && byId(place).textContent === unmarked(problem.message))) {
    PLACES.forEach(clearProblem);
    if (problem) showProblem(place, problem);
  }
  return place;
}

// The way on from a verdict: from a gate that did not pass to a search, and from that to a gate.
// Each request is made from the job's own, so it has whatever the form has no control for.

import { button, byId, element, inPercent } from "./dom.js";
import { guarded } from "./problems.js";

// What a search shares with a gate, and with a guarantee.
const OF_A_GUARANTEE = ["name", "dataset_id", "test_dataset_id", "contamination", "angle_metric", "seed", "effort", "time_limit_s"];
const OF_A_GATE = [...OF_A_GUARANTEE, "criterion", "reference_direction", "max_cost"];
let start;

// `onStart` submits a request and opens its job. It keeps its second argument as the history's state.
export function watchNextSteps(onStart) {
  start = onStart;
}

export function showNextSteps({ request, result }) {
  const [finding, ...steps] = { breakdown: afterGate, harden: afterSearch }[result?.kind]?.(request, result) ?? [];
  const buttons = steps.filter(Boolean);
  for (const first of buttons.slice(0, 1)) first.className = "";
  byId("next").replaceChildren(element("p", {}, finding ?? ""), ...buttons);
  byId("next").hidden = !finding;
}

const step = (text, request, state) => button(text, guarded(() => start(request, state)));

const searchHarder = (request) => request.effort !== "thorough" && step("Search harder", { ...request, effort: "thorough" });

const backToForm = () => button("Change the question", () => byId("tolerate").focus());

function afterGate(request, { verdict, harden_request }) {
  if (!verdict || verdict === "pass") return [];
  return [
    verdict === "fail" ? "This model fails the gate." : "This model is not proved to pass the gate.",
    harden_request && step("Find a model that passes", harden_request, { afterDefaultGate: !request.criterion }),
    verdict === "inconclusive" && searchHarder(request),
    backToForm(),
  ];
}

function afterSearch(request, result) {
  if (!result.model) return withoutAModel(request, result);
  const check = checkOf(request, result.model, request.tolerate_fraction);
  if (!request.criterion) return ["The search chose a model.", step("Run a guarantee on this model", check)];
  const finding = result.verdict === "pass" ? "The search found a model that passes." : "The search's choice does not pass on the test rows.";
  const gate = step("Run the gate on this model", check);
  if (!history.state?.afterDefaultGate) return [finding, gate];
  return [
    `${finding} It was asked only about what your first gate failed on. That gate had no criterion, so it asks for more.`,
    gate,
    step("Run the first gate on it", { ...check, criterion: null }),
  ];
}

function withoutAModel(request, { beyond_cost, within_cost }) {
  const asked = request.criterion ? "Run the gate" : "Run a guarantee";
  const finding = beyond_cost ? `No model will do within a cost of ${inPercent(request.max_cost)} points.` : "No model that was tried will do.";
  const wanted = request.criterion ? "a pass" : "a floor";
  const takesFewer = within_cost?.rows > 0;
  return [
    takesFewer ? `${finding} One that is named below is proved for a smaller share.` : finding,
    takesFewer &&
      step(`${asked} at ${inPercent(within_cost.fraction, 3)}% instead`, checkOf(request, within_cost.model, within_cost.fraction)),
    beyond_cost && step(`Lift the limit: ${wanted} costs ${inPercent(beyond_cost.cost, 3)} points`, { ...request, max_cost: null }, history.state),
    searchHarder(request),
    backToForm(),
  ];
}

// The search's own question, asked of one model.
function checkOf(search, model, share) {
  const shared = (fields) => Object.fromEntries(fields.map((field) => [field, search[field]]));
  if (search.criterion) return { ...shared(OF_A_GATE), kind: "breakdown", model, tolerate_fraction: share };
  return { ...shared(OF_A_GUARANTEE), kind: "guarantee", model, fraction: share };
}

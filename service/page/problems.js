// Showing what went wrong, beside what can mend it.

import { byId, say, unfold } from "./dom.js";
import { askedForKey } from "./key.js";

// The controls whose ids are not the names of their fields.
const IDS = new Map([["outcome", "label-outcome"], ["features", "feature"], ["tolerate_fraction", "tolerate"], ["test_dataset_id", "test"]]);

export function clearProblem(place) {
  say(place);
  for (const control of byId("ask").querySelectorAll(`[data-blamed-in="${place}"]`)) {
    control.ariaInvalid = null;
  }
}

export function showProblem(place, problem) {
  if (askedForKey(problem)) return byId("key").focus();
  say(place, problem.message);
  const fields = (problem.errors ?? []).map(({ field }) => field && idOf(field));
  // A fault of the whole model or table has no control, but its message names those that mend it.
  const named = [...problem.message.matchAll(/`(\w+)`/g)].map(([, name]) => name);
  const find = place === "test-problem" ? testControlsNamed : controlsNamed;
  const controls = find(fields);
  const goesByNames = !controls.length && (fields.some(Boolean) || place === "test-problem");
  for (const control of goesByNames ? find(named) : controls) blame(control, place);
}

function idOf(field) {
  const param = field.match(/\.params\.(\w+)/);
  if (param) return `param-${param[1]}`;
  const suspect = field.match(/^(?:contamination|perturbation)\b.*?\.(column|values|only$|from_class|by)/);
  return suspect ? `suspect-${suspect[1].replace("only", "values")}` : field.replace(/\.\d+$/, "").split(".").at(-1);
}

// A role, such as `cluster`, is mended at the columns that have it.
function controlsNamed(names) {
  const roles = [...byId("roles").querySelectorAll("select")].filter(({ value }) =>
    value.split(" ").some((role) => names.includes(role) && !["exclude", "include", "categorical"].includes(role)),
  );
  const own = names.map((name) => byId(IDS.get(name) ?? name));
  return [...own, ...roles].filter((control) => control?.matches("input:enabled, select:enabled"));
}

function testControlsNamed(names) {
  return [...byId("test-table").querySelectorAll("input, select")].filter(({ id }) => names.includes(id.replace("test-", "")));
}

export function blame(control, place) {
  control.ariaInvalid = true;
  control.dataset.blamedIn = place;
  unfold(control);
}

// For what the user has just asked for, whose refusal they must see.
export function guarded(action) {
  return async (event) => {
    event?.preventDefault();
    clearProblem("problem");
    try {
      await action();
    } catch (problem) {
      showProblem("problem", problem);
      byId("problem").scrollIntoView({ block: "nearest" });
    }
  };
}

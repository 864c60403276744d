// Showing what went wrong, beside what can mend it.

import { byId, say, unfold } from "./dom.js";
import { askedForKey } from "./key.js";

export function clearProblem(place) {
  say(place);
  for (const control of byId("ask").querySelectorAll(`[data-blamed-in="${place}"]`)) {
    control.ariaInvalid = null;
  }
}

export function showProblem(place, problem) {
  if (askedForKey(problem)) return byId("key").focus();
  say(place, problem.message);
  for (const { field } of problem.errors ?? []) {
    const control = field && byId(field.split(".").at(-1));
    if (control?.matches("input, select")) blame(control, place);
  }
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

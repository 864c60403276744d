// Asking for the service's key.

import { get, useKey } from "./api.js";
import { byId, say } from "./dom.js";

// Whether the problem is a want of the key, which is then asked for.
export function askedForKey(problem) {
  if (problem.code !== "unauthorized") return false;
  byId("unlock").hidden = false;
  return true;
}

export function watchKey(onUnlocked) {
  byId("unlock").onsubmit = async (event) => {
    event.preventDefault();
    say("key-problem");
    useKey(byId("key").value);
    try {
      await get("jobs?limit=1");
    } catch (problem) {
      const wrong = problem.code === "unauthorized";
      say("key-problem", wrong ? "That key is wrong. Enter a key that this service knows." : problem.message);
      byId("key").ariaInvalid = wrong;
      byId("key").focus();
      return;
    }
    byId("key").ariaInvalid = null;
    byId("unlock").hidden = true;
    byId(byId("sample").checked ? "sample" : "file").focus();
    onUnlocked();
  };
}

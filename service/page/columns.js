// The role of each of a file's columns.

import { byId, element, setOptions, show } from "./dom.js";
import { blame } from "./problems.js";

const MOST_SHOWN = 200;
export const QUANTITIES = ["offset_column", "exposure_column", "trials_column"];
const ROLES = ["exclude", "categorical", "id_column", "weight_column", "count_column", ...QUANTITIES];
// A group column may have further roles.
const GROUP_ROLES = {
  group_columns: "group_columns",
  "group_columns categorical": "group_columns, and categorical",
  "group_columns exclude": "group_columns, and no feature",
  "group_columns exclude fixed_effects": "fixed_effects",
  "group_columns exclude cluster": "cluster",
  "group_columns exclude fixed_effects cluster": "fixed_effects, and cluster",
  "group_columns cluster": "cluster, and a feature",
};
// These go with the question, and the others with the upload.
const OF_A_QUESTION = ["fixed_effects", "cluster"];
// Each list of roles can go to one column only.
const ONE_COLUMN_ONLY = [["id_column"], ["weight_column", "count_column"], ["cluster"], ...QUANTITIES.map((role) => [role])];
let columns = [];
const roles = new Map();
const selects = new Map();

// A column that is still there keeps its role.
export function setColumns(found) {
  const inMatrix = found.sparse_features.map((name) => ({ name, examples: [], sparse: true }));
  columns = found.columns.concat(inMatrix);
  const names = new Set(columns.map(({ name }) => name));
  for (const name of roles.keys()) if (!names.has(name)) roles.delete(name);
  setOptions("names", found.columns.map(({ name }) => name));
  byId("columns").hidden = !columns.length;
  show("unassigned", !inMatrix.length);
  byId("find").value = "";
  byId("find").closest("label").hidden = columns.length <= MOST_SHOWN;
  drawRoles();
}

export const clearColumns = () => setColumns({ columns: [], sparse_features: [] });

// These two take lists of columns by their role.
export function setRoles(wanted) {
  for (const [role, names] of Object.entries(wanted)) for (const name of names) roles.set(name, [...rolesOf(name), role].join(" "));
}

export function hasRoles(wanted) {
  return OF_A_QUESTION.every((role) => String(columnsWith(role).sort()) === String(wanted[role].toSorted()));
}

export const hasColumn = (wanted) => columns.some(({ name }) => name === wanted);

export function drawRoles() {
  const wanted = byId("find").value.trim().toLowerCase();
  const matching = columns.filter(({ name }) => name.toLowerCase().includes(wanted));
  selects.clear();
  byId("roles").replaceChildren(...matching.slice(0, MOST_SHOWN).map(roleControl));
  const more = matching.length - MOST_SHOWN;
  byId("unlisted").textContent = more > 0 ? `And ${more.toLocaleString("en")} more: find one by its name.` : "";
  hideLabelsRole();
}

export function hideLabelsRole() {
  for (const [name, select] of selects) select.closest("label").hidden = isLabel(name);
}

const isLabel = (name) => name === byId("label").value.trim();

// A published table has many more columns than its regression.
const usesOnlyChosen = () => byId("unassigned").value === "unused" && !byId("unassigned").disabled;

function roleControl({ name, examples, names_rows, role: own, sparse }) {
  const isUnused = names_rows || usesOnlyChosen();
  const mayInclude = isUnused || own || roles.get(name) === "include";
  const offered = sparse ? ["exclude"] : [...(mayInclude ? ["include"] : []), ...ROLES, ...Object.keys(GROUP_ROLES)];
  const options = [
    new Option(own ? `${own}, as the file says` : isUnused ? "not used" : "feature", ""),
    ...offered.map((role) => new Option(GROUP_ROLES[role] ?? role, role)),
  ];
  const select = element("select", { ariaLabel: `Role of ${name}` }, ...options);
  select.value = roles.get(name) ?? "";
  select.onchange = () => giveRole(name, select.value);
  selects.set(name, select);
  const note = element("span", { className: "note" }, examples.join(", "));
  return element("label", {}, name, note, select);
}

function giveRole(name, role) {
  roles.set(name, role);
  const rivals = ONE_COLUMN_ONLY.find((list) => rolesOf(name).some((own) => list.includes(own))) ?? [];
  for (const other of roles.keys()) {
    if (other === name || !rolesOf(other).some((held) => rivals.includes(held))) continue;
    // It was no feature, and must not become one unseen.
    const left = rolesOf(other).filter((held) => !rivals.includes(held)).join(" ") || "exclude";
    roles.set(other, left);
    if (selects.has(other)) selects.get(other).value = left;
  }
}

const rolesOf = (name) => roles.get(name)?.split(" ") ?? [];

// The sample's columns have no roles.
export function columnsWith(role) {
  return byId("sample").checked ? [] : [...roles.keys()].filter((name) => rolesOf(name).includes(role) && !isLabel(name));
}

export function addRoles(form) {
  const given = [...roles].filter(([name, role]) => role && !isLabel(name));
  for (const [name] of given) for (const role of rolesOf(name)) if (!OF_A_QUESTION.includes(role)) form.append(role, name);
  if (!form.has("include") && !usesOnlyChosen()) return;
  // `include` leaves out whatever it does not name.
  for (const { name, names_rows, role } of columns) {
    const has = (wanted) => rolesOf(name).includes(wanted);
    const isFeature = usesOnlyChosen() ? has("group_columns") && !has("exclude") : !(names_rows || role);
    if (isFeature || has("categorical")) form.append("include", name);
  }
  // An empty list would mean every column.
  if (!form.has("include")) throw new Error("Give each of the model's features the role include, or categorical.");
}

// A test table must not apply the weights that the training table was told to ignore.
export function addExcluded(form) {
  for (const name of columnsWith("exclude")) form.append("exclude", name);
}

export function blameColumns(problem, place) {
  for (const { column } of problem.errors ?? []) {
    if (selects.has(column) && !isLabel(column)) blame(selects.get(column), place);
  }
}

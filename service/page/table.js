// Choosing a table and the roles of its columns.

import { post } from "./api.js";
import { byId, element } from "./dom.js";

const MOST_COLUMNS = 200;
const HEADER_BYTES = 65536;
const ROLES = { "": "use", exclude: "exclude", categorical: "categorical", id_column: "id_column" };
const roles = new Map();

export function watchTableChoice() {
  byId("sample").onchange = ({ target }) => {
    byId("file").disabled = byId("upload").disabled = target.checked;
  };
  byId("file").onchange = async ({ target }) => {
    roles.clear();
    byId("roles").replaceChildren();
    byId("header").replaceChildren();
    byId("columns").hidden = true;
    if (target.files.length) (await headerOf(target.files[0])).forEach(offer);
  };
}

export function tableName() {
  return byId("sample").checked ? "wdbc" : byId("file").files[0].name.slice(0, 100);
}

export async function uploadTable() {
  if (byId("sample").checked) return post("datasets/samples/wdbc");
  const form = new FormData(byId("ask"));
  for (const [name, select] of roles) if (select.value) form.append(select.value, name);
  form.append("file", byId("file").files[0]);
  return post("datasets", form).catch((problem) => {
    // A column that the service objects to can then be given another role.
    const named = problem.errors.filter((fault) => fault.column && !fault.field);
    named.forEach((fault) => offer(fault.column));
    if (named.length) byId("columns").open = true;
    throw problem;
  });
}

// Suggestions only, from a text file's first line: the service reads the table, and answers a
// wrong name with the real header.
async function headerOf(file) {
  const line = (await file.slice(0, HEADER_BYTES).text()).trimStart().split(/[\r\n]/)[0];
  if (/^(\{|PK|PAR1)|[\0-\b\ufffd]/.test(line)) return [];
  const splits = [",", ";", "\t", "|"].map(
    (mark) => line.match(new RegExp(`"(?:[^"]|"")*"|[^${mark}]+`, "g")) ?? [],
  );
  const names = splits.reduce((best, split) => (split.length > best.length ? split : best));
  return names
    .slice(0, MOST_COLUMNS)
    .map((name) => name.trim().replace(/^"(.*)"$/, (_, inner) => inner.replaceAll('""', '"')));
}

function offer(name) {
  if (!name || roles.has(name)) return;
  const options = Object.entries(ROLES).map(([value, text]) => new Option(text, value));
  const select = element("select", { ariaLabel: `Role of ${name}` }, ...options);
  roles.set(name, select);
  byId("roles").append(element("label", {}, name, select));
  byId("header").append(new Option(name, name));
  byId("columns").hidden = false;
}

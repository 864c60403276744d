// A request in a few words: those that tell one job from another. A part that is falsy is left out.

import { inPercent } from "./dom.js";

const LIMITS = { max_drop: "falls by", at_least: "under", max_rise: "rises by", at_most: "over" };
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const short = (number) => Number(number.toPrecision(4));

export const titleOf = ({ name, scenario, kind, model, models }) => [name ?? scenario, kind, ...(models ?? [model]).map(modelName)];

export function termsOf(request, testName) {
  const { kind, contamination: threat, rows, fraction, tolerate_fraction, max_cost } = request;
  const unit = threat?.by ? "group" : "row";
  return [
    rows != null && counted(rows, `bad ${unit}`),
    fraction != null && `${inPercent(fraction)}% of ${unit}s bad`,
    threat?.type,
    threat?.within && `within ${threat.within}`,
    threat?.radius && `radius ${threat.radius}`,
    threat?.only && `only where ${threat.only.column} is ${threat.only.values.slice(0, 3).join(", ")}`,
    threat?.from_class != null && `from class ${threat.from_class}`,
    threat?.by && `by ${threat.by}`,
    request.criterion && criterionName(request.criterion),
    (request.features ?? request.metrics)?.join(", "),
    request.class_value != null && `of class ${request.class_value}`,
    tolerate_fraction != null && `must survive ${inPercent(tolerate_fraction)}%`,
    kind === "harden" && (max_cost === null ? "at any cost" : `at a cost of up to ${inPercent(max_cost)} points`),
    request.test_dataset_id && `test table ${testName ?? ""}`.trim(),
    request.effort !== "standard" && request.effort,
    request.prove === false && "attacks only",
  ];
}

function criterionName(criterion) {
  const { type, metric, degrees, feature, class_value } = criterion;
  const limit = Object.keys(LIMITS).find((name) => criterion[name] != null);
  const parts = [
    metric ?? type,
    degrees && `${degrees}°`,
    feature && `of ${feature}`,
    class_value != null && `of class ${class_value}`,
    limit && `${LIMITS[limit]} ${criterion[limit]}`,
  ];
  return parts.filter(Boolean).join(" ");
}

function modelName(model) {
  if (!model) return null;
  if (model.vote) return model.name ?? `a vote of ${model.parts}: ${modelName(model.vote)}`;
  if (model.estimator) return model.name ?? model.estimator;
  const { name, loss, rho, C, regularization, kernel, class_weight, standardize, transform, threshold } = model;
  const parts = [
    name ?? loss.replace("_", " "),
    rho !== null && rho < 1 && `ρ = ${rho}`,
    kernel && kernel.type !== "linear" && `${kernel.type} kernel`,
    C !== null ? `C = ${short(C)}` : regularization !== null ? `λ = ${short(regularization)}` : "λ tuned",
    class_weight && "class weights",
    transform && (transform === "rank" || transform.ranks ? "ranks" : "clipped"),
    standardize === false ? "unscaled" : standardize && standardize !== true && "fixed scaling",
    threshold !== null && `threshold ${threshold}`,
  ];
  return parts.filter(Boolean).join(", ");
}

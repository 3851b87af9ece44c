// The boxes in which something is typed of an example. Each field has a `name` among a card's values.

import { hasDifficulty, model, scoreNames, task } from "./api.js";
import { textBox } from "./dom.js";
import { capital } from "./words.js";

export const SUBJECT = { name: "subject", title: "Person or object" };
export const DATE = { name: "date", title: "Date" };
export const domainField = () => ({
  name: "domain",
  title: task() === "score" ? "Exercise" : "Setting",
  isOptional: task() === "label",
});
export const difficultyFields = () =>
  hasDifficulty() ? [{ name: "difficulty", title: "Difficulty", isPositive: true }] : [];

/** `column` is the name under which the server knows the target. */
export function targetFields() {
  const columns = scoreNames().length ? scoreNames() : [task()];
  const lowest = (column) => (model()?.score_range ?? model()?.score_ranges?.[column])?.[0];
  return columns.map((column, place) => ({
    name: `target${place}`,
    column,
    title: capital(column),
    isPositive: lowest(column) > 0,
  }));
}

export function boxFor({ name, column, isPositive }, value, properties = {}) {
  const kind = {
    // The decimal keypad of iOS has no minus.
    ...(isPositive && { inputMode: "decimal" }),
    ...(column && task() === "label" && { attributes: { list: "classes" } }),
    ...(name === "domain" && { attributes: { list: "domains" } }),
    ...(name === "date" && /^(\d{4}-\d\d-\d\d)?$/.test(value ?? "") && { type: "date" }),
  };
  return textBox({ autocapitalize: "none", ...kind, value: value ?? "", ...properties });
}

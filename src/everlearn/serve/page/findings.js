// What the checks found, with a button for each way on.

import { model } from "./api.js";
import { button, el } from "./dom.js";
import { capital, sentence } from "./words.js";

const OF_A_NEW_MODEL = ["separate", "time_axis", "zeros", "task"];

/** Lists, such as of columns to leave out, grow. Other fields are replaced. */
export function joined(fields, more) {
  const grown = ([name, value]) => [name, Array.isArray(value) ? [...(fields[name] ?? []), ...value] : value];
  return { ...fields, ...Object.fromEntries(Object.entries(more).map(grown)) };
}

/** `choose` is given the fields of the way that is chosen. */
export function wayButtons(ways = [], choose, kind = "") {
  const open = ways.filter(
    ({ fields }) => choose && !(model() && OF_A_NEW_MODEL.some((name) => name in fields)),
  );
  return (
    open.length > 0 &&
    el(
      "div.row",
      open.map(({ purpose, fields }) => button(capital(purpose), () => choose(fields), kind)),
    )
  );
}

export function findingList(findings, choose) {
  const item = ({ words, ways_on }) => el("li", sentence(words), wayButtons(ways_on, choose, ".small"));
  return findings.length > 0 && el("ul.findings", { tabIndex: 0 }, findings.map(item));
}

/** For the card or the row that it is about. */
export function findingNote({ cause, ways_on }, choose) {
  return el("div.finding", el("p", sentence(cause)), wayButtons(ways_on, choose, ".small"));
}

/** The findings about each row of a table, by its number. */
export function byRow(findings) {
  const found = new Map();
  for (const each of findings.flatMap((whole) => (whole.parts.length ? whole.parts : whole))) {
    for (const row of each.rows) found.set(row, [...(found.get(row) ?? []), each]);
  }
  return found;
}

/** Once a change has passed its check, there is nothing left to accept. */
export function asPassed(finding) {
  return {
    ...finding,
    ways_on: finding.ways_on.filter(({ fields }) => !fields.accept),
    parts: finding.parts.map(asPassed),
  };
}

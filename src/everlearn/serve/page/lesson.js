// Cards as a lesson: what is sent, and what is said of the files afterwards.

import { isBlank } from "./deck.js";
import { targetFields } from "./fields.js";
import { asRequest } from "./sending.js";
import { counted } from "./words.js";

/** Its columns are named as the first sheet's were chosen, since the model remembers those names. */
export function cardsRequest(cards) {
  const chosen = cards.find(({ sheet }) => sheet)?.sheet.columns ?? {};
  const targets = targetFields();
  const taken = new Set(["path", "subject", "id", "domain", "difficulty", "start", "end", "score", "label"]);
  const own = (key) => {
    const [name] = [chosen[key]].flat();
    return name && !taken.has(name.toLowerCase()) && taken.add(name.toLowerCase()) ? name : undefined;
  };
  const [target_column, path_column, subject_column, id_column] = [
    "target_column",
    "path_column",
    "subject_column",
    "id_column",
  ].map(own);
  const cell = (value) => (isBlank(value) ? null : value);
  const cellsOf = ({ values, isFaulty }) => ({
    ...Object.fromEntries(
      targets.map(({ name, column }) => [
        (targets.length === 1 && target_column) || column,
        isFaulty ? null : cell(values[name]),
      ]),
    ),
    [subject_column ?? "subject"]: cell(values.subject),
    [id_column ?? "id"]: cell(values.id),
    domain: cell(values.domain),
  });
  const { files, fields } = asRequest(cards, cellsOf, path_column);
  return { files, fields: { ...fields, target_column, path_column, subject_column, id_column } };
}

/** `taught` are the cards that were, or null for a table. */
export function whatToKeep(taught, untaughtCount, pile) {
  const verb = untaughtCount > 1 ? "were" : "was";
  const untaught = untaughtCount
    ? `${counted(untaughtCount, taught ? "card" : "row")} ${verb} not taught. `
    : "";
  if (!pile.isEmpty)
    return `${untaught}Keep your files for all that is still on this screen, since the model has not learnt it.`;
  if (!taught) return "You can delete your own copy of this table.";
  if (taught.some(({ values }) => values.end != null))
    return "Only the clips were taught, and not the rest of their recordings.";
  return `For the ${counted(taught.length, "card")} in this lesson, you can delete your own copies. Keep any files that you removed from it.`;
}

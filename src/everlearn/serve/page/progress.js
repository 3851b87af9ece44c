// Whether each person's scores have changed between visits.

import { ask, scoreNames } from "./api.js";
import { isBlank } from "./deck.js";
import { el, panel, table } from "./dom.js";
import { counted } from "./words.js";

const isPlaced = ({ values }) => !isBlank(values.subject) && !isBlank(values.date);

export async function progressOf(cards) {
  const answered = cards.filter((card) => card.answers?.some((row) => !row.error));
  const answers = answered.filter(isPlaced).flatMap(({ values, answers }) =>
    answers
      .filter((row) => !row.error)
      .map((row) => ({
        subject: values.subject.trim(),
        date: values.date,
        domain: values.domain || null,
        scores: scoresIn(row),
        unfamiliar: row.unfamiliar,
      })),
  );
  if (!answers.length)
    throw new Error("no card with an answer has both a person and a date. Type those first.");
  const unplaced = answered.filter((card) => !isPlaced(card)).length;
  const plot = ({ title, caption, address }) =>
    el(
      "figure",
      el("img", { src: address, alt: `The scores of ${title}` }),
      el("figcaption", el("strong", `${title}:`), ` ${caption}`),
    );
  return [
    unplaced > 0 &&
      el("p.notice.warning", `This leaves out ${counted(unplaced, "card")} without a person or a date.`),
    (await ask("progress", { json: { answers } })).map((each) =>
      panel(each.title, el("p.hint", each.text), table(each.table), el("div.columns", each.plots.map(plot))),
    ),
  ];
}

function scoresIn(row) {
  const several = scoreNames()
    .filter((name) => row[name] != null)
    .map((name) => [name, [row[name], row[`${name}_low`], row[`${name}_high`]]]);
  return Object.fromEntries(scoreNames().length ? several : [["", [row.score, row.low, row.high]]]);
}

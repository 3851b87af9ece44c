// The model's answers for a pile: fetching them, showing them, and knowing when they are out of date.

import { hasDifficulty, job, known, model, refresh, scoreNames } from "./api.js";
import { isBlank } from "./deck.js";
import { button, el, meter, percent, table } from "./dom.js";
import { byRow } from "./findings.js";
import { asRequest, tableRequest } from "./sending.js";
import { figure, sentence, share } from "./words.js";

const ROWS_SHOWN = 200;

/** A card or a table has its `answers`, and the `state` of the model that gave them. */
export const isStale = (holder) => Boolean(holder.state) && holder.state !== known.summary.state;
const lacksDifficulty = (card) => hasDifficulty() && isBlank(card.values.difficulty);

export function forget(holders) {
  for (const each of holders) Object.assign(each, { answers: null, state: null });
}

/** Asks about whatever has no answer yet, `atOnce` cards at a time. Gives the findings, and the cards as they were answered. */
export async function fetchAnswers(
  pile,
  { path, fields: more, atOnce = Infinity, drawn = () => null },
  signal,
  report,
) {
  await refresh();
  const [{ state }, findings, order] = [known.summary, [], []];
  const asked = async ({ files, fields }, progress) =>
    job(path, { files, fields: { ...fields, ...more } }, signal, progress);
  const waiting = pile.cards.filter((card) => card.input && !card.state && !lacksDifficulty(card));
  for (const total = waiting.length; waiting.length; drawn()) {
    const [done, cards] = [total - waiting.length, waiting.splice(0, atOnce)];
    try {
      const status = await asked(asRequest(cards), (_, count) =>
        report("Inputs", Math.min(done + count, total), total),
      );
      const remarks = status.findings.filter(({ code }) => !["bad-inputs", "no-repetitions"].includes(code));
      const found = byRow(remarks);
      for (const [number, answers] of Map.groupBy(status.result, ({ table_row }) => table_row)) {
        order.push(Object.assign(cards[number - 1], { answers, state, findings: found.get(number) ?? [] }));
      }
      findings.push(...remarks.filter(({ rows }) => !rows.length));
    } catch (error) {
      if (!error.lost) throw error;
      const isLost = (card) => error.lost.some(({ input }) => input === card.input);
      const answers = [{ error: "it has been changed, moved or deleted since you chose it" }];
      for (const card of cards.filter(isLost)) Object.assign(card, { answers, state });
      waiting.unshift(...cards.filter((card) => !isLost(card)));
    }
  }
  for (const own of pile.dataTables.filter((each) => !each.state)) {
    const status = await asked(tableRequest(own), report);
    Object.assign(own, { answers: status.result, state });
    findings.push(...status.findings);
  }
  return { findings: [...new Map(findings.map((each) => [each.words, each])).values()], order };
}

export function staleNotice(pile, renew) {
  const words = "The model has changed since it gave the answers that are marked as earlier ones.";
  return (
    [...pile.cards, ...pile.tables].some(isStale) &&
    el("div.notice.warning.row", el("p.whole", words), button("Renew the answers", renew))
  );
}

/** `ofSeveral` shows the answers for the repetitions of a set. */
export function answerOf(card, ofSeveral) {
  if (!card.answers)
    return el(
      "p.hint",
      lacksDifficulty(card) ? "Type its difficulty to get an answer." : "It has no answer yet.",
    );
  const [first] = card.answers;
  return [
    isStale(card) && el("span.badge.warning", "An earlier answer"),
    first.repetition ? ofSeveral(card) : answer(first),
  ];
}

export function answer(row) {
  if (row.error) return [el("span.badge.error", "No answer"), el("p.hint", sentence(row.error))];
  const { score_range: range, score_ranges: ranges } = model();
  const several = scoreNames().map((name) => [
    el("p.hint", name),
    score(row[name], row[`${name}_low`], row[`${name}_high`], ranges?.[name]),
  ]);
  return [
    "label" in row ? label(row) : several.length ? several : score(row.score, row.low, row.high, range),
    badges(row),
  ];
}

export const badges = (row) =>
  [row.unfamiliar && "Unlike anything taught", row.ask_a_person && "Ask a person"].map(
    (text) => text && el("span.badge.warning", text),
  );

function label({ label, confidence }) {
  if (confidence === null)
    return [el("p.answer", label), el("p.hint", "It knows no other class, so it cannot say how sure it is.")];
  return [
    el("p.answer", label),
    meter(0, confidence),
    el("p.hint", confidence > 0.99 ? "Over 99% sure" : `${share(confidence)} sure`),
  ];
}

function score(value, low, high, range) {
  if (value == null) return el("p.hint", "It has not been taught this score.");
  const [lowest, highest] = range ?? [low, high];
  const place = (end) => Math.min(Math.max((end - lowest) / (highest - lowest || 1), 0), 1);
  const band = meter(place(low), place(high), ".band");
  band.append(el("b", { style: { left: percent(place(value)) } }));
  return [
    el("p.answer", figure(value)),
    band,
    el("p.hint", `9 times in 10 between ${figure(low)} and ${figure(high)}`),
  ];
}

/** A row's answer in a few words, for a line of a table. */
export function inShort(row) {
  if (row.error) return sentence(row.error);
  if ("label" in row) return row.confidence === null ? row.label : `${row.label} (${share(row.confidence)})`;
  return (
    scoreNames()
      .map((name) => `${name} ${row[name] == null ? "unknown" : figure(row[name])}`)
      .join(", ") || figure(row.score)
  );
}

/** The first answers for the rows of a table. */
export function tableAnswers(own) {
  if (!own.answers) return null;
  const ids = own.header.indexOf("id") + 1;
  const idOf = new Map(own.rows.map((row) => [row[0], ids ? row[ids] : ""]));
  const rows = own.answers
    .slice(0, ROWS_SHOWN)
    .map((row) => [row.table_row ?? row.input, idOf.get(row.table_row) ?? "", inShort(row), badges(row)]);
  return [
    isStale(own) && el("span.badge.warning", "Earlier answers"),
    table([["row", ids ? "id" : "", "answer", ""], ...rows]),
    own.answers.length > ROWS_SHOWN &&
      el("p.hint", `These are the first ${ROWS_SHOWN} of ${own.answers.length.toLocaleString()} answers.`),
  ];
}

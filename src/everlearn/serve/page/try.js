// Try: the model's answers for dropped files, for each repetition of a set, and over a person's visits.

import {
  answerOf,
  badges,
  fetchAnswers,
  forget,
  inShort,
  isStale,
  staleNotice,
  tableAnswers,
} from "./answers.js";
import { model, refresh, scoreNames } from "./api.js";
import { saveAsCsv } from "./csv.js";
import { Deck } from "./deck.js";
import { button, el, fill, screen, tick } from "./dom.js";
import { DATE, difficultyFields, domainField, SUBJECT } from "./fields.js";
import { dropZone } from "./files.js";
import { findingList } from "./findings.js";
import { Outcome } from "./outcome.js";
import { Pile } from "./pile.js";
import { progressOf } from "./progress.js";
import { Tables } from "./tables.js";
import { showWhy } from "./why.js";
import { counted, figure } from "./words.js";

const AT_ONCE = { video: 1, other: 16 };

export function tryScreen() {
  const pile = new Pile(false, () => {
    fill(progress);
    draw();
  });
  const tables = new Tables(pile, answer, tableAnswers);
  const fields = () => [...difficultyFields(), ...(followsPeople ? [SUBJECT, DATE, domainField()] : [])];
  const deck = new Deck(pile, {
    fields,
    above: (card) => answerOf(card, repetitions),
    actions: cardActions,
    typed,
  });
  const [top, progress] = [el("div.stack"), el("div.stack")];
  const controls = el("fieldset.stack", top, progress, tables.node, deck.node);
  const outcome = new Outcome(controls);
  let [areSets, followsPeople] = [false, false];
  const holders = () => [...pile.cards, ...pile.tables];
  deck.goOn = () => takeAsSets(true);

  /** Does `first`, answers whatever has no answer, and does `then`. */
  function answer(first = () => null, then = () => null) {
    return outcome.run("Finding answers", async (signal, report) => {
      await first(signal);
      const how = {
        path: "predictions",
        fields: { repetitions: areSets && moves() },
        atOnce: AT_ONCE[model().kind] ?? AT_ONCE.other,
        drawn: draw,
      };
      const { findings, order } = await fetchAnswers(pile, how, signal, report).finally(draw);
      if (findings.length)
        outcome.show(".warning", counted(findings.length, "warning"), findingList(findings));
      else outcome.clear();
      order[0]?.node?.scrollIntoView({ block: "nearest" });
      await then();
    });
  }

  /** What is downloaded, explained or compared never mixes the answers of two models. */
  function renewed(chosen, then) {
    return answer(() => refresh().then(() => forget(chosen.filter(isStale))), then);
  }

  function takeAsSets(isOn) {
    areSets = isOn;
    fill(progress);
    answer(() => forget(pile.cards));
  }

  function typed(card, { name }) {
    fill(progress);
    if (name !== "difficulty") return;
    forget([card]);
    drawTop();
  }

  function drawTop() {
    const { cards, isEmpty } = pile;
    const isUnanswered = cards.some((card) => card.input && !card.state);
    const showProgress = () => renewed(cards, async () => fill(progress, await progressOf(pile.cards)));
    const choices = [
      moves() && tick("Each file is a whole set: answer for each repetition", areSets, takeAsSets),
      model().task === "score" &&
        cards.length > 0 &&
        tick("Follow people over time", followsPeople, (isOn) => {
          followsPeople = isOn;
          pile.changed();
        }),
    ];
    const actions = [
      isUnanswered && button("Get the answers", () => answer(), ".primary"),
      followsPeople && cards.length > 0 && button("Show their progress", showProgress, ".primary"),
      !isEmpty && [
        button("Download as CSV", () => renewed(holders(), download)),
        button("Clear", () => pile.clear()),
      ],
    ];
    fill(
      top,
      staleNotice(pile, () => renewed(holders())),
      el("div.row.wide", choices),
      el("div.row", actions),
    );
  }

  function draw() {
    if (!model()) return;
    drawTop();
    tables.draw();
    deck.draw();
  }

  /** If the model has changed, the card is renewed first, so that it shows the answer that is explained. */
  function why(card, place) {
    const explain = () => {
      const row = card.answers?.[place];
      if (row && !row.error)
        showWhy(
          card.input,
          row.repetition ? { ...card.values, start: row.start, end: row.end } : card.values,
        );
    };
    return button("Why?", () => renewed([card], explain), ".small");
  }

  function cardActions(card) {
    return card.answers && !card.answers[0].error && !card.answers[0].repetition && why(card, 0);
  }

  function repetitions(card) {
    const rows = card.answers.filter((row) => !row.error);
    const means =
      model().task === "score" && rows.length > 0 ? (scoreNames().length ? scoreNames() : ["score"]) : [];
    const mean = (name) => [
      el("p.answer", figure(rows.reduce((sum, row) => sum + row[name], 0) / rows.length)),
      el("p.hint", `is the mean ${name}`),
    ];
    const item = (row, place) =>
      el("li", el("div.row.spread", el("strong", inShort(row)), !row.error && why(card, place)), badges(row));
    return [
      el("p", counted(card.answers.length, "repetition")),
      means.map((name) => el("div", mean(name))),
      el("ol.repetitions", card.answers.map(item)),
    ];
  }

  function download() {
    const written =
      (input, details) =>
      ({ table_row, ...row }) => ({ ...row, input, ...details });
    const ofCard = (card) => {
      const { id, subject, domain, date } = card.values;
      const details = Object.fromEntries(
        Object.entries({ id, subject, domain, date }).filter(([, value]) => value),
      );
      return (
        card.answers ?? [{ error: card.input ? "it has no answer yet" : "its file was not added" }]
      ).map(written(card.path, details));
    };
    const ofTable = ({ path, header, rows, answers }) => {
      const ids = new Map(
        header.includes("id") ? rows.map((row) => [row[0], row[header.indexOf("id") + 1]]) : [],
      );
      return (answers ?? []).map((row) =>
        written(
          `${path}, row ${row.table_row ?? row.input}`,
          ids.size && { id: ids.get(row.table_row) },
        )(row),
      );
    };
    const leftOut = pile.leftOut
      .filter(({ isHarmless }) => !isHarmless)
      .map(({ path, cause }) => ({ input: path, error: cause }));
    saveAsCsv(
      "answers.csv",
      [...pile.cards.flatMap(ofCard), ...pile.tables.flatMap(ofTable), ...leftOut].map((row) => ({
        input: row.input,
        ...row,
      })),
    );
  }

  async function add(files, signal) {
    await pile.add(files, signal);
    followsPeople ||= model().task === "score" && pile.cards.some(({ given }) => given.subject && given.date);
  }

  const lead = "See what the model says of new files, and how sure it is. It learns nothing from them.";
  const zone = dropZone("Drop the files that you want answers for.", (files) =>
    answer((signal) => add(files, signal)),
  );
  return { node: screen("Try the model", lead, outcome.node, zone, controls), needsModel: true, draw };
}

const moves = () => ["video", "sequence"].includes(model().kind);

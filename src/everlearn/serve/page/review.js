// Review: of many unlabelled files, label those that teach the most.

import { answerOf, fetchAnswers, forget, isStale, staleNotice, tableAnswers } from "./answers.js";
import { model } from "./api.js";
import { Card } from "./card.js";
import { Deck } from "./deck.js";
import { button, el, fill, screen, tick } from "./dom.js";
import { difficultyFields, SUBJECT, targetFields } from "./fields.js";
import { dropZone } from "./files.js";
import { findingList } from "./findings.js";
import { Outcome } from "./outcome.js";
import { Pile } from "./pile.js";
import { Tables } from "./tables.js";
import { counted } from "./words.js";

/** `teach` takes the confirmed cards. */
export function reviewScreen(teach) {
  const pile = new Pile(false, draw);
  const tables = new Tables(
    pile,
    sort,
    (own) =>
      own.answers && [
        el("p", "Fill in these rows first, in your own table, and then teach that."),
        tableAnswers(own),
      ],
  );
  const fields = () => [
    ...targetFields().map((each) => ({ ...each, title: `The right ${each.column}` })),
    ...difficultyFields(),
    SUBJECT,
  ];
  const deck = new Deck(pile, { fields, above: answerOf, below: confirmation, typed });
  const [notice, actions] = [el("div"), el("div.row.actions")];
  const controls = el("fieldset.stack", notice, tables.node, deck.node, actions);
  const outcome = new Outcome(controls);
  const confirmed = () => pile.cards.filter((card) => card.input && card.typed.isConfirmed);

  /** Does `first`, and then puts the cards that have no answer yet in their order, before the others. */
  function sort(first = () => null) {
    return outcome.run("Finding those most worth labelling", async (signal, report) => {
      await first(signal);
      const { findings, order } = await fetchAnswers(pile, { path: "reviews" }, signal, report);
      pile.cards = [...new Set([...order, ...pile.cards])];
      for (const card of order) card.given = { ...card.given, ...suggested(card.answers[0]) };
      draw();
      if (findings.length)
        outcome.show(".warning", counted(findings.length, "warning"), findingList(findings));
    });
  }

  /** What is confirmed counts as typed, so that a later answer cannot take its place. */
  function confirm(card, isConfirmed) {
    for (const { name } of isConfirmed ? targetFields() : []) card.typed[name] = card.values[name];
    card.typed.isConfirmed = isConfirmed;
    drawActions();
  }

  function typed(card, { name, column }) {
    if (name === "difficulty") forget([card]);
    drawActions();
    if (!column) return;
    confirm(card, true);
    for (const box of card.node?.querySelectorAll("[type=checkbox]") ?? []) box.checked = true;
  }

  function confirmation(card) {
    return tick("Confirmed", Boolean(card.typed.isConfirmed), (isOn) => confirm(card, isOn));
  }

  function drawActions() {
    const count = confirmed().length;
    const next = button(
      count ? `Make ${counted(count, "example")} the next lesson` : "Confirm or fix some answers",
      handOver,
      ".primary",
    );
    next.disabled = !count;
    const isUnanswered = pile.cards.some((card) => card.input && !card.state);
    fill(
      actions,
      pile.cards.length > 0 && next,
      isUnanswered && button("Get the answers", () => sort()),
      !pile.isEmpty && button("Clear", () => pile.clear()),
    );
  }

  function draw() {
    if (!model()) return;
    fill(
      notice,
      staleNotice(pile, () => sort(() => forget([...pile.cards, ...pile.tables].filter(isStale)))),
    );
    tables.draw();
    deck.draw();
    drawActions();
  }

  function handOver() {
    const taken = confirmed();
    pile.replace(taken);
    teach(taken.map(({ input, cell, given, typed }) => new Card({ input, cell, given, typed })));
  }

  const lead =
    "The files that the model would learn most from come first. Confirm or fix its answers, and they become the next lesson.";
  const zone = dropZone("Drop many files that have no labels or scores yet.", (files) =>
    sort((signal) => pile.add(files, signal)),
  );
  return { node: screen("Review", lead, outcome.node, zone, controls), needsModel: true, draw };
}

/** A score keeps all its whole digits. */
function suggested(row) {
  const rounded = (value) =>
    typeof value === "number"
      ? Math.abs(value) < 100
        ? Number(value.toPrecision(3))
        : Math.round(value)
      : value;
  return Object.fromEntries(targetFields().map(({ name, column }) => [name, rounded(row[column])]));
}

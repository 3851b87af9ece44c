// A pile's cards on the screen, a page at a time, and changing many of them at once.

import { button, confirmed, el, field, fill, list } from "./dom.js";
import { boxFor } from "./fields.js";
import { findingNote } from "./findings.js";
import { thumbnail } from "./player.js";
import { folderOf, lastName } from "./sending.js";
import { counted } from "./words.js";

const [PAGE, MOST_GROUPS] = [48, 100];
export const isBlank = (value) => String(value ?? "").trim() === "";

export class Deck {
  node = el("div.stack");
  /** Is given the fields of a way on that was chosen on a card. */
  goOn = null;
  #shown = PAGE;
  #group = "all";
  #field = null;
  #isOpen = !matchMedia("(max-width: 40rem)").matches;

  /** `fields` gives a card's boxes. `above` and `below` give what else it shows. `typed` hears of typing. */
  constructor(
    pile,
    { fields, above = () => null, below = () => null, actions = () => null, typed = () => null },
  ) {
    Object.assign(this, { pile, fields, above, below, actions, typed });
  }

  draw() {
    const [{ cards }, all] = [this.pile, this.fields()];
    const groups = groupsOf(cards, all);
    if (!groups.has(this.#group)) this.#group = "all";
    const chosen = groups.get(this.#group).cards.toSorted((a, b) => needsALook(b) - needsALook(a));
    const fields = all.filter(
      ({ name, isOptional }) => !isOptional || cards.some((card) => !isBlank(card.values[name])),
    );
    const rest = chosen.length - this.#shown;
    fill(
      this.node,
      cards.length > 1 && all.length > 0 && this.#forMany(groups, all),
      el(
        "ul.cards",
        chosen.slice(0, this.#shown).map((card) => this.#card(card, fields)),
      ),
      rest > 0 &&
        el(
          "div",
          button(`Show more of the other ${rest.toLocaleString()}`, () => {
            this.#shown += 2 * PAGE;
            this.draw();
          }),
        ),
    );
  }

  #type(card, own, text) {
    card.typed[own.name] = text;
    this.typed(card, own);
  }

  #card(card, fields) {
    const box = (own) => {
      const oninput = ({ target }) => this.#type(card, own, target.value);
      return field(own.title, boxFor(own, card.values[own.name], { oninput }));
    };
    const { picture, times } = seen(card);
    const reasons = card.findings.length ? card.findings : card.isFaulty ? [{}] : [];
    const findings = reasons.map((each) => (card.isFaulty ? { ...each, cause: card.fault } : each));
    const folder = folderOf(card.path);
    const body = [
      el(
        "div.name",
        { title: card.path },
        folder && el("span.folder", `${folder}/`),
        el("span.file", lastName(card.path)),
      ),
      times,
      card.input ? this.above(card) : this.#waiting(card),
      fields.map(box),
      findings.map((each) => findingNote(each, this.goOn)),
      card.input && this.below(card),
      el(
        "div.row.tight",
        card.input && this.actions(card),
        button("Remove", () => this.pile.remove([card]), ".small"),
      ),
    ];
    return (card.node = el(needsALook(card) ? "li.card.flagged" : "li.card", picture, el("div.body", body)));
  }

  #waiting(card) {
    const choose = (key) => {
      const input = card.candidates.find((each) => each.key === Number(key));
      for (const each of this.pile.cards)
        if (each.sheet === card.sheet && each.cell === card.cell) each.input = input;
      this.pile.settle();
    };
    if (!card.candidates?.length) return el("p.hint", "Its file has not been added yet.");
    return field(
      "Which file is this?",
      list([["", "Choose one"], ...card.candidates.map(({ key, path }) => [key, path])], "", choose),
    );
  }

  /** What is set or removed here is what is shown. */
  #forMany(groups, fields) {
    const { cards } = groups.get(this.#group);
    const own = fields.find(({ name }) => name === this.#field) ?? fields[0];
    const box = boxFor(own, "");
    const set = async (chosen) => {
      const count = chosen.filter(
        ({ typed }) => !isBlank(typed[own.name]) && typed[own.name] !== box.value,
      ).length;
      if (
        count &&
        !(await confirmed(
          "Type over your work?",
          `You typed something else on ${counted(count, "card")}.`,
          "Type over it",
        ))
      )
        return;
      for (const card of chosen) this.#type(card, own, box.value);
      this.pile.changed();
    };
    const redrawn = (change) => (value) => {
      change(value);
      this.draw();
    };
    const choices = [...groups].map(([key, each]) => [
      key,
      `${each.words} (${each.cards.length.toLocaleString()})`,
    ]);
    const controls = el(
      "div.row",
      field(
        "Which cards",
        list(
          choices,
          this.#group,
          redrawn((key) => (this.#group = key)),
        ),
      ),
      field(
        "Which box",
        list(
          fields.map(({ name, title }) => [name, title]),
          own.name,
          redrawn((name) => (this.#field = name)),
        ),
      ),
      field("Value for many", box),
      button("Fill in the empty ones", () => set(cards.filter((card) => isBlank(card.values[own.name])))),
      button("Set in all of these", () => set(cards)),
      this.#group !== "all" && button("Remove these", () => this.pile.remove(cards)),
    );
    const ontoggle = ({ target }) => (this.#isOpen = target.open);
    return el(
      "details.panel.many",
      { open: this.#isOpen, ontoggle },
      el("summary", "Choose or change many cards"),
      controls,
    );
  }
}

const needsALook = (card) =>
  Boolean(card.findings.length || card.candidates?.length || card.isFaulty || card.answers?.[0].error);

/** A thumbnail is made once for each input and cut. */
function seen(card) {
  if (!card.input) return {};
  if (card.seen?.input !== card.input) {
    const times = el("p.hint");
    card.seen = { input: card.input, times, picture: thumbnail(card.input, card.values, times) };
  }
  return card.seen;
}

function groupsOf(cards, [first]) {
  const groups = new Map([["all", { words: "All", cards }]]);
  const add = (words, own) =>
    own.length > 0 && own.length < cards.length && groups.set(words, { words, cards: own });
  const addEach = (keyOf, words) => {
    const found = [...Map.groupBy(cards, keyOf)].filter(([key]) => !isBlank(key));
    if (found.length <= MOST_GROUPS) for (const [key, own] of found) add(words(key), own);
  };
  add("With a finding", cards.filter(needsALook));
  add(
    "Without a file",
    cards.filter(({ input }) => !input),
  );
  if (first?.column)
    add(
      `Without a ${first.column}`,
      cards.filter((card) => isBlank(card.values[first.name])),
    );
  if (first?.column === "label")
    addEach(
      (card) => card.values.target0,
      (label) => `Labelled “${label}”`,
    );
  addEach(
    (card) => folderOf(card.path),
    (folder) => `In ${folder}`,
  );
  addEach(
    (card) => (card.values.end == null ? "" : card.path),
    (path) => `Cut from ${path}`,
  );
  return groups;
}

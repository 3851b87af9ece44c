// Teach: gather a lesson, see its check, and commit it.

import { discard, job, known, model, newModelFields, refresh, scoreNames, task } from "./api.js";
import { Deck } from "./deck.js";
import { button, el, field, fill, list, screen, textBox, tick } from "./dom.js";
import { difficultyFields, domainField, SUBJECT, targetFields } from "./fields.js";
import { dropZone } from "./files.js";
import { asPassed, byRow, findingList, joined, wayButtons } from "./findings.js";
import { cardsRequest, whatToKeep } from "./lesson.js";
import { isPicture } from "./media.js";
import { Outcome } from "./outcome.js";
import { Pile } from "./pile.js";
import { commit, inNumbers } from "./saving.js";
import { tableRequest } from "./sending.js";
import { Tables } from "./tables.js";
import { openTimeline } from "./timeline.js";
import { counted } from "./words.js";

const NOT_TAUGHT = ["bad-inputs", "withdrawn", "rows-left-out"];

export function teachScreen(chooseTask) {
  const pile = new Pile(true, () => {
    uncheck();
    draw();
  });
  const read = (work) => outcome.run("Reading the files", work);
  const tables = new Tables(pile, read, storageQuestion);
  const deck = new Deck(pile, {
    fields: () => [...targetFields(), ...difficultyFields(), SUBJECT, domainField()],
    actions: cardActions,
    typed: uncheck,
  });
  const [name, site] = [
    textBox({ placeholder: "Optional", oninput: uncheck }),
    textBox({ oninput: uncheck, attributes: { list: "sites" } }),
  ];
  const [choices, about, actions] = [el("div"), el("div.row"), el("div.row.actions")];
  const controls = el("fieldset.stack", choices, tables.node, about, deck.node, actions);
  const outcome = new Outcome(controls);
  /** The id of the job that checked the lesson as it now is, and which of several lessons is next. */
  let [checked, next] = [null, 0];

  /** The cards are one lesson, and each table of measurements is another. */
  const lessons = () => [...(pile.cards.length ? [pile] : []), ...pile.dataTables];

  function draw() {
    const all = lessons().map((each, place) => [
      String(place),
      each.path ?? counted(each.cards.length, "card"),
    ]);
    next = Math.min(next, Math.max(all.length - 1, 0));
    site.placeholder = model()?.site ?? "Optional";
    fill(choices, !model() && newModel());
    tables.draw();
    deck.draw();
    fill(
      about,
      all.length > 1 &&
        field(
          "What to teach now",
          list(all, String(next), (place) => {
            next = Number(place);
            uncheck();
          }),
        ),
      all.length > 0 && [field("Name of the lesson", name), field("Site", site)],
    );
    fill(
      actions,
      all.length > 0 && button("Check this lesson", () => check(), ".primary"),
      !pile.isEmpty && button("Start over", () => pile.clear()),
    );
  }

  function newModel() {
    const choose = (choice) => {
      Object.assign(known.choices, choice);
      read(async (signal) => {
        for (const each of pile.tables) await pile.reread(each, signal);
        pile.changed();
      });
    };
    const names = (text) =>
      text
        .split(",")
        .map((each) => each.trim())
        .filter(Boolean);
    const scores = textBox({
      value: scoreNames().join(", "),
      placeholder: "form, balance",
      onchange: ({ target }) => choose({ scores: names(target.value) }),
    });
    return el(
      "div.panel.row",
      el(
        "p.whole",
        `This new model will give ${task()}s. The first lesson fixes that${task() === "score" ? ", and these choices" : ""}. `,
        button("Choose again", chooseTask, ".small"),
      ),
      task() === "score" && [
        field("Names of several scores", scores),
        tick("Each score is a mark times a difficulty", known.choices.difficulty, (difficulty) =>
          choose({ difficulty }),
        ),
      ],
    );
  }

  function storageQuestion(table) {
    if (model() || !pile.dataTables.includes(table)) return null;
    const words =
      "If it does, you can later correct a row or withdraw a person, and must guard the model as you would the table. Otherwise it keeps only totals.";
    return el(
      "div",
      tick("The model may keep the rows of its tables", table.mayBeKept, (isOn) => {
        table.mayBeKept = isOn;
        uncheck();
      }),
      el("p.hint", words),
    );
  }

  function cardActions(card) {
    const { files, isFolder } = card.input;
    const moves = model() ? ["video", "sequence"].includes(model().kind) : !isPicture(card.input);
    const asTable = () => {
      pile.replace([card]);
      read((signal) => pile.add(files, signal, "table"));
    };
    const cut = (clips) =>
      pile.replace(
        [card],
        clips.map((clip) => withTargetsOf(card, card.clip(clip))),
      );
    return [
      moves && button("Cut clips", () => openTimeline(card, cut), ".small"),
      !model() &&
        !isFolder &&
        !card.sheet &&
        !card.holdsWork &&
        /\.[ct]sv$/i.test(card.path) &&
        button("It is a table", asTable, ".small"),
    ];
  }

  /** A check holds only for the lesson as it was. */
  function uncheck() {
    if (checked) discard(checked);
    checked = null;
    if (!controls.disabled) outcome.clear();
  }

  /** `wishes` are the ways on that were chosen after earlier checks. */
  function check(wishes = {}) {
    uncheck();
    const lesson = lessons()[next];
    const cards = lesson === pile ? [...pile.cards] : [];
    const goOn = (deck.goOn = tables.goOn = (fields) => check(joined(wishes, fields)));
    const mark = (findings) => {
      const found = byRow(findings);
      cards.forEach((card, place) => (card.findings = found.get(place + 1) ?? []));
      if (lesson !== pile) lesson.checked = findings;
      draw();
    };
    const failed = ({ waysOn, findings = [] }) => {
      mark(findings);
      return wayButtons(waysOn, goOn);
    };
    return outcome.run(
      "Checking the lesson",
      async (signal, report) => {
        await refresh();
        const { files, fields } = lesson === pile ? cardsRequest(cards) : tableRequest(lesson);
        const scores = scoreNames().length ? { target_column: scoreNames() } : {};
        const own = {
          state: known.summary.state,
          name: name.value.trim(),
          site: site.value.trim(),
          separate: !model() && lesson.mayBeKept && "sample",
        };
        const status = await job(
          "lessons",
          {
            files,
            fields: joined({ ...newModelFields(), ...own, check: true, ...fields, ...scores }, wishes),
          },
          signal,
          report,
        );
        const findings = status.findings.map(asPassed);
        checked = status.id;
        mark(findings);
        outcome.show(
          findings.length ? ".warning" : "",
          findings.length
            ? `${counted(findings.length, "thing")} to look at first`
            : "The check found nothing wrong",
          findingList(findings, goOn),
          el("p", "Nothing is saved yet. This is what the lesson would do."),
          inNumbers(status.result),
          el(
            "div.row",
            button("Teach it", () => teach(lesson, cards, findings), ".primary"),
            button("Not now", uncheck),
          ),
        );
      },
      { failed },
    );
  }

  function teach(lesson, cards, findings) {
    const id = checked;
    checked = null;
    const untaught = byRow(findings.filter(({ code }) => NOT_TAUGHT.includes(code)));
    return commit(outcome, id, (result) => {
      const taught = cards.filter((_, place) => !untaught.has(place + 1));
      name.value = site.value = "";
      pile.leftOut = pile.leftOut.filter(({ isHarmless }) => !isHarmless);
      if (lesson === pile) pile.replace(taught);
      else if (!untaught.size) pile.removeTable(lesson);
      const advice = whatToKeep(lesson === pile ? taught : null, untaught.size, pile);
      outcome.show(
        ".good",
        "Taught",
        inNumbers(result),
        el("p", advice, " Teach more, or ", el("a", { href: "#try" }, "try the model"), "."),
      );
    });
  }

  const lead =
    "Give it examples with the right answers. Your files are deleted from the server as soon as they have been read.";
  const zone = dropZone(
    "Drop pictures, clips, recordings, folders or spreadsheets. Each drop adds to the lesson.",
    (files) => read((signal) => pile.add(files, signal)),
  );
  return { node: screen("Teach a lesson", lead, outcome.node, zone, controls), draw, pile };
}

/** A label holds for each part of a recording. A score is kept too, to be typed over. */
function withTargetsOf(whole, clip) {
  for (const { name } of targetFields()) clip.given[name] = whole.values[name];
  return clip;
}

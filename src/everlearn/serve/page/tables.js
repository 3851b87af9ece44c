// A pile's other files on the screen: its tables, with the choice of their columns, and what was left out.

import { known, model, scoreNames, task } from "./api.js";
import { button, el, field, fill, list, panel, table, tick } from "./dom.js";
import { asPassed, byRow, findingList, findingNote, joined, wayButtons } from "./findings.js";
import { counted, sentence } from "./words.js";

const [ROWS_SHOWN, MOST_FLAGGED, COLUMNS_SHOWN, MOST_LEFT_OUT] = [3, 200, 8, 500];
const ENCODINGS = [
  ["", "UTF-8"],
  ["cp1252", "Windows, western"],
  ["cp1250", "Windows, central European"],
  ["cp1251", "Windows, Cyrillic"],
  ["utf-16", "UTF-16"],
  ["mac_roman", "Mac, western"],
  ["gb18030", "Chinese"],
  ["cp932", "Japanese"],
];

export class Tables {
  node = el("div.stack");
  /** Is given the fields of a way on that was chosen on a row. */
  goOn = null;

  /** `run` does work on the pile, and `more` gives what else a table's panel shows. */
  constructor(pile, run, more = () => null) {
    Object.assign(this, { pile, run, more });
  }

  draw() {
    const { pile } = this;
    fill(
      this.node,
      !pile.isEmpty && this.#account(),
      pile.tables.map((each) => this.#panel(each)),
    );
  }

  #account() {
    const { inputs, tables, leftOut, cards } = this.pile;
    const onCards = inputs.reduce((sum, { files }) => sum + files.length, 0);
    const parts = [
      onCards &&
        `${onCards.toLocaleString()} on ${counted(cards.filter(({ input }) => input).length, "card")}`,
      tables.length && counted(tables.length, "table"),
      leftOut.length && `${leftOut.length.toLocaleString()} left out`,
    ];
    const total = el(
      "h2.account",
      `${counted(onCards + tables.length + leftOut.length, "file")}: ${parts.filter(Boolean).join(", ") || "none"}`,
    );
    const waiting = leftOut.filter(({ isWaiting }) => isWaiting);
    const again = () => {
      this.pile.leftOut = leftOut.filter(({ isWaiting }) => !isWaiting);
      this.run((signal) => this.pile.add(waiting, signal));
    };
    const reasons = leftOut.slice(0, MOST_LEFT_OUT).map(({ path, cause }) => el("li", `${path}: ${cause}.`));
    const open = leftOut.some(({ isHarmless }) => !isHarmless);
    return el(
      "div",
      total,
      leftOut.length > 0 &&
        el(
          "details",
          { open },
          el("summary", "Why files were left out"),
          el("ul.findings", reasons),
          waiting.length > 0 && button("Try to read them again", again),
        ),
    );
  }

  #panel(own) {
    const { pile } = this;
    const reread = (columns) => this.run((signal) => pile.reread(Object.assign(own, { columns }), signal));
    const goOn = (fields) => reread(joined(own.columns, fields));
    const asRecording = () => {
      pile.removeTable(own);
      this.run((signal) => pile.add([{ file: own.file, path: own.path }], signal, "recording"));
    };
    const mayBeRecording =
      !own.lists_files &&
      /\.([ct]sv|txt)$/i.test(own.path) &&
      [undefined, "sequence"].includes(model()?.kind);
    const what = own.entries
      ? "Each names a file, and gets a card."
      : "Each is one example. If you edit the file, add it again.";
    const unused = own.entries && !own.isUsed;
    return panel(
      own.path,
      own.error
        ? el(
            "div.finding",
            el("p", { role: "alert" }, sentence(own.error.words)),
            wayButtons(own.error.ways_on, goOn),
          )
        : el(
            "p.hint",
            `It has ${counted(own.count, "row")}. ${unused ? "It came with other sheets, so it is used only if you say so." : what}`,
          ),
      !own.checked?.length && findingList(own.findings.map(asPassed), goOn),
      own.rows.length > 0 && !own.answers && this.#rows(own),
      !/\.npz$/i.test(own.path) && this.#columns(own, reread),
      this.more(own),
      el(
        "div.row",
        unused &&
          button(
            "Use this sheet",
            () => {
              own.isUsed = true;
              pile.settle();
            },
            ".primary",
          ),
        mayBeRecording && button("It is one recording", asRecording),
        button("Remove this table", () => pile.removeTable(own)),
      ),
    );
  }

  /** Its first rows, and then each row that the check has found something in. */
  #rows({ rows, header, titles, checked = [] }) {
    const found = byRow(checked);
    const named = new Set(checked.flatMap(({ columns }) => columns));
    const places = [...header.keys()].filter(
      (place) => place < COLUMNS_SHOWN || named.has(header[place]) || place === header.length - 1,
    );
    const shown = rows
      .filter(([number], place) => place < ROWS_SHOWN || found.has(number))
      .slice(0, MOST_FLAGGED);
    const lines = shown.flatMap(([number, ...cells]) => {
      const notes = (found.get(number) ?? []).map((each) => findingNote(each, this.goOn));
      const row = el(
        notes.length ? "tr.flagged" : "tr",
        [number, ...places.map((place) => cells[place])].map((cell) => el("td", cell)),
      );
      return notes.length ? [row, el("tr.flagged", el("td", { colSpan: places.length + 1 }, notes))] : row;
    });
    return table([["row", ...places.map((place) => titles[place] ?? header[place])], ...lines]);
  }

  #columns(own, reread) {
    const { header, titles = header, columns } = own;
    const names = [...new Set(titles.filter(Boolean))];
    const choice = (title, key, choices = [["", "Find it by itself"], ...names]) =>
      field(
        title,
        list(choices, [columns[key]].flat()[0] ?? "", (value) => reread({ ...columns, [key]: value })),
      );
    const ticks = (title, chosen, change) => {
      const box = (name) =>
        tick(name, chosen.includes(name), (isOn) =>
          change(isOn ? [...chosen, name] : chosen.filter((each) => each !== name)),
        );
      return el("fieldset.ticks", el("legend", title), names.map(box));
    };
    const chooseScores = (scores) => {
      known.choices.scores = scores;
      reread({ ...columns, target_column: scores.length === 1 ? scores : [] });
    };
    const isLesson = this.pile.withTargets && names.length > 0;
    const isNewScorer = isLesson && !model() && task() === "score";
    const content = [
      isNewScorer && ticks("Columns of scores", known.choices.scores, chooseScores),
      el(
        "div.row",
        isLesson && !isNewScorer && !scoreNames().length && choice(`Column of ${task()}s`, "target_column"),
        isLesson && [choice("Column of people", "subject_column"), choice("Column of ids", "id_column")],
        names.length > 0 && choice("Column of file names", "path_column"),
        !/\.xlsx$/i.test(own.path) && choice("Saved as", "encoding", ENCODINGS),
      ),
      isLesson &&
        !own.lists_files &&
        ticks("Columns to leave out", columns.ignore_columns ?? [], (ignored) =>
          reread({ ...columns, ignore_columns: ignored }),
        ),
    ];
    own.isOpen ||= Boolean(own.error);
    return el(
      "details",
      { open: own.isOpen, ontoggle: ({ target }) => (own.isOpen = target.open) },
      el("summary", "How to read it"),
      el("div.stack", content),
    );
  }
}

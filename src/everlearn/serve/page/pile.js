// The files on one screen. Each is on a card, or is a table, or is left out for a reason.

import { ask, isLost, model, newModelFields, scoreNames } from "./api.js";
import { asGiven, Card } from "./card.js";
import { confirmed } from "./dom.js";
import { finderAmong, match } from "./matching.js";
import { folderOf, ownPath, safeName, tableRequest } from "./sending.js";
import { counted } from "./words.js";

const SYSTEM_FILE = /(^|\/)(\.|__MACOSX\/|Thumbs\.db$|desktop\.ini$)/;
const TABLE = /\.([ct]sv|txt|xlsx|jsonl|npz)$/i;
const SORTED_UNSEEN = 1e6; // bytes, beyond which a picture or a video is sorted by its name
const [COMPARED_AT_ONCE, LARGEST_COPIED] = [2 ** 22, 2e8];

const piles = [];
let lastKey = 0;
addEventListener("beforeunload", (event) => piles.some((pile) => pile.holdsWork) && event.preventDefault());

export class Pile {
  /** Each has a `key`, a `path` that no other has, and its `files`. */
  inputs = [];
  cards = [];
  /** One with `entries` lists files, and has a card for each row. The rows of any other are the examples. */
  tables = [];
  leftOut = [];

  /** `changed` is called after each change but typing. */
  constructor(withTargets, changed) {
    Object.assign(this, { withTargets, changed });
    piles.push(this);
  }

  get holdsWork() {
    return this.cards.some((card) => card.holdsWork) || this.leftOut.some((each) => each.isRecorded);
  }

  get isEmpty() {
    return !(this.cards.length || this.tables.length || this.leftOut.length);
  }

  /** The tables whose rows are examples in themselves. */
  get dataTables() {
    return this.tables.filter((each) => !each.entries && !each.lists_files && !each.error);
  }

  /** `csvAs` settles what a CSV file is. Files that cannot be sorted now wait among those left out. */
  async add(dropped, signal, csvAs) {
    const files = [];
    const isNew = this.#noveltyTest();
    const areLost = await Promise.all(dropped.map(({ file }) => isLost(file)));
    for (const [place, each] of dropped.entries()) {
      if (SYSTEM_FILE.test(each.path))
        this.leftOut.push({ ...each, cause: "it is a hidden or system file", isHarmless: true });
      else if (areLost[place]) this.leftOut.push({ ...each, cause: "the browser cannot read it" });
      else if (await isNew(each)) files.push(each);
      else this.leftOut.push({ ...each, cause: "it is here already", isHarmless: true, isRecorded: false });
    }
    try {
      if (!files.length) return;
      const contents = await ask("contents", {
        files: files.map(asSorted),
        fields: this.#fields({ csv_as: csvAs }),
        signal,
      });
      // A table is copied as it is shown, since Firefox would send a part of one that is edited later.
      for (const { file: number } of contents.tables)
        files[number] = { ...files[number], file: await copyOf(files[number].file) };
      this.#sort(files, contents);
    } catch (error) {
      this.leftOut.push(
        ...files.map((each) => ({ ...each, cause: "it has not been read yet", isWaiting: true })),
      );
      throw error;
    } finally {
      this.settle();
    }
  }

  /** Reads a table again, after a change to its `columns` or to a new model's choices. */
  async reread(table, signal) {
    const { files, fields } = tableRequest(table);
    const { tables } = await ask("contents", {
      files,
      fields: this.#fields({ ...fields, csv_as: "table" }),
      signal,
    });
    Object.assign(
      table,
      { entries: null, error: null, checked: [], answers: null, state: null },
      asRead(tables[0]),
    );
    this.settle();
  }

  /** Takes over cards from another screen. */
  adopt(cards) {
    this.inputs.push(
      ...new Set(cards.map(({ input }) => input).filter((input) => !this.inputs.includes(input))),
    );
    this.cards.unshift(...cards);
    this.settle();
  }

  /** Puts `others` where the cards were. An input goes with its last card. */
  replace(cards, others = []) {
    const [gone, first] = [new Set(cards), cards[0]];
    for (const { sheet, row } of cards) sheet?.removedRows.add(row);
    this.cards = this.cards.flatMap((card) => (card === first ? others : gone.has(card) ? [] : card));
    const used = new Set(this.cards.map(({ input }) => input));
    this.inputs = this.inputs.filter((input) => used.has(input));
    this.tables = this.tables.filter(
      (table) => !table.entries?.every(({ row }) => table.removedRows.has(row)),
    );
    this.settle();
  }

  async remove(cards) {
    if (await mayDiscard(cards)) this.replace(cards);
  }

  removeTable(table) {
    this.tables = this.tables.filter((each) => each !== table);
    this.settle();
  }

  async clear() {
    if (!(await mayDiscard(this.cards, this.leftOut))) return;
    Object.assign(this, { inputs: [], cards: [], tables: [], leftOut: [] });
    this.changed();
  }

  /** Gives each row of a sheet its card and its input, and each other input a card of its own. */
  settle() {
    const former = Map.groupBy(this.cards, ({ sheet }) => sheet);
    const fresh = [];
    for (const sheet of new Set([...this.tables, ...former.keys()].filter(Boolean))) {
      const cards = new Map((former.get(sheet) ?? []).map((card) => [card.row, card]));
      const entries = (sheet.isUsed && this.tables.includes(sheet) && sheet.entries) || [];
      for (const entry of entries.filter(({ row }) => !sheet.removedRows.has(row))) {
        if (cards.get(entry.row)?.cell !== entry.path) fresh.push(new Card({ sheet, ...ofARow(entry) }));
        else {
          Object.assign(cards.get(entry.row), ofARow(entry));
          cards.delete(entry.row);
        }
      }
      // What was typed on a row outlasts its sheet.
      for (const card of cards.values())
        Object.assign(card, { sheet: null, isSpare: !Object.keys(card.typed).length });
    }
    this.cards = [...fresh, ...this.cards.filter((card) => !card.isSpare)];
    match(this.cards, this.inputs);
    this.#joinRowsAndFiles();
    const used = new Set(this.cards.map(({ input }) => input));
    this.cards.unshift(
      ...this.inputs
        .filter((input) => !used.has(input))
        .map((input) => new Card({ input, given: input.given })),
    );
    this.changed();
  }

  /** A file's own card gives way to the rows that name it, and they take on what was typed on it. */
  #joinRowsAndFiles() {
    const rows = Map.groupBy(
      this.cards.filter(({ sheet, input }) => sheet && input),
      ({ input }) => input,
    );
    const givesWay = (card) => !card.sheet && rows.has(card.input) && card.values.end == null;
    for (const own of this.cards.filter(givesWay)) {
      for (const row of rows.get(own.input)) row.typed = { ...own.typed, ...row.typed };
    }
    this.cards = this.cards.filter((card) => !givesWay(card));
  }

  #fields(more) {
    const scores = this.withTargets && !model() && scoreNames().length ? { target_column: scoreNames() } : {};
    return { ...newModelFields(), with_targets: this.withTargets, ...more, ...scores };
  }

  #sort(files, { inputs, tables, left_out }) {
    const [drop, taken] = [++lastKey, new Set(this.inputs.map(({ path }) => path))];
    const sheets = tables.filter((each) => each.lists_files);
    for (const { files: numbers, is_folder: isFolder, values } of inputs) {
      const own = numbers.map((number) => files[number]);
      const droppedAs = isFolder ? folderOf(own[0].path) || "recording" : own[0].path;
      const path = ownPath(droppedAs, (each) => taken.has(each));
      const given = sheets.length ? {} : asGiven(values);
      given.target0 &&=
        own[0].path.split("/").find((name) => safeName(name) === given.target0) ?? given.target0;
      this.inputs.push({ key: ++lastKey, path, droppedAs, drop, files: own, isFolder, given });
      taken.add(path);
    }
    // Of several sheets, one may be for testing, so the user says which to use.
    const isUsed = sheets.length < 2;
    for (const each of tables) {
      const path = ownPath(files[each.file].path, (name) => this.tables.some((other) => other.path === name));
      this.tables.unshift({
        ...files[each.file],
        ...asRead(each),
        path,
        drop,
        isUsed,
        columns: {},
        removedRows: new Set(),
      });
    }
    this.leftOut.push(...left_out.map(({ file, cause }) => ({ ...files[file], cause })));
  }

  /** Gives a function that tells whether a dropped file is not here yet. */
  #noveltyTest() {
    // The files of a folder that is one input are alike in many such folders.
    const single = this.inputs.filter(({ isFolder }) => !isFolder).map(({ files }) => files[0]);
    const find = finderAmong([...single, ...this.tables], ({ path }) => path);
    return async ({ file, path }) => {
      for (const each of new Set(find(path))) if (await areEqual(each.file, file)) return false;
      return true;
    };
  }
}

const copyOf = async (file) => (file.size > LARGEST_COPIED ? file : new Blob([await file.arrayBuffer()]));
const asRead = ({ file, columns, ...read }) => ({ header: columns, ...read });

function ofARow({ row, path, other_spellings, values, fault }) {
  return { row, cell: path, spellings: [path, ...other_spellings], given: asGiven(values), fault };
}

function asSorted({ file, path }) {
  const sentAs = path.split("/").map(safeName).join("/");
  return { path, sentAs, file: file.size > SORTED_UNSEEN && !TABLE.test(path) ? new Blob() : file };
}

async function areEqual(one, other) {
  if (one.size !== other.size || (await isLost(one))) return false;
  for (let start = 0; start < one.size; start += COMPARED_AT_ONCE) {
    const read = async (file) =>
      new Uint8Array(await file.slice(start, start + COMPARED_AT_ONCE).arrayBuffer());
    const [first, second] = await Promise.all([one, other].map(read));
    if (first.some((byte, place) => byte !== second[place])) return false;
  }
  return true;
}

function mayDiscard(cards, leftOut = []) {
  const count =
    cards.filter((card) => card.holdsWork).length + leftOut.filter((each) => each.isRecorded).length;
  const loss = `What you typed, cut or recorded for ${counted(count, "card")} is kept nowhere else.`;
  return !count || confirmed("Discard your work?", loss, "Discard it");
}

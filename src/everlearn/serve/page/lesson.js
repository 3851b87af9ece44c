// The lesson that is being put together: cards that are typed on, or a spreadsheet with its files.

import { grain, task } from "./api.js";
import { card, isVideo, targetInput } from "./cards.js";
import { button, counted, el, field, fill } from "./dom.js";
import { withOwnPaths } from "./files.js";
import { OWN_TABLE } from "./outcome.js";
import { openTimeline } from "./timeline.js";

const targetTitle = () => (task() === "label" ? "Label" : "Score");

export class Cards {
  entries = [];
  #list = el("ul.cards");
  #count = el("h2");

  constructor(changed) {
    this.changed = changed;
    const [target, subject] = [targetInput(task()), el("input", { autocomplete: "off" })];
    const fillIn = button("Fill in the empty cards", () => {
      for (const each of this.entries) {
        each.target.value ||= target.value;
        each.subject.value ||= subject.value;
      }
      changed();
    });
    const hint = "Name the person or object in each example, so that the model can test itself on ones that it has not seen.";
    const shared = el("div.row", field(`${targetTitle()} for many`, target), field("Person or object for many", subject), fillIn);
    this.node = el("div.stack", el("div.panel", this.#count, el("p.hint", hint), shared), this.#list);
  }

  add(files, before = null) {
    for (const input of withOwnPaths(files, this.entries)) {
      const folder = task() === "label" ? input.path.split("/").at(-2) : "";
      const entry = {
        ...input,
        target: targetInput(task(), { value: input.value ?? folder ?? "", required: true, oninput: this.changed }),
        subject: el("input", { value: input.person ?? "", required: grain() === "subject", autocomplete: "off", oninput: this.changed }),
        doubt: el("p.hint"),
      };
      const cut = () =>
        openTimeline(entry.file, (clips) => {
          const { file, path, subject } = entry;
          this.add(clips.map((clip) => ({ file, path, person: subject.value, ...clip })), entry);
          this.#remove(entry);
        });
      const actions = [isVideo(entry.file) && button("Cut clips", cut, ".small"), button("Remove", () => this.#remove(entry), ".small")];
      entry.node = card(input, field(targetTitle(), entry.target), field("Person or object", entry.subject), entry.doubt, el("div.row", actions));
      this.entries.splice(before ? this.entries.indexOf(before) : this.entries.length, 0, entry);
      this.#list.insertBefore(entry.node, before?.node ?? null);
    }
    this.#recount();
  }

  get isEmpty() {
    return !this.entries.length;
  }

  get upload() {
    const rows = this.entries.map(({ path, start = null, end = null, target, subject }) => {
      const id = end ? `${path}@${start}` : path;
      return JSON.stringify({ path, [task()]: target.value.trim(), subject: subject.value.trim(), id, start, end });
    });
    const files = new Map(this.entries.map((each) => [each.path, each])).values();
    return [[{ path: OWN_TABLE, file: new Blob([rows.join("\n")]) }, ...files], { table: OWN_TABLE }];
  }

  /** Marks the cards that these messages name. */
  flag(messages) {
    const lines = messages.flatMap((each) => each.split("\n"));
    const causes = new Map(lines.map((line) => /cards\.jsonl, row (\d+)(?: \(.*?\))?: (.*)/.exec(line)?.slice(1) ?? []));
    this.entries.forEach(({ node, doubt }, place) => {
      const cause = causes.get(String(place + 1));
      node.classList.toggle("flagged", Boolean(cause));
      fill(doubt, cause && cause[0].toUpperCase() + cause.slice(1));
    });
  }

  #remove(entry) {
    const place = this.entries.indexOf(entry);
    this.entries.splice(place, 1);
    entry.node.remove();
    this.entries[Math.min(place, this.entries.length - 1)]?.target.focus();
    this.#recount();
  }

  #recount() {
    fill(this.#count, counted(this.entries.length, "example"));
    this.changed();
  }
}

export class Sheet {
  files = [];
  #summary = el("h2");
  #table = el("select");
  #columns = { target_column: el("input"), subject_column: el("input"), path_column: el("input"), ignore_columns: el("input") };

  constructor(changed) {
    this.changed = changed;
    const { target_column, subject_column, path_column, ignore_columns } = this.#columns;
    const hint = `Drop any files that the spreadsheet names here too. Fill in a box only where your column is not called “${task()}”, “subject” or “path”.`;
    const boxes = [
      field("Spreadsheet", this.#table),
      field(`Column of ${task()}s`, target_column),
      field("Column of people", subject_column),
      field("Column of file names", path_column),
      field("Columns to leave out", ignore_columns),
    ];
    ignore_columns.placeholder = "With commas";
    this.node = el("div.panel", { oninput: changed }, this.#summary, el("p.hint", hint), el("div.row", boxes));
  }

  add(files) {
    this.files = [...new Map([...this.files, ...files].map((each) => [each.path, each])).values()];
    const tables = this.files.filter(({ path }) => /\.([ct]sv|xlsx|jsonl)$/i.test(path));
    fill(this.#table, new Option("Find it by itself", ""), tables.map(({ path }) => new Option(path, path)));
    fill(this.#summary, `${counted(this.files.length, "file")}, read as a spreadsheet or an export`);
    this.changed();
  }

  get isEmpty() {
    return !this.files.length;
  }

  get upload() {
    const fields = Object.fromEntries(Object.entries(this.#columns).map(([key, input]) => [key, input.value.trim()]));
    const ignored = fields.ignore_columns.split(",").map((name) => name.trim());
    return [this.files, { ...fields, ignore_columns: ignored, table: this.#table.value }];
  }

  flag() {}
}

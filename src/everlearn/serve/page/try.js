// Try: the model's answers for dropped files.

import { form, known, request } from "./api.js";
import { answer, card } from "./cards.js";
import { button, counted, el, fill, save, screen } from "./dom.js";
import { belongTogether, dropZone, withOwnPaths } from "./files.js";
import { Outcome, warningList } from "./outcome.js";
import { showWhy } from "./why.js";

const AT_ONCE = 4;
const CARDS_SHOWN = 500;

export function tryScreen() {
  const [list, rows] = [el("ul.cards"), []];
  const actions = el("div.row", { hidden: true }, button("Download as CSV", download), button("Clear", clear));
  const controls = el("fieldset.stack", dropZone("Drop the files that you want answers for.", predict), actions);
  const outcome = new Outcome(controls);

  function predict(dropped) {
    return outcome.run("Finding answers", async (signal, report) => {
      const [files, warnings] = [withOwnPaths(dropped, []), []];
      const size = (await belongTogether(files)) ? files.length : known.summary.model.kind === "video" ? 1 : AT_ONCE;
      for (let done = 0; done < files.length; done += size) {
        report("Files", done, files.length);
        const batch = files.slice(done, done + size);
        try {
          const response = await request("predict", { body: form(batch, { skip_bad: true }), signal });
          warnings.push(...JSON.parse(response.headers.get("Everlearn-Warnings")));
          for (const row of await response.json()) show(row, batch);
        } catch (error) {
          // A batch of nothing but bad files need not stop the others.
          if (error.status !== 400 || batch.length === files.length) throw error;
          warnings.push(error.message);
        }
      }
      if (rows.length > CARDS_SHOWN) warnings.push(`Only ${CARDS_SHOWN} answers are shown. The CSV file has all ${rows.length}`);
      if (warnings.length) outcome.show(".warning", counted(warnings.length, "warning"), warningList(warnings));
      else outcome.clear();
    });
  }

  function show(row, batch) {
    actions.hidden = false;
    if (rows.push(row) > CARDS_SHOWN) return;
    const input = batch.find(({ path }) => `/${path}`.endsWith(`/${row.input.replaceAll("\\", "/")}`));
    const why = input && row.unfamiliar !== null && !row.end && button("Why?", () => showWhy(input), ".small");
    list.append(card({ path: row.input, ...input, start: row.start ?? 0, end: row.end }, answer(row), el("div.row", why)));
  }

  function download() {
    const columns = [...new Set(rows.flatMap(Object.keys))];
    const lines = [columns, ...rows.map((row) => columns.map((name) => row[name]))];
    // The mark at the start tells Excel that this is UTF-8.
    save("answers.csv", new Blob(["\ufeff", ...lines.map((line) => `${line.map(cell).join(",")}\r\n`)]));
  }

  function clear() {
    rows.length = 0;
    actions.hidden = true;
    fill(list);
    outcome.clear();
  }

  const lead = "See what the model says of new files, and how sure it is. It learns nothing from them.";
  return { node: screen("Try the model", lead, outcome.node, controls, list), needsModel: true };
}

/** A spreadsheet would run text that starts like a formula. */
function cell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${value.replace(/^(?=[=@\t\r]|[+-](?![\d.]*$))/, "'").replaceAll('"', '""')}"`;
}

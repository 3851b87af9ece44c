// Model: how good it is, what it holds, and its edits. Each edit is worked out and shown before it is saved.

import { discard, job, known, model, refresh, request } from "./api.js";
import { button, confirmed, el, fill, panel, save, screen, table } from "./dom.js";
import { editForms, sitesOf } from "./edits.js";
import { chooser } from "./files.js";
import { asPassed, findingList, joined, wayButtons } from "./findings.js";
import { Outcome } from "./outcome.js";
import { commit, inNumbers } from "./saving.js";
import { capital, counted, figure, share } from "./words.js";

export function modelScreen() {
  const controls = el("fieldset.stack");
  const outcome = new Outcome(controls);

  /** The state that is on the screen. Each change names it, and is refused if the model has moved on. */
  let state;

  async function edit(path, fields, question, verb, files) {
    let checked;
    const failed = ({ waysOn }) =>
      wayButtons(waysOn, (more) => edit(path, joined(fields, more), question, verb, files));
    await outcome.run(
      "Working out the change",
      async (signal, report) => {
        const all = { ...fields, state, check: true };
        checked = await job(path, files ? { files, fields: all } : { json: all }, signal, report).finally(
          refresh,
        );
      },
      { failed },
    );
    if (!checked) return;
    const [{ id, result }, findings] = [checked, findingList(checked.findings.map(asPassed))];
    if (!result.is_changed)
      return outcome.show("", "Nothing needs changing", findings, el("p", "The model is like that already."));
    const permanence = result.is_permanent
      ? "This cannot be undone."
      : path === "undo"
        ? "To have it back, you would do it again."
        : "You can undo this until the next change.";
    const preview = [findings, inNumbers(result), el("p", el("strong", permanence))];
    if (!(await confirmed(question, preview, verb, result.is_permanent ? ".danger" : ".primary")))
      return discard(id);
    commit(outcome, id, () => {
      if (model())
        outcome.show(
          ".good",
          "Done",
          el("p", `You chose to ${question[0].toLowerCase()}${question.slice(1, -1)}.`),
          findings,
          inNumbers(result),
        );
      else dispatchEvent(new HashChangeEvent("hashchange"));
    });
  }

  const download = (path, name) => () =>
    outcome.run(
      `Writing ${name}`,
      async () => {
        save(name, await (await request(path)).blob());
        outcome.show(".good", "Downloaded", el("p", `Look for ${name} among your downloads.`));
      },
      { canCancel: false },
    );

  function lessons({ model, history: [, ...rows], log, can_undo }) {
    const canForget = "separate" in model.options && rows.length > 1;
    const named = ({ name, site }) => (sitesOf(model).length > 1 ? `${name} (${site})` : name);
    const forget = (lesson) =>
      button(
        "Forget",
        () =>
          edit(
            "forget",
            { lesson: lesson.name, site: lesson.site },
            `Forget “${named(lesson)}”?`,
            "Forget it",
          ),
        ".small.danger",
      );
    const what = model.log.at(-1).action === "learn" ? "the last lesson" : "the last change";
    const undo = () => edit("undo", {}, `Undo ${what}, which was “${log.at(-1).at(-1)}”?`, "Undo it");
    const item = (lesson, place) => {
      const facts = `${lesson.date.slice(0, 10)}, ${counted(lesson.n, "example")}; ${rows[place].at(-1)}`;
      return el(
        "li",
        el("div", el("strong", named(lesson)), el("p.hint", facts)),
        canForget && forget(lesson),
      );
    };
    return panel(
      "Lessons",
      el("ul.lessons", model.lessons.map(item)),
      can_undo && el("div", button(`Undo ${what}`, undo)),
    );
  }

  function sharing({ model }) {
    const merge = (files) =>
      edit(
        "merge",
        {},
        `Merge the model in “${files[0].path.split("/")[0]}” into this one?`,
        "Merge it",
        files,
      );
    return el(
      "div.row",
      button("Download the report", download("report", "report.html")),
      button("Export as ONNX", download("export", "model.onnx")),
      "separate" in model.options && chooser("Merge another site’s model", { webkitdirectory: true }, merge),
    );
  }

  /** Only for a new state, so that what is typed in its forms outlasts a look at another screen. */
  function draw() {
    const { summary } = known;
    if (!summary.model || state === summary.state) return;
    state = summary.state;
    const stored = panel("What it stores", el("p", summary.storage), sharing(summary));
    fill(
      controls,
      verdict(summary),
      lessons(summary),
      editForms(edit),
      stored,
      panel("Log", table(summary.log)),
    );
  }

  addEventListener("refreshed", draw);
  const lead = "How far to trust it, what it was taught, and how to put it right.";
  return { node: screen("The model", lead, outcome.node, controls), needsModel: true, draw };
}

function verdict({ model: { held_out: own, options }, verdict, knows, by_part }) {
  const word = own?.verdict ?? (options.held_out ? "too little data to tell" : "not measured");
  const figures =
    !own?.n || own.per_target
      ? []
      : "accuracy" in own
        ? [
            [share(own.accuracy), `right on new ${own.by}s`],
            [share(own.guess_accuracy), "by guessing"],
          ]
        : [
            [figure(own.mae), `mean error on new ${own.by}s`],
            [figure(own.guess_mae), "by guessing"],
          ];
  const kind = { useful: "good", "no better than guessing": "error" }[word] ?? "warning";
  return el(
    "div.panel",
    el("p", el(`span.badge.${kind}`, capital(word))),
    el(
      "div.row.figures",
      figures.map(([value, meaning]) => el("div", el("p.figure", value), el("p.hint", meaning))),
    ),
    el("p", verdict),
    el("p.hint", `It knows ${knows}.`),
    table(by_part),
  );
}

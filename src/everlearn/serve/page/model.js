// Model: how good it is, what it holds, and its edits.

import { form, grain, known, refresh, request } from "./api.js";
import { figure, targetInput } from "./cards.js";
import { button, confirmed, counted, el, field, fill, save, screen, table } from "./dom.js";
import { Outcome, sentence, warningList } from "./outcome.js";

const FOR_GOOD = "This cannot be undone.";

export function modelScreen() {
  const controls = el("fieldset.stack");
  const outcome = new Outcome(controls);

  /** The state that is on the screen. Each change names it, and is refused if the model has moved on. */
  let state;

  async function change(path, { json, files }) {
    const options = files ? { body: form(files, { ...json, state }) } : { json: { ...json, state } };
    try {
      return await request(path, options);
    } catch (error) {
      if (error.status === 409) await redraw();
      throw error;
    }
  }

  async function redraw() {
    await refresh();
    if (known.summary.model) draw();
    else dispatchEvent(new HashChangeEvent("hashchange"));
  }

  async function edit(path, content, question, consequence, verb) {
    if (!(await confirmed(question, consequence, verb))) return;
    await outcome.run("Changing the model", async () => {
      const response = await change(path, content);
      const warnings = JSON.parse(response.headers.get("Everlearn-Warnings"));
      const isChanged = (await response.json()).state !== state;
      await redraw();
      if (!known.summary.model) return outcome.clear();
      const knows = el("p", `The model now knows ${known.summary.knows}.`);
      outcome.show(warnings.length ? ".warning" : ".good", isChanged ? "Done" : "Nothing needed changing", warningList(warnings), knows);
    }, { canCancel: false });
  }

  async function merge(files) {
    let plan;
    await outcome.run("Comparing the models", async () => {
      plan = await (await change("merge", { json: { check: true }, files })).json();
      outcome.clear();
    }, { canCancel: false });
    if (plan) await edit("merge", { files }, "Merge that model into this one?", [plan.words, ...plan.warnings.map(sentence)].join(" "), "Merge it");
  }

  const download = (path, name) => () =>
    outcome.run(`Writing ${name}`, async () => {
      save(name, await (await request(path)).blob());
      outcome.show(".good", "Downloaded", el("p", `Look for ${name} among your downloads.`));
    }, { canCancel: false });

  function lessons({ model, history: [heading, ...rows], log, can_undo }) {
    const canForget = "separate" in model.options && rows.length > 1;
    const forget = ({ name, site }) =>
      button("Forget", () => edit("forget", { json: { lesson: name, site } }, `Forget “${name}”?`, FOR_GOOD, "Forget it"), ".small.danger");
    const isLesson = model.log.at(-1).action === "learn";
    const [what, consequence] = isLesson
      ? ["the last lesson", `To have “${model.lessons.at(-1).name}” back, you would teach it again.`]
      : ["the last change", `That was “${log.at(-1).at(-1)}”.`];
    const undo = () => edit("undo", {}, `Undo ${what}?`, consequence, "Undo it");
    const item = (lesson, place) => {
      const facts = `${lesson.date.slice(0, 10)}, ${counted(lesson.n, "example")}; ${rows[place].at(-1)}`;
      const site = heading.includes("site") && ` (${lesson.site})`;
      return el("li", el("div", el("strong", lesson.name), site, el("p.hint", facts)), canForget && forget(lesson));
    };
    return panel("Lessons", el("ul.lessons", model.lessons.map(item)), can_undo && el("div", button(`Undo ${what}`, undo)));
  }

  function edits({ model }) {
    const text = () => el("input", { required: true, autocomplete: "off" });
    const [subject, id, name, target] = [text(), text(), text(), targetInput(model.task, { required: true })];
    const old = el("select", model.classes?.map((each) => new Option(each, each)));
    const rename = () => {
      const joins = model.classes.includes(name.value.trim());
      const consequence = joins ? "The two classes become one. You can undo that until the next change." : "You can rename it again later.";
      edit("rename", { json: { old: old.value, new: name.value } }, `Rename “${old.value}” to “${name.value}”?`, consequence, "Rename it");
    };
    const withdraw = () => edit("forget", { json: { subject: subject.value } }, `Withdraw “${subject.value}”?`, FOR_GOOD, "Withdraw them");
    const correct = () => edit("correct", { json: { targets: { [id.value]: target.value } } }, `Change “${id.value}” to ${target.value}?`, "The model is fitted again.", "Change it");
    return el(
      "div.columns",
      model.classes && editor("Rename a class", "Giving it another class’s name joins the two.", "Rename", rename, field("Class", old), field("New name", name)),
      grain() !== "lesson" && editor("Withdraw a person", "Everything learnt from them is taken out.", "Withdraw", withdraw, field("Person or object", subject)),
      grain() !== "lesson" &&
        editor("Correct an example", "Its id is the one in your spreadsheet, or else its file’s name with any dropped folder.", "Correct", correct, field("Id", id), field(`The right ${model.task}`, target)),
    );
  }

  function sharing({ model }) {
    const folder = el("input", { type: "file", hidden: true, webkitdirectory: true });
    folder.onchange = () => {
      const files = [...folder.files].map((file) => ({ file, path: file.webkitRelativePath }));
      folder.value = "";
      merge(files);
    };
    return el(
      "div.row",
      button("Download the report", download("report", "report.html")),
      button("Export as ONNX", download("export", "model.onnx")),
      "separate" in model.options && [button("Merge another site’s model", () => folder.click()), folder],
    );
  }

  function draw() {
    const { summary } = known;
    state = summary.state;
    const stored = panel("What it stores", el("p", summary.storage), sharing(summary));
    fill(controls, verdict(summary), lessons(summary), edits(summary), stored, panel("Log", table(summary.log)));
  }

  const lead = "How far to trust it, what it was taught, and how to put it right.";
  return { node: screen("The model", lead, outcome.node, controls), needsModel: true, draw };
}

const panel = (title, ...content) => el("div.panel.stack", el("h2", title), content);

function editor(title, hint, verb, submit, ...fields) {
  const onsubmit = (event) => (event.preventDefault(), submit());
  return el("form.panel", { onsubmit }, el("h2", title), el("p.hint", hint), el("div.row", fields, el("button", verb)));
}

function verdict({ model: { held_out: own, options }, verdict, knows }) {
  const word = own?.verdict ?? (options.held_out ? "too little data to tell" : "not measured");
  const share = (value) => `${Math.round(100 * value)}%`;
  const figures = !own?.n
    ? []
    : "accuracy" in own
      ? [[share(own.accuracy), `right on new ${own.by}s`], [share(own.guess_accuracy), "by guessing"]]
      : [[figure(own.mae), `mean error on new ${own.by}s`], [figure(own.guess_mae), "by guessing"]];
  const kind = { useful: "good", "no better than guessing": "error" }[word] ?? "warning";
  return el(
    "div.panel",
    el("p", el(`span.badge.${kind}`, word[0].toUpperCase() + word.slice(1))),
    el("div.row.figures", figures.map(([value, meaning]) => el("div", el("p.figure", value), el("p.hint", meaning)))),
    el("p", verdict),
    el("p.hint", `It knows ${knows}.`),
  );
}

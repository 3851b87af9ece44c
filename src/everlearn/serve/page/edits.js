// The forms that change a model. Whatever the model knows by name is chosen from a list.

import { model } from "./api.js";
import { isBlank } from "./deck.js";
import { button, el, field, list, textBox } from "./dom.js";
import { boxFor, targetFields } from "./fields.js";

export const sitesOf = ({ lessons }) => [...new Set(lessons.map(({ site }) => site))];
const required = (properties) => textBox({ required: true, ...properties });

/** `edit` is given the request's path and fields, the question to ask, and the words of its button. */
export function editForms(edit) {
  const { classes, options, answers_only } = model();
  if (answers_only) return null;
  const keepsSamples = (options.separate ?? "lesson") !== "lesson";
  const forms = [
    classes && renaming,
    classes && asking,
    classes ? priors : scale,
    keepsSamples && [withdrawing, correcting],
  ];
  return el(
    "div.columns",
    forms.flat().map((form) => form && form(edit)),
  );
}

function editor(title, hint, verb, submit, fields, more) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return el(
    "form.panel.stack",
    { onsubmit, ariaLabel: title },
    el("h2", title),
    el("p.hint", hint),
    el("div.row", fields),
    el("div.row", el("button", verb), more),
  );
}

/** Lists of the site and the lesson to look in, and a function that gives the choice as fields and in words. */
function place() {
  const [{ lessons }, sites] = [model(), sitesOf(model())];
  const named = ({ name, site }) => (sites.length > 1 ? `${name} (${site})` : name);
  const site = list([["", "Any"], ...sites]);
  const lesson = list([["", "Any"], ...lessons.map((each, number) => [String(number), named(each)])]);
  const chosen = () => {
    const own = lessons[lesson.value];
    const fields = { lesson: own?.name, site: own?.site ?? (site.value || undefined) };
    return [fields, own ? ` in ${named(own)}` : site.value && ` at ${site.value}`];
  };
  return [[sites.length > 1 && field("Site", site), lessons.length > 1 && field("Lesson", lesson)], chosen];
}

function renaming(edit) {
  const [old, name] = [list(model().classes), required({ attributes: { list: "classes" } })];
  const rename = () => {
    const joins = model().classes.includes(name.value.trim());
    const question = joins
      ? `Join “${old.value}” to “${name.value}”?`
      : `Rename “${old.value}” to “${name.value}”?`;
    edit("rename", { old: old.value, new: name.value }, question, joins ? "Join them" : "Rename it");
  };
  const forget = () => edit("forget", { label: old.value }, `Forget the class “${old.value}”?`, "Forget it");
  const more =
    "separate" in model().options &&
    model().classes.length > 1 &&
    button("Forget the class", forget, ".danger");
  return editor(
    "Rename a class",
    "Giving it another class’s name joins the two.",
    "Rename",
    rename,
    [field("Class", old), field("New name", name)],
    more,
  );
}

function asking(edit) {
  const { classes, options } = model();
  const passing = list([["", "Never ask"], ...classes], options.passing);
  const misses = el("input", {
    type: "number",
    required: true,
    min: 0,
    max: 100,
    step: "any",
    value: Number((100 * (options.misses ?? 0.05)).toPrecision(6)),
  });
  const set = () => {
    const question = passing.value
      ? `Let at most ${misses.value}% of the other classes pass as “${passing.value}”?`
      : "Never ask a person?";
    edit("set", { passing: passing.value || null, misses: misses.valueAsNumber / 100 }, question, "Set it");
  };
  const hint =
    "Name the class that needs no check, such as good parts. The model marks the answers that a person should look at.";
  return editor("Ask a person", hint, "Set when to ask", set, [
    field("Class that passes", passing),
    field("Misses that you can bear, in %", misses),
  ]);
}

function priors(edit) {
  const choice = list(
    [
      ["taught", "As in the lessons"],
      ["equal", "Equally often"],
    ],
    model().options.priors,
  );
  const set = () =>
    edit(
      "set",
      { priors: choice.value },
      `Expect the classes ${choice.selectedOptions[0].text.toLowerCase()}?`,
      "Set it",
    );
  return editor(
    "Rare classes",
    "Expecting them equally often finds more of a rare class, with more false alarms.",
    "Set what to expect",
    set,
    field("Expect the classes", choice),
  );
}

function scale(edit) {
  const ends = (model().options.scale ?? "..").split("..").map((value) => textBox({ value }));
  const set = () => {
    const [lowest, highest] = ends.map(({ value }) => value.trim().replace(",", "."));
    const own = lowest || highest ? `${lowest}..${highest}` : null;
    edit(
      "set",
      { scale: own },
      own ? `Keep scores between ${lowest} and ${highest}?` : "Do without a scale?",
      "Set it",
    );
  };
  return editor(
    "The scale",
    "No answer leaves it, and no score outside it is taught.",
    "Set the scale",
    set,
    [field("Lowest score", ends[0]), field("Highest score", ends[1])],
  );
}

function withdrawing(edit) {
  const [subject, [lists, chosen]] = [required(), place()];
  const withdraw = () => {
    const [where, words] = chosen();
    edit(
      "forget",
      { subject: subject.value, ...where },
      `Withdraw “${subject.value}”${words}?`,
      "Withdraw them",
    );
  };
  const hint =
    "All that was learnt from them is taken out. The model keeps no names, so it cannot list them.";
  return editor("Withdraw a person", hint, "Withdraw", withdraw, [field("Person or object", subject), lists]);
}

function correcting(edit) {
  const [id, [lists, chosen], targets] = [required(), place(), targetFields()];
  const boxes = targets.map((each) =>
    model().classes ? list(model().classes) : boxFor(each, "", { required: targets.length === 1 }),
  );
  const correct = () => {
    const [[where, words], values] = [chosen(), boxes.map(({ value }) => (isBlank(value) ? null : value))];
    const changes = targets.flatMap(({ column }, number) =>
      values[number] === null ? [] : `the ${column} ${values[number]}`,
    );
    edit(
      "correct",
      { targets: { [id.value]: values }, ...where },
      `Give “${id.value}”${words} ${changes.join(" and ")}?`,
      "Correct it",
    );
  };
  const hint = `Its id is the one in your spreadsheet, or else its file’s path in the lesson. A clip adds its start, as in set.mp4@2.5.${targets.length > 1 ? " A score that you leave empty stays as it is." : ""}`;
  return editor("Correct an example", hint, "Correct", correct, [
    field("Id", id),
    targets.map(({ column }, number) => field(`The right ${column}`, boxes[number])),
    lists,
  ]);
}

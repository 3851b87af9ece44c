// The one question for a new model.

import { known } from "./api.js";
import { el, screen } from "./dom.js";

const TASKS = [
  ["label", "To name what it sees", "You give each example a label, such as “cracked” or “good”."],
  ["score", "To give a score", "You give each example a number, such as a judge’s mark or a rating."],
];

export function startScreen(started) {
  const choice = ([value, title, words]) =>
    el(
      "label.choice",
      el("input", { type: "radio", name: "task", value, required: true }),
      el("div", el("strong", title), words),
    );
  function onsubmit(event) {
    event.preventDefault();
    known.choices.task = new FormData(event.target).get("task");
    started();
  }
  const question = el(
    "fieldset",
    el("legend", "What should it learn?"),
    el("div.columns", TASKS.map(choice)),
  );
  return screen(
    "Start a new model",
    "It learns from your examples, a few at a time, and keeps none of your pictures or clips.",
    el("form.stack", { onsubmit }, question, el("div", el("button.primary", "Continue"))),
  );
}

// The two questions for a new model.

import { known } from "./api.js";
import { el, screen } from "./dom.js";

const QUESTIONS = {
  task: [
    "What should it learn?",
    ["label", "To name what it sees", "You give each example a label, such as “cracked” or “good”."],
    ["score", "To give a score", "You give each example a number, such as a judge’s mark or a rating."],
  ],
  separate: [
    "If you teach it a table of measurements, may it keep the rows?",
    ["", "No", "It keeps only totals of a table. Pictures and clips are never kept, and can always be corrected or withdrawn."],
    ["sample", "Yes", "You can then correct a row or withdraw a person without the table. Guard the model as you would the table."],
  ],
};

export function startScreen(started) {
  const questions = Object.entries(QUESTIONS).map(([name, [question, ...answers]]) => {
    const choice = ([value, title, words]) =>
      el("label.choice", el("input", { type: "radio", name, value, required: true }), el("div", el("strong", title), words));
    return el("fieldset", el("legend", question), el("div.columns", answers.map(choice)));
  });
  function onsubmit(event) {
    event.preventDefault();
    known.choices = Object.fromEntries(new FormData(event.target));
    started();
  }
  return screen(
    "Start a new model",
    "It learns from your examples, a few at a time, and keeps none of your pictures or clips. These two choices are fixed once you teach the first lesson.",
    el("form.stack", { onsubmit }, questions, el("div", el("button.primary", "Continue"))),
  );
}

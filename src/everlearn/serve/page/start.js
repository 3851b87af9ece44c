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
    "Might you need to take a person out later?",
    ["lesson", "No", "The model keeps only totals for each lesson. A whole lesson can still be forgotten."],
    ["sample", "Yes", "It keeps numbers that describe each example, so that you can withdraw a person or correct a mistake. Guard it as you would the recordings."],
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

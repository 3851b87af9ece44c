// The place on a screen that shows work under way, and then how it ended.

import { button, el, fill } from "./dom.js";

/** The name of the table that the page makes of what was typed. Its rows are the cards. */
export const OWN_TABLE = "everlearn-cards.jsonl";

export function sentence(message) {
  const text = message
    .replaceAll(/everlearn-cards\.jsonl, row \d+ \((.*?)\):/g, "$1:")
    .replaceAll("everlearn-cards.jsonl, row", "Card")
    .replaceAll(OWN_TABLE, "This lesson");
  // A file's name keeps its case.
  const start = /^[a-z]+ /.test(text) ? text[0].toUpperCase() : text[0];
  return start + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");
}

export const warningList = (warnings) =>
  warnings.length > 0 && el("ul", { tabIndex: 0 }, warnings.map((each) => el("li", sentence(each))));

export class Outcome {
  node = el("div", { ariaLive: "polite" });

  /** `controls` is a fieldset, which is disabled while work goes on. */
  constructor(controls) {
    this.controls = controls;
  }

  show(kind, title, ...content) {
    const notice = el(`div.notice${kind}`, { tabIndex: -1 }, el("h2", title), content);
    fill(this.node, notice);
    notice.focus();
  }

  clear() {
    fill(this.node);
  }

  /** `work` is given a signal that cancels it, and a function for its progress. */
  async run(title, work, { canCancel = true, failed = () => null } = {}) {
    const stop = new AbortController();
    const [bar, words] = [el("progress", { ariaLabel: title }), el("p.hint", { ariaLive: "off" }, "Please wait…")];
    const cancel = button("Cancel", () => {
      stop.abort();
      fill(cancel, "Stopping…").disabled = true;
    });
    this.show("", title, bar, words, canCancel && cancel);
    this.controls.disabled = true;
    try {
      await work(stop.signal, (activity, done, total) => {
        fill(words, total ? `${activity}: ${done} of ${total}` : `${activity}…`);
        if (total) bar.value = done / total;
        else bar.removeAttribute("value");
      });
    } catch (error) {
      if (error.name === "AbortError") this.show("", "Cancelled", el("p", "The model is as it was."));
      else this.show(".error", "That did not work", el("p", { role: "alert" }, sentence(error.message)), failed(error));
    } finally {
      this.controls.disabled = false;
    }
  }
}

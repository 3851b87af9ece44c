// The place on a screen that shows work under way, and then how it ended.

import { button, el, fill } from "./dom.js";
import { sentence } from "./words.js";

export class Outcome {
  node = el("div", { ariaLive: "polite" });
  #latest = Promise.resolve();

  /** `controls` is a fieldset, which is disabled while work goes on. */
  constructor(controls) {
    this.controls = controls;
  }

  show(kind, title, ...content) {
    const notice = el(`div.notice.stack${kind}`, { tabIndex: -1 }, el("h2", title), content);
    fill(this.node, notice);
    notice.focus();
  }

  clear() {
    fill(this.node);
  }

  /** `work` waits for any earlier work. It is given a signal that cancels it, and a function for its progress. */
  run(title, work, options = {}) {
    return (this.#latest = this.#latest.then(() => this.#run(title, work, options)));
  }

  async #run(title, work, { canCancel = true, failed = () => null }) {
    const stop = new AbortController();
    const [bar, words] = [
      el("progress", { ariaLabel: title }),
      el("p.hint", { ariaLive: "off" }, "Please wait…"),
    ];
    const cancel = button("Cancel", () => {
      stop.abort();
      fill(cancel, "Stopping…").disabled = true;
    });
    this.show("", title, bar, words, canCancel && el("div", cancel));
    this.controls.disabled = true;
    try {
      await work(stop.signal, (activity, done, total) => {
        fill(words, total ? `${activity}: ${done} of ${total}` : `${activity}…`);
        if (total) bar.value = done / total;
        else bar.removeAttribute("value");
      });
      if (this.node.contains(bar)) this.clear();
    } catch (error) {
      if (error.name === "AbortError") this.show("", "Cancelled", el("p", "The model is as it was."));
      else
        this.show(
          ".error",
          error.title ?? "That did not work",
          el("p.message", { role: "alert" }, sentence(error.message)),
          failed(error),
        );
    } finally {
      this.controls.disabled = false;
    }
  }
}

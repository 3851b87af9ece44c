// A checked change: what it would do in numbers, and saving it.

import { insist, refresh } from "./api.js";
import { button, el, table } from "./dom.js";

export function inNumbers({ differences, verdict }) {
  return [table(differences), verdict && el("p", verdict)];
}

/** Saves the change that the job `id` checked, and then calls `saved` with its result. */
export function commit(outcome, id, saved) {
  async function work() {
    try {
      const result = await insist(`jobs/${id}/commit`, { method: "POST" });
      await refresh().catch(() => null);
      saved(result);
    } catch (error) {
      if (error.status === 409) await refresh();
      if (!error.isUnanswered && error.status !== 404 && error.status !== 401) throw error;
      const advice =
        "The server's reply did not arrive. Keep your files, and ask again or look at the lessons under Model.";
      throw Object.assign(new Error(advice), {
        title: "It is not known whether this was saved",
        isUnknown: true,
      });
    }
  }
  const failed = ({ isUnknown }) =>
    isUnknown &&
    el(
      "div",
      button("Ask again", () => commit(outcome, id, saved)),
    );
  return outcome.run("Saving the model", work, { canCancel: false, failed });
}

// Why an answer was given.

import { ask, form, known } from "./api.js";
import { figure, picture } from "./cards.js";
import { button, dialog, el, meter, percent, table } from "./dom.js";
import { Outcome } from "./outcome.js";

export function showWhy(input) {
  const outcome = new Outcome({});
  const box = dialog("Why this answer", outcome.node, el("div", button("Close", () => box.close())));
  outcome.run("Trying it without each of its parts", async () => {
    const [{ reasons }] = await ask("explain", { body: form([input]) });
    const largest = Math.abs(reasons[0]?.effect) || 1;
    const rows = reasons.slice(0, 5).map(({ part, effect }) => [
      part,
      meter(0, Math.abs(effect) / largest, effect > 0 ? ".for" : ".against"),
      (effect > 0 ? "+" : "") + figure(effect),
    ]);
    const key = el("p.hint", `Orange parts raise the answer, and blue parts lower it. ${known.summary.effects}`);
    const heat = reasons[0]?.box && el("div.heat", picture(input.file, "The input"), reasons.map((each) => cell(each, largest)));
    outcome.node.replaceChildren(el("div.stack", heat, table([["part", "size", "effect"], ...rows]), key));
  }, { canCancel: false });
}

function cell({ box: [left, top, right, bottom], effect }, largest) {
  const place = { left: percent(left), top: percent(top), width: percent(right - left), height: percent(bottom - top) };
  return el("i", { style: { ...place, background: effect > 0 ? "#d55e00" : "#0072b2", opacity: (0.6 * Math.abs(effect)) / largest } });
}

// Why an answer was given, drawn on the picture, the body or the timeline.

import { ask, known, model, scoreNames } from "./api.js";
import { button, dialog, el, fill, meter, percent, table } from "./dom.js";
import { Outcome } from "./outcome.js";
import { Player, showIn, spanOf } from "./player.js";
import { asRequest } from "./sending.js";
import { figure, share, span } from "./words.js";

const [MOST_LISTED, LEAST_SHARE] = [5, 0.005];

/** `values` are the card's, or those of one of its repetitions. */
export function showWhy(input, values) {
  const [outcome, place] = [new Outcome({}), el("div.stack")];
  const box = dialog(`Why this answer for ${input.path}`, [
    outcome.node,
    place,
    el(
      "div",
      button("Close", () => box.close()),
    ),
  ]);
  outcome.run(
    "Trying it without each of its parts",
    async () => {
      const [explained] = await ask("explain", asRequest([{ input, values }]));
      await showIn(box, place, input, (media) => drawn(explained, media, spanOf(values, media)));
    },
    { canCancel: false },
  );
}

function drawn({ reasons, ...answer }, media, [start, end]) {
  const largest = Math.abs(reasons[0]?.effect) || 1;
  const colour = (effect) =>
    `rgb(${effect > 0 ? "213 94 0" : "0 114 178"} / ${percent((0.6 * Math.abs(effect)) / largest)})`;
  const times = (reason) => reason.span.map((each) => start + each * (end - start));
  const first = reasons.slice(0, MOST_LISTED);
  // Where a limb and its joint overlap, the larger effect shows.
  media.colours = new Map(
    first.toReversed().flatMap(({ channels = [], effect }) => channels.map((each) => [each, colour(effect)])),
  );
  let stage = el(
    "div.stage",
    el(
      "div.heat",
      media.node,
      reasons.filter(({ box }) => box).map((each) => cell(each.box, colour(each.effect))),
    ),
  );
  if (media.duration) {
    const player = new Player(media, [start, end], !reasons[0]?.span);
    const band = (each) =>
      player.place(el("i", { style: { background: colour(each.effect) } }), ...times(each));
    fill(player.track, reasons.filter((each) => each.span).map(band));
    if (reasons[0]?.span) player.go(times(reasons[0]).reduce((one, other) => (one + other) / 2));
    stage = player.node;
  }
  const rows = first.map((each) => [
    each.span ? span(...times(each), media.inSeconds) : each.part,
    meter(0, Math.abs(each.effect) / largest, each.effect > 0 ? ".for" : ".against"),
    effectInWords(each.effect),
  ]);
  const key = el(
    "p.hint",
    `Orange parts raise the answer, and blue parts lower it. ${known.summary.effects}`,
  );
  return [el("p.answer", named(answer)), stage, table([["part", "size", "effect"], ...rows]), key];
}

function named(answer) {
  if (model().task === "label")
    return `It says “${answer.label}”${answer.confidence === null ? "" : `, and is ${share(answer.confidence)} sure`}.`;
  const [name = "score"] = scoreNames();
  return `It says that the ${name} is ${figure(answer[name])}.`;
}

function effectInWords(effect) {
  const [lowest, highest] = model().score_range ?? model().score_ranges?.[scoreNames()[0]] ?? [0, 1];
  if (Math.abs(effect) < LEAST_SHARE * (highest - lowest)) return "hardly any";
  const size =
    model().task === "label"
      ? `${figure(Number((100 * Math.abs(effect)).toPrecision(2)))} points`
      : figure(Number(Math.abs(effect).toPrecision(2)));
  return `${effect > 0 ? "raises" : "lowers"} it by ${size}`;
}

function cell([left, top, right, bottom], background) {
  return el("i", {
    style: {
      left: percent(left),
      top: percent(top),
      width: percent(right - left),
      height: percent(bottom - top),
      background,
    },
  });
}

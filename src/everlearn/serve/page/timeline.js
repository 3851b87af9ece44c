// Cutting a long recording into clips. Its repetitions are proposed, to be adjusted.

import { job } from "./api.js";
import { button, dialog, el, fill, table } from "./dom.js";
import { Player, showIn, spanOf } from "./player.js";
import { asRequest } from "./sending.js";
import { counted, sentence } from "./words.js";

/** Gives `done` the clips, each with its `start` and `end`. */
export function openTimeline(card, done) {
  const [place, rows, words] = [el("div.stack"), el("div.clips"), el("p.hint", { ariaLive: "polite" })];
  const mark = button("Start a clip here", marked);
  const use = button(
    "Use these clips",
    () => {
      box.close("used");
      done(clips.toSorted((a, b) => a.start - b.start));
    },
    ".primary",
  );
  const loss = () =>
    isEdited && clips.length > 0 && `The ${counted(clips.length, "clip")} that you cut would be lost.`;
  const box = dialog(
    `Cut ${card.path}`,
    [
      place,
      words,
      rows,
      el(
        "div.row",
        mark,
        use,
        button("Cancel", () => box.close()),
      ),
    ],
    loss,
  );
  const stop = new AbortController();
  let [player, clips, begun, isEdited] = [null, [], null, false];
  mark.disabled = use.disabled = true;
  box.closed.then(() => stop.abort());

  showIn(box, place, card.input, (media) => {
    if (!media.duration) throw new Error("it does not move, so it cannot be cut.");
    player = new Player(media, spanOf(card.values, media), false);
    mark.disabled = false;
    propose();
    return player.node;
  });

  async function propose() {
    fill(words, "Looking for repetitions. You can also cut clips by hand.");
    const said = await job(
      "repetitions",
      asRequest([{ input: card.input, values: { start: card.values.start, end: card.values.end } }]),
      stop.signal,
    ).then(
      ({ result }) => {
        if (!isEdited) clips = result.map(({ start, end }) => ({ start, end }));
        if (!result.length)
          return "No repetition was found. Play or slide to where a clip starts, and mark it.";
        return `Found ${counted(result.length, "repetition")}. Drag their ends, or type over the times.`;
      },
      (error) => `No repetitions can be proposed. ${sentence(error.message || "it was stopped")}`,
    );
    if (isEdited) return;
    fill(words, said);
    draw();
  }

  const rounded = (time) => Number(time.toFixed(player.media.inSeconds ? 2 : 0));

  function marked() {
    const now = rounded(player.media.time);
    if (begun !== null && now !== begun)
      clips.push({ start: Math.min(begun, now), end: Math.max(begun, now) });
    [begun, isEdited] = [begun === null ? now : null, true];
    fill(
      words,
      begun === null ? "Play or slide to where the next clip starts." : "Now move to where it ends.",
    );
    draw();
  }

  /** An end never passes the other, nor the ends of the recording. */
  function move(clip, end, time) {
    const moved = { ...clip, [end]: Math.min(Math.max(rounded(time), player.whole[0]), player.whole[1]) };
    if (!(moved.start < moved.end)) return;
    isEdited = true;
    player.go(Object.assign(clip, moved)[end]);
  }

  function band(clip, number) {
    const handle = (end) => {
      const node = el(`b.${end}`, {
        onpointerdown: ({ pointerId }) => node.setPointerCapture(pointerId),
        onlostpointercapture: draw,
      });
      node.onpointermove = ({ pointerId, clientX }) => {
        if (!node.hasPointerCapture(pointerId)) return;
        move(clip, end, player.timeAt(clientX));
        player.place(whole, clip.start, clip.end);
      };
      return node;
    };
    const whole = el("i", handle("start"), number, handle("end"));
    return player.place(whole, clip.start, clip.end);
  }

  function row(clip, number) {
    const time = (end) => {
      const box = el("input", {
        type: "number",
        step: "any",
        value: clip[end],
        ariaLabel: `Clip ${number} ${end}s at`,
      });
      box.oninput = () => {
        move(clip, end, box.valueAsNumber);
        drawTrack();
      };
      box.onblur = () => (box.value = clip[end]);
      return box;
    };
    const remove = () => {
      clips = clips.filter((each) => each !== clip);
      isEdited = true;
      draw();
      mark.focus();
    };
    const actions = [
      button("Play", () => player.play([clip.start, clip.end]), ".small"),
      button("Remove", remove, ".small"),
    ];
    return [number, time("start"), time("end"), el("div.row.tight", actions)];
  }

  function drawTrack() {
    fill(
      player.track,
      clips.map((clip, place) => band(clip, place + 1)),
      begun !== null && player.place(el("i.open"), begun, begun),
    );
  }

  function draw() {
    const unit = player.media.inSeconds ? "second" : "frame";
    fill(mark, begun === null ? "Start a clip here" : "End the clip here");
    fill(
      rows,
      clips.length > 0 &&
        table([
          ["clip", `from ${unit}`, `to ${unit}`, ""],
          ...clips.map((clip, place) => row(clip, place + 1)),
        ]),
    );
    use.disabled = !clips.length;
    drawTrack();
  }
}

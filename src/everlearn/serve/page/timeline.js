// Cutting clips from a long recording.

import { button, dialog, el, fill, percent } from "./dom.js";

/** Gives `done` the clips, each with its `start` and `end` in seconds. */
export function openTimeline(file, done) {
  const video = el("video", { controls: true, muted: true, playsInline: true, src: URL.createObjectURL(file) });
  const slider = el("input", { type: "range", step: 0.1, value: 0, ariaLabel: "Moment in seconds" });
  const [track, list, words] = [el("div.track"), el("div.row"), el("p.hint", { ariaLive: "polite" })];
  const mark = button("Start a clip here", marked);
  const use = button("Use these clips", () => (box.close(), done(clips)), ".primary");
  const actions = el("div.row", mark, use, button("Cancel", () => box.close()));
  const box = dialog("Cut clips", video, el("div", track, slider), words, list, actions);
  const clips = [];
  let start = null;

  box.addEventListener("close", () => URL.revokeObjectURL(video.src));
  slider.oninput = () => (video.currentTime = slider.valueAsNumber);
  video.ontimeupdate = () => ((slider.value = video.currentTime), drawTrack());
  video.ondurationchange = () => {
    // A browser's own recording tells its length only once it is wound to its end.
    if (isFinite(video.duration)) slider.max = video.duration;
    else video.currentTime = 1e9;
  };
  video.onerror = () => {
    mark.disabled = true;
    fill(words, "This browser cannot play the file. Give start and end columns in a spreadsheet instead.");
  };
  draw();

  function marked() {
    const now = slider.valueAsNumber;
    if (start !== null && now !== start) clips.push({ start: Math.min(start, now), end: Math.max(start, now) });
    start = start === null ? now : null;
    draw();
  }

  function draw() {
    fill(mark, start === null ? "Start a clip here" : "End the clip here");
    fill(words, start === null ? "Play or slide to where an attempt starts." : "Now move to where it ends.");
    const remover = (clip, place) =>
      button(`Remove ${place + 1}: ${clip.start} to ${clip.end} s`, () => (clips.splice(place, 1), draw(), mark.focus()), ".small");
    fill(list, clips.map(remover));
    use.disabled = !clips.length;
    drawTrack();
  }

  function drawTrack() {
    const span = (selector, from, to, text) => {
      const [left, width] = [Math.min(from, to), Math.abs(to - from)].map((each) => percent(each / slider.max));
      return el(selector, { style: { left, width } }, text);
    };
    const open = start !== null && span("i.open", start, slider.valueAsNumber);
    fill(track, clips.map((clip, place) => span("i", clip.start, clip.end, place + 1)), open);
  }
}

// Watching an input: small on its card, and large with a timeline.

import { button, dialog, el, fill, percent } from "./dom.js";
import { Drawing, isVideo, mediaOf } from "./media.js";
import { lastName } from "./sending.js";
import { sentence, span } from "./words.js";

const MILLISECONDS_A_STEP = 80;
const isCalm = matchMedia("(prefers-reduced-motion: reduce)").matches;

/** The part of its input that a card stands for. */
export const spanOf = ({ start, end }, media) => [
  Number(start) || 0,
  Math.min(Number(end) || Infinity, media.duration),
];

function advance(media, seconds, [start, end]) {
  if (seconds && (media.time >= end - 1e-3 || media.time < start - 0.1)) media.seek(start);
  media.advance(seconds);
}

const inView = new Set();
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    inView[isIntersecting ? "add" : "delete"](target);
    if (isIntersecting) target.loaded ??= target.load();
  }
});
setInterval(
  () => !isCalm && !document.querySelector("dialog") && inView.forEach((box) => box.step?.()),
  MILLISECONDS_A_STEP,
);
let latestVideo = Promise.resolve();

/** It loads once it is seen. `times` is given the words for the span of a clip. */
export function thumbnail(input, values, times) {
  const kind = input.isFolder ? "Folder" : lastName(input.path).split(".").at(-1).toUpperCase();
  const box = button(kind, () => watch(input, values), ".thumbnail");
  box.ariaLabel = `Look at ${input.path}`;
  async function load() {
    const media = await mediaOf(input);
    const part = spanOf(values, media);
    if (media.duration) await Object.assign(media, { span: part }).seek((part[0] + part[1]) / 2);
    if (media.duration && values.end != null) fill(times, span(...part, media.inSeconds));
    fill(box, media.close ? stillOf(media) : media.node).classList.toggle("moves", Boolean(media.duration));
    if (media.duration && media instanceof Drawing)
      box.step = () => advance(media, MILLISECONDS_A_STEP / 1000, part);
  }
  const tried = () => load().catch(() => fill(box, "No preview"));
  box.load = () => (isVideo(input) ? (latestVideo = latestVideo.then(tried)) : tried());
  watcher.observe(box);
  return box;
}

function stillOf(video) {
  const canvas = el("canvas", { width: 320, height: (320 * video.node.videoHeight) / video.node.videoWidth });
  canvas.getContext("2d").drawImage(video.node, 0, 0, canvas.width, canvas.height);
  video.close();
  return canvas;
}

/** Fills `place` with what `show` makes of the input, for as long as the dialog `box` is open. */
export async function showIn(box, place, input, show) {
  fill(place, el("p.hint", "Opening it…"));
  try {
    const media = await mediaOf(input);
    box.closed.then(() => media.close?.());
    fill(place, show(media));
  } catch (error) {
    fill(place, el("p.notice.error", { role: "alert" }, sentence(error.message)));
  }
}

function watch(input, values) {
  const place = el("div.stack");
  const box = dialog(input.path, [
    place,
    el(
      "div",
      button("Close", () => box.close()),
    ),
  ]);
  showIn(box, place, input, (media) =>
    media.duration ? new Player(media, spanOf(values, media), !isCalm).node : el("div.stage", media.node),
  );
}

export class Player {
  /** Over the slider, for marks that `place` has put on it. */
  track = el("div.track");

  constructor(media, whole, isPlaying) {
    Object.assign(this, { media, whole, part: whole, isPlaying });
    const [min, max] = whole;
    this.slider = el("input", {
      type: "range",
      min,
      max,
      step: "any",
      ariaLabel: media.inSeconds ? "Moment in seconds" : "Frame",
    });
    this.slider.oninput = () => this.go(this.slider.valueAsNumber);
    this.toggle = button(
      "Play",
      () => (this.isPlaying ? (this.isPlaying = false) : this.play(whole)),
      ".small",
    );
    this.clock = el("span.hint");
    this.node = el(
      "div.player",
      el("div.stage", media.node),
      this.track,
      this.slider,
      el("div.row.spread", this.toggle, this.clock),
    );
    Object.assign(media, { span: whole }).seek(min);
    requestAnimationFrame((now) => this.#tick(now, now - 1));
  }

  play(part) {
    Object.assign(this, { part, isPlaying: true });
  }

  go(time) {
    this.isPlaying = false;
    this.media.seek(time);
  }

  /** Puts a mark where a span lies on the track. */
  place(mark, start, end) {
    const [first, last] = this.whole;
    Object.assign(mark.style, {
      left: percent((start - first) / (last - first)),
      width: percent((end - start) / (last - first)),
    });
    return mark;
  }

  timeAt(clientX) {
    const [{ left, width }, [first, last]] = [this.track.getBoundingClientRect(), this.whole];
    return first + (last - first) * Math.min(Math.max((clientX - left) / width, 0), 1);
  }

  #tick(now, before) {
    if (!this.node.isConnected) return;
    const { media, isPlaying, toggle } = this;
    advance(media, isPlaying ? Math.max(now - before, 1) / 1000 : 0, this.part);
    this.slider.value = media.time;
    this.clock.textContent = media.inSeconds
      ? `${media.time.toFixed(1)} s`
      : `frame ${Math.round(media.time)}`;
    if (toggle.textContent !== (isPlaying ? "Pause" : "Play")) fill(toggle, isPlaying ? "Pause" : "Play");
    requestAnimationFrame((next) => this.#tick(next, now));
  }
}

// An input as something to look at. What the browser cannot show is drawn from the server's preview.

import { ask } from "./api.js";
import { el } from "./dom.js";
import { asRequest } from "./sending.js";

const [WIDTH, HEIGHT, LEVELS] = [640, 480, 1000];
const [FRAMES_A_SECOND, LANES, PATIENCE] = [30, 6, 5000];
const INK = "#4d8fac";

export const isVideo = ({ files, isFolder }) => !isFolder && files[0].file.type.startsWith("video/");
export const isPicture = ({ files, isFolder }) => !isFolder && files[0].file.type.startsWith("image/");

let latestPreview = Promise.resolve();

/** One at a time, so that previews never crowd out other work. */
export function previewOf(input) {
  const fetched = async () => (await ask("previews", asRequest([{ input }])))[0];
  input.preview ??= latestPreview.then(fetched);
  latestPreview = input.preview.catch(() => (input.preview = null));
  return input.preview;
}

/** An `<img>`, a `Video` or a `Drawing`. Only one that moves has a `duration`. */
export async function mediaOf(input) {
  const own = isPicture(input)
    ? await picture(input.files[0].file)
    : isVideo(input) && (await Video.of(input.files[0].file));
  if (own) return own;
  const preview = await previewOf(input);
  return preview.picture ? { node: el("img", { alt: "", src: preview.picture }) } : Drawing.of(preview);
}

async function picture(file) {
  const node = el("img", { alt: "", src: URL.createObjectURL(file) });
  const isShown = await new Promise((resolve) =>
    Object.assign(node, { onload: () => resolve(true), onerror: () => resolve(false) }),
  );
  URL.revokeObjectURL(node.src);
  return isShown && { node };
}

class Video {
  inSeconds = true;

  static async of(file) {
    const video = new Video();
    const node = (video.node = el("video", {
      muted: true,
      playsInline: true,
      preload: "auto",
      src: URL.createObjectURL(file),
    }));
    await video.#after("loadedmetadata");
    // A browser's own recording tells its length only once it is wound to its end.
    if (node.duration === Infinity) await video.seek(1e9);
    if (node.videoWidth && isFinite(node.duration)) return video;
    video.close();
  }

  get duration() {
    return this.node.duration;
  }

  get time() {
    return this.node.currentTime;
  }

  seek(time) {
    this.node.currentTime = time;
    return this.#after("seeked");
  }

  /** Called for each frame of the screen, with the seconds since the last. A paused one gets zero. */
  advance(seconds) {
    if (!seconds) this.node.pause();
    else if (this.node.paused) this.node.play().catch(() => null);
  }

  /** A browser holds only so many videos at once. */
  close() {
    URL.revokeObjectURL(this.node.src);
    this.node.removeAttribute("src");
    this.node.load();
  }

  #after(event) {
    return new Promise((resolve) => {
      for (const each of [event, "error"]) this.node.addEventListener(each, resolve, { once: true });
      setTimeout(resolve, PATIENCE);
    });
  }
}

export class Drawing {
  node = el("canvas", { width: WIDTH, height: HEIGHT });
  time = 0;
  /** The part of a trace that is drawn, and the colour of each channel that has one. */
  span = [0, Infinity];
  colours = new Map();

  static async of(preview) {
    const drawing = Object.assign(new Drawing(), {
      preview,
      duration: preview.end,
      inSeconds: preview.in_seconds,
    });
    drawing.frames = preview.frames?.map((src) => el("img", { src }));
    await Promise.all(drawing.frames?.map((frame) => frame.decode().catch(() => null)) ?? []);
    drawing.seek(0);
    return drawing;
  }

  advance(seconds) {
    if (seconds) this.seek(this.time + seconds * (this.inSeconds ? 1 : FRAMES_A_SECOND));
  }

  seek(time) {
    this.time = time;
    const pen = this.node.getContext("2d");
    pen.clearRect(0, 0, WIDTH, HEIGHT);
    Object.assign(pen, {
      strokeStyle: INK,
      fillStyle: INK,
      lineCap: "round",
      lineJoin: "round",
      font: "22px system-ui",
    });
    if (this.frames) this.#frame(pen);
    else if (this.preview.joints) this.#skeleton(pen);
    else if (this.preview.traces) this.#traces(pen);
    else
      this.preview.bars.forEach((level, place, all) =>
        pen.fillRect(
          (WIDTH * place) / all.length,
          HEIGHT,
          (0.8 * WIDTH) / all.length,
          (-0.9 * HEIGHT * level) / LEVELS - 4,
        ),
      );
  }

  #step(time = this.time) {
    return Math.max(
      this.preview.clock.findLastIndex((each) => each <= time),
      0,
    );
  }

  #frame(pen) {
    const frame = this.frames[this.#step()];
    const scale = Math.min(WIDTH / frame.width, HEIGHT / frame.height);
    pen.drawImage(
      frame,
      (WIDTH - scale * frame.width) / 2,
      (HEIGHT - scale * frame.height) / 2,
      scale * frame.width,
      scale * frame.height,
    );
  }

  #skeleton(pen) {
    const { joints, bones, coordinates } = this.preview;
    const scale = (0.9 * HEIGHT) / LEVELS;
    const points = joints[this.#step()].map(([x, y]) => [
      WIDTH / 2 + scale * (x - LEVELS / 2),
      HEIGHT / 2 + scale * (y - LEVELS / 2),
    ]);
    const ink = this.colours.size ? "#8a949e" : INK;
    const colourOf = (joint) => this.colours.get(joint * coordinates);
    for (const [one, other] of bones) line(pen, [points[one], points[other]], ink, 6);
    points.forEach((point, joint) =>
      line(pen, [point, [point[0] + 0.1, point[1]]], colourOf(joint) ?? ink, colourOf(joint) ? 30 : 11),
    );
  }

  #traces(pen) {
    const [{ traces, clock }, [first, last]] = [this.preview, this.span.map((time) => this.#step(time))];
    const lanes = traces
      .toSorted((a, b) => this.colours.has(b.channel) - this.colours.has(a.channel))
      .slice(0, LANES);
    const across = (step) => (WIDTH * (clock[step] - clock[first])) / (clock[last] - clock[first] || 1);
    const height = HEIGHT / lanes.length;
    lanes.forEach(({ channel, name, levels }, lane) => {
      const points = levels
        .slice(first, last + 1)
        .map((level, step) => [across(first + step), height * (lane + 0.95 - (0.65 * level) / LEVELS)]);
      line(pen, points, this.colours.get(channel) ?? INK, 3);
      pen.fillText(name, 8, height * lane + 22);
    });
    line(
      pen,
      [
        [across(this.#step()), 0],
        [across(this.#step()), HEIGHT],
      ],
      "#888",
      2,
    );
  }
}

function line(pen, points, strokeStyle, lineWidth) {
  Object.assign(pen, { strokeStyle, lineWidth }).beginPath();
  for (const point of points) pen.lineTo(...point);
  pen.stroke();
}

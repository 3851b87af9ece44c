// An input as a card: its thumbnail, its name and the model's answer.

import { known } from "./api.js";
import { el, meter, percent } from "./dom.js";

export const isVideo = (file) => file?.type.startsWith("video/");
export const figure = (number) =>
  number.toLocaleString(undefined, Math.abs(number) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });

export function card({ file, path, start, end }, ...content) {
  const name = el("p.file", { title: path }, path.split("/").at(-1));
  const times = end && el("p.hint", `${start.toFixed(1)} to ${end.toFixed(1)} s`);
  return el("li.card", file && thumbnail(file, end && (start + end) / 2), el("div.body", name, times, content));
}

export function picture(file, alt = "") {
  const image = el("img", { alt, loading: "lazy", src: URL.createObjectURL(file) });
  for (const event of ["load", "error"]) image.addEventListener(event, () => URL.revokeObjectURL(image.src));
  image.onerror = () => image.remove();
  return image;
}

/** Shows the file's extension where the browser cannot show the file. */
function thumbnail(file, moment) {
  const box = el("div.thumbnail", { ariaHidden: true }, file.name.split(".").at(-1).toUpperCase());
  if (file.type.startsWith("image/")) box.append(picture(file));
  // One at a time, as a browser plays only so many videos at once.
  if (isVideo(file)) stills = stills.then(() => addStill(box, file, moment));
  return box;
}

let stills = Promise.resolve();

async function addStill(box, file, moment) {
  const video = el("video", { muted: true, playsInline: true, src: URL.createObjectURL(file) });
  await new Promise((resolve) => {
    video.onloadedmetadata = () => (video.currentTime = moment || (isFinite(video.duration) ? video.duration / 2 : 0.1));
    video.onseeked = video.onerror = resolve;
    setTimeout(resolve, 3000);
  });
  if (video.videoWidth) {
    const canvas = el("canvas", { width: 320, height: (320 * video.videoHeight) / video.videoWidth });
    canvas.getContext("2d").drawImage(video, 0, 0, canvas.width, canvas.height);
    box.append(canvas);
  }
  URL.revokeObjectURL(video.src);
  video.removeAttribute("src");
  video.load();
}

/** From a row of `predict`. */
export function answer(row) {
  if (row.unfamiliar === null) return el("span.badge.error", "Cannot be used");
  const { task, score_columns: several, score_range: range, score_ranges: ranges } = known.summary.model;
  const parts =
    task === "label"
      ? label(row)
      : several.length
        ? several.map((name) => [el("p.hint", name), score(row[name], row[`${name}_low`], row[`${name}_high`], ranges?.[name])])
        : score(row.score, row.low, row.high, range);
  const badges = [row.unfamiliar && "Unlike anything taught", row.ask_a_person && "Ask a person"];
  return [parts, badges.map((text) => text && el("span.badge.warning", text))];
}

function label({ label, confidence }) {
  if (confidence === null) return [el("p.answer", label), el("p.hint", "It knows no other class, so it cannot say how sure it is.")];
  const sure = confidence > 0.99 ? "Over 99% sure" : `${Math.round(100 * confidence)}% sure`;
  return [el("p.answer", label), meter(0, confidence), el("p.hint", sure)];
}

function score(value, low, high, [lowest, highest] = [low, high]) {
  const share = (end) => Math.min(Math.max((end - lowest) / (highest - lowest || 1), 0), 1);
  const interval = `9 times in 10 between ${figure(low)} and ${figure(high)}`;
  const band = meter(share(low), share(high), ".band");
  band.append(el("b", { style: { left: percent(share(value)) } }));
  return [el("p.answer", figure(value)), band, el("p.hint", interval)];
}

/** Where a label or a score is typed. Labels that the model knows are suggested. */
export function targetInput(task, properties) {
  const kind = task === "label" ? { list: "classes" } : { inputMode: "decimal" };
  return el("input", { autocomplete: "off", autocapitalize: "none", ...kind, ...properties });
}

// Getting files from the user. Each is `{file, path}`, where the path includes a dropped folder.

import { openCamera } from "./camera.js";
import { button, el } from "./dom.js";

const JUNK = /(^|\/)(\.|__MACOSX\/|Thumbs\.db$|desktop\.ini$)/;
const INPUT =
  /\.(jpe?g|jfif|mpo|png|webp|bmp|gif|tiff?|p[pg]m|avif|hei[cf]|mp4|m4v|mov|3gp|mkv|webm|avi|mpe?g|m2?ts|ts|wmv|flv|ogv|npy|trc|mot|sto)$/i;
const SPLIT = /(^|\/)(train|training)\//i;
const OTHER_SPLIT = /(^|\/)(test|testing|val|valid|validation|ground_truth)\//i;

export function dropZone(text, receive) {
  const give = (files) => {
    const kept = files.filter(({ path }) => !JUNK.test(path));
    if (kept.length) receive(kept.sort((a, b) => a.path.localeCompare(b.path, "en", { numeric: true })));
  };
  const [single, folder] = [false, true].map((webkitdirectory) =>
    el("input", { type: "file", multiple: true, hidden: true, webkitdirectory, onchange: chosen }),
  );
  function chosen({ target }) {
    give([...target.files].map((file) => ({ file, path: file.webkitRelativePath || file.name })));
    target.value = "";
  }
  const choices = [
    button("Choose files", () => single.click()),
    button("Choose a folder", () => folder.click()),
    button("Use the camera", () => openCamera((file) => give([{ file, path: file.name }]))),
  ];
  const zone = el("div.drop", el("p", text), el("div.row", choices), single, folder);
  zone.ondragover = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = async ({ dataTransfer }) => {
    zone.classList.remove("over");
    if (zone.closest("fieldset:disabled")) return;
    const items = [...dataTransfer.items].filter((item) => item.kind === "file");
    give((await Promise.all(items.map(dropped))).flat());
  };
  return zone;
}

function dropped(item) {
  const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
  return entry?.isDirectory ? filesIn(entry) : [{ file, path: file.name }];
}

async function filesIn(entry) {
  const promised = (call) => new Promise((resolve, reject) => call(resolve, reject));
  if (entry.isFile) return [{ file: await promised(entry.file.bind(entry)), path: entry.fullPath.slice(1) }];
  const [reader, found] = [entry.createReader(), []];
  // A reader gives a hundred entries at a time.
  for (let batch; (batch = await promised(reader.readEntries.bind(reader))).length; ) {
    found.push(...(await Promise.all(batch.map(filesIn))).flat());
  }
  return found;
}

/** Whether the server must make sense of these together, as a spreadsheet or an export. */
export async function belongTogether(files) {
  const some = (pattern) => files.some(({ path }) => pattern.test(path));
  if (some(/\.(xlsx|jsonl|npz)$|_keypoints\.json$/i) || (some(SPLIT) && some(OTHER_SPLIT))) return true;
  const tables = files.filter(({ path }) => /\.[ct]sv$/i.test(path));
  if (tables.length === 1 || (tables.length > 0 && some(INPUT))) return true;
  const starts = await Promise.all(tables.map(({ file }) => file.slice(0, 2000).text()));
  return starts.some((text) => /\.(csv|tsv)\b/i.test(text));
}

/** Renames any whose path is taken, as phones call every picture "image.jpg". */
export function withOwnPaths(files, earlier) {
  const taken = new Map(earlier.map(({ file, path }) => [path.toLowerCase(), file]));
  return files.map((each) => {
    let path = each.path;
    for (let n = 2; (taken.get(path.toLowerCase()) ?? each.file) !== each.file; n++) {
      path = each.path.replace(/(\.[^./]*)?$/, ` (${n})$1`);
    }
    taken.set(path.toLowerCase(), each.file);
    return { ...each, path };
  });
}

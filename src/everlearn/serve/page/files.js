// Getting files from the user. Each is `{file, path}`, where the path includes a dropped folder.

import { cameraControls } from "./camera.js";
import { button, el } from "./dom.js";

export function dropZone(text, receive) {
  const give = (files) =>
    files.length && receive(files.sort((a, b) => a.path.localeCompare(b.path, "en", { numeric: true })));
  const choices = [
    chooser("Choose files", { multiple: true }, give),
    chooser("Choose a folder", { webkitdirectory: true }, give),
    cameraControls(chooser, (files) => give(files.map((each) => ({ ...each, isRecorded: true })))),
  ];
  const zone = el("div.drop", el("p", text), el("div.row", choices));
  zone.ondragover = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = async ({ dataTransfer }) => {
    zone.classList.remove("over");
    const items = [...dataTransfer.items].filter((item) => item.kind === "file");
    give((await Promise.all(items.map(dropped))).flat());
  };
  return zone;
}

/** A button with its file input. That stays in the document, or else iOS may lose what was chosen. */
export function chooser(text, properties, receive) {
  const input = el("input", { type: "file", hidden: true, ...properties });
  input.onchange = () => {
    const files = [...input.files].map((file) => ({ file, path: file.webkitRelativePath || file.name }));
    input.value = "";
    if (files.length) receive(files);
  };
  return [button(text, () => input.click()), input];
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
  for (let batch; (batch = await promised(reader.readEntries.bind(reader))).length;) {
    found.push(...(await Promise.all(batch.map(filesIn))).flat());
  }
  return found;
}

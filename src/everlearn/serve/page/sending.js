// Cards as a request: a table with a row for each, and their files under keys of their own.

import { OWN_TABLE } from "./words.js";

const LONGEST_NAME = 60;

export const lastName = (path) => path.split("/").at(-1);
export const folderOf = (path) => path.split("/").slice(0, -1).join("/");

/** One that any server's file system can hold. */
export function safeName(name) {
  const plain = [...name.replace(/["\\:*?<>|\x00-\x1f]/g, "_")].slice(-LONGEST_NAME).join("");
  return /^(\.|(con|prn|aux|nul|com\d|lpt\d)(\.|$))/i.test(plain) ? `_${plain}` : plain;
}

/** `path`, or else the first of "name (2).jpg" and so on that `isTaken` lets pass. */
export function ownPath(path, isTaken) {
  let own = path;
  for (let number = 2; isTaken(own); number++) own = path.replace(/(\.[^./]*)?$/, ` (${number})$1`);
  return own;
}

/** `cellsOf` gives a card's further cells by their columns. The row of `cards[0]` is number 1. */
export function asRequest(cards, cellsOf = () => ({}), pathColumn = "path") {
  const inputs = new Map();
  const rows = cards.map((card) => {
    const path = ownPath(
      (card.cell ?? card.input.path).trim(),
      (each) => inputs.has(each) && inputs.get(each) !== card.input,
    );
    inputs.set(path, card.input);
    const { start = null, end = null, difficulty = null } = card.values ?? {};
    return JSON.stringify({ [pathColumn]: path, start, end, difficulty, ...cellsOf(card) });
  });
  const present = [...inputs].filter(([, input]) => input);
  const sentAs = ({ key }, path) => `${key}/${safeName(lastName(path))}`;
  const paths = present.map(([path, input]) => [
    path,
    input.isFolder ? `${input.key}` : sentAs(input, input.files[0].path),
  ]);
  const files = [...new Set(present.map(([, input]) => input))].flatMap((input) =>
    input.files.map(({ file, path }) => ({ file, path, sentAs: sentAs(input, path), input })),
  );
  return {
    files: [{ path: OWN_TABLE, file: new Blob([rows.join("\n")]) }, ...files],
    fields: { table: OWN_TABLE, paths: JSON.stringify(Object.fromEntries(paths)) },
  };
}

/** A table whose rows are the examples goes as it is. */
export function tableRequest({ file, path, columns }) {
  const sentAs = safeName(lastName(path));
  return { files: [{ file, path, sentAs }], fields: { table: sentAs, ...columns } };
}

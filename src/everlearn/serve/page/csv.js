// Rows as a CSV file that a spreadsheet opens safely.

import { save } from "./dom.js";

export function saveAsCsv(name, rows) {
  const columns = [...new Set(rows.flatMap(Object.keys))];
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column]))];
  // The mark at the start tells Excel that this is UTF-8.
  save(name, new Blob(["\ufeff", ...lines.map((line) => `${line.map(cell).join(",")}\r\n`)]));
}

/** A spreadsheet would run text that starts like a formula. */
function cell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${value.replace(/^(?=[=@\t\r]|[+-](?![\d.]*$))/, "'").replaceAll('"', '""')}"`;
}

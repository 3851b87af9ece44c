// Numbers, times and the server's messages, as people read them.

/** The name of the table that the page makes of its cards. */
export const OWN_TABLE = "everlearn-cards.jsonl";

export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const share = (value) => `${Math.round(100 * value)}%`;

export function figure(number) {
  return number.toLocaleString(
    undefined,
    Math.abs(number) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 },
  );
}

/** Arrays and folders of frames have no clock, so their times count frames. */
export function span(start, end, inSeconds) {
  return inSeconds
    ? `${start.toFixed(1)} to ${end.toFixed(1)} s`
    : `frames ${Math.round(start)} to ${Math.round(end)}`;
}

export function sentence(message) {
  const text = message
    .replaceAll(/everlearn-cards\.jsonl, row \d+ \((.*?)\)(?=[:,\s]|$)/g, "$1")
    .replaceAll("everlearn-cards.jsonl, row", "card")
    .replaceAll(OWN_TABLE, "this lesson")
    .replaceAll(/ \[[a-z-]+\]$/gm, ".");
  // A file's name keeps its case.
  return (/^[a-z]+[ :]/.test(text) ? capital(text) : text) + (/[.!?]$/.test(text) ? "" : ".");
}

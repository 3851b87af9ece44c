// Finding the file that a spreadsheet's row names. Where there is any doubt, the user chooses.

import { folderOf } from "./sending.js";

function steps(path) {
  const kept = [];
  for (const step of path.normalize().toLowerCase().split(/[/\\]/)) {
    if (step === "..") kept.pop();
    else if (step && step !== ".") kept.push(step);
  }
  return kept;
}

/** How many names two paths end with, if one is all of an ending of the other. */
export function sharedEnding(one, other) {
  const [shorter, longer] = [steps(one), steps(other)].sort((a, b) => a.length - b.length);
  return shorter.every((step, place) => step === longer.at(place - shorter.length)) ? shorter.length : 0;
}

const besideItsSheet = (card) => steps(`${folderOf(card.sheet.path)}/${card.cell}`).join("/");

/** Above zero where the row may mean the input. Surest is the path beside a sheet that came with it. */
function fit(card, input) {
  if (input.drop === card.sheet.drop && besideItsSheet(card) === steps(input.droppedAs).join("/"))
    return Infinity;
  return Math.max(...card.spellings.map((each) => sharedEnding(each, input.droppedAs)));
}

/** Gives each row its input where each is the other's one best fit. The other rows get their `candidates`. */
export function match(cards, inputs) {
  const rows = cards.filter((card) => card.sheet);
  const named = Map.groupBy(inputs, (input) => steps(input.droppedAs).at(-1));
  const alike = (card) => [...new Set(card.spellings.flatMap((each) => named.get(steps(each).at(-1)) ?? []))];
  const fits = new Map(
    rows.map((card) => [card, alike(card).map((input) => ({ card, input, fit: fit(card, input) }))]),
  );
  const claims = Map.groupBy([...fits.values()].flat(), ({ input }) => input);
  const best = (pairs) => {
    const highest = pairs.reduce((most, { fit }) => Math.max(most, fit), 1);
    return pairs.filter(({ fit }) => fit === highest);
  };
  // Rows with one path are clips of one file.
  const isAlike = (one, other) => one.sheet === other.sheet && one.cell === other.cell;
  const holders = new Map(rows.filter((card) => card.input).map((card) => [card.input, card]));
  for (const card of rows.filter((each) => !each.input)) {
    const open = fits.get(card).filter(({ input }) => isAlike(card, holders.get(input) ?? card));
    const [first, second] = best(open);
    const isSure =
      first && !second && best(claims.get(first.input)).every((rival) => isAlike(card, rival.card));
    if (isSure) holders.set((card.input = first.input), card);
    card.candidates = open.map(({ input }) => input);
  }
  for (const card of rows)
    card.candidates = card.input ? [] : card.candidates.filter((input) => !holders.has(input));
}

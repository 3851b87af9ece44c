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
function sharedEnding(one, other) {
  const [shorter, longer] = [steps(one), steps(other)].sort((a, b) => a.length - b.length);
  return shorter.every((step, place) => step === longer.at(place - shorter.length)) ? shorter.length : 0;
}

const endings = (path) => steps(path).map((_, first, all) => all.slice(first).join("/"));
const whole = (path) => steps(path).join("/");
const besideItsSheet = ({ sheet, cell }) => whole(`${folderOf(sheet.path)}/${cell}`);

/** Surest is the path beside a sheet that came with the input. */
function fit(card, input) {
  if (besideItsSheet(card) === whole(input.droppedAs) && input.drop === card.sheet.drop) return Infinity;
  return Math.max(...card.spellings.map((each) => sharedEnding(each, input.droppedAs)));
}

/** Gives a function that finds the items whose paths share an ending with a path, by `sharedEnding`. */
export function finderAmong(items, pathOf) {
  const byPath = Map.groupBy(items, (item) => whole(pathOf(item)));
  const pairs = items.flatMap((item) => endings(pathOf(item)).map((ending) => ({ ending, item })));
  const byEnding = Map.groupBy(pairs, ({ ending }) => ending);
  return (path) => [
    ...endings(path).flatMap((ending) => byPath.get(ending) ?? []),
    ...(byEnding.get(whole(path)) ?? []).map(({ item }) => item),
  ];
}

function best(pairs) {
  const highest = pairs.reduce((most, { fit }) => Math.max(most, fit), 1);
  return pairs.filter(({ fit }) => fit === highest);
}

/** Rows with one path are clips of one file. */
const isAlike = (one, other) => one.sheet === other.sheet && one.cell === other.cell;

/** Gives each row its input where each is the other's one best fit. The other rows get `candidates`. */
export function match(cards, inputs) {
  const [rows, find] = [cards.filter((card) => card.sheet), finderAmong(inputs, (input) => input.droppedAs)];
  const found = (card) => new Set([besideItsSheet(card), ...card.spellings].flatMap(find));
  const fitsOf = (card) => [...found(card)].map((input) => ({ card, input, fit: fit(card, input) }));
  const fits = new Map(rows.map((card) => [card, fitsOf(card)]));
  const claims = Map.groupBy([...fits.values()].flat(), ({ input }) => input);
  const holders = new Map(rows.filter((card) => card.input).map((card) => [card.input, card]));
  for (const card of rows.filter((each) => !each.input)) {
    const open = fits.get(card).filter(({ input }) => isAlike(card, holders.get(input) ?? card));
    const [first, second] = best(open);
    const isSure =
      first && !second && best(claims.get(first.input)).every((rival) => isAlike(card, rival.card));
    if (!isSure) continue;
    card.input = first.input;
    holders.set(card.input, card);
  }
  const free = inputs.filter((input) => !holders.has(input));
  const named = Map.groupBy(free, (input) => steps(input.droppedAs).at(-1));
  for (const card of rows) card.candidates = card.input ? [] : named.get(steps(card.cell).at(-1));
}

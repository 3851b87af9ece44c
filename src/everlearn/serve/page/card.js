// One example or one question: an input, or a clip of one, with all that is said of it.

export class Card {
  /** Its file or files. A spreadsheet's row has none until they come. */
  input = null;
  /** The spreadsheet that it is a row of, with its `row` and the `cell` that names its file. */
  sheet = null;
  /** What its row or its folder says, and what the user typed over that. Targets are "target0" and so on. */
  given = {};
  typed = {};
  findings = [];

  constructor(properties) {
    Object.assign(this, properties);
  }

  get values() {
    return { ...this.given, ...this.typed };
  }

  get path() {
    return this.input?.path ?? this.cell;
  }

  /** Its row has a `fault`, so its cells are only shown, until a target or a difficulty is typed. */
  get isFaulty() {
    const isMended = Object.keys(this.typed).some((name) => /^(target|difficulty)/.test(name));
    return Boolean(this.fault) && !isMended;
  }

  /** Whether discarding it would lose something that no file holds. */
  get holdsWork() {
    return Object.keys(this.typed).length > 0 || Boolean(this.input?.files[0].isRecorded);
  }

  /** A card for a part of this one. Its person and exercise carry over, but not its score or its id. */
  clip({ start, end }) {
    const { subject, domain, date, difficulty } = this.values;
    return new Card({
      input: this.input,
      cell: this.cell,
      given: { subject, domain, date, difficulty },
      typed: { start, end },
    });
  }
}

/** From the values that the server read. */
export function asGiven({ targets = [], ...details }) {
  return { ...details, ...Object.fromEntries(targets.map((target, place) => [`target${place}`, target])) };
}

// The what-if as it was typed. It holds only the fields that the user changed, so the others follow
// the board.

import { drawer } from "./memory.js";
import { redraw } from "./redraw.js";
import { fieldsOf, isOut, sameValue, valueOf } from "./values.js";

const BY_CELL = "cell"; // in place of `out: true`, where a cell of the cascade put the input out

/** Whether someone else has changed an edit's input since, and to something else. */
export const isOvertaken = ({ base, applied, value }) =>
  applied !== undefined && !sameValue(applied, base) && !sameValue(applied, value);

export class Draft {
  dropped = []; // edited inputs that the board no longer has
  edition = 0; // rises with each of the user's changes
  #board = null;
  #entries; // input to {typed, base}; `base` is the applied value that the user last had in mind
  #drawer;

  constructor(name) {
    this.#drawer = drawer("draft", name);
    this.#entries = new Map(this.#drawer.get());
  }

  /** Each edited input with its `base`, what is `applied`, and its {value} or {field, fault}. */
  get edits() {
    return this.#editsOf(this.#entries);
  }

  /** The edits that bring an input back at a value of 1, for want of its former one. */
  get guessed() {
    const { inPlay, kindOf } = this.#board;
    const isGuess = ({ id }) => !inPlay.has(id) && !("value" in this.#entries.get(id).typed);
    return this.edits.filter((edit) => kindOf(edit.id) === "factor" && isGuess(edit));
  }

  /** The what-if as an event, or null. */
  get event() {
    return eventOf(this.edits);
  }

  get eventWithoutCell() {
    return eventOf(this.#editsOf(this.#withoutCell()));
  }

  /** The value that an input has when it is not out. */
  inPlay(id) {
    return this.#board.kindOf(id) === "presence" ? 1 : (this.#board.inPlay.get(id) ?? 1);
  }

  fields(id, entry = this.#entries.get(id)) {
    const out = entry ? Boolean(entry.typed.out) : isOut(this.#board.inputs.get(id));
    return { ...fieldsOf(this.inPlay(id)), ...entry?.typed, out };
  }

  edit(id, change) {
    if (!this.#board.inputs.has(id)) return;
    const { typed, base = this.#board.inputs.get(id) } = this.#entries.get(id) ?? {};
    const usual = fieldsOf(this.inPlay(id));
    const differing = Object.entries({ ...typed, ...change }).filter(([key, own]) => own !== usual[key]);
    this.#entries.set(id, { typed: Object.fromEntries(differing), base });
    this.#changed();
  }

  /** Put these inputs out in place of the last cell's, and leave all that was typed. */
  tryCell(out) {
    this.#entries = this.#withoutCell();
    for (const id of out) if (!this.#entries.get(id)?.typed.out) this.edit(id, { out: BY_CELL });
    this.#changed();
  }

  /** Count the last cell's inputs as typed. */
  keepCell() {
    for (const { typed } of this.#entries.values()) typed.out &&= true;
  }

  clear() {
    this.#entries.clear();
    this.#changed();
  }

  /** Note that the user knows of each applied [input, value]. */
  rebase(values) {
    for (const [id, value] of values) if (this.#entries.has(id)) this.#entries.get(id).base = value;
    this.#keep();
  }

  // An edit that changes nothing, before or after, is dropped: it must not undo another's event.
  takeBoard(board) {
    if (this.#board) this.#entries = this.#effective();
    this.#board = board;
    const gone = [...this.#entries.keys()].filter((id) => !board.inputs.has(id));
    for (const id of gone) this.#entries.delete(id);
    this.dropped.push(...gone);
    this.#entries = this.#effective();
    this.#keep();
  }

  #editsOf(entries) {
    const read = ([id, entry]) => ({
      id,
      base: entry.base,
      applied: this.#board.inputs.get(id),
      ...valueOf(this.fields(id, entry), this.inPlay(id), this.#board.kindOf(id)),
    });
    const all = this.#board ? [...entries].map(read) : [];
    return all.filter(({ value, applied }) => !sameValue(value, applied));
  }

  #effective() {
    return new Map(this.edits.map(({ id }) => [id, this.#entries.get(id)]));
  }

  #withoutCell() {
    const undone = ([id, entry]) => {
      const { out, ...typed } = entry.typed;
      if (out !== BY_CELL) return [[id, entry]];
      return Object.keys(typed).length ? [[id, { ...entry, typed }]] : [];
    };
    return new Map([...this.#entries].flatMap(undone));
  }

  #changed() {
    [this.dropped, this.edition] = [[], this.edition + 1];
    this.#keep();
  }

  #keep() {
    this.#drawer.set([...this.#effective()]);
    redraw();
  }
}

// In order of name, so that the same what-if is the same text however it was reached.
function eventOf(edits) {
  const changes = edits.filter((edit) => !edit.fault).map(({ id, value }) => [id, value]);
  changes.sort(([one], [other]) => (one < other ? -1 : 1));
  return changes.length ? { inputs: Object.fromEntries(changes) } : null;
}

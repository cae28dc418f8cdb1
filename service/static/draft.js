// The what-if as it was typed. It holds only the fields that the user changed, so the others follow
// the board. It may also give conditions as known, and take back what the board has as `given`.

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
  #typing = null; // the input whose text must stay as typed, whatever the board does
  #given; // name to a leg, or to null for one that is taken back
  #drawer;
  #givenDrawer;

  constructor(name) {
    this.#drawer = drawer("draft", name);
    this.#entries = new Map(this.#drawer.get());
    this.#givenDrawer = drawer("given", name);
    this.#given = new Map(this.#givenDrawer.get());
  }

  /** The what-if that this tab holds for a board that is not open, as an event, or null. */
  static eventOn(board) {
    const draft = new Draft(board.name);
    draft.#board = board;
    draft.#dropGone();
    return draft.event;
  }

  /** Each [name, leg] that it gives, and [name, null] for each that it takes back. */
  get given() {
    return [...this.#given];
  }

  /** Each edited input with its `base`, what is `applied`, and its {value} or {field, fault}. */
  get edits() {
    return this.#editsOf(this.#entries);
  }

  /** The edits that bring an input back at a value of 1, since the board keeps no other for it. */
  get guessed() {
    const { inPlay, kindOf } = this.#board;
    const isGuess = ({ id }) => !inPlay.has(id) && !("value" in this.#entries.get(id).typed);
    return this.edits.filter((edit) => kindOf(edit.id) === "factor" && isGuess(edit));
  }

  /** The what-if as an event, or null. */
  get event() {
    return eventOf(this.edits, this.given);
  }

  get eventWithoutCell() {
    return eventOf(this.#editsOf(this.#withoutCell()), this.given);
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
    this.stopTyping();
    this.#merge(id, change);
    this.#trim(id);
    this.#changed();
  }

  /** Edit one field, whose text then stays even if it equals the applied value, until `stopTyping`. */
  type(id, name, text) {
    if (!this.#board.inputs.has(id)) return;
    if (this.#typing !== id) this.stopTyping();
    this.#typing = id;
    this.#merge(id, { [name]: text });
    this.#changed();
  }

  stopTyping() {
    if (this.#entries.has(this.#typing)) this.#trim(this.#typing);
    this.#typing = null;
  }

  /** Give `leg` as known under `name`. null takes back the board's, and undefined leaves it alone. */
  give(name, leg) {
    this.#given.set(name, leg);
    if (leg === undefined) this.#given.delete(name);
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
    this.#given.clear();
    this.#typing = null;
    this.#changed();
  }

  /** Note that the user knows of each applied [input, value]. */
  rebase(values) {
    for (const [id, value] of values) if (this.#entries.has(id)) this.#entries.get(id).base = value;
    this.#keep();
  }

  /** Note that `event`, which was made of this draft, is stored. */
  takeStored({ inputs = {}, given = {} }) {
    for (const [name, leg] of Object.entries(given)) if (this.#given.get(name) === leg) this.#given.delete(name);
    this.rebase(Object.entries(inputs));
  }

  // An edit that changes nothing, before or after, is dropped: it must not undo another's event.
  takeBoard(board) {
    if (this.#board) this.#entries = this.#effective(this.#typing);
    this.#board = board;
    this.dropped.push(...this.#dropGone());
    this.#entries = this.#effective(this.#typing);
    this.#keep();
  }

  /** Drop the changes to what the board no longer has, and list the inputs among them. */
  #dropGone() {
    const { inputs, given } = this.#board;
    for (const [name, leg] of this.#given) if (leg === null && !given.has(name)) this.#given.delete(name);
    const gone = [...this.#entries.keys()].filter((id) => !inputs.has(id));
    for (const id of gone) this.#entries.delete(id);
    return gone;
  }

  #merge(id, change) {
    const { typed, base = this.#board.inputs.get(id) } = this.#entries.get(id) ?? {};
    this.#entries.set(id, { typed: { ...typed, ...change }, base });
  }

  /** Let the fields that say what the board says follow it again. */
  #trim(id) {
    const [entry, usual] = [this.#entries.get(id), fieldsOf(this.inPlay(id))];
    entry.typed = Object.fromEntries(Object.entries(entry.typed).filter(([key, own]) => own !== usual[key]));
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

  #effective(spared) {
    const edited = new Set(this.edits.map(({ id }) => id));
    return new Map([...this.#entries].filter(([id]) => edited.has(id) || id === spared));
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
    this.#givenDrawer.set(this.given);
    redraw();
  }
}

// In order of name, so that the same what-if is the same text however it was reached.
function eventOf(edits, given) {
  const inputs = edits.filter((edit) => !edit.fault).map(({ id, value }) => [id, value]);
  const byName = ([one], [other]) => (one < other ? -1 : 1);
  const part = (pairs) => Object.fromEntries(pairs.toSorted(byName));
  const event = { ...(inputs.length && { inputs: part(inputs) }), ...(given.length && { given: part(given) }) };
  return inputs.length || given.length ? event : null;
}

// Read a board, in the form that the panels use. Names are keys of Maps only, since any text can
// be a name.

import { boardPath, call } from "./api.js";
import { termsOf } from "./format.js";
import { isOut } from "./values.js";

const columnsOf = new Map(); // a table's id is a hash of what it holds
const outlines = new Map(); // by board, with the model's text and the table that it is for

/** A model's measures and the kinds of its inputs, which only the compiler can tell. */
async function outlineOf(name, version, { model, samples }, signal) {
  const known = outlines.get(name);
  if (known?.model === model && known.samples === samples) return known.outline;
  const outline = await call(boardPath(name, "/outline"), { signal });
  if (outline.version === version) outlines.set(name, { model, samples, outline });
  return outline;
}

/** An input's id, and its value while it is not out, if the board knows of one. */
const inPlayOf = ({ id, value = 1, was }) => [id, isOut(value) ? was : value];

export async function readBoard(name, signal) {
  const { version, scanMs, ...written } = await call(boardPath(name), { signal });
  const { model, samples, moves, inputs = [], conditions, quotes = [], scales = {}, given = {} } = written;
  const outline = model && (await outlineOf(name, version, written, signal));
  const kinds = new Map(outline?.inputs.map(({ id, kind }) => [id, kind]));
  if (samples && !model && !columnsOf.has(samples)) {
    columnsOf.set(samples, (await call(`v1/samples/${samples}`, { signal })).columns);
  }
  const counters = new Set(moves?.flatMap((move) => Object.keys(move.credit ?? {})));
  return {
    name,
    version,
    written,
    isSamples: Boolean(samples) && !model,
    kindOf: (id) => kinds.get(id) ?? (model ? "float" : samples ? "presence" : "factor"),
    inputs: new Map(inputs.map((input) => [input.id, input.value ?? 1])),
    inPlay: new Map(inputs.map(inPlayOf).filter(([, value]) => value !== undefined)),
    given: new Map(Object.entries(given)),
    conditions: new Map(conditions.map((condition) => [condition.id, condition])),
    measures: outline?.measures ?? columnsOf.get(samples) ?? ["level", "clock", ...[...counters].sort()],
    quotes,
    scaled: Object.keys(scales),
  };
}

const ownerOf = ([counter]) => /^(.*)\./s.exec(counter)?.[1];

/** The inputs that void a condition or line once `event` is applied: it needs them, they are out,
 * and they have not played, which a counter above 0 at the start would show. */
export function outFor({ of, needs }, board, event) {
  const inputs = new Map([...board.inputs, ...Object.entries(event?.inputs ?? {})]);
  const counters = Object.entries(board.written.start?.counters ?? {});
  const played = counters.filter(([, amount]) => amount > 0).map(ownerOf);
  const voids = (id) => inputs.has(id) && isOut(inputs.get(id)) && !played.includes(id);
  return [...new Set(needs ?? termsOf(of).map(ownerOf))].filter(voids);
}

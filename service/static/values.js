// An input's value, between the API's form and the fields that a user edits.

import { exact, tidy } from "./format.js";
import { clean, hasUnclearComma, unclearComma, unsigned } from "./reading.js";

const optionsOf = (value) => (Array.isArray(value) ? value : [{ value, chance: 1 }]);
const inPlay = (value) => optionsOf(value).filter((option) => option.value !== "out");
const total = (options) => options.reduce((sum, option) => sum + option.chance, 0);
const chanceOut = (value) => total(optionsOf(value).filter((option) => option.value === "out"));
const inPercent = (chance) => `${exact(tidy(chance * 100))}%`;

const anyNumber = { least: -Number.MAX_VALUE, most: Number.MAX_VALUE };

/** What each kind of input takes. One with `words` has a field in which to type a value. */
export const KINDS = {
  factor: { canBeOut: true, words: "a number from 0 to 100", least: 0, most: 100, step: 0.1 },
  presence: { canBeOut: true },
  float: { words: "a number", ...anyNumber },
  int: { words: "a whole number", ...anyNumber, step: 1 },
  bool: {},
};

export const sameValue = (one, other) => JSON.stringify(one) === JSON.stringify(other);

export const isOut = (value) => inPlay(value).length === 0;

/** What was typed in the field `name` as a number, with a point or a comma, or NaN. */
export function typed(fields, name) {
  const text = clean(fields[name]);
  if (name === "chance") return unsigned(text.replace(/(?<=[\d.,])\s*%$/, ""));
  return text.startsWith("-") ? -unsigned(text.slice(1)) : unsigned(text);
}

export const isTrue = (fields) => ["true", "1"].includes(fields.value);

function fits(value, kind) {
  const { words, least, most } = KINDS[kind];
  return !words || (value >= least && value <= most && (kind !== "int" || Number.isInteger(value)));
}

/** `value` is empty for an input that has several; `chance` is in percent. */
export function fieldsOf(value) {
  const [options, chance] = [inPlay(value), chanceOut(value)];
  return {
    value: options.length > 1 ? "" : String(options[0]?.value ?? 1),
    chance: chance ? String(tidy(chance * 100)) : "",
  };
}

/** {value} for edited `fields`, or {field, fault}. An empty value keeps several `applied` ones. */
export function valueOf(fields, applied, kind) {
  if (fields.out) return { value: "out" };
  const before = fieldsOf(applied);
  if (fields.value === before.value && fields.chance === before.chance) return { value: applied };
  const keeps = fields.value.trim() === "" && before.value === "";
  const value = kind === "bool" ? isTrue(fields) : typed(fields, "value");
  const chance = fields.chance.trim() === "" ? 0 : tidy(typed(fields, "chance") / 100);
  if (!keeps && !fits(value, kind)) return fault("value", "the value", fields.value, kind);
  if (!(chance <= 1)) return fault("chance", "the chance of being out", fields.chance);
  if (chance === 1) return { value: "out" };
  if (!keeps && chance === 0) return { value };
  const options = keeps ? inPlay(applied) : optionsOf(value);
  const scale = (1 - chance) / total(options);
  const scaled = options.map((option) => ({ ...option, chance: tidy(option.chance * scale) }));
  return { value: chance ? [...scaled, { value: "out", chance }] : scaled };
}

function fault(field, noun, text, kind = "factor") {
  if (hasUnclearComma(clean(text))) return { field, fault: `${unclearComma(clean(text))}.` };
  const given = text.trim() ? `, not “${text}”` : "";
  return { field, fault: `${noun} must be ${KINDS[kind].words}${given}.` };
}

export function inBrief(value) {
  if (!Array.isArray(value)) return String(value);
  return chanceOut(value) ? `${inPercent(chanceOut(value))} out` : "mixed";
}

export function inWords(value) {
  if (!Array.isArray(value)) return String(value);
  return value.map((option) => `${option.value} (${inPercent(option.chance)})`).join(" or ");
}

// Figures as text. They use a point whatever the browser's language, as the API does.

const NONE = "–";
const [TINY, HUGE] = [1e-6, 1e15]; // beyond these, a number is written like 2.12e−9
const MOST_TERMS = 8;

function written(value, digits) {
  const size = Math.abs(value);
  const notation = size && (size < TINY || size >= HUGE) ? "scientific" : "standard";
  const text = value.toLocaleString("en-US", { notation, signDisplay: "negative", ...digits });
  return text.replace("E", "e").replaceAll("-", "−");
}

/** A computed number without the noise in its last digits, as in 0.1 + 0.2. */
export const tidy = (number) => Number(number.toPrecision(12));

export const fixed = (value, digits = 2) =>
  value == null ? NONE : written(value, { minimumFractionDigits: digits, maximumFractionDigits: digits });

const significant = (value, digits) =>
  written(value, { minimumSignificantDigits: digits, maximumSignificantDigits: digits });

/** A count, or a value that a path can have: in full, or seven digits or more of one such as 1/360.
 * The API writes an infinite value as null. */
export const exact = (value) =>
  value === null ? "infinite" : written(value, {
    maximumSignificantDigits: Number(value.toPrecision(11)) === value ? 11 : 7,
    maximumFractionDigits: Math.abs(value) < 1e5 ? 6 : 2,
    roundingPriority: "morePrecision",
  });

/** A round number on an axis, where there is no room for many zeros. */
export const tick = (value) =>
  written(value, { maximumSignificantDigits: 15, ...(Math.abs(value) >= 1e7 && { notation: "scientific" }) });

/** A mean of a path's values: two decimals, or three digits of a small one. */
export const mean = (value) => (value && Math.abs(value) < 0.1 ? significant(value, 3) : fixed(value));

export const counted = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Percentage points. A share that is neither 0 nor 1 is never rounded to either. */
export function points(share, digits = 2) {
  const [size, rest, least] = [share * 100, (1 - share) * 100, 10 ** -digits];
  if (size > 0 && size < least) return significant(size, 2);
  return fixed(size, rest > 1e-11 && rest < least ? 1 - Math.floor(Math.log10(tidy(rest))) : digits);
}

export const signedPoints = (share, digits) =>
  `${share > 0 ? "+" : share < 0 ? "−" : ""}${points(Math.abs(share), digits)}`;

export const percent = (share, digits) => (share == null ? NONE : `${points(share, digits)}%`);

export const odds = (value) => fixed(value, value >= 1000 && value < HUGE ? 0 : 2);

export const lift = (value) => (value == null ? NONE : `${value < 1 ? mean(value) : odds(value)}×`);

export function edge(value) {
  if (value == null) return NONE;
  return Math.abs(value) < 0.0005 ? "0.0%" : `${value > 0 ? "+" : "−"}${fixed(Math.abs(value) * 100, 1)}%`;
}

export const score = (value, by) => ({ lift, edge, probability: percent })[by](value);

export function duration(ms) {
  if (ms < 1) return `${fixed(ms * 1000, 0)} µs`;
  return ms < 1000 ? `${fixed(ms, ms < 100 ? 1 : 0)} ms` : `${fixed(ms / 1000, 1)} s`;
}

/** What a condition tests and its bounds, such as ["ann.wins", "≥ 3"]. */
export function meaning(condition) {
  const signs = Object.entries({ min: "≥", over: ">", max: "≤", under: "<" });
  const bounds = signs
    .filter(([bound]) => condition[bound] != null)
    .map(([bound, sign]) => `${sign} ${String(condition[bound]).replace("-", "−")}`);
  return [sum(condition.of, isolated), bounds.join(" and ")];
}

/** A name inside a sentence, where there is no element to hold its direction in. */
export const isolated = (name) => `\u2068${name}\u2069`;

export const listed = (names, type = "conjunction") =>
  new Intl.ListFormat("en", { type }).format(names.map(isolated));

export const areOut = (ids) => `${listed(ids)} ${ids.length === 1 ? "is" : "are"} out`;

/** The [measure, coefficient] pairs of an `of`: a name, a list of them, or a map to coefficients. */
export const termsOf = (of) =>
  typeof of === "string" || Array.isArray(of) ? [of].flat().map((name) => [name, 1]) : Object.entries(of);

/** An `of` in words, such as "a + 1.5 × b − c". */
export function sum(of, named = String) {
  const term = ([name, times]) =>
    `${times < 0 ? "−" : "+"} ${Math.abs(times) === 1 ? "" : `${exact(Math.abs(times))} × `}${named(name)}`;
  const terms = termsOf(of).map(term);
  const more = terms.length > MOST_TERMS ? ` … (${counted(terms.length, "term")})` : "";
  return terms.slice(0, MOST_TERMS).join(" ").replace(/^\+ /, "") + more;
}

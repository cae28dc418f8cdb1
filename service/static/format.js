// Figures as text. They use a point whatever the browser's language, as the API does.

const NONE = "–";

export const fixed = (value, digits = 2) =>
  value == null ? NONE : (
    value
      .toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits })
      .replace("-", "−")
  );

export const plain = (value, digits = 3) =>
  value.toLocaleString("en-US", { maximumFractionDigits: digits }).replace("-", "−");

/** A value that a path can have, in full. */
export const exact = (value) => plain(value, 6);

/** A mean of such values: two decimals, or three digits of a small one. */
export const mean = (value) =>
  fixed(value, value && Math.abs(value) < 0.1 ? Math.min(8, 2 - Math.floor(Math.log10(Math.abs(value)))) : 2);

export const counted = (count, noun) => `${plain(count)} ${noun}${count === 1 ? "" : "s"}`;

export function signed(value, digits = 2) {
  const size = fixed(Math.abs(value), digits);
  return Number(size) === 0 ? size : `${value > 0 ? "+" : "−"}${size}`;
}

/** Percentage points. A share that is neither 0 nor 1 is never rounded to either. */
export function points(share, digits = 2) {
  const margin = Math.min(share, 1 - share);
  return fixed(share * 100, margin > 1e-12 && margin < 0.01 / 10 ** digits ? 4 : digits);
}

export const percent = (share, digits) => (share == null ? NONE : `${points(share, digits)}%`);

export const odds = (value) => fixed(value, value >= 1000 ? 0 : 2);

export const lift = (value) => (value == null ? NONE : `${odds(value)}×`);

export const edge = (value) => (value == null ? NONE : `${signed(value * 100, 1)}%`);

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
  return [[condition.of].flat().map(isolated).join(" + "), bounds.join(" and ")];
}

/** A name inside a sentence, where there is no element to hold its direction in. */
export const isolated = (name) => `\u2068${name}\u2069`;

export const listed = (names, type = "conjunction") =>
  new Intl.ListFormat("en", { type }).format(names.map(isolated));

export const areOut = (ids) => `${listed(ids)} ${ids.length === 1 ? "is" : "are"} out`;

/** A leg's `of`: a name, a list of them, or a map of them to coefficients. */
export function sum(of) {
  if (typeof of === "string" || Array.isArray(of)) return [of].flat().join(" + ");
  return Object.entries(of).map(([name, times]) => (times === 1 ? name : `${times} × ${name}`)).join(" + ");
}

// Figures as text. They use a point whatever the browser's language, as the API does.

const NONE = "–";

export const fixed = (value, digits = 2) =>
  value == null ? NONE : (
    value
      .toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits })
      .replace("-", "−")
  );

export const plain = (value) =>
  value.toLocaleString("en-US", { maximumFractionDigits: 3 }).replace("-", "−");

export const counted = (count, noun) => `${plain(count)} ${noun}${count === 1 ? "" : "s"}`;

export function signed(value, digits = 2) {
  const size = fixed(Math.abs(value), digits);
  return Number(size) === 0 ? size : `${value > 0 ? "+" : "−"}${size}`;
}

/** Percentage points. A share that is neither 0 nor 1 is never rounded to either. */
export function points(share) {
  const margin = Math.min(share, 1 - share);
  return fixed(share * 100, margin > 0 && margin < 0.0001 ? 4 : 2);
}

export const percent = (share) => (share == null ? NONE : `${points(share)}%`);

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

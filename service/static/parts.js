// Pieces that several panels use.

import { h, named } from "./dom.js";
import * as format from "./format.js";

const ERRORS_SHOWN = 2; // standard errors on either side: about 95%

export const margin = (price) => ERRORS_SHOWN * price.standard_error;

export const heading = (title, ...rest) => h("header", null, h("h2", null, title), rest);

export const note = (...words) => h("p.note", null, words);

export const stale = () => h("b.caution", null, "Out of date");

/** Figures. They dim while they may not answer what the panel now asks. */
export const priced = (isOld, ...content) => h("div.priced", { "aria-busy": isOld }, content);

export function voided(out) {
  const cause = out.length ? format.areOut([...new Set(out)]) : "an input that it needs is out";
  return h("p.message.warn", null, `Void: ${cause}.`);
}

/** A move of `price` in percentage points. Only one beyond its error bar gets a colour. */
export function change(share, price, digits, title) {
  const tone = Math.abs(share) <= margin(price) ? "quiet" : share > 0 ? "up" : "down";
  return h("span.change", { class: tone, title }, format.signedPoints(share, digits));
}

export const failure = (error) => error && h("p.message.bad", { role: "alert" }, error.message);

// The server puts a field's name between backticks.
const withCode = (words) =>
  words.split(/`(\w+)`/).map((part, place) => (place % 2 ? h("code", null, part) : part));

export const warnings = (reply) =>
  h("div", { role: "status" },
    reply?.warnings?.map((words) => h("p.message.warn", null, withCode(words))),
  );

/** Says whether a panel's figures are a what-if's or the applied board's. */
export const basis = (isTrial, version) =>
  version != null &&
  h("span.basis", { class: isTrial && "trial" }, isTrial ? `What-if on v${version}` : `v${version}`);

export const legs = (conditions) => h("span.legs", null, conditions.map(named));

export const figure = (label, ...value) =>
  h("div", null, h("dt", null, label), h("dd", null, value));

export const withMargin = (price) => [
  format.percent(price.probability),
  h("small", null, ` ±${format.points(margin(price))}`),
];

/** The share at the right end of the bars for `prices`. */
export function scaleOf(prices) {
  const reach = (price) => Math.max(price.probability + margin(price), price.independent);
  return Math.min(1, Math.max(Number.MIN_VALUE, ...prices.filter((price) => !price.void).map(reach)));
}

/** A probability as a bar, with its error bar and a mark at the independent product. */
export function bar(price, scale) {
  const at = (share) => `${(100 * Math.max(0, Math.min(1, share / scale))).toFixed(2)}%`;
  const places = {
    "--value": at(price.probability),
    "--low": at(price.probability - margin(price)),
    "--high": at(price.probability + margin(price)),
    "--independent": at(price.independent),
  };
  const title = `${format.percent(price.probability)}; ${format.percent(price.independent)} if independent`;
  const marks = [h("i.fill"), h("i.independent"), h("i.whisker")];
  return h("span.bar", { role: "img", title, ...places }, marks);
}

export const barLegend = () => [
  h("span", null, h("i.whisker"), `±${ERRORS_SHOWN} standard errors`),
  h("span", null, h("i.independent"), "if independent"),
];

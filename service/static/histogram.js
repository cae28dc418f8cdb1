// A distribution's histogram. Where long tails would squeeze it into a bar or two, it leaves them out.

import { h } from "./dom.js";
import * as format from "./format.js";

const TAILS = [[0.01, 0.99], [0.05, 0.95]];
const SQUEEZED = 8; // how many times wider than its body a distribution may be

/** The {min, max} that holds most of a distribution, if its tails reach far beyond that. */
export function bodyOf({ void: isVoid, quantiles, thresholds }) {
  if (isVoid) return null;
  const at = (share) => quantiles.find((quantile) => quantile.share === share).value;
  const finite = TAILS.map((shares) => shares.map(at)).filter((ends) => !ends.includes(null));
  const ranges = finite.map(([min, max]) => ({ min, max })).filter(({ min, max }) => max > min);
  const width = ({ min, max }) => max - min;
  const fits = (outer) => width(outer) <= SQUEEZED * width(ranges.at(-1));
  const whole = { min: thresholds[0].at_least, max: thresholds.at(-1).at_least };
  return ranges.length > 0 && !fits(whole) ? ranges.find(fits) : null;
}

/** `body` is the distribution `found` within the range that `bodyOf` gave, if it gave one. */
export function histogram(found, body) {
  const { thresholds } = body ?? found;
  const masses = thresholds.map(
    (threshold, place) => threshold.probability - (thresholds[place + 1]?.probability ?? 0),
  );
  const tallest = Math.max(...masses) || 1;
  const labelAt = labeller(thresholds.map((threshold) => threshold.at_least));
  const column = ({ at_least: from }, place) => {
    const next = thresholds[place + 1];
    const span = next ? `to below ${format.exact(next.at_least)}` : "or more";
    const title = `${format.exact(from)} ${span}: ${format.percent(masses[place])}${body ? " of those drawn" : ""}`;
    return h("span", { title, class: from >= found.fair_line?.at_least && "over" },
      h("i", { "--value": `${((100 * masses[place]) / tallest).toFixed(1)}%` }),
      labelAt(from) && h("small", null, labelAt(from)),
    );
  };
  const range = ({ min, max }) => `${format.exact(min)} to ${format.exact(max)}`;
  return [
    h("div.histogram", { role: "img", "aria-label": "A histogram of the measure" }, thresholds.map(column)),
    body && h("small.source", null, `Drawn from ${range(body)}. With its tails, it runs from ${range(found)}.`),
  ];
}

/** Labels each column that holds a round number, with few enough to fit. `values` rise evenly. */
function labeller(values) {
  if (values.length === 1) return format.exact;
  const step = values[1] - values[0];
  const most = values.some((value) => format.exact(value).length > 4) ? 4 : 7;
  const slack = step / 1000; // for the noise in the values' last digits
  const least = step * Math.max(1, values.length / most) - slack;
  const decade = 10 ** Math.floor(Math.log10(least));
  const gap = [1, 2, 5, 10].map((factor) => factor * decade).find((gap) => gap >= least);
  return (from) => {
    const round = Math.ceil((from - slack) / gap) * gap;
    return round < from + step - slack && format.tick(round);
  };
}

// Ask for a ticket's price with its subsets', and show them beside the independent product.

import { call, Problem } from "./api.js";
import { columns, h } from "./dom.js";
import * as format from "./format.js";
import * as parts from "./parts.js";

const MOST_WITH_SUBSETS = 8;
const SAME = 1e-9; // of a price: the figures are doubles

export const letter = (place) => `${place < 26 ? "" : "A"}${String.fromCharCode(65 + (place % 26))}`;

/** The reply's results are the whole ticket and then its `subsets`, which list places of legs.
 * `events` has the boards' what-ifs, and `paths` any other numbers of paths to price them on. */
export async function priceTicket({ board, legs, odds, push, scratch, events, paths = {} }, signal) {
  const places = [...legs.keys()];
  const subsets = legs.length <= MOST_WITH_SUBSETS ? subsetsOf(places) : [places];
  const tickets = subsets.map((subset) => ({ legs: subset.map((place) => legs[place]) }));
  tickets[0].odds = odds;
  const deeper = Object.entries(paths).map(([name, count]) => [name, { ...events[name], paths: count }]);
  const body = { board, push, scratch, tickets, events: { ...events, ...Object.fromEntries(deeper) } };
  const reply = await call("v1/tickets", { body, signal });
  const { error } = reply.results.find((result) => result.error) ?? {};
  if (error) {
    const leg = (_, place) => `Leg ${letter(Number(place))}: `;
    throw new Problem(error.detail.replace(/^tickets\[0\]\.legs\[(\d+)\](\.\w+)?: /, leg), error);
  }
  return { ...reply, subsets, isTrial: Object.keys(events).length > 0 };
}

/** Largest first, and then in order. */
function subsetsOf(places) {
  const all = places.reduceRight((sets, place) => [...sets.map((set) => [place, ...set]), ...sets], [[]]);
  return all.filter((set) => set.length).sort((one, other) => other.length - one.length);
}

const asChance = (result) => ({ ...result, probability: result.price });

/** `out` has the inputs that its legs lack. `precise` is a reply from more paths, on older boards. */
export function drawPrice(reply, out, precise) {
  const { results, subsets } = reply;
  const [whole, size] = [results[0], subsets[0].length];
  const isSame = (other) =>
    ["price", "stands"].every((key) => Math.abs(other[key] - whole[key]) <= SAME * whole[key]);
  const isRedundant =
    whole.price > 0 && results.some((other, place) => subsets[place].length === size - 1 && isSame(other));
  const warnings = [...reply.warnings, ...(whole.warnings ?? [])].map((words) =>
    words.replace("ask for a `precision`", "try more precision"),
  );
  const earlier = precise && !precise.results[0].void && precise.results[0];
  return [
    parts.warnings({ warnings }),
    whole.void ? parts.voided(out) : [figures(whole), h("small.source", null, source(reply))],
    earlier &&
      parts.note("Before the latest change: ", parts.withMargin(asChance(earlier)), `, from ${source(precise)}.`),
    isRedundant && parts.note("One of these legs adds nothing to the others."),
    size > MOST_WITH_SUBSETS && parts.note(`Subsets are shown for up to ${MOST_WITH_SUBSETS} legs.`),
    subsets.length > 1 && subsetTable(results.map(asChance), subsets),
  ];
}

const source = ({ results: [{ paths }], versions }) =>
  Object.entries(paths)
    .map(([name, count]) => `${format.counted(count, "path")} of ${name} v${versions[name]}`)
    .join(" and ");

function figures(result) {
  const { price, probability, independent, edge, odds, stands } = result;
  const mayDrop = Math.abs(price - probability) > SAME * price;
  const at = (odds) => h("small", null, ` at ${format.odds(odds)}`);
  return h("dl.figures", null,
    parts.figure(mayDrop ? "Price" : "Probability", parts.withMargin(asChance(result))),
    parts.figure("Fair odds", format.odds(result.fair_odds)),
    odds != null && parts.figure("Edge", format.edge(edge), at(odds)),
    parts.figure("If independent", format.percent(independent), at(independent ? 1 / independent : null)),
    parts.figure("Lift", format.lift(result.lift)),
    mayDrop && parts.figure("All legs win", format.percent(probability)),
    stands < 1 && parts.figure("Stands", format.percent(stands)),
  );
}

function subsetTable(prices, subsets) {
  const scale = parts.scaleOf(prices);
  const row = (price, number) => {
    const mark = (place) =>
      subsets[number].includes(place) ? h("b", null, letter(place)) : h("i", null, "·");
    const members = h("th.text.members", { scope: "row" }, subsets[0].map(mark));
    if (price.void) return h("tr", null, members, h("td.quiet", { colspan: 5 }, "void"));
    return h("tr", null,
      members,
      h("td.plot", null, parts.bar(price, scale)),
      h("td", null, format.percent(price.price)),
      h("td.quiet", null, format.percent(price.independent)),
      h("td", null, format.odds(price.fair_odds)),
      h("td", null, format.lift(price.lift)),
    );
  };
  const head = columns(["Subset", { class: "text" }], ["Price", { colspan: 2 }], "Indep.", "Fair", "Lift");
  return h("div.scroll", { tabindex: 0, role: "group", "aria-label": "Subsets" },
    h("table", null, head, h("tbody", null, prices.map(row))),
  );
}

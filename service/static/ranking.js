// The top N, and what has moved: since the last version shown, or under a what-if.

import { button, chooser, columns, h } from "./dom.js";
import * as format from "./format.js";
import * as parts from "./parts.js";
import { sameValue } from "./values.js";

const TOPS = [5, 10, 25, 50, 100];
const MOST_LEAVERS = 2;

// A slot may name other conditions after a PUT, so results are matched by their conditions.
const keyOf = (result) => JSON.stringify([...result.conditions].sort());
const byKey = (results) =>
  new Map(results?.map((result, place) => [keyOf(result), { ...result, place }]));

export function drawRanking(desk, chosen) {
  const { shown, rank, trial } = desk;
  const tops = [...new Set([...TOPS, rank.top])].sort((one, other) => one - other);
  const choices = ["lift", "edge", "probability"].map((by) => [by, `By ${by}`]);
  return [
    parts.heading("Ranking",
      parts.basis(trial.reply, shown?.version),
      h("span.quiet.grow", null, shown && summary(shown)),
      chooser("Rank by", choices, rank.by, (by) => desk.setRank({ by })),
      chooser("Results", tops.map((top) => [top, `Top ${top}`]), rank.top, (top) =>
        desk.setRank({ top: Number(top) }),
      ),
    ),
    parts.warnings(shown),
    desk.ranking.pending && !shown && parts.note("Scanning…"),
    shown?.results.length > 0 && results(desk, chosen),
  ];
}

function summary({ ranked, paths, scenarios }) {
  const each = scenarios > 1 ? ` in each of ${scenarios} scenarios` : "";
  return `${format.plain(ranked)} ranked · ${format.counted(paths, "path")}${each}`;
}

/** What the answer on show is set against: places in a like ranking, and prices. */
function comparison({ shown, trial, applied, earlier }) {
  const other = trial.reply ? applied : earlier;
  const alike = sameValue(other?.rank, shown.rank);
  const priced = trial.reply?.base ?? other;
  return {
    version: priced?.version,
    places: alike ? byKey(other.results) : null,
    prices: byKey(priced?.results),
  };
}

function results(desk, chosen) {
  const { shown } = desk;
  const before = comparison(desk);
  const view = {
    before,
    by: shown.by,
    scale: parts.scaleOf(shown.results),
    paid: shown.results.some((result) => result.payout != null),
    chosen: keyOf({ conditions: chosen }),
    pick: (conditions) => desk.pick(conditions),
  };
  const head = columns(
    ["#", { colspan: 2, class: "text" }],
    ["Combination", { class: "text" }],
    ["Probability", { colspan: 2 }],
    [before.version ? `vs v${before.version}` : "Moved", { title: "In percentage points" }],
    "Fair odds",
    view.paid && "Payout",
    view.paid && "Edge",
    ["Lift", { title: "The probability over the independent product" }],
    ["Score", { title: `A cautious lower bound on the ${shown.by}; the ranking is by this` }],
  );
  const rows = shown.results.map((result, place) => row(result, place, view));
  const busy = desk.trial.pending || desk.ranking.pending || Boolean(desk.trial.error);
  return [
    h("div.scroll", { "aria-busy": busy }, h("table", null, head, h("tbody", null, rows))),
    h("footer.legend", null, h("span.leavers", null, leavers(shown, before)), parts.barLegend()),
  ];
}

function row(result, place, { before, by, scale, paid, chosen, pick }) {
  const key = keyOf(result);
  const cell = (label, text) => h("td.figure", { "data-label": label }, text);
  const stands = result.stands < 1 && `stands ${format.plain(result.stands * 100)}%`;
  const label = [parts.legs(result.conditions), stands && h("small", null, stands)];
  return h("tr", { class: key === chosen && "chosen" },
    h("td.place", null, place + 1),
    h("td.step", null, before.places && step(before.places.get(key), place)),
    h("th.text", { scope: "row" },
      button(label, () => pick(result.conditions), { class: "bare", "aria-pressed": key === chosen }),
    ),
    h("td.plot", null, parts.bar(result, scale)),
    h("td.probability", null, parts.withMargin(result)),
    h("td.moved", null, moved(result, before.prices.get(key))),
    cell("Fair", format.odds(result.fair_odds)),
    paid && cell("Pays", format.odds(result.payout)),
    paid && cell("Edge", format.edge(result.edge)),
    cell("Lift", format.lift(result.lift)),
    cell("Score", h("b", null, format.score(result.score, by))),
  );
}

function step(earlier, place) {
  if (!earlier) return h("span.new", { title: "New in the top" }, "new");
  const rise = earlier.place - place;
  const attributes = { class: rise > 0 ? "up" : "down", title: `Was number ${earlier.place + 1}` };
  return rise !== 0 && h("span", attributes, `${rise > 0 ? "▲" : "▼"}${Math.abs(rise)}`);
}

// Only a move beyond the error bar gets a colour.
function moved(result, earlier) {
  if (!earlier || earlier.void) return h("span.quiet", null, "–");
  const change = result.probability - earlier.probability;
  const tone = Math.abs(change) <= parts.margin(result) ? "quiet" : change > 0 ? "up" : "down";
  const title = `Was ${format.percent(earlier.probability)}`;
  return h("span", { class: tone, title }, format.signed(change * 100));
}

function leavers(shown, { places }) {
  const present = byKey(shown.results);
  const gone = [...(places ?? [])].filter(([key]) => !present.has(key));
  const words = gone.map(([, { conditions }]) => conditions.map(format.isolated).join(" + "));
  const list = `${words.slice(0, MOST_LEAVERS).join("; ")}${gone.length > MOST_LEAVERS ? "; …" : ""}`;
  return gone.length > 0 && h("span", { title: words.join("\n") }, `${gone.length} left the top: ${list}`);
}

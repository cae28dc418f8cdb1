// The top N, and what has moved: since the last version shown, or under a what-if.

import { ORDERS } from "./address.js";
import { boardPath, call } from "./api.js";
import { Asker } from "./asker.js";
import { button, chooser, columns, h } from "./dom.js";
import * as format from "./format.js";
import * as parts from "./parts.js";
import { sameValue } from "./values.js";

const TOPS = [5, 10, 25, 50, 100];
const MOST_LEAVERS = 1;
const NOTHING_RANKED = "Nothing could be ranked";

// A slot may name other conditions after a PUT, so results are matched by their conditions.
const keyOf = (result) => JSON.stringify([...result.conditions].sort());
const byKey = (results) =>
  new Map(results?.map((result, place) => [keyOf(result), { ...result, place }]));

export class Ranking {
  // Few boards have a payout for a combination, but many have odds for its legs.
  #singles = new Asker((body, signal) => call(boardPath(this.desk.name, "/query"), { body, signal }));

  constructor(desk) {
    this.desk = desk;
  }

  close() {
    this.#singles.want(null);
  }

  draw(legs) {
    const { desk } = this;
    const { shown, rank, trial, board } = desk;
    const tops = [...new Set([...TOPS, rank.top])].sort((one, other) => one - other);
    const chosen = keyOf({ conditions: legs.map((leg) => !leg.board && leg.condition) });
    const lacksPayouts = shown?.by === "edge" && !shown.results.length;
    const paid = lacksPayouts ? [...board.conditions.values()].filter((condition) => condition.odds) : [];
    const query = { combinations: paid.map(({ id }) => [id]), event: trial.reply?.event ?? {} };
    this.#singles.want(paid.length ? query : null, desk.stamp);
    const { reply, error, isOld } = this.#singles;
    const singles = reply?.results.filter((result) => !result.void).sort((one, other) => other.edge - one.edge);
    const results = singles?.slice(0, rank.top) ?? shown?.results;
    const warnings = shown?.warnings.filter((words) => !(results.length && words.startsWith(NOTHING_RANKED)));
    return [
      parts.heading("Ranking",
        parts.basis(trial.reply, (reply ?? shown)?.version),
        h("span.quiet.grow", null, shown && summary(shown)),
        chooser("Rank by", ORDERS.map((by) => [by, `By ${by}`]), rank.by, (by) => desk.choose("rank", { by })),
        chooser("Results", tops.map((top) => [top, `Top ${top}`]), rank.top, (top) =>
          desk.choose("rank", { top: Number(top) }),
        ),
      ),
      parts.warnings({ warnings }),
      lacksPayouts && parts.note(
        paid.length ? "No combination can be ranked by edge, so these are the single legs. " : "No condition has odds. ",
        "For any other edge, put the legs on the ticket and type the odds that you are offered.",
      ),
      parts.failure(error),
      desk.ranking.pending && !shown && parts.note("Scanning…"),
      results?.length > 0 && parts.priced(desk.isOld || isOld, table(desk, results, chosen)),
    ];
  }
}

function summary({ ranked, paths, scenarios }) {
  const each = scenarios > 1 ? ` in each of ${scenarios} scenarios` : "";
  return `${format.exact(ranked)} ranked · ${format.counted(paths, "path")}${each}`;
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

function table(desk, results, chosen) {
  const { shown } = desk;
  const isRanked = results === shown.results;
  const before = isRanked ? comparison(desk) : { prices: new Map() };
  const view = {
    before,
    by: isRanked && shown.by,
    scale: parts.scaleOf(results),
    paid: results.some((result) => result.payout != null),
    chosen,
    pick: (conditions) => desk.pick(conditions),
  };
  const head = columns(
    ["#", { colspan: 2, class: "text" }],
    ["Combination", { class: "text" }],
    ["Probability", { colspan: 2 }],
    isRanked && [before.version ? `vs v${before.version}` : "Moved", { title: "In percentage points" }],
    "Fair odds",
    view.paid && "Payout",
    view.paid && "Edge",
    isRanked && ["Lift", { title: "The probability over the independent product" }],
    isRanked && ["Score", { title: `A cautious lower bound on the ${shown.by}; the ranking is by this` }],
  );
  const rows = results.map((result, place) => row(result, place, view));
  return [
    h("div.scroll", null, h("table", null, head, h("tbody", null, rows))),
    h("footer.legend", null, h("span.leavers", null, leavers(shown, before)), parts.barLegend()),
  ];
}

function row(result, place, { before, by, scale, paid, chosen, pick }) {
  const key = keyOf(result);
  const cell = (label, text) => h("td.figure", { "data-label": label }, text);
  const stands = result.stands < 1 && `stands ${format.percent(result.stands, 1)}`;
  const label = [parts.legs(result.conditions), stands && h("small", null, stands)];
  return h("tr", { class: key === chosen && "chosen" },
    h("td.place", null, place + 1),
    h("td.step", null, before.places && step(before.places.get(key), place)),
    h("th.text", { scope: "row" },
      button(label, () => pick(result.conditions), { class: "bare", "aria-pressed": key === chosen }),
    ),
    h("td.plot", null, parts.bar(result, scale)),
    h("td.probability", null, parts.withMargin(result)),
    by && h("td.moved", null, moved(result, before.prices.get(key))),
    cell("Fair", format.odds(result.fair_odds)),
    paid && cell("Pays", format.odds(result.payout)),
    paid && cell("Edge", format.edge(result.edge)),
    by && cell("Lift", format.lift(result.lift)),
    by && cell("Score", h("b", null, format.score(result.score, by))),
  );
}

function step(earlier, place) {
  if (!earlier) return h("span.new", { title: "New in the top" }, "new");
  const rise = earlier.place - place;
  const attributes = { class: rise > 0 ? "up" : "down", title: `Was number ${earlier.place + 1}` };
  return rise !== 0 && h("span", attributes, `${rise > 0 ? "▲" : "▼"}${Math.abs(rise)}`);
}

function moved(result, earlier) {
  if (!earlier || earlier.void) return h("span.quiet", null, "–");
  const title = `Was ${format.percent(earlier.probability)}`;
  return parts.change(result.probability - earlier.probability, result, 2, title);
}

function leavers(shown, { places }) {
  const present = byKey(shown.results);
  const gone = [...(places ?? [])].filter(([key]) => !present.has(key));
  const words = gone.map(([, { conditions }]) => conditions.map(format.isolated).join(" + "));
  const list = `${words.slice(0, MOST_LEAVERS).join("; ")}${gone.length > MOST_LEAVERS ? "; …" : ""}`;
  return gone.length > 0 && h("span", { title: words.join("\n") }, `${gone.length} left the top: ${list}`);
}

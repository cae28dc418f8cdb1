// How one measure ends, and the fair odds at each threshold.

import { boardPath, call, send } from "./api.js";
import { Asker } from "./asker.js";
import { outFor } from "./board.js";
import { button, chooser, columns, h } from "./dom.js";
import * as format from "./format.js";
import { bodyOf, histogram } from "./histogram.js";
import * as parts from "./parts.js";
import { redraw } from "./redraw.js";

const THRESHOLDS = 128;
const SHARES = [0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99];
const LONG_RANGE = 18; // characters, beyond which four figures do not fit in a row
const ROWS_ABOVE_LINE = 3;

export class Distribution {
  #measure = null; // as the user chose it
  #exportError = null;
  #table = new Asker((question, signal) => this.#ask(question, signal), { settleMs: 100 });
  #centred = null; // the question whose middle has been scrolled to

  constructor(desk) {
    this.desk = desk;
  }

  close() {
    this.#table.want(null);
  }

  forgetRefusal() {
    this.#exportError = null;
  }

  draw() {
    const { board, stamp, draft: { event } } = this.desk;
    const isGone = this.#measure !== null && !board.measures.includes(this.#measure);
    const [[usual]] = format.termsOf([...board.conditions.values()][0].of);
    const measure = (!isGone && this.#measure) || usual;
    this.#table.want({ measure, event }, stamp);
    const { reply, error, isOld } = this.#table;
    const choose = (measure) => {
      this.#measure = measure;
      redraw();
    };
    const found = reply?.distributions[0];
    return [
      parts.heading("Distribution",
        parts.basis(reply?.event, reply?.version),
        h("span.grow"),
        chooser("Measure", board.measures, measure, choose),
        button("CSV", () => this.#export(), {
          title: "Download every measure's table",
        }),
      ),
      isGone && h("p.message.warn", null, `The board no longer has ${format.isolated(this.#measure)}.`),
      parts.failure(error ?? this.#exportError),
      parts.warnings(reply),
      reply && parts.priced(isOld,
        found.void ? parts.voided(outFor({ of: reply.measure }, board, reply.event)) : described(found, reply.body),
      ),
    ];
  }

  /** Bring the middle of a new measure or what-if into view, once it is on the page. */
  settle(panel) {
    const { measure, event } = this.#table.reply ?? {};
    const [row, question] = [panel.querySelector("tr[data-middle]"), JSON.stringify([measure, event])];
    if (!row || question === this.#centred) return;
    const box = row.closest(".scroll");
    const above = row.parentNode.rows[Math.max(0, row.sectionRowIndex - ROWS_ABOVE_LINE)];
    box.scrollTop = above.offsetTop - box.querySelector("thead").offsetHeight;
    this.#centred = question;
  }

  async #ask({ measure, event }, signal) {
    const body = { of: [measure], event: event ?? {}, quantiles: SHARES, thresholds: THRESHOLDS };
    const reply = await call(this.#path(), { body, signal });
    const range = bodyOf(reply.distributions[0]);
    if (!range) return { ...reply, measure, event };
    const closer = { ...body, given: [{ of: measure, ...range }] };
    const { distributions } = await call(this.#path(), { body: closer, signal });
    return { ...reply, measure, event, body: distributions[0].void ? undefined : distributions[0] };
  }

  #path(parameters) {
    return boardPath(this.desk.name, "/distributions", parameters);
  }

  async #export() {
    const { name, board, draft: { event } } = this.desk;
    try {
      const body = event ? { of: board.measures, event } : undefined;
      const file = await (await send(this.#path({ format: "csv" }), { body })).blob();
      const href = URL.createObjectURL(file);
      h("a", { href, download: `${name}${event ? "-what-if" : ""}-distributions.csv` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      this.#exportError = null;
    } catch (error) {
      this.#exportError = error;
    }
    redraw();
  }
}

/** `body` is the same measure without its long tails, if it has any. */
function described(found, body) {
  const { mean, standard_deviation: deviation, quantiles, thresholds, stands, fair_line: line } = found;
  const at = (share) => quantiles.find((quantile) => quantile.share === share);
  const range = (low, high) => `${format.exact(at(low).value)} to ${format.exact(at(high).value)}`;
  const tail = (words, share) => parts.figure(`Shortfall, ${words}`, format.mean(at(share).shortfall));
  return [
    h("dl.figures", { class: range(0.01, 0.99).length > LONG_RANGE && "long" },
      parts.figure("Mean", format.mean(mean), h("small", null, ` s.d. ${format.mean(deviation)}`)),
      parts.figure("Median", format.exact(at(0.5).value)),
      parts.figure("Middle 50%", range(0.25, 0.75)),
      parts.figure("Middle 90%", range(0.05, 0.95)),
      tail("low 1%", 0.01),
      tail("low 5%", 0.05),
      tail("high 5%", 0.95),
      tail("high 1%", 0.99),
      stands < 1 && parts.figure("Stands", format.percent(stands)),
    ),
    histogram(found, body),
    ladder(thresholds, line, line?.at_least ?? at(0.5).value),
  ];
}

// The fair line may lie between two thresholds.
function ladder(evenlySpaced, line, middle) {
  const others = evenlySpaced.filter((threshold) => threshold.at_least !== line?.at_least);
  const thresholds = line ? [...others, line].sort((one, other) => one.at_least - other.at_least) : others;
  const central = thresholds.findLast((threshold) => threshold.at_least <= middle);
  const row = (threshold) => {
    const under = 1 - threshold.probability;
    return h("tr", { class: threshold === line && "chosen", "data-middle": threshold === central },
      h("th.text", { scope: "row" },
        format.exact(threshold.at_least),
        threshold === line && h("small", null, " fair line"),
      ),
      h("td", null, format.percent(threshold.probability)),
      h("td", null, format.odds(threshold === line ? 1 / line.probability : threshold.fair_odds)),
      h("td.quiet", null, format.odds(under ? 1 / under : null)),
    );
  };
  const head = columns(["At least", { class: "text" }], "Probability", "Fair odds", "Against");
  return h("div.scroll", { tabindex: 0, role: "group", "aria-label": "Thresholds" },
    h("table", null, head, h("tbody", null, thresholds.map(row))),
  );
}

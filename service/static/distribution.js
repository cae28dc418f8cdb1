// How one measure ends, and the fair odds at each threshold.

import { boardPath, call, send } from "./api.js";
import { Asker } from "./asker.js";
import { outFor } from "./board.js";
import { button, chooser, columns, h } from "./dom.js";
import * as format from "./format.js";
import * as parts from "./parts.js";
import { redraw } from "./redraw.js";

const THRESHOLDS = 128;
const SHARES = [0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99];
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
        button(event ? "CSV as applied" : "CSV", () => this.#export(), {
          title: "Download every measure's table",
        }),
      ),
      isGone && h("p.message.warn", null, `The board no longer has ${format.isolated(this.#measure)}.`),
      parts.failure(error ?? this.#exportError),
      parts.warnings(reply),
      reply && parts.priced(isOld,
        found.void ? parts.voided(outFor({ of: reply.measure }, board, reply.event)) : described(found),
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
    return { ...(await call(this.#path(), { body, signal })), measure, event };
  }

  #path(parameters) {
    return boardPath(this.desk.name, "/distributions", parameters);
  }

  async #export() {
    try {
      const file = await (await send(this.#path({ format: "csv" }))).blob();
      const href = URL.createObjectURL(file);
      h("a", { href, download: `${this.desk.name}-distributions.csv` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      this.#exportError = null;
    } catch (error) {
      this.#exportError = error;
    }
    redraw();
  }
}

function described({ mean, standard_deviation: deviation, quantiles, thresholds, stands, fair_line: line }) {
  const at = (share) => quantiles.find((quantile) => quantile.share === share);
  const range = (low, high) => `${format.exact(at(low).value)} to ${format.exact(at(high).value)}`;
  const tail = (words, share) => parts.figure(`Shortfall, ${words}`, format.mean(at(share).shortfall));
  return [
    h("dl.figures", null,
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
    histogram(thresholds, line),
    ladder(thresholds, line, line?.at_least ?? at(0.5).value),
  ];
}

function histogram(thresholds, line) {
  const masses = thresholds.map(
    (threshold, place) => threshold.probability - (thresholds[place + 1]?.probability ?? 0),
  );
  const tallest = Math.max(...masses);
  const labelAt = labeller(thresholds.map((threshold) => threshold.at_least));
  const column = ({ at_least: from }, place) => {
    const next = thresholds[place + 1];
    const span = next ? `to below ${format.exact(next.at_least)}` : "or more";
    const title = `${format.exact(from)} ${span}: ${format.percent(masses[place])}`;
    return h("span", { title, class: from >= line?.at_least && "over" },
      h("i", { "--value": `${((100 * masses[place]) / tallest).toFixed(1)}%` }),
      labelAt(from) && h("small", null, labelAt(from)),
    );
  };
  const label = "A histogram of the table below";
  return h("div.histogram", { role: "img", "aria-label": label }, thresholds.map(column));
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

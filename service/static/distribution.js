// How one counter, the level or the clock ends, and the fair odds at each threshold.

import { boardPath, call, send } from "./api.js";
import { Asker } from "./asker.js";
import { button, chooser, columns, h } from "./dom.js";
import * as format from "./format.js";
import * as parts from "./parts.js";
import { redraw } from "./redraw.js";

const THRESHOLDS = 128;
const ROWS_ABOVE_LINE = 3;

export class Distribution {
  #measure = null;
  #exportError = null;
  #table = new Asker((wanted, signal) => call(this.#path(wanted), { signal }));
  #centred = null; // the measure whose fair line has been scrolled to

  constructor(desk) {
    this.desk = desk;
  }

  close() {
    this.#table.want(null);
  }

  draw() {
    const { board, stamp, event } = this.desk;
    if (!board.measures.includes(this.#measure)) {
      this.#measure = [[...board.conditions.values()][0].of].flat()[0];
    }
    this.#table.want({ measure: this.#measure, thresholds: THRESHOLDS }, stamp);
    const { reply, error, pending } = this.#table;
    const choose = (measure) => {
      this.#measure = measure;
      redraw();
    };
    return [
      parts.heading("Distribution",
        parts.basis(false, reply?.version),
        h("span.grow"),
        chooser("Measure", board.measures, this.#measure, choose),
        button("CSV", () => this.#export(), { title: "Download every measure's table" }),
      ),
      parts.failure(error ?? this.#exportError),
      parts.warnings(reply),
      event && parts.note("This is the applied board, without the what-if."),
      reply && h("div.priced", { "aria-busy": pending }, described(reply.distributions[0])),
    ];
  }

  /** Bring the fair line of a newly chosen measure into view, once it is on the page. */
  settle(panel) {
    const [row, measure] = [panel.querySelector("tr.chosen"), this.#table.reply?.distributions[0].of];
    if (!row || measure === this.#centred) return;
    const box = row.closest(".scroll");
    const above = row.parentNode.rows[Math.max(0, row.sectionRowIndex - ROWS_ABOVE_LINE)];
    box.scrollTop = above.offsetTop - box.querySelector("thead").offsetHeight;
    this.#centred = measure;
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

function described(distribution) {
  if (distribution.void) return h("p.message.warn", null, "Void: its input is out.");
  const { mean, quantiles, thresholds, stands } = distribution;
  const at = (share) => format.plain(quantiles.find((quantile) => quantile.share === share).value);
  const offEven = (threshold) => Math.abs(threshold.probability - 0.5);
  const line = thresholds.reduce((best, next) => (offEven(next) <= offEven(best) ? next : best));
  return [
    h("dl.figures", null,
      parts.figure("Mean", format.fixed(mean)),
      parts.figure("Median", at(0.5)),
      parts.figure("Middle 50%", `${at(0.25)} to ${at(0.75)}`),
      parts.figure("Middle 90%", `${at(0.05)} to ${at(0.95)}`),
      stands < 1 && parts.figure("Stands", format.percent(stands)),
    ),
    histogram(thresholds, line),
    ladder(thresholds, line),
  ];
}

function histogram(thresholds, line) {
  const masses = thresholds.map(
    (threshold, place) => threshold.probability - (thresholds[place + 1]?.probability ?? 0),
  );
  const tallest = Math.max(...masses);
  const isLabelled = labeller(thresholds.map((threshold) => threshold.at_least));
  const column = ({ at_least: from }, place) => {
    const next = thresholds[place + 1];
    const span = next ? `to below ${format.plain(next.at_least)}` : "or more";
    const title = `${format.plain(from)} ${span}: ${format.percent(masses[place])}`;
    return h("span", { title, class: from >= line.at_least && "over" },
      h("i", { "--value": `${((100 * masses[place]) / tallest).toFixed(1)}%` }),
      isLabelled(from) && h("small", null, format.plain(from)),
    );
  };
  const label = "A histogram of the table below";
  return h("div.histogram", { role: "img", "aria-label": label }, thresholds.map(column));
}

/** Picks round numbers for the axis, few enough to fit. `values` are evenly spaced. */
function labeller(values) {
  const whole = (value) => Math.round(value * 1000); // the clock counts in thousandths
  const step = whole(values[1] - values[0]) || 1;
  const most = values.some((value) => format.plain(value).length > 4) ? 4 : 7;
  const least = (step * values.length) / most;
  const decade = 10 ** Math.floor(Math.log10(Math.max(least, step)));
  const gaps = [1, 2, 5, 10].map((factor) => factor * decade);
  const gap = gaps.find((gap) => gap >= least && gap % step === 0) ?? step;
  return (value) => whole(value) % gap === 0;
}

function ladder(thresholds, line) {
  const row = (threshold) => {
    const under = 1 - threshold.probability;
    return h("tr", { class: threshold === line && "chosen" },
      h("th.text", { scope: "row" },
        format.plain(threshold.at_least),
        threshold === line && h("small", null, " fair line"),
      ),
      h("td", null, format.percent(threshold.probability)),
      h("td", null, format.odds(threshold.fair_odds)),
      h("td.quiet", null, format.odds(under ? 1 / under : null)),
    );
  };
  const head = columns(["At least", { class: "text" }], "Probability", "Fair odds", "Against");
  return h("div.scroll", { tabindex: 0, role: "group", "aria-label": "Thresholds" },
    h("table", null, head, h("tbody", null, thresholds.map(row))),
  );
}

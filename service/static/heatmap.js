// A cascade's follow-ups as a triangle: one input out on the diagonal, a pair below it.
// Without pairs, they are one column.

import { button, h, named } from "./dom.js";
import * as format from "./format.js";
import { moverList } from "./movers.js";
import * as parts from "./parts.js";
import { redraw } from "./redraw.js";

const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

const keyOf = (out) => JSON.stringify([...new Set(out)].sort());
const best = (followup) => followup.results[0]?.score;

export class HeatMap {
  chosen = null; // the follow-up whose cell was last chosen

  /** A chosen cell's inputs go out in `draft`. */
  constructor(followups, by, answer, draft) {
    const known = new Map(followups.map((followup) => [keyOf(followup.out), followup]));
    const singles = followups.filter((followup) => followup.out.length === 1);
    const scores = followups.map(best).filter((score) => score != null);
    Object.assign(this, { by, answer, draft });
    this.ids = singles.map((followup) => followup.out[0]);
    this.rows = this.ids.map((id, row) =>
      this.ids.slice(0, row + 1).map((other) => known.get(keyOf([id, other]))).filter(Boolean),
    );
    this.width = this.rows.at(-1)?.length;
    this.base = best(followups[0]);
    this.middle = this.base ?? Math.min(...scores);
    [this.low, this.high] = [Math.min(...scores), Math.max(...scores)];
    this.cursor = this.#furthest();
  }

  draw() {
    if (!this.ids.length) return parts.note("No other input is left to put out.");
    const hasPairs = this.width > 1;
    const hint = hasPairs ? "One input out on the diagonal, two below it." : "One input out in each row.";
    const number = (_, place) => h("th", { scope: "col", title: this.ids[place] }, place + 1);
    const row = (cells, place) =>
      h("tr", null,
        h("th", { scope: "row" }, h("span", null, named(this.ids[place]), h("small", null, place + 1))),
        cells.map((followup, column) => h("td", null, this.#cell(followup, place, column))),
      );
    const attributes = {
      role: "grid",
      "aria-label": "Best score by inputs out",
      "--size": this.width,
      "--rows": this.ids.length,
      "--longest": Math.max(...this.ids.map((id) => id.length)),
    };
    return [
      h("small.hint", null, hint, " Choose a cell to try it."),
      h("div.scroll", null,
        h("table.heat", { ...attributes, onkeydown: (event) => this.#move(event) },
          h("tbody", null, this.rows.map(row)),
          hasPairs && h("tfoot", null, h("tr", null, h("td"), this.ids.map(number))),
        ),
      ),
      this.#legend(),
      this.#readout(this.rows[this.cursor[0]][this.cursor[1]]),
    ];
  }

  #furthest() {
    let [cursor, furthest] = [[0, 0], 0];
    this.rows.forEach((cells, row) =>
      cells.forEach((followup, column) => {
        const distance = Math.abs(best(followup) - this.middle);
        if (distance > furthest) [cursor, furthest] = [[row, column], distance];
      }),
    );
    return cursor;
  }

  // Both directions share one scale, so equal changes are equally strong.
  #shade(score) {
    if (score == null) return { class: "none" };
    const reach = Math.max(this.high - this.middle, this.middle - this.low) || 1;
    const heat = (Math.abs(score - this.middle) / reach).toFixed(3);
    return { class: score < this.middle ? "lower" : "higher", "--heat": heat };
  }

  #cell(followup, row, column) {
    const score = best(followup);
    const text = score == null ? "nothing ranked" : format.score(score, this.by);
    const point = () => {
      this.cursor = [row, column];
      redraw();
    };
    const choose = () => {
      this.chosen = followup;
      this.draft.tryCell(followup.out);
    };
    return button(h("span", null, score != null && text), choose, {
      ...this.#shade(score),
      "aria-current": followup === this.chosen && followup.out.every((id) => this.draft.fields(id).out),
      tabindex: row === this.cursor[0] && column === this.cursor[1] ? 0 : -1,
      "aria-label": `${followup.out.join(" and ")} out: ${text}`,
      onfocus: point,
      onpointermove: point,
    });
  }

  #move(event) {
    const step = STEPS[event.key];
    if (!step) return;
    event.preventDefault();
    const cell = event.target.closest("td");
    const row = Math.max(0, Math.min(this.ids.length - 1, cell.parentNode.rowIndex + step[0]));
    const column = Math.max(0, Math.min(this.rows[row].length - 1, cell.cellIndex - 1 + step[1]));
    event.currentTarget.rows[row].cells[column + 1].firstChild.focus();
  }

  #legend() {
    const swatch = (score, words) =>
      Number.isFinite(score) &&
      h("span", null, h("i.swatch", this.#shade(score)), `${format.score(score, this.by)} ${words}`);
    return h("div.legend", null,
      h("span", null, `Best score by ${this.by}`),
      this.low < this.middle && swatch(this.low, "lowest"),
      swatch(this.base, "before"),
      this.high > this.middle && swatch(this.high, "highest"),
    );
  }

  #readout({ out, results: [result], warnings, movers }) {
    return h("div.readout", null,
      h("p", null,
        parts.legs(out),
        h("span.quiet", null, " out: "),
        h("b", null, result ? format.score(result.score, this.by) : "nothing ranked"),
      ),
      h("p.quiet", null, result && parts.legs(result.conditions)),
      parts.warnings({ warnings }),
      moverList(movers, this.answer),
    );
  }
}

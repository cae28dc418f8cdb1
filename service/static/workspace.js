// The panels of one open board, and their keyboard shortcuts.

import { Cascade } from "./cascade.js";
import { Change } from "./change.js";
import { Combination } from "./combination.js";
import { Distribution } from "./distribution.js";
import { patch } from "./dom.js";
import { drawInputs } from "./inputs.js";
import { drawRanking } from "./ranking.js";

const place = (id) => document.getElementById(id);

export class Workspace {
  constructor(desk) {
    this.desk = desk;
    this.change = new Change(desk);
    this.combination = new Combination(desk);
    this.distribution = new Distribution(desk);
    this.cascade = new Cascade(desk);
  }

  close() {
    for (const part of [this.desk, this.combination, this.distribution, this.cascade]) part.close();
  }

  draw() {
    patch(place("change"), this.change.draw());
    patch(place("inputs"), drawInputs(this.desk));
    patch(place("ranking"), drawRanking(this.desk, this.combination.literals));
    for (const id of ["combination", "distribution", "cascade"]) patch(place(id), this[id].draw());
    this.distribution.settle(place("distribution"));
  }

  press(event) {
    const digit = event.altKey && !event.ctrlKey && /^Digit([1-5])$/.exec(event.code);
    if (digit) document.querySelectorAll(".panel")[digit[1] - 1].focus();
    else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.change.apply();
    else if (event.key === "Escape" && !event.isComposing) this.change.discard();
    else return;
    event.preventDefault();
  }
}

// The panels of one open board, and their keyboard shortcuts.

import { Cascade } from "./cascade.js";
import { Change } from "./change.js";
import { Distribution } from "./distribution.js";
import { patch } from "./dom.js";
import { canGoOut, drawInputs } from "./inputs.js";
import { Known } from "./known.js";
import { Market } from "./market.js";
import { drawModel } from "./model.js";
import { drawMovers } from "./movers.js";
import { Ranking } from "./ranking.js";
import { Ticket } from "./ticket.js";

const SHORTCUTS = ["inputs", "ranking", "ticket", "distribution", "cascade", "market", "movers", "known", "model"];

const place = (id) => document.getElementById(id);

export class Workspace {
  constructor(desk) {
    this.desk = desk;
    this.change = new Change(desk);
    this.ranking = new Ranking(desk);
    this.known = new Known(desk);
    this.ticket = new Ticket(desk);
    this.distribution = new Distribution(desk);
    this.cascade = new Cascade(desk);
    this.market = new Market(desk);
  }

  close() {
    const { desk, ranking, ticket, distribution, cascade, market } = this;
    for (const part of [desk, ranking, ticket, distribution, cascade, market]) part.close();
  }

  /** What the last key was refused says nothing of this one. The what-if stays, to be applied. */
  takeKey() {
    for (const part of [this.change, this.distribution, this.cascade, this.market]) part.forgetRefusal();
    this.desk.rest();
    this.desk.stamp++;
  }

  draw() {
    const { desk } = this;
    const [hasInputs, isSimulated] = [desk.board.inputs.size > 0, !desk.board.isSamples];
    const panels = {
      change: this.change.draw(),
      inputs: hasInputs && drawInputs(desk),
      movers: isSimulated && drawMovers(desk),
      ranking: this.ranking.draw(this.ticket.legs),
      known: this.known.draw(),
      ticket: this.ticket.draw(),
      distribution: this.distribution.draw(),
      cascade: canGoOut(desk.board) && this.cascade.draw(),
      market: this.market.draw(),
      model: Boolean(desk.board.written.model) && drawModel(desk),
    };
    for (const [id, content] of Object.entries(panels)) {
      place(id).hidden = !content;
      patch(place(id), content);
    }
    this.distribution.settle(place("distribution"));
  }

  press(event) {
    const id = event.altKey && !event.ctrlKey && SHORTCUTS[/^Digit(\d)$/.exec(event.code)?.[1] - 1];
    const isMarket = event.target.matches("#market :is(textarea, input)");
    if (id) place(id).focus();
    else if (isMarket || event.isComposing) return;
    else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.change.apply();
    else if (event.key === "Escape" && !event.target.list) this.change.discard();
    else return;
    event.preventDefault();
  }
}

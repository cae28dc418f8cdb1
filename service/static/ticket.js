// The ticket: its legs on any boards, its odds and rules, and its price.

import { Adder } from "./adder.js";
import { Asker } from "./asker.js";
import { outFor, readBoard } from "./board.js";
import { button, chooser, field, h, named } from "./dom.js";
import { Draft } from "./draft.js";
import * as format from "./format.js";
import { idOf, offered, opposite, subjectOf, written } from "./legs.js";
import * as parts from "./parts.js";
import { drawPrice, letter, priceTicket } from "./price.js";
import { attempt, readOdds } from "./reading.js";
import { redraw } from "./redraw.js";
import { sameValue } from "./values.js";

const PUSHES = [["", "Push refunds, except at 0"], ["drop", "Push always refunds"], ["lose", "Push loses"]];
const OWN_PUSHES = { drop: "its push refunds", lose: "its push loses" };
const SCRATCHES = [["void", "Scratch voids"], ["drop", "Scratch drops out"]];
const GONE = "the board no longer has this; remove it to price the rest";

const MORE_PATHS = 4; // times as many, which halves the standard error

async function readWithWhatIf(name, signal) {
  const board = await readBoard(name, signal);
  return { ...board, whatIf: Draft.eventOn(board) };
}

/** What decides which paths a question needs: all but its odds. */
const withoutOdds = (question) => JSON.stringify(question, (key, value) => (key === "odds" ? undefined : value));

export class Ticket {
  #price = new Asker(priceTicket, { settleMs: 100 });
  // More paths can take seconds, so they are asked for once, and not again with each event.
  #precise = new Asker(priceTicket, { settleMs: 100 });
  #deepening = null; // {question, typed, paths, turn}
  #meant = null; // {legs, meanings} when the ticket was last drawn
  #unpriced = null; // the ticket as it was left when a line moved under its odds
  #others = new Asker((names, signal) => Promise.all(names.map((name) => readWithWhatIf(name, signal))));

  constructor(desk) {
    this.desk = desk;
    this.adder = new Adder(desk, (leg) => desk.setLegs([...this.legs, leg]));
  }

  /** The user's choice, or else the best result. */
  get legs() {
    const { view, shown } = this.desk;
    return view.ticket.legs ?? shown?.results[0]?.conditions.map((condition) => ({ condition })) ?? [];
  }

  close() {
    for (const asker of [this.#price, this.#precise, this.#others]) asker.want(null);
  }

  draw() {
    const { desk, legs } = this;
    const { ticket } = desk.view;
    const states = legs.map((leg) => this.#stateOf(leg));
    this.#dropStaleOdds(states);
    const usual = legs.length ? offered(legs, desk.board) : undefined;
    const odds = ticket.odds.trim() ? attempt(() => readOdds(ticket.odds).written) : { value: usual };
    const isSound = legs.length > 0 && states.every((state) => state.board && !state.fault);
    const question = isSound ? this.#question(states, odds.value) : null;
    this.#ask(question);

    const [live, precise] = [this.#price.reply, this.#precise.reply];
    const isPrecise = precise && sameValue(precise.versions, live?.versions);
    const reply = isPrecise ? precise : live;
    const follows = ticket.legs === null;
    const isSimulated = states.some(({ board }) => board && !board.written.samples);
    return [
      parts.heading("Ticket",
        parts.basis(reply?.isTrial, reply && (reply.versions[desk.name] ?? Object.values(reply.versions)[0])),
        h("span.grow"),
        button("Undo", () => desk.undoLegs(), {
          off: !desk.replaced.length,
          title: "Bring back the legs and the odds that you had before",
        }),
        button("Best", () => (follows ? this.#set({}) : desk.pick(null)), {
          title: "Follow the first row of the ranking",
          "aria-pressed": follows,
        }),
        button("Clear", () => desk.pick([]), { off: !legs.length }),
      ),
      h("ol.picked", null, states.map((state, place) => this.#leg(state, place))),
      this.adder.draw(this.#boardOf(this.adder.source), legs),
      h("div.rules", null,
        h("label", null, "Offered odds ",
          field("Offered odds", ticket.odds, (odds) => this.#set({ odds }), {
            placeholder: usual,
            "aria-invalid": Boolean(odds.fault),
          }),
        ),
        chooser("Push rule", PUSHES, ticket.push, (push) => desk.choose("ticket", { push })),
        chooser("Scratch rule", SCRATCHES, ticket.scratch, (scratch) => desk.choose("ticket", { scratch })),
        isSimulated && this.#precisionButton(question, states, reply),
      ),
      ticket === this.#unpriced && h("p.message.warn", null, "A leg's line has moved, so the odds that you typed are gone."),
      parts.failure(odds.fault && { message: `Offered odds: ${odds.fault}.` }),
      parts.failure(this.#price.error ?? this.#precise.error ?? this.#others.error),
      reply && parts.priced(this.#price.isOld || Boolean(isPrecise && this.#precise.isOld),
        drawPrice(reply, states.flatMap((state) => state.out), !isPrecise && !this.#precise.pending && precise),
      ),
      !legs.length && parts.note("Add legs, or choose a row of the ranking."),
    ];
  }

  /** A change to any odds stops the ticket from following the best. */
  #set(change) {
    this.desk.choose("ticket", { legs: this.legs, ...change });
  }

  /** Drop the odds that were typed for a condition before an event moved its line. */
  #dropStaleOdds(states) {
    const { desk } = this;
    const { legs, odds } = desk.view.ticket;
    const meanings = states.map(({ subject }) => subject && String(format.meaning(subject)));
    const before = this.#meant?.legs === legs && this.#meant.meanings;
    this.#meant = { legs, meanings };
    if (!legs || !before) return;
    const hasMoved = (_, place) => before[place] && meanings[place] && before[place] !== meanings[place];
    if (!legs.filter(hasMoved).some((leg) => odds || leg.odds)) return;
    desk.setLegs(legs.map(({ odds, ...rest }, place) => (hasMoved(rest, place) ? rest : legs[place])));
    this.#unpriced = desk.view.ticket;
  }

  #boardOf(name = this.desk.name) {
    return name === this.desk.name ? this.desk.board : this.#others.reply?.find((board) => board.name === name);
  }

  #stateOf(leg) {
    const { desk } = this;
    const board = this.#boardOf(leg.board);
    const subject = board && subjectOf(leg, board);
    const event = board === desk.board ? desk.draft.event : board?.whatIf;
    const state = { leg, board, subject, event, out: subject ? outFor(subject, board, event) : [] };
    if (leg.board && !desk.versions.has(leg.board)) return { ...state, fault: "the server has no such board" };
    if (board && !subject) return { ...state, fault: GONE };
    return { ...state, ...attempt(() => written(leg)) };
  }

  #question(states, odds) {
    const { name, view } = this.desk;
    const tried = states.filter(({ event }) => event).map(({ board, event }) => [board.name, event]);
    const { push, scratch } = view.ticket;
    const legs = states.map((state) => state.value);
    return { board: name, legs, odds, push: push || undefined, scratch, events: Object.fromEntries(tried) };
  }

  #ask(question) {
    const { desk } = this;
    const wanted = new Set([...this.legs.map((leg) => leg.board), this.adder.source]);
    const others = [...desk.versions].filter(([name]) => wanted.has(name) && name !== desk.name);
    const stamp = JSON.stringify([desk.joined, others]);
    this.#others.want(others.length ? others.map(([name]) => name) : null, stamp);
    this.#price.want(question, `${desk.stamp} ${stamp}`);
    this.#askPrecisely(question);
  }

  // More paths outlast an edit of the odds, but no change to the bet itself.
  #askPrecisely(question) {
    const [deep, typed] = [this.#deepening, JSON.stringify(this.desk.view.ticket)];
    if (deep && question && withoutOdds(deep.question) !== withoutOdds(question)) this.#deepening = null;
    else if (deep && question && deep.typed !== typed) Object.assign(deep, { question, typed });
    const { paths, turn } = this.#deepening ?? {};
    this.#precise.want(question && paths ? { ...deep.question, paths, turn } : null);
  }

  #precisionButton(question, states, reply) {
    const cancel = () => {
      this.#deepening = null;
      redraw();
    };
    if (this.#precise.pending) return button("Stop refining", cancel);
    const result = reply?.results[0];
    const deepen = () => {
      const simulated = states.map(({ board }) => board).filter((board) => !board.written.samples);
      const paths = Object.fromEntries(simulated.map(({ name }) => [name, MORE_PATHS * result.paths[name]]));
      this.#deepening = { question, paths, turn: (this.#deepening?.turn ?? 0) + 1 };
      this.#set({});
    };
    const off = !result || result.void || this.#price.pending;
    return button("More precision", deepen, { off, title: "Halve the error, with four times the paths" });
  }

  #leg({ leg, subject, event, fault, out }, place) {
    const name = leg.condition ? idOf(leg.condition) : format.sum(leg.of);
    const isOpposite = Boolean(leg.condition) && leg.condition !== name;
    const { desk } = this;
    const moveLine = (line) => {
      const { odds, ...rest } = leg; // its odds were for the old line
      desk.setLegs(this.legs.with(place, { ...rest, line }), { canUndo: Boolean(odds || desk.view.ticket.odds) });
    };
    const setOdds = (odds) => this.#set({ legs: this.legs.with(place, { ...leg, odds }) });
    const remove = () => {
      // The last row is the one that goes, so the focus needs somewhere else to be.
      if (place === this.legs.length - 1) document.querySelector(".adder select").focus();
      desk.setLegs(this.legs.toSpliced(place, 1));
    };
    const meaning = leg.condition && subject && format.meaning(subject).join(" ");
    const where = leg.board && `on ${leg.board}${event ? ", under your what-if there" : ""}`;
    const detail = [where, meaning, OWN_PUSHES[subject?.push]];
    return h("li", null,
      h("b.letter", null, letter(place)),
      button(leg.side ?? (isOpposite ? "not" : "yes"), () => desk.setLegs(this.legs.with(place, opposite(leg))), {
        class: "side",
        title: "Switch to the other side",
        "aria-pressed": isOpposite || leg.side === "under",
        "aria-label": `Opposite of ${name}`,
      }),
      h("p", null,
        named(name),
        h("small", null, detail.filter(Boolean).join(" · ")),
        out.length > 0 && h("small.caution", null, format.areOut(out)),
        fault && h("small.down", { role: "alert" }, fault),
      ),
      h("span.fields", null,
        leg.of && field(`Line of leg ${letter(place)}`, leg.line, moveLine),
        field(`Odds of leg ${letter(place)}`, leg.odds ?? "", setOdds, {
          placeholder: (leg.condition && !isOpposite && subject?.odds) || "odds",
        }),
      ),
      button("×", remove, { class: "bare", "aria-label": `Remove ${name}` }),
    );
  }
}

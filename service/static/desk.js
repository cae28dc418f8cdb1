// One open board: what is applied, what is being tried, and the answers to both.

import { MOST_SHOWN, viewOf } from "./address.js";
import { boardPath, call } from "./api.js";
import { Asker } from "./asker.js";
import { readBoard } from "./board.js";
import { Draft } from "./draft.js";
import { redraw } from "./redraw.js";
import { follow } from "./stream.js";
import { isOut, sameValue } from "./values.js";

const MOVERS = 48;
const TYPING_MS = 150;

export class Desk {
  board = null; // as applied
  former = new Map(); // the inputs' values at the version shown before
  view = viewOf(""); // what the address keeps
  replaced = []; // the tickets that the user has changed, oldest first
  applied = null; // the latest answer
  earlier = null; // the answer shown before it
  versions = new Map(); // of all the server's boards
  stamp = 0; // rises whenever replies may be out of date
  joined = null; // the stamp at which the stream last opened
  #link = "connecting"; // or "live", or "lost"
  #stream = null;
  #read = null; // the board as the server last gave it
  #pickedLast = null; // the ticket as `pick` left it

  #board = new Asker((_, signal) => this.reread(signal));
  ranking = new Asker((rank, signal) => call(this.answerPath("/ranking", rank), { signal }), {
    take: (answer, rank) => this.#takeAnswer(answer, rank),
  });
  trial = new Asker((question, signal) => this.#try(question, signal), { settleMs: TYPING_MS });

  /** `reopen` is called if the server turns out to have another store than the page has seen. */
  constructor(name, version, reopen) {
    Object.assign(this, { name, version, reopen, draft: new Draft(name) });
  }

  get error() {
    return this.#board.error ?? this.ranking.error;
  }

  /** "live" only while the stream is open and the figures keep up with it. */
  get link() {
    const askers = [this.#board, this.ranking];
    if (this.#link !== "live") return this.#link;
    if (askers.some((asker) => asker.isLate || asker.error)) return "behind";
    return askers.some((asker) => asker.answered < this.joined) ? "connecting" : "live";
  }

  get rank() {
    const { by = "lift", top = 10 } = this.board?.written.rank ?? {};
    return this.board && { by, top: Math.min(top, MOST_SHOWN), ...this.view.rank };
  }

  /** The answer on show: the what-if's, if there is one. */
  get shown() {
    return this.trial.reply ?? this.applied;
  }

  /** Whether the answer on show is not, or may not be, the one asked for. */
  get isOld() {
    return this.trial.isOld || this.ranking.isOld;
  }

  answerPath(route, rank) {
    return boardPath(this.name, route, { ...rank, ...(!this.board.isSamples && { movers: MOVERS }) });
  }

  /** Change the view's "rank" or its "ticket". */
  choose(part, change) {
    this.view = { ...this.view, [part]: { ...this.view[part], ...change }, unread: [] };
    redraw();
  }

  /** Start a ticket of these conditions, or with null follow the best. */
  pick(conditions) {
    this.setLegs(conditions && conditions.map((condition) => ({ condition })));
    this.#pickedLast = this.view.ticket;
  }

  /** Change the ticket's legs, and drop its odds, which were offered for the old ones. */
  setLegs(legs, { canUndo = true } = {}) {
    const { ticket } = this.view;
    const isUsersOwn = ticket.legs?.length > 0 && ticket !== this.#pickedLast;
    if (isUsersOwn && canUndo) this.replaced.push({ legs: ticket.legs, odds: ticket.odds });
    this.choose("ticket", { legs, odds: "" });
  }

  undoLegs() {
    this.choose("ticket", this.replaced.pop());
  }

  /** Ask for whatever is out of date. */
  refresh() {
    const { event } = this.draft;
    this.#board.want(this.name, this.stamp);
    this.ranking.want(this.rank, this.stamp);
    this.trial.want(event && { event, rank: this.rank }, this.stamp);
    this.#stream ??= this.#follow();
  }

  /** Stop following until the next `refresh`. A browser allows a server only a few connections. */
  rest() {
    this.#stream?.abort();
    [this.#stream, this.#link] = [null, "connecting"];
  }

  close() {
    this.rest();
    for (const asker of [this.#board, this.ranking, this.trial]) asker.want(null);
  }

  /** Note that the server has reached `version`. */
  reach(version) {
    if (version > this.version) [this.version, this.stamp] = [version, this.stamp + 1];
    redraw();
  }

  /** Read the board as it stands now, and show it. */
  async reread(signal) {
    const board = await readBoard(this.name, signal);
    if (board.version === this.#read?.version && !sameValue(board.written, this.#read.written)) {
      this.reopen();
      return board;
    }
    if (signal?.aborted || board.version < this.board?.version) return board;
    this.#read = board;
    this.#setBoard(board);
    return board;
  }

  /** Show an event of our own as applied, without waiting to read it back. */
  takeOwn(event, answer, rank) {
    if (answer.version > this.board.version) {
      const inputs = new Map([...this.board.inputs, ...Object.entries(event.inputs ?? {})]);
      const inPlay = new Map(this.board.inPlay);
      for (const [id, value] of inputs) if (!isOut(value)) inPlay.set(id, value);
      this.#setBoard({ ...this.board, version: answer.version, inputs, inPlay });
    }
    this.draft.takeStored(event);
    if (sameValue(rank, this.rank)) this.#takeAnswer(answer, rank);
    this.reach(answer.version);
  }

  #follow() {
    const controller = new AbortController();
    let floor = this.version; // a stream never begins below a version known before it was opened
    follow(this.name, controller.signal, {
      seen: (version, isFirst) => {
        if (isFirst && version < floor) return this.reopen();
        // After a break, the same version may be another store's.
        if (isFirst) this.joined = this.joined === null && this.#link !== "lost" ? 0 : ++this.stamp;
        this.#link = "live";
        this.reach(version);
      },
      lost: () => {
        [this.#link, floor] = ["lost", this.version];
        redraw();
      },
    });
    return controller;
  }

  async #try({ event, rank }, signal) {
    const answer = await call(this.answerPath("/what-if", rank), { body: event, signal });
    // Price its results as the board stands too: most may be outside the applied top.
    const body = { combinations: answer.results.map((result) => result.conditions) };
    const base = await call(boardPath(this.name, "/query"), { body, signal }).catch(() => null);
    return { ...answer, event, rank, base };
  }

  #setBoard(board) {
    if (board.version > this.board?.version) this.former = this.board.inputs;
    this.board = board;
    this.draft.takeBoard(board);
  }

  #takeAnswer(answer, rank) {
    const last = this.applied;
    if (answer.version < last?.version) return;
    if (last && answer.version > last.version) this.earlier = last;
    this.applied = { ...answer, rank };
  }
}

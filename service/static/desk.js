// One open board: what is applied, what is being tried, and the answers to both.
// Names are keys of Maps only, since any text can be a name.

import { boardPath, call } from "./api.js";
import { Asker } from "./asker.js";
import { redraw } from "./redraw.js";
import { follow } from "./stream.js";
import { fieldsOf, sameValue, valueOf } from "./values.js";

const MOST_SHOWN = 100;
const TYPING_MS = 150;

export class Desk {
  board = null; // {version, description, inputs, conditions, measures}, as applied
  former = new Map(); // the inputs' values at the version shown before
  rank = null; // {by, top}
  applied = null; // the latest answer
  earlier = null; // the answer shown before it
  draft = new Map(); // input to its fields as typed
  picked = null; // the combination's conditions; null follows the best
  link = "connecting"; // or "live", or "lost"
  stamp = 0; // rises whenever replies may be out of date
  #stream = null;

  #board = new Asker((_, signal) => call(boardPath(this.name), { signal }), {
    take: (reply) => this.#takeBoard(reply),
  });
  ranking = new Asker((rank, signal) => call(boardPath(this.name, "/ranking", rank), { signal }), {
    take: (answer, rank) => this.#takeAnswer(answer, rank),
  });
  trial = new Asker((question, signal) => this.#try(question, signal), { settleMs: TYPING_MS });

  /** `reopen` is called if the server turns out to hold an older version than the page. */
  constructor(name, version, reopen) {
    Object.assign(this, { name, version, reopen });
  }

  get error() {
    return this.#board.error ?? this.ranking.error;
  }

  /** The answer on show: the what-if's, if there is one. */
  get shown() {
    return this.trial.reply ?? this.applied;
  }

  /** Each edited input with its {value}, or its {field, fault}. */
  get edits() {
    const read = ([id, fields]) => ({ id, ...valueOf(fields, this.board.inputs.get(id)) });
    const differs = ({ id, value }) => !sameValue(value, this.board.inputs.get(id));
    return [...this.draft].map(read).filter(differs);
  }

  /** The what-if as an event, or null. */
  get event() {
    const changes = this.edits.filter((edit) => !edit.fault).map(({ id, value }) => [id, value]);
    return changes.length ? { inputs: Object.fromEntries(changes) } : null;
  }

  fields(id) {
    return this.draft.get(id) ?? fieldsOf(this.board.inputs.get(id));
  }

  edit(id, change) {
    if (this.board.inputs.has(id)) this.draft.set(id, { ...this.fields(id), ...change });
    redraw();
  }

  setDraft(draft) {
    this.draft = new Map([...draft].filter(([id]) => this.board.inputs.has(id)));
    redraw();
  }

  setRank(change) {
    this.rank = { ...this.rank, ...change };
    redraw();
  }

  pick(conditions) {
    this.picked = conditions;
    redraw();
  }

  /** Ask for whatever is out of date. */
  refresh() {
    const event = this.event;
    this.#board.want(this.name, this.stamp);
    this.ranking.want(this.rank, this.stamp);
    this.trial.want(event && { event, rank: this.rank }, this.stamp);
    this.#stream ??= this.#follow();
  }

  /** Stop following until the next `refresh`. A browser allows a server only a few connections. */
  rest() {
    this.#stream?.abort();
    [this.#stream, this.link] = [null, "connecting"];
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

  /** Show an event of our own as applied, without waiting to read it back. */
  takeOwn(event, answer, rank) {
    if (answer.version > this.board.version) {
      const inputs = new Map([...this.board.inputs, ...Object.entries(event.inputs)]);
      this.#setBoard({ ...this.board, version: answer.version, inputs });
    }
    if (sameValue(rank, this.rank)) this.#takeAnswer(answer, rank);
    this.reach(answer.version);
  }

  #follow() {
    const controller = new AbortController();
    let floor = this.version; // a stream never begins below a version known before it was opened
    follow(this.name, controller.signal, {
      seen: (version, isFirst) => {
        if (isFirst && version < floor) return this.reopen();
        this.link = "live";
        this.reach(version);
      },
      lost: () => {
        [this.link, floor] = ["lost", this.version];
        redraw();
      },
    });
    return controller;
  }

  async #try({ event, rank }, signal) {
    const answer = await call(boardPath(this.name, "/what-if", rank), { body: event, signal });
    // Price its results as the board stands too: most may be outside the applied top.
    const body = { combinations: answer.results.map((result) => result.conditions) };
    const base = await call(boardPath(this.name, "/query"), { body, signal }).catch(() => null);
    return { ...answer, event, rank, base };
  }

  #takeBoard({ version, description, inputs, conditions, moves, rank }) {
    if (version < this.board?.version) return;
    const counters = new Set(moves.flatMap((move) => Object.keys(move.credit ?? {})));
    this.rank ??= { by: rank?.by ?? "lift", top: Math.min(rank?.top ?? 10, MOST_SHOWN) };
    this.#setBoard({
      version,
      description,
      inputs: new Map(inputs.map((input) => [input.id, input.value ?? 1])),
      conditions: new Map(conditions.map((condition) => [condition.id, condition])),
      measures: ["level", "clock", ...[...counters].sort()],
    });
  }

  // An edit that changes nothing, before or after, is dropped: it must not undo another's event.
  #setBoard(board) {
    const edited = () => new Map(this.edits.map(({ id }) => [id, this.draft.get(id)]));
    const draft = edited();
    if (board.version > this.board?.version) this.former = this.board.inputs;
    this.board = board;
    this.setDraft(draft);
    this.draft = edited();
  }

  #takeAnswer(answer, rank) {
    const last = this.applied;
    if (answer.version < last?.version) return;
    if (last && answer.version > last.version) this.earlier = last;
    this.applied = { ...answer, rank };
  }
}

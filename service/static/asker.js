// Keeps the reply to one question fresh, with one request under way at most.

import { pause } from "./api.js";
import { redraw } from "./redraw.js";

const REST_MS = 250; // between repeats, however fast the board changes
const RETRY_MS = 2000;
const LATE_MS = 3000;

export class Asker {
  reply = null; // the last one, kept on show while another question is under way
  error = null;
  pending = false; // the present question has neither a reply nor an error yet
  isLate = false; // the request under way is taking long
  answered = null; // the stamp of the last reply
  #question = "null";
  #stamp = null;
  #running = false;
  #controller = new AbortController();

  /** `ask(question, signal)` gives a reply, which also goes to `take`. `settleMs` waits out typing. */
  constructor(ask, { take = () => {}, settleMs = 0 } = {}) {
    Object.assign(this, { ask, take, settleMs });
  }

  /** Whether `reply` may be for another question, or another version. */
  get isOld() {
    return this.pending || this.isLate || Boolean(this.error);
  }

  /** A new `question` drops the old one's request, so a late reply is never shown. A new `stamp`
   * asks the same one again, after the request under way. `null` asks nothing. */
  want(question, stamp) {
    const text = JSON.stringify(question);
    const [isNew, isDue] = [text !== this.#question, stamp !== this.#stamp];
    [this.#question, this.#stamp] = [text, stamp];
    if (isNew) {
      this.#controller.abort();
      this.#controller = new AbortController();
      [this.error, this.pending, this.isLate, this.#running] = [null, question !== null, false, false];
      if (question === null) this.reply = null;
    }
    if (question !== null && (isNew || isDue) && !this.#running) {
      this.#run(question, this.#controller.signal, isNew ? this.settleMs : 0);
    }
  }

  async #run(question, signal, settleMs) {
    this.#running = true;
    if (settleMs) await pause(settleMs, signal);
    while (!signal.aborted) {
      const stamp = this.#stamp;
      const timer = setTimeout(() => {
        this.isLate ||= !signal.aborted;
        redraw();
      }, LATE_MS);
      const [reply, error] = await this.ask(question, signal).then(
        (reply) => [reply, null],
        (error) => [null, error],
      );
      clearTimeout(timer);
      if (signal.aborted) return;
      // Only this question's own reply outlasts a failure.
      if (this.pending || !error?.mayPass) this.reply = reply;
      [this.error, this.pending, this.isLate] = [error, false, false];
      if (reply) this.answered = stamp;
      if (reply) this.take(reply, question);
      redraw();
      await pause(error?.mayPass ? RETRY_MS : REST_MS, signal);
      if (stamp === this.#stamp && !error?.mayPass) break;
    }
    if (!signal.aborted) this.#running = false;
  }
}

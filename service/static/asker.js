// Keeps the reply to one question fresh, with one request under way at most.

import { pause } from "./api.js";
import { redraw } from "./redraw.js";

const REST_MS = 250; // between repeats, however fast the board changes
const RETRY_MS = 2000;

export class Asker {
  reply = null; // the last one, kept on show while another question is under way
  error = null;
  pending = false; // the present question has neither a reply nor an error yet
  #question = "null";
  #stamp = null;
  #running = false;
  #controller = new AbortController();

  /** `ask(question, signal)` gives a reply, which also goes to `take`. `settleMs` waits out typing. */
  constructor(ask, { take = () => {}, settleMs = 0 } = {}) {
    Object.assign(this, { ask, take, settleMs });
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
      [this.error, this.pending, this.#running] = [null, question !== null, false];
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
      const [reply, error] = await this.ask(question, signal).then(
        (reply) => [reply, null],
        (error) => [null, error],
      );
      if (signal.aborted) return;
      [this.error, this.pending] = [error, false];
      if (!error?.mayPass) this.reply = reply;
      if (reply) this.take(reply, question);
      redraw();
      await pause(error?.mayPass ? RETRY_MS : REST_MS, signal);
      if (stamp === this.#stamp && !error?.mayPass) break;
    }
    if (!signal.aborted) this.#running = false;
  }
}

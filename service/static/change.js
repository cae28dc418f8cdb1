// The bar that tells a what-if from the applied board, and turns one into the other.

import { boardPath, call } from "./api.js";
import { button, h, named } from "./dom.js";
import { redraw } from "./redraw.js";
import { inWords, sameValue } from "./values.js";

const MOST_NAMED = 4;

export class Change {
  #sending = false;
  #attempt = null; // {event, id}: sending the same change again reuses the id, so it applies once
  #outcome = null; // {version} if it was stored, or {event, refusal}

  constructor(desk) {
    this.desk = desk;
  }

  /** Only a what-if whose answer is on show can be applied. */
  get isReady() {
    const { trial, edits, event } = this.desk;
    const isShown = trial.reply && !trial.error && sameValue(trial.reply.event, event);
    return Boolean(isShown) && !this.#sending && !edits.some((edit) => edit.fault);
  }

  discard() {
    if (this.#sending) return;
    this.#attempt = this.#outcome = null;
    this.desk.setDraft([]);
  }

  async apply() {
    if (!this.isReady) return;
    const { name, rank, event, trial } = this.desk;
    if (!sameValue(this.#attempt?.event, event)) this.#attempt = { event, id: newId() };
    const body = { ...event, id: this.#attempt.id, if_version: trial.reply.version };
    [this.#sending, this.#outcome] = [true, null];
    redraw();
    try {
      const answer = await call(boardPath(name, "/events", rank), { body });
      this.#attempt = null;
      this.#outcome = { version: answer.version };
      this.desk.takeOwn(event, answer, rank);
    } catch (error) {
      this.#outcome = { event, refusal: refusal(error, body.if_version) };
      this.desk.stamp++;
    }
    this.#sending = false;
    redraw();
  }

  draw() {
    const { edits, event, trial } = this.desk;
    const isTrial = edits.length > 0;
    if (!isTrial && !this.#sending) this.#attempt = null;
    const fault = edits.find((edit) => edit.fault);
    const refused = sameValue(this.#outcome?.event, event) && this.#outcome.refusal;
    const trouble = fault ? [named(fault.id), ": ", fault.fault] : trial.error?.message || refused;
    const hint = isTrial ? "Only you see this until you apply it." : this.#calm();
    return h("div.strip", { class: isTrial && "trial" },
      h("strong", null, isTrial ? "What-if" : "Applied"),
      h("p", null,
        changes(edits.filter((edit) => !edit.fault)),
        h("span.quiet", { role: "status" }, !trouble && hint),
        h("span.trouble", { role: "alert" }, trouble),
      ),
      button("Discard", () => this.discard(), { off: !isTrial || this.#sending }),
      button(this.#sending ? "Applying…" : "Apply", () => this.apply(), {
        off: !this.isReady,
        class: "primary",
      }),
    );
  }

  #calm() {
    const { version } = this.desk;
    return this.#outcome?.version === version
      ? `Your change is stored as version ${version}.`
      : "Everyone sees this board. Change an input to try a what-if.";
  }
}

function changes(edits) {
  const change = ({ id, value }) => h("span.edit", null, named(id), ` → ${inWords(value)}`);
  const more = edits.length - MOST_NAMED;
  return h("span.edits", null,
    edits.slice(0, MOST_NAMED).map(change),
    more > 0 && h("span.edit", null, `${more} more`),
  );
}

function refusal(error, version) {
  if (error.status === 409) {
    return (
      `Not applied: the board has changed since version ${version}. ` +
      "Check the new figures, then apply again."
    );
  }
  return error.mayPass
    ? `${error.message} The change may not have been stored. Applying it again is safe.`
    : `Not applied. ${error.message}`;
}

// crypto.randomUUID is missing on plain HTTP beyond loopback.
function newId() {
  const words = crypto.getRandomValues(new Uint32Array(4));
  return `page-${Array.from(words, (word) => word.toString(16).padStart(8, "0")).join("")}`;
}

// The bar that tells a what-if from the applied board, and turns one into the other.

import { applyEvent, Ids, refusal } from "./applying.js";
import { button, h, named } from "./dom.js";
import { isOvertaken } from "./draft.js";
import { listed } from "./format.js";
import { redraw } from "./redraw.js";
import { inWords } from "./values.js";

const MOST_NAMED = 4;

export class Change {
  #sending = false;
  #next = null; // the draft's edition, if it was applied while another was being sent
  #ids = new Ids();
  #stored = null; // {version, edition}
  #refused = null; // {words, edition, mayBeStored}

  constructor(desk) {
    this.desk = desk;
  }

  get #isSound() {
    const { edits } = this.desk.draft;
    return edits.length > 0 && !edits.some((edit) => edit.fault);
  }

  forgetRefusal() {
    this.#refused = null;
  }

  discard() {
    if (!this.#sending) this.desk.draft.clear();
  }

  async apply() {
    const { desk } = this;
    const { event, edition } = desk.draft;
    if (this.#sending) this.#next = edition;
    if (this.#sending || !this.#isSound) return;
    [this.#sending, this.#next, this.#stored, this.#refused] = [true, null, null, null];
    redraw();
    try {
      const { overtaken, ...stored } = await applyEvent(desk, event, this.#ids.of(event));
      if (overtaken) {
        const remedy = desk.draft.event && "Check the figures, then apply again.";
        const words = ["Not applied: ", overtaken.map(changedSince), remedy];
        this.#refused = { words, edition: desk.draft.edition };
      } else {
        this.#stored = { ...stored, edition };
        this.#ids.done();
      }
    } catch (error) {
      this.#refused = { words: refusal(error), edition: desk.draft.edition, mayBeStored: error.mayPass };
    }
    this.#sending = false;
    desk.stamp++;
    redraw();
    if (this.#stored && this.#next > edition && this.#next === desk.draft.edition) this.apply();
  }

  draw() {
    const { draft, trial } = this.desk;
    const { edits } = draft;
    const isTrial = edits.length > 0;
    if (!isTrial && !this.#sending) this.#ids.done();
    const trouble = this.#trouble(edits);
    const isRefused = trial.error && !trial.error.mayPass;
    return h("div.strip", { class: isTrial && "trial" },
      h("strong", null, isTrial ? "What-if" : "Applied"),
      h("p", null,
        changes(edits.filter((edit) => !edit.fault)),
        h("span.quiet", { role: "status" }, !trouble && this.#hint(isTrial)),
        h("span.trouble", { role: "alert" }, trouble),
        h("span.caution", { role: "status" }, this.#cautions()),
      ),
      button("Discard", () => this.discard(), { off: !isTrial || this.#sending }),
      button(this.#sending ? "Applying…" : "Apply", () => this.apply(), {
        off: !this.#isSound || this.#sending || Boolean(isRefused),
        class: "primary",
      }),
    );
  }

  #trouble(edits) {
    const { draft, trial } = this.desk;
    const fault = edits.find((edit) => edit.fault);
    if (fault) return [named(fault.id), ": ", fault.fault];
    const { words, edition, mayBeStored } = this.#refused ?? {};
    const wasStored = mayBeStored && !edits.length;
    return edition === draft.edition && !wasStored ? words : trial.error?.message;
  }

  #cautions() {
    const { edits, guessed, dropped } = this.desk.draft;
    return [
      !this.#sending && edits.filter(isOvertaken).map(changedSince),
      guessed.map(guessedFor),
      dropped.length > 0 && `The board no longer has ${listed(dropped)}, so that edit is gone.`,
    ];
  }

  #hint(isTrial) {
    if (isTrial) return "Only you see this until you apply it.";
    return this.#stored?.edition === this.desk.draft.edition
      ? `Your change is stored as version ${this.#stored.version}.`
      : "Everyone sees this board. Change an input to try a what-if.";
  }
}

const changedSince = ({ id, base, applied }) => [
  named(id),
  ` has changed from ${inWords(base)} to ${inWords(applied)} since you edited it. `,
];

const guessedFor = ({ id }) => ["The value that ", named(id), " had before is not known, so this tries 1. "];

function changes(edits) {
  const change = ({ id, value }) => h("span.edit", null, named(id), ` → ${inWords(value)}`);
  const more = edits.length - MOST_NAMED;
  return h("span.edits", null,
    edits.slice(0, MOST_NAMED).map(change),
    more > 0 && h("span.edit", null, `${more} more`),
  );
}

// The bar that tells a what-if from the applied board, and turns one into the other.

import { applyEvent, Ids, refusal } from "./applying.js";
import { button, h, named } from "./dom.js";
import { isOvertaken } from "./draft.js";
import { listed } from "./format.js";
import { knownInWords } from "./known.js";
import { redraw } from "./redraw.js";
import { inWords } from "./values.js";

const MOST_NAMED = 4;

export class Change {
  #sending = false;
  #next = null; // the draft's edition, if it was applied while another was being sent
  #ids = new Ids();
  #stored = null; // {version, edition}
  #refused = null; // {words, edition, mayBeStored, wasOvertaken}

  constructor(desk) {
    this.desk = desk;
  }

  get #isSound() {
    const { edits, event } = this.desk.draft;
    return Boolean(event) && !edits.some((edit) => edit.fault);
  }

  forgetRefusal() {
    this.#refused = null;
  }

  discard() {
    if (!this.#sending) this.desk.draft.clear();
  }

  /** Store the what-if. With `anyway`, it overrides whatever others have made of its inputs. */
  async apply(anyway = false) {
    const { desk } = this;
    const { event, edition } = desk.draft;
    if (this.#sending) this.#next = edition;
    if (this.#sending || !this.#isSound) return;
    [this.#sending, this.#next, this.#stored, this.#refused] = [true, null, null, null];
    desk.draft.stopTyping();
    redraw();
    try {
      const { overtaken, ...stored } = await applyEvent(desk, event, this.#ids.of(event), anyway);
      if (overtaken) {
        const remedy = desk.draft.event && "Check the figures and apply again, or apply yours anyway.";
        const words = ["Not applied: ", overtaken.map(changedSince), remedy];
        this.#refused = { words, edition: desk.draft.edition, wasOvertaken: true };
      } else {
        this.#stored = { ...stored, edition };
        this.#ids.done();
      }
    } catch (error) {
      const [mayBeStored, wasOvertaken] = [error.mayPass, anyway || error.status === 409];
      this.#refused = { words: refusal(error), edition: desk.draft.edition, mayBeStored, wasOvertaken };
    }
    this.#sending = false;
    desk.stamp++;
    redraw();
    if (this.#stored && this.#next > edition && this.#next === desk.draft.edition) this.apply();
  }

  draw() {
    const { draft, trial } = this.desk;
    const { edits, given } = draft;
    const isTrial = edits.length > 0 || given.length > 0;
    if (!isTrial && !this.#sending) this.#ids.done();
    const trouble = this.#trouble(edits);
    const isRefused = trial.error && !trial.error.mayPass;
    const offersAnyway = this.#isSound && this.#refused?.wasOvertaken && this.#refused.edition === draft.edition;
    return h("div.strip", { class: isTrial && "trial" },
      h("strong", null, isTrial ? "What-if" : "Applied"),
      h("p", null,
        changes(edits.filter((edit) => !edit.fault), given),
        h("span.quiet", { role: "status" }, !trouble && this.#hint(isTrial)),
        h("span.trouble", { role: "alert" }, trouble),
        h("span.caution", { role: "status" }, this.#cautions()),
      ),
      h("span", null, offersAnyway && button("Apply anyway", () => this.apply(true), {
        title: "Store your values, whatever these inputs are by then",
      })),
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
    const wasStored = mayBeStored && !draft.event;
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
      : "Everyone sees this board. Change an input, or mark a condition as known, to try a what-if.";
  }
}

const changedSince = ({ id, base, applied }) => [
  named(id),
  ` has changed from ${inWords(base)} to ${inWords(applied)} since you edited it. `,
];

const guessedFor = ({ id }) => [named(id), " comes back at 1, since the board keeps no other value for it. "];

function changes(edits, given) {
  const all = [
    ...edits.map(({ id, value }) => [named(id), ` → ${inWords(value)}`]),
    ...given.map(([name, leg]) => [named(name), ` → ${knownInWords(leg)}`]),
  ];
  const more = all.length - MOST_NAMED;
  return h("span.edits", null,
    all.slice(0, MOST_NAMED).map((words) => h("span.edit", null, words)),
    more > 0 && h("span.edit", null, `${more} more`),
  );
}

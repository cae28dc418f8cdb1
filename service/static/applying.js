// Store a what-if on a board that others are changing too. Only the edited inputs are guarded.

import { call } from "./api.js";
import { isOvertaken } from "./draft.js";

// A refusal shows as overtaken at the next reading, unless the input has changed back by then.
const TRIES = 3;

/** Gives the stored {version}, or else the {overtaken} edits. `anyway` overrides others' changes. */
export async function applyEvent(desk, event, id, anyway) {
  const { draft } = desk;
  const edits = anyway ? [] : draft.edits;
  for (let tries = 1; ; tries++) {
    const { inputs } = await desk.reread();
    const seen = edits.map((edit) => ({ ...edit, applied: inputs.get(edit.id) }));
    const overtaken = seen.filter(isOvertaken);
    if (overtaken.length) {
      draft.rebase(overtaken.map((edit) => [edit.id, edit.applied]));
      return { overtaken };
    }
    const { rank } = desk;
    const guards = Object.fromEntries(seen.map((edit) => [edit.id, edit.applied]));
    const body = { ...event, id, ...(seen.length && { if_inputs: guards }) };
    const answer = await call(desk.answerPath("/events", rank), { body }).catch((error) => {
      if (error.status !== 409 || !seen.length || tries === TRIES) throw error;
    });
    if (answer) {
      desk.takeOwn(event, answer, rank);
      return { version: answer.version };
    }
  }
}

/** Gives the same change the same id until it is `done`, so that sending it again stores it once. */
export class Ids {
  #last = null;

  of(change) {
    const text = JSON.stringify(change);
    if (this.#last?.text !== text) {
      // crypto.randomUUID is missing on plain HTTP beyond loopback.
      const words = Array.from(crypto.getRandomValues(new Uint32Array(4)), (word) => word.toString(16));
      this.#last = { text, id: `page-${words.map((word) => word.padStart(8, "0")).join("")}` };
    }
    return this.#last.id;
  }

  done() {
    this.#last = null;
  }
}

/** Why a change failed, and whether it may have been stored all the same. */
export const refusal = (error) =>
  error.mayPass
    ? `${error.message} The change may not have been stored. Applying it again is safe.`
    : `Not applied. ${error.message}`;

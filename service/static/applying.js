// Store a what-if on a board that others are changing too. `if_version` guards a whole board, and
// only the edited inputs matter, so those are compared here.

import { call } from "./api.js";
import { readHistory } from "./board.js";
import { isOvertaken } from "./draft.js";

// On a board that is never idle, no version lasts until the event's turn.
const GUARDED_TRIES = 2;

/** Gives {overtaken} edits if nothing was stored. Else it gives the {version}, and as `replaced`
 * any [input, value] that slipped in between the last comparison and an unguarded event. */
export async function applyEvent(desk, event, id) {
  const { name, draft } = desk;
  const { edits } = draft;
  for (let tries = 0; ; tries++) {
    const { version, inputs } = await desk.reread();
    const overtaken = edits.map((edit) => ({ ...edit, applied: inputs.get(edit.id) })).filter(isOvertaken);
    if (overtaken.length) {
      draft.rebase(overtaken.map((edit) => [edit.id, edit.applied]));
      return { overtaken };
    }
    const [{ rank }, isGuarded] = [desk, tries < GUARDED_TRIES];
    const body = { ...event, id, ...(isGuarded && { if_version: version }) };
    const answer = await call(desk.answerPath("/events", rank), { body }).catch((error) => {
      if (error.status !== 409 || !isGuarded) throw error;
    });
    if (!answer) continue;
    desk.takeOwn(event, answer, rank);
    const between = await readHistory(name, version, answer.version - 1).catch(() => []);
    const changes = between.flatMap((entry) => Object.entries(entry.event?.inputs ?? {}));
    const replaced = [...new Map(changes)].filter(([input]) => Object.hasOwn(event.inputs, input));
    return { version: answer.version, replaced };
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

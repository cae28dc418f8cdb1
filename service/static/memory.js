// The browser's "session" or "local" storage. Where it is blocked, a value lasts until a reload.

const kept = new Map();

export function recall(kind, name) {
  try {
    return kept.get(name) ?? window[`${kind}Storage`].getItem(`jointrank.${name}`);
  } catch {
    return null;
  }
}

export function remember(kind, name, text) {
  if (kept.get(name) === text) return;
  kept.set(name, text);
  try {
    window[`${kind}Storage`].setItem(`jointrank.${name}`, text);
  } catch {
    // `kept` has it.
  }
}

/** What this tab holds of one `kind` for a board, through a reload or a visit to another board. */
export const drawer = (kind, board) => ({
  get: () => JSON.parse(recall("session", `${kind}.${board}`)),
  set: (value) => remember("session", `${kind}.${board}`, JSON.stringify(value)),
});

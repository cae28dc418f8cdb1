// The browser's "session" or "local" storage. Where it is blocked, the page just forgets.

export function recall(kind, name) {
  try {
    return window[`${kind}Storage`].getItem(`jointrank.${name}`);
  } catch {
    return null;
  }
}

export function remember(kind, name, value) {
  try {
    window[`${kind}Storage`].setItem(`jointrank.${name}`, value);
  } catch {
    // The value lasts until the next reload.
  }
}

// Follow a board's server-sent events. EventSource cannot send a key in a header, so fetch does.

import { boardPath, pause, send } from "./api.js";

const FIRST_RETRY_MS = 500;
const LAST_RETRY_MS = 8000;

/** Until `signal` aborts, call `seen(version, isFirst)` for each answer, and `lost(error)` whenever
 * the stream breaks or the board is deleted. */
export async function follow(name, signal, { seen, lost }) {
  let retryMs = FIRST_RETRY_MS;
  while (!signal.aborted) {
    let error = null;
    try {
      const response = await send(boardPath(name, "/stream"), { signal });
      let isFirst = true;
      for await (const message of messages(response.body)) {
        if (message.get("event") === "deleted" || signal.aborted) break;
        if (message.get("event") !== "answer") continue;
        seen(Number(message.get("id")), isFirst);
        [isFirst, retryMs] = [false, FIRST_RETRY_MS];
      }
    } catch (thrown) {
      error = thrown;
    }
    if (!signal.aborted) lost(error);
    await pause(retryMs, signal);
    retryMs = Math.min(retryMs * 2, LAST_RETRY_MS);
  }
}

async function* messages(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let [rest, fields] = ["", new Map()];
  try {
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      const lines = (rest + part.value).split(/\r?\n/);
      rest = lines.pop();
      for (const line of lines) {
        const field = /^(event|id): ?(.*)/.exec(line);
        if (field) fields.set(field[1], field[2]);
        if (line) continue;
        yield fields;
        fields = new Map();
      }
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

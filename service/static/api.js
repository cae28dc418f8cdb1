// Calls to the server. The key travels in a header and is kept for this tab only.

import { recall, remember } from "./memory.js";

let key = recall("session", "key") ?? "";
let line = new AbortController(); // of all the requests under way

export const hasKey = () => key !== "";

export function setKey(given) {
  key = given;
  remember("session", "key", given);
}

/** Fail every request under way. A dead connection may otherwise wait for ever. */
export function hangUp() {
  line.abort();
  line = new AbortController();
}

/** A failed call, in words. `status` is 0 when no reply came. */
export class Problem extends Error {
  constructor(message, { status = 0, type = "" } = {}) {
    super(message);
    Object.assign(this, { status, isOverBudget: type.endsWith("over-budget") });
  }

  get mayPass() {
    return this.status === 0 || this.status > 500;
  }
}

export function boardPath(name, route = "", parameters = {}) {
  const query = String(new URLSearchParams(parameters));
  return `v1/boards/${encodeURIComponent(name)}${route}${query && `?${query}`}`;
}

/** The response to a GET, or with a `body` to a POST. The body goes as JSON, unless it is a Blob.
 * A 503 that is a report passes with `report`. */
export async function send(path, { body, signal, report = false } = {}) {
  const headers = new Headers(key ? { authorization: `Bearer ${key}` } : {});
  const isFile = body instanceof Blob;
  if (body) headers.set("content-type", isFile ? "application/octet-stream" : "application/json");
  const method = body ? "POST" : "GET";
  const either = AbortSignal.any([line.signal, signal].filter(Boolean));
  const request = { method, headers, signal: either, cache: "no-store", body: isFile ? body : JSON.stringify(body) };
  const response = await fetch(path, request).catch(() => {
    throw new Problem("The server cannot be reached.");
  });
  const isReport = report && response.headers.get("content-type") === "application/json";
  if (response.ok || isReport) return response;
  const problem = await response.json().catch(() => null);
  const words = problem?.detail ?? `The server answered with status ${response.status}.`;
  throw new Problem(words, { status: response.status, type: problem?.type });
}

/** The reply's JSON, with `scanMs` and `version` from its headers where it has them. */
export async function call(path, options) {
  const response = await send(path, options);
  const reply = await response.json().catch(() => {
    throw new Problem("The server's reply was cut off.");
  });
  const scan = /device;dur=([\d.]+)/.exec(response.headers.get("server-timing"));
  const version = Number(response.headers.get("board-version"));
  return { version, scanMs: scan && Number(scan[1]), ...reply };
}

/** Wait, but no longer than until `signal` aborts. */
export function pause(ms, signal) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", end);
  });
}

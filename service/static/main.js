// Start the page: list the boards, open the one that the address names, and draw.

import { partsOf, queryOf, viewOf } from "./address.js";
import { call, hangUp, hasKey } from "./api.js";
import { Asker } from "./asker.js";
import { Desk } from "./desk.js";
import { button, h, patch } from "./dom.js";
import { drawHeader } from "./header.js";
import { askForKey } from "./key.js";
import { drawer } from "./memory.js";
import { onRedraw, redraw } from "./redraw.js";
import { Workspace } from "./workspace.js";

const POLL_MS = 3000;
const PATIENCE_MS = 20_000;

const listing = new Asker(list, { take: takeListing });
const readiness = new Asker((_, signal) => call("readyz", { signal, report: true }));
let open = null;
let address = null; // as the page last read or wrote it
let polls = 0;
let openings = 0;

// The list costs the server nothing, so it also tells whether the server is answering.
function list(_, signal) {
  const timer = setTimeout(hangUp, PATIENCE_MS);
  return call("v1/boards", { signal }).finally(() => clearTimeout(timer));
}

function poll() {
  polls++;
  redraw();
}

function close() {
  open?.close();
  open = null;
}

/** Forget the list too: it may be another key's, or another store's. */
function reopen() {
  close();
  listing.reply = null;
  openings++;
  redraw();
}

// The list is also a second source of versions, where a proxy holds the stream back.
function takeListing({ boards }) {
  if (!location.hash && boards.length) history.replaceState(null, "", `#${boards[0].name}`);
  const own = boards.find((board) => board.name === open?.desk.name);
  if (own) open.desk.reach(own.version);
}

/** Follow the address if the user has changed it, and otherwise keep it up to date. */
function openNamed(boards) {
  const { name, query } = partsOf(location.hash);
  const named = boards.find((board) => board.name === name);
  if (named?.name !== open?.desk.name) {
    close();
    if (named) [open, address] = [new Workspace(new Desk(name, named.version, reopen)), null];
  }
  if (!open) return;
  const [{ desk }, last] = [open, drawer("address", name)];
  desk.versions = new Map(boards.map((board) => [board.name, board.version]));
  if (location.hash !== address) desk.view = viewOf(query || (last.get() ?? ""));
  const own = queryOf(desk.view);
  last.set(own);
  address = `#${name}${own && `?${own}`}`;
  if (location.hash !== address) history.replaceState(null, "", address);
}

function notices() {
  const error = listing.error ?? open?.desk.error;
  const message = (tone, ...words) => h("p.message", { class: tone }, words);
  if (error?.status === 401) {
    const words = hasKey() ? "The server does not know this key." : "This server needs an API key.";
    return message("warn", words, " ", button("Enter a key", askForKey));
  }
  if (error?.mayPass) {
    return message("bad", error.message, " Figures on show may be out of date. Trying again…");
  }
  if (error) return message("bad", error.message);
  if (listing.isLate) return message("bad", "The server is not answering. Figures on show may be out of date.");
  if (open?.desk.applied && open.desk.link === "behind") {
    return message("warn", "The server is slow to answer. Figures on show may be out of date.");
  }
  if (!listing.reply || (open && !open.desk.board)) return message("", "Loading…");
  if (!listing.reply.boards.length) {
    return message("", "There are no boards yet. Store one with PUT /v1/boards/NAME.");
  }
  if (!open) {
    return message("warn", `There is no board “${partsOf(location.hash).name}”; it may have been deleted.`);
  }
  const { unread } = open.desk.view;
  if (unread.length) {
    return message("warn", `The address's “${unread.join("” and “")}” cannot be read, and is left out.`);
  }
  const { degraded, reason } = readiness.reply ?? {};
  return degraded && message("warn", `The CPU is answering in place of the GPU: ${reason}`);
}

function draw() {
  const stamp = `${polls} ${open?.desk.link === "lost"}`;
  listing.want(openings, stamp);
  readiness.want(openings, stamp);
  const boards = listing.reply?.boards ?? [];
  if (listing.reply) openNamed(boards);
  const desk = open?.desk;
  desk?.refresh();
  const names = boards.map((board) => board.name);
  const isCutOff = listing.isLate || Boolean(listing.error);
  const link = isCutOff ? "lost" : desk?.link;
  patch(document.getElementById("header"), drawHeader(names, desk, link, readiness.reply));
  patch(document.getElementById("notices"), notices());
  document.body.classList.toggle("cut-off", isCutOff);
  for (const part of document.querySelectorAll("main, #change")) part.hidden = !desk?.board;
  document.title = desk ? `${desk.name} · jointrank` : "jointrank";
  if (desk?.board) open.draw();
}

window.addEventListener("key", () => {
  if (!hasKey()) return reopen();
  openings++;
  open?.takeKey();
  redraw();
});
window.addEventListener("hashchange", poll);
document.addEventListener("visibilitychange", () => (document.hidden ? open?.desk.rest() : poll()));
document.addEventListener("keydown", (event) => {
  if (open?.desk.board && !document.querySelector("dialog[open]")) open.press(event);
});
setInterval(poll, POLL_MS);
onRedraw(draw);

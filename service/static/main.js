// Start the page: list the boards, open the one that the address names, and draw.

import { call, hasKey } from "./api.js";
import { Asker } from "./asker.js";
import { Desk } from "./desk.js";
import { button, h, patch } from "./dom.js";
import { drawHeader } from "./header.js";
import { askForKey } from "./key.js";
import { onRedraw, redraw } from "./redraw.js";
import { Workspace } from "./workspace.js";

const POLL_MS = 5000;

const listing = new Asker((_, signal) => call("v1/boards", { signal }), { take: takeListing });
const readiness = new Asker((_, signal) => call("readyz", { signal, report: true }));
let open = null;
let polls = 0;
let openings = 0;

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

function openNamed(boards) {
  const named = boards.find((board) => `#${board.name}` === location.hash);
  if (named?.name === open?.desk.name) return;
  close();
  if (named) open = new Workspace(new Desk(named.name, named.version, reopen));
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
  if (!listing.reply || (open && !open.desk.board)) return message("", "Loading…");
  if (!listing.reply.boards.length) {
    return message("", "There are no boards yet. Store one with PUT /v1/boards/NAME.");
  }
  if (!open) {
    return message("warn", `There is no board “${location.hash.slice(1)}”; it may have been deleted.`);
  }
  const { degraded, reason } = readiness.reply ?? {};
  return degraded && message("warn", `The CPU is answering in place of the GPU: ${reason}`);
}

function draw() {
  const link = open?.desk.link;
  const stamp = `${polls} ${link === "lost"}`;
  listing.want(openings, stamp);
  readiness.want(openings, stamp);
  const boards = listing.reply?.boards ?? [];
  if (listing.reply) openNamed(boards);
  const desk = open?.desk;
  desk?.refresh();
  const names = boards.map((board) => board.name);
  patch(document.getElementById("header"), drawHeader(names, desk, readiness.reply));
  patch(document.getElementById("notices"), notices());
  document.querySelector("main").hidden = !desk?.board;
  document.title = desk ? `${desk.name} · jointrank` : "jointrank";
  if (desk?.board) open.draw();
}

// A new key keeps the what-if: it may be the write key that will apply it.
window.addEventListener("key", () => {
  if (!hasKey()) return reopen();
  openings++;
  open?.desk.rest();
  if (open) open.desk.stamp++;
  redraw();
});
window.addEventListener("hashchange", poll);
document.addEventListener("visibilitychange", () => (document.hidden ? open?.desk.rest() : poll()));
document.addEventListener("keydown", (event) => {
  if (open?.desk.board && !document.querySelector("dialog[open]")) open.press(event);
});
setInterval(poll, POLL_MS);
onRedraw(draw);

// Take a sheet of lines, add them to the board, and anchor the board to their prices.

import { boardPath, call } from "./api.js";
import { Ids, refusal } from "./applying.js";
import { Asker } from "./asker.js";
import { button, chooser, columns, field, h, named } from "./dom.js";
import * as format from "./format.js";
import { drawer } from "./memory.js";
import * as parts from "./parts.js";
import { redraw } from "./redraw.js";
import { readSheet } from "./sheet.js";

const DEVIGS = [["proportional", "Proportional margin"], ["power", "Power margin"], ["shin", "Shin's margin"]];
const INVITATION = "Paste a sheet with its headings, or choose its file. Its lines become conditions with odds.";
const AS_APPLIED = "This changes the applied board. Apply the what-if first if the market knows of it.";
const TYPING_MS = 300;

export class Market {
  #form; // {text, flags, devig}
  #file = null; // in place of the text
  #edition = 0; // rises with each change to the sheet or its options
  #drawer;
  #reading = new Asker((_, signal) => this.#read(signal), { settleMs: TYPING_MS });
  #working = false;
  #done = null; // {edition, devig, isStored, version}, with an anchoring's {market, reply}; or {refusal}
  #unconfirmed = null; // {intent, request} of a change that may have been stored
  #ids = new Ids();

  constructor(desk) {
    this.desk = desk;
    this.#drawer = drawer("market", desk.name);
    this.#form = { text: "", flags: "", devig: DEVIGS[0][0], ...this.#drawer.get() };
  }

  close() {
    this.#reading.want(null);
  }

  forgetRefusal() {
    if (this.#done?.refusal) this.#done = null;
  }

  draw() {
    const { board, draft, version, joined } = this.desk;
    const { text, flags, devig } = this.#form;
    const hasSheet = Boolean(this.#file || text.trim());
    // A feed's events do not change what a sheet means, unless they change these names.
    const stamp = JSON.stringify([joined, board.measures, ...board.conditions.keys()]);
    this.#reading.want(hasSheet ? this.#edition : null, stamp);
    const { reply: read, error, isOld } = this.#reading;
    const done = this.#done;
    const isStale = done?.version < version && !done.isStored;
    const isOff = this.#working || !read || isOld;
    const off = isOff || !read.market.length;
    return [
      parts.heading("Market",
        parts.basis(false, done?.version),
        h("span.quiet.grow", null,
          isStale ? parts.stale() : board.scaled.length > 0 && `The board has ${format.counted(board.scaled.length, "scale")}`,
        ),
        board.scaled.length > 0 && button("Remove scales", () => this.#removeScales(), {
          off: this.#working,
          title: "Undo the anchoring, for everyone",
        }),
      ),
      h("textarea", {
        "aria-label": "Sheet of lines",
        rows: 6,
        spellcheck: "false",
        placeholder: example(board),
        value: text,
        oninput: (event) => this.#setSheet({ text: event.target.value }, null),
      }),
      h("div.sources", null,
        h("input", {
          type: "file",
          "aria-label": "File of lines",
          onchange: (event) => this.#setSheet({ text: "" }, event.target.files[0]),
          ...(!this.#file && { value: "" }),
        }),
        field("Options for the sheet", flags, (flags) => this.#setSheet({ flags }, this.#file), {
          placeholder: "Options, such as --skip-bad-lines",
          spellcheck: "false",
        }),
      ),
      parts.failure(error),
      read && h("div.reading", { role: "status", "aria-busy": isOld }, account(read)),
      h("div.actions", null,
        board.written.moves && chooser("How the margin comes off", DEVIGS, devig, (devig) => this.#set({ devig })),
        button("Add lines", () => this.#addLines(), {
          off: isOff || !read.event,
          title: "Store the lines and their odds, for everyone, and change no chance",
        }),
        board.written.moves && [
          button("Preview", () => this.#anchor(false), { off }),
          button("Anchor", () => this.#anchor(true), {
            off,
            title: "Store the lines, and replace the board's scales so that it agrees with them",
          }),
        ],
      ),
      draft.event && read && parts.note(AS_APPLIED),
      this.#working && h("progress", { "aria-label": "Working" }),
      parts.failure(done?.refusal && { message: done.refusal }),
      done?.version && h("p.note", { role: "status" },
        done.isStored ? `Stored as version ${done.version}.` : "Nothing is stored until you anchor.",
      ),
      done?.reply && parts.priced(done.edition !== this.#edition || done.devig !== devig, report(done)),
      !hasSheet && parts.note(INVITATION),
    ];
  }

  #set(change) {
    this.#form = { ...this.#form, ...change };
    this.#drawer.set(this.#form);
    this.forgetRefusal();
    redraw();
  }

  #setSheet(change, file) {
    [this.#file, this.#edition] = [file, this.#edition + 1];
    this.#set(change);
  }

  #read(signal) {
    return readSheet(this.desk.name, this.#file ?? this.#form.text, this.#form.flags, signal);
  }

  #addLines() {
    this.#send("/events", true, "add", async () => (await this.#read()).event);
  }

  #anchor(apply) {
    const { devig } = this.#form;
    this.#send("/anchor", apply, `${apply} ${devig}`, async () => {
      const { market, event } = await this.#read();
      return { market, event, devig, apply };
    });
  }

  #removeScales() {
    this.#send("/events", true, "remove", async () => {
      const { scaled } = await this.desk.reread();
      return { scales: Object.fromEntries(scaled.map((name) => [name, null])) };
    });
  }

  /** `prepare()` makes the request for the board as it stands. A change that may have been stored
   * is sent again as it was, so that the server can recognise it. */
  async #send(route, isStored, action, prepare) {
    if (this.#working) return;
    const [edition, { devig }] = [this.#edition, this.#form];
    const intent = `${action} ${edition}`;
    [this.#working, this.#done] = [true, null];
    redraw();
    try {
      const request = this.#unconfirmed?.intent === intent ? this.#unconfirmed.request : await prepare();
      if (isStored) this.#unconfirmed = { intent, request };
      const body = { ...request, ...(isStored && { id: this.#ids.of(request) }) };
      const reply = await call(boardPath(this.desk.name, route), { body });
      const { market } = request;
      this.#done = { edition, devig, isStored, version: reply.version, ...(market && { market, reply }) };
      if (isStored) {
        this.#ids.done();
        this.#unconfirmed = null;
      }
      this.desk.reach(reply.version);
    } catch (error) {
      if (!error.mayPass) this.#unconfirmed = null;
      this.#done = { refusal: isStored ? refusal(error) : error.message };
    }
    this.#working = false;
    redraw();
  }
}

function example({ measures, conditions }) {
  const suits = ({ of, over, min }) => (over ?? min) > 0 && of !== "clock" && measures.includes(of);
  const { of = measures[0], over, min = 3 } = [...conditions.values()].find(suits) ?? {};
  const [, name, market = of] = /^(.*)\.(.*)$/s.exec(of) ?? [];
  const [heading, cell] = name ? ["name,", `${name},`] : ["", ""];
  return `${heading}market,line,over,under\n${cell}${market},${over ?? min - 0.5},-120,+100`;
}

/** What the server has made of the sheet. */
function account({ market, event, notes, unmatched }) {
  const counts = event && [
    `${format.counted(event.conditions.length, "condition")} to add`,
    `${Object.keys(event.odds).length} to reprice`,
    `${event.remove.length} to withdraw`,
  ];
  return [
    h("p", null, counts && `${counts.join(", ")}. `, `${format.counted(market.length, "market")} with a price on every side.`),
    notes.map((words) => parts.note(words)),
    unmatched.length > 0 && h("p.message.warn", null, `Left out, since the board has no match: ${unmatched.join(", ")}`),
  ];
}

/** A label for each target of a `market` that the server has accepted, in its order. */
function labelsOf(market) {
  const ofLeg = (leg) => {
    if (!leg.of) return leg.condition ?? leg;
    const bounds = ["min", "over", "max", "under"].filter((bound) => leg[bound] != null);
    return [format.sum(leg.of), ...bounds.map((bound) => `${bound} ${leg[bound]}`)].join(" ");
  };
  return market.flatMap(({ outcomes, leg, of, line }) =>
    outcomes ? Object.keys(outcomes) : ofLeg(leg ?? { of, over: line }),
  );
}

function report({ market, reply }) {
  const labels = labelsOf(market);
  const row = ({ before, target, after, met, reason }, place) =>
    h("tr", null,
      h("th.text", { scope: "row" }, named(labels[place]), !met && h("p.down", null, `Not met: ${reason}.`)),
      h("td.quiet", null, format.percent(before)),
      h("td", null, format.percent(target)),
      h("td", { class: met ? "up" : "down" }, format.percent(after)),
    );
  return [
    parts.warnings(reply),
    h("div.scroll", { tabindex: 0, role: "group", "aria-label": "Targets" },
      h("table", null,
        columns(["Leg", { class: "text" }], ["Before", { title: "With no scales" }], "Target", "After"),
        h("tbody", null, reply.market.map(row)),
      ),
    ),
  ];
}

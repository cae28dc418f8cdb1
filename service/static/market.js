// Paste a market, see what anchoring to it would do, and store that.

import { boardPath, call } from "./api.js";
import { Ids, refusal } from "./applying.js";
import { button, chooser, columns, h, named } from "./dom.js";
import * as format from "./format.js";
import { drawer } from "./memory.js";
import * as parts from "./parts.js";
import { redraw } from "./redraw.js";
import { labelsOf, readMarket } from "./sheet.js";
import { sameValue } from "./values.js";

const DEVIGS = [["proportional", "Proportional margin"], ["power", "Power margin"], ["shin", "Shin's margin"]];
const INVITATION =
  "Paste lines from a sheet or a site. Anchoring scales the board until its single legs agree with them.";
const AS_APPLIED = "This anchors the applied board. Apply the what-if first if the market knows of it.";

export class Market {
  #form; // {text, devig, skips}
  #drawer;
  #reading = null; // {market, faults} of a `text` and the board's `names`
  #working = false;
  #done = null; // {request, isStored, reply} or {refusal}
  #ids = new Ids();

  constructor(desk) {
    this.desk = desk;
    this.#drawer = drawer("market", desk.name);
    this.#form = this.#drawer.get() ?? { text: "", devig: DEVIGS[0][0], skips: false };
  }

  forgetRefusal() {
    if (this.#done?.refusal) this.#done = null;
  }

  draw() {
    const { board, draft, version } = this.desk;
    const { text, devig, skips } = this.#form;
    const { market, faults } = this.#read();
    const request = { market, devig };
    const done = this.#done;
    const off = this.#working || !market.length || (faults.length > 0 && !skips);
    const isStale = done?.reply?.version < version;
    const scales = board.scaled > 0 && `The board has ${format.counted(board.scaled, "scale")}`;
    return [
      parts.heading("Market",
        parts.basis(false, done?.reply?.version),
        h("span.quiet.grow", null, isStale && !done.isStored ? parts.stale() : scales),
      ),
      h("textarea", {
        "aria-label": "Market to anchor",
        rows: 6,
        spellcheck: "false",
        placeholder: example(board),
        value: text,
        oninput: (event) => this.#set({ text: event.target.value, skips: false }),
      }),
      faults.length > 0 &&
        h("ul.message.bad.faults", { role: "alert" }, faults.map((fault) => h("li", null, fault))),
      faults.length > 0 && market.length > 0 && h("label", null,
        h("input", { type: "checkbox", checked: skips, onchange: () => this.#set({ skips: !skips }) }),
        ` Leave out ${format.counted(faults.length, "row")}, and use the rest`,
      ),
      h("div.actions", null,
        chooser("How the margin comes off", DEVIGS, devig, (devig) => this.#set({ devig })),
        button("Preview", () => this.#anchor(request, false), { off }),
        button("Anchor", () => this.#anchor(request, true), {
          off,
          title: "Replace the board's scales, for everyone",
        }),
      ),
      draft.event && market.length > 0 && parts.note(AS_APPLIED),
      this.#working && h("progress", { "aria-label": "Anchoring" }),
      parts.failure(done?.refusal && { message: done.refusal }),
      done?.reply && parts.priced(!sameValue(done.request, request), report(done)),
      !text && parts.note(INVITATION),
    ];
  }

  #set(change) {
    this.#form = { ...this.#form, ...change };
    this.#drawer.set(this.#form);
    this.forgetRefusal();
    redraw();
  }

  #read() {
    const [{ board }, { text }] = [this.desk, this.#form];
    const names = JSON.stringify([board.measures, ...board.conditions.keys()]);
    if (this.#reading?.text !== text || this.#reading.names !== names) {
      this.#reading = { text, names, ...readMarket(text, board) };
    }
    return this.#reading;
  }

  async #anchor(request, apply) {
    if (this.#working) return;
    [this.#working, this.#done] = [true, null];
    redraw();
    try {
      const body = { ...request, apply, ...(apply && { id: this.#ids.of(request) }) };
      const reply = await call(boardPath(this.desk.name, "/anchor"), { body });
      this.#done = { request, isStored: apply, reply };
      if (apply) this.#ids.done();
      this.desk.reach(reply.version);
    } catch (error) {
      this.#done = { refusal: apply ? refusal(error) : error.message };
    }
    this.#working = false;
    redraw();
  }
}

function example(board) {
  const [id] = board.conditions.keys();
  const isPastable = ([name, times]) => name !== "clock" && times === 1;
  const suits = ({ of, over, min }) => (over > 0 || min >= 1) && format.termsOf(of).every(isPastable);
  const { of, over, min } = [...board.conditions.values()].find(suits) ?? {};
  const line = of ? `${format.sum(of)}  ${over ?? min - 0.5}  -120  +100\n` : "";
  return `${line}${id}  55%\nor a sheet with columns such as player, market, side, line, odds`;
}

function report({ request, isStored, reply }) {
  const labels = labelsOf(request.market);
  const row = ({ before, target, after, met, reason }, place) =>
    h("tr", null,
      h("th.text", { scope: "row" }, named(labels[place]), !met && h("p.down", null, `Not met: ${reason}.`)),
      h("td.quiet", null, format.percent(before)),
      h("td", null, format.percent(target)),
      h("td", { class: met ? "up" : "down" }, format.percent(after)),
    );
  const hold = (words) => words.replace(/\{"leg":(".*")\}/, (_, id) => `the row “${JSON.parse(id)} hold”`);
  const warnings = reply.warnings.map((words) => hold(words).replace("`market` gives", "the table gives"));
  return [
    h("p.note", { role: "status" },
      isStored ? `Stored as version ${reply.version}.` : "Nothing is stored until you anchor.",
    ),
    parts.warnings({ warnings }),
    h("div.scroll", { tabindex: 0, role: "group", "aria-label": "Targets" },
      h("table", null,
        columns(["Leg", { class: "text" }], ["Before", { title: "With no scales" }], "Target", "After"),
        h("tbody", null, reply.market.map(row)),
      ),
    ),
  ];
}

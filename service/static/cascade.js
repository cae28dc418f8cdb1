// The cascade: the best score with each input out, and each pair. It is computed on request.

import { boardPath, call } from "./api.js";
import { button, h } from "./dom.js";
import * as format from "./format.js";
import { HeatMap } from "./heatmap.js";
import * as parts from "./parts.js";
import { redraw } from "./redraw.js";
import { KINDS, sameValue } from "./values.js";

const MOVERS = 6;
const TOO_MANY = "With every pair, the cascade is over the server's budget. Try single inputs only.";

export class Cascade {
  #work = null; // {controller}
  #done = null; // {reply, event, by, map}
  #error = null;
  #pairsAreTooMany = false;

  constructor(desk) {
    this.desk = desk;
  }

  close() {
    this.#work?.controller.abort();
    this.#work = null;
    redraw();
  }

  forgetRefusal() {
    this.#error = null;
  }

  draw() {
    const [work, done] = [this.#work, this.#done];
    const { board, version, draft, rank } = this.desk;
    const isSame = done?.by === rank.by && sameValue(done.event, draft.eventWithoutCell);
    const isStale = done && (done.reply.version < version || !isSame);
    const { scanMs, followups } = done?.reply ?? {};
    const took = scanMs ? ` in ${format.duration(scanMs)}` : "";
    const cost = done && `${format.counted(followups.length, "scan")}${took}`;
    const canBeOut = (id) => board.inputs.has(id) && KINDS[board.kindOf(id)].canBeOut;
    const skipped = Object.keys(done?.event?.inputs ?? {}).filter(canBeOut);
    return [
      parts.heading("Cascade",
        parts.basis(done?.event, done?.reply.version),
        h("span.quiet.grow", { role: "status" }, work ? "Working…" : isStale ? parts.stale() : cost),
        !work && this.#pairsAreTooMany && button("Single inputs only", () => this.#compute(1)),
        work
          ? button("Cancel", () => this.close())
          : button(done ? "Recompute" : "Compute", () => this.#compute(2)),
      ),
      work && h("progress", { "aria-label": "Computing the cascade" }),
      parts.failure(this.#error),
      skipped.length > 0 && parts.note(`The map leaves out ${format.listed(skipped)}, which the what-if sets.`),
      done ? parts.priced(Boolean(work || this.#error), done.map.draw()) : !this.#error && invitation(),
    ];
  }

  async #compute(depth) {
    const { name, draft, rank: { by }, shown } = this.desk;
    const [{ event }, controller] = [draft, new AbortController()];
    [this.#work, this.#error] = [{ controller }, null];
    redraw();
    try {
      const path = boardPath(name, "/cascade", { by, top: 1, movers: MOVERS, depth });
      const reply = await call(path, { body: event ?? {}, signal: controller.signal });
      if (controller.signal.aborted) return;
      if (sameValue(draft.event, event)) draft.keepCell();
      const map = new HeatMap(reply.followups, by, shown, draft);
      this.#done = { reply, event, by, map };
      this.#pairsAreTooMany = depth === 1;
    } catch (error) {
      if (controller.signal.aborted) return;
      this.#error = error;
      if (error.isOverBudget && depth === 2) {
        this.#pairsAreTooMany = true;
        this.#error = { message: `${TOO_MANY} (${error.message})` };
      }
    }
    this.close();
  }
}

const invitation = () =>
  h("p.note.empty", null,
    "What if another input went out, or two? The cascade scans every such case and maps the best " +
      "score of each. On the CPU engine that can take some seconds.",
  );

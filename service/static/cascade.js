// The cascade: the best score with each input out, and each pair. It is computed on request.

import { boardPath, call } from "./api.js";
import { button, h } from "./dom.js";
import * as format from "./format.js";
import { HeatMap } from "./heatmap.js";
import * as parts from "./parts.js";
import { redraw } from "./redraw.js";
import { sameValue } from "./values.js";

export class Cascade {
  #work = null; // {controller}
  #done = null; // {reply, event, by, map}
  #error = null;

  constructor(desk) {
    this.desk = desk;
  }

  close() {
    this.#work?.controller.abort();
    this.#work = null;
    redraw();
  }

  draw() {
    const [work, done] = [this.#work, this.#done];
    const { version, event, rank } = this.desk;
    const isStale =
      done && (done.reply.version < version || done.by !== rank.by || !sameValue(done.event, event));
    const { scanMs, followups } = done?.reply ?? {};
    const took = scanMs ? ` in ${format.duration(scanMs)}` : "";
    const cost = done && `${format.counted(followups.length, "scan")}${took}`;
    const state = isStale ? h("b.stale", null, "Out of date") : cost;
    return [
      parts.heading("Cascade",
        parts.basis(done?.event, done?.reply.version),
        h("span.quiet.grow", { role: "status" }, work ? "Working…" : state),
        work
          ? button("Cancel", () => this.close())
          : button(done ? "Recompute" : "Compute", () => this.#compute()),
      ),
      work && h("progress", { "aria-label": "Computing the cascade" }),
      parts.failure(this.#error),
      done ? h("div.priced", { "aria-busy": Boolean(work) }, done.map.draw()) : invitation(),
    ];
  }

  async #compute() {
    const { name, event, draft, rank } = this.desk;
    const [base, controller] = [new Map(draft), new AbortController()];
    const tryOut = (out) => {
      this.desk.setDraft(base);
      for (const id of out) this.desk.edit(id, { out: true });
    };
    [this.#work, this.#error] = [{ controller }, null];
    redraw();
    try {
      const path = boardPath(name, "/cascade", { by: rank.by, top: 1 });
      const reply = await call(path, { body: event ?? {}, signal: controller.signal });
      if (controller.signal.aborted) return;
      this.#done = { reply, event, by: rank.by, map: new HeatMap(reply.followups, rank.by, tryOut) };
    } catch (error) {
      if (controller.signal.aborted) return;
      this.#error = error;
    }
    this.close();
  }
}

const invitation = () =>
  h("p.note.empty", null,
    "What if another input went out, or two? The cascade scans every such case and maps the best " +
      "score of each. On the CPU engine that can take some seconds.",
  );

// The controls that add a leg to the ticket: a condition or a line, of any board.

import { button, chooser, field, h } from "./dom.js";
import { idOf, MOST_LEGS, readLine } from "./legs.js";
import { failure } from "./parts.js";
import { attempt } from "./reading.js";
import { redraw } from "./redraw.js";

export class Adder {
  #form = { source: null, next: null, text: "", fault: null };

  /** `add(leg)` puts a leg on the ticket. */
  constructor(desk, add) {
    Object.assign(this, { desk, add });
  }

  /** The board to take legs from. */
  get source() {
    return this.desk.versions.has(this.#form.source) ? this.#form.source : this.desk.name;
  }

  /** `board` is the source, once it has been read. */
  draw(board, legs) {
    const { desk, source } = this;
    const { text, fault } = this.#form;
    const home = source === desk.name ? {} : { board: source };
    const taken = legs.filter((leg) => leg.condition && (leg.board ?? desk.name) === source);
    const ids = [...(board?.conditions.keys() ?? [])];
    const free = ids.filter((id) => !taken.some((leg) => idOf(leg.condition) === id));
    const next = free.includes(this.#form.next) ? this.#form.next : free[0];
    const isFull = legs.length >= MOST_LEGS;
    const addLine = () => {
      if (!board || isFull) return;
      const { value, fault } = attempt(() => readLine(this.#form.text, board));
      this.#set(value ? { text: "" } : { fault });
      if (value) this.add({ ...home, ...value });
    };
    return h("div.adder", null,
      desk.versions.size > 1 &&
        chooser("Board to add from", [...desk.versions.keys()], source, (source) => this.#set({ source })),
      chooser("Condition to add", free, next ?? "", (next) => this.#set({ next })),
      button(isFull ? `${MOST_LEGS} at most` : "Add", () => this.add({ ...home, condition: next }), {
        off: isFull || !free.length,
      }),
      field("Line to add", text, (text) => this.#set({ text }), {
        placeholder: "measure over 2.5",
        list: "measures",
        onkeydown: (event) => {
          if (event.key === "Enter" && !event.isComposing && !event.ctrlKey && !event.metaKey) addLine();
        },
      }),
      button("Add line", addLine, { off: isFull || !board }),
      h("datalist", { id: "measures" }, board?.measures.map((name) => h("option", { value: `${name} over ` }))),
      failure(fault && { message: `Not added: ${fault}.` }),
    );
  }

  #set(change) {
    this.#form = { ...this.#form, fault: null, ...change };
    redraw();
  }
}

// What is known: the board's `given`, what the what-if adds or takes back, and the paths that are left.

import { button, chooser, h, named } from "./dom.js";
import * as format from "./format.js";
import { idOf } from "./legs.js";
import * as parts from "./parts.js";
import { redraw } from "./redraw.js";

const INVITATION = "Mark a condition that is settled, and every figure keeps to the paths that agree.";

/** What the what-if says of a condition. */
export const knownInWords = (leg) =>
  leg === null ? "not known" : leg === idOf(leg) ? "happened" : "did not happen";

export class Known {
  #next = null; // the condition that the user has chosen

  constructor(desk) {
    this.desk = desk;
  }

  draw() {
    const { board, draft, shown, trial } = this.desk;
    const tried = new Map(draft.given);
    const names = [...new Set([...board.given.keys(), ...tried.keys()])];
    const free = [...board.conditions.keys()].filter((id) => !names.includes(id));
    const next = free.includes(this.#next) ? this.#next : free[0];
    const choose = (id) => {
      this.#next = id;
      redraw();
    };
    const off = !free.length;
    return [
      parts.heading("Known",
        parts.basis(trial.reply, shown?.version),
        h("span.quiet.grow", { role: "status" }, names.length || board.written.weight ? shown && pathsLeft(shown) : INVITATION),
        chooser("Condition that is known", free, next ?? "", choose),
        button("Happened", () => draft.give(next, next), { off }),
        button("Did not happen", () => draft.give(next, `!${next}`), { off }),
      ),
      names.length > 0 && h("ul", null, names.map((name) => item(name, board.given.get(name), tried, draft))),
    ];
  }
}

function pathsLeft({ effective_paths: left, paths, scenarios }) {
  const effective = format.counted(Math.round(left), "effective path");
  return scenarios > 1 ? `${effective} left in ${scenarios} scenarios` : `${effective} left of ${format.exact(paths)}`;
}

function item(name, applied, tried, draft) {
  const leg = tried.get(name);
  const isWithdrawn = leg === null;
  const states = [tried.has(name) && "tried", isWithdrawn && "withdrawn"];
  const label = isWithdrawn ? "Keep" : "Take back";
  return h("li", { class: states.filter(Boolean).join(" "), "data-key": name },
    h("p", null, named(name), " ", h("small", null, leg ? knownInWords(leg) : legInWords(applied))),
    button(label, () => draft.give(name, tried.has(name) ? undefined : null), { "aria-label": `${label} ${name}` }),
  );
}

/** A leg as the board writes it: bounds on a sum, a tail, or a group of legs. */
function legInWords(leg) {
  if (leg.legs) return `at least ${leg.at_least} of: ${leg.legs.map(legInWords).join("; ")}`;
  const [subject, bounds] = format.meaning(leg);
  if (leg.beyond == null) return `${subject} ${bounds}`;
  const [end, share] = leg.beyond < 0.5 ? ["lowest", leg.beyond] : ["highest", 1 - leg.beyond];
  return `the ${end} ${format.exact(Number((100 * share).toPrecision(9)))}% of ${subject}`;
}

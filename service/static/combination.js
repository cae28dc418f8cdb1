// Build a combination, and see its price and its subsets' beside the independent product.

import { boardPath, call } from "./api.js";
import { Asker } from "./asker.js";
import { button, chooser, columns, h, named } from "./dom.js";
import * as format from "./format.js";
import * as parts from "./parts.js";
import { redraw } from "./redraw.js";

const MOST_CONDITIONS = 16;
const MOST_WITH_SUBSETS = 8;

const idOf = (literal) => literal.replace(/^!/, "");
const letter = (place) => String.fromCharCode(65 + place);

export class Combination {
  #next = null; // the condition in the list beside "Add"
  #prices = new Asker((body, signal) => this.#price(body, signal), { settleMs: 100 });

  constructor(desk) {
    this.desk = desk;
  }

  /** The user's choice, or else the best result. A PUT may have taken some conditions away. */
  get literals() {
    const { picked, shown, board } = this.desk;
    const wanted = picked ?? shown?.results[0]?.conditions ?? [];
    return wanted.filter((literal) => board.conditions.has(idOf(literal)));
  }

  close() {
    this.#prices.want(null);
  }

  draw() {
    const { desk, literals } = this;
    const subsets = literals.length <= MOST_WITH_SUBSETS;
    const query = { combinations: [literals], subsets, event: desk.event ?? {} };
    this.#prices.want(literals.length ? query : null, desk.stamp);
    const { reply, error, pending } = this.#prices;
    const follows = desk.picked === null;
    return [
      parts.heading("Combination",
        parts.basis(reply?.isTrial, reply?.version),
        h("span.grow"),
        button("Best", () => desk.pick(follows ? literals : null), {
          title: "Follow the first row of the ranking",
          "aria-pressed": follows,
        }),
        button("Clear", () => desk.pick([]), { off: !literals.length }),
      ),
      h("ol.picked", null, literals.map((literal, place) => this.#leg(literal, place))),
      this.#adder(),
      parts.failure(error),
      parts.warnings(reply),
      reply && h("div.priced", { "aria-busy": pending }, priced(reply)),
      !literals.length && parts.note("Add conditions, or choose a row of the ranking."),
    ];
  }

  async #price(body, signal) {
    const reply = await call(boardPath(this.desk.name, "/query"), { body, signal });
    return { ...reply, literals: body.combinations[0], isTrial: "inputs" in body.event };
  }

  #leg(literal, place) {
    const { desk, literals } = this;
    const id = idOf(literal);
    const [subject, bounds] = format.meaning(desk.board.conditions.get(id));
    const flip = () => desk.pick(literals.with(place, id === literal ? `!${id}` : id));
    const remove = () => {
      // The last row is the one that goes, so the focus needs somewhere else to be.
      if (place === literals.length - 1) document.querySelector("#combination select").focus();
      desk.pick(literals.toSpliced(place, 1));
    };
    return h("li", null,
      h("b.letter", null, letter(place)),
      button(id === literal ? "yes" : "not", flip, {
        class: "side",
        title: "Switch between the condition and its opposite",
        "aria-pressed": id !== literal,
        "aria-label": `Opposite of ${id}`,
      }),
      named(id),
      h("small.subject", { title: subject }, subject),
      h("small.bounds", null, bounds),
      button("×", remove, { class: "bare", "aria-label": `Remove ${id}` }),
    );
  }

  #adder() {
    const { desk, literals } = this;
    const taken = new Set(literals.map(idOf));
    const free = [...desk.board.conditions.keys()].filter((id) => !taken.has(id));
    const next = free.includes(this.#next) ? this.#next : free[0];
    const choose = (id) => {
      this.#next = id;
      redraw();
    };
    const isFull = literals.length >= MOST_CONDITIONS;
    return h("div.adder", null,
      h("span.quiet", { "aria-hidden": true }, "+"),
      chooser("Condition to add", free, next ?? "", choose),
      button(isFull ? `${MOST_CONDITIONS} at most` : "Add", () => desk.pick([...literals, next]), {
        off: isFull || !free.length,
      }),
    );
  }
}

function priced({ results: [price], literals }) {
  const unlisted = `Subsets are shown for up to ${MOST_WITH_SUBSETS} conditions.`;
  return [
    price.void ? h("p.message.warn", null, "Void: an input that it needs is out.") : figures(price),
    price.redundant && parts.note("One of these conditions adds nothing to the others."),
    price.subsets ? subsetTable(price.subsets, literals) : parts.note(unlisted),
  ];
}

function figures(price) {
  const apart = price.independent ? format.odds(1 / price.independent) : "–";
  return h("dl.figures", null,
    parts.figure("Probability", parts.withMargin(price)),
    parts.figure("Fair odds", format.odds(price.fair_odds)),
    parts.figure("If independent", format.percent(price.independent), h("small", null, ` at ${apart}`)),
    parts.figure("Lift", format.lift(price.lift)),
    price.payout != null &&
      parts.figure("Edge", format.edge(price.edge), h("small", null, ` at ${format.odds(price.payout)}`)),
    price.stands < 1 && parts.figure("Stands", format.percent(price.stands)),
  );
}

function subsetTable(subsets, literals) {
  const scale = parts.scaleOf(subsets);
  const row = (subset) => {
    const mark = (literal, place) =>
      subset.conditions.includes(literal) ? h("b", null, letter(place)) : h("i", null, "·");
    const members = h("th.text.members", { scope: "row", title: subset.conditions.join(" + ") },
      literals.map(mark),
    );
    if (subset.void) return h("tr", null, members, h("td.quiet", { colspan: 5 }, "void"));
    return h("tr", null,
      members,
      h("td.plot", null, parts.bar(subset, scale)),
      h("td", null, format.percent(subset.probability)),
      h("td.quiet", null, format.percent(subset.independent)),
      h("td", null, format.odds(subset.fair_odds)),
      h("td", null, format.lift(subset.lift)),
    );
  };
  const head = columns(["Subset", { class: "text" }], ["Probability", { colspan: 2 }], "Indep.", "Fair", "Lift");
  const largestFirst = subsets.toSorted((one, other) => other.conditions.length - one.conditions.length);
  return h("div.scroll", { tabindex: 0, role: "group", "aria-label": "Subsets" },
    h("table", null, head, h("tbody", null, largestFirst.map(row))),
  );
}

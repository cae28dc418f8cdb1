// Who gains and who loses: the conditions whose chance a what-if, or the last event, changed most.

import { h, named } from "./dom.js";
import * as format from "./format.js";
import * as parts from "./parts.js";

export function drawMovers(desk) {
  const { shown, trial } = desk;
  const movers = trial.error && !trial.reply ? null : shown?.movers;
  const cause = trial.reply ? "this what-if" : "the last event";
  const none = trial.reply
    ? "This what-if changes the chance of no standing condition."
    : "No event has moved a chance in this version. Change an input to see who gains.";
  return [
    parts.heading("Movers",
      parts.basis(trial.reply, movers && shown.version),
      h("span.quiet.grow", null, movers?.length > 0 && `Changed most by ${cause}`),
    ),
    parts.priced(desk.isOld,
      h("div.scroll", { tabindex: 0, role: "group", "aria-label": "Changes of chance" },
        movers && (movers.length ? moverList(movers, shown) : parts.note(none)),
      ),
    ),
  ];
}

/** `answer` says how many paths the chances rest on. */
export function moverList(movers, answer) {
  const paths = Math.min(answer?.paths, answer?.effective_paths);
  const item = ({ condition, before, after }) => {
    const error = Math.sqrt((after * (1 - after)) / paths);
    return h("li", null,
      named(condition),
      h("span.quiet", null, `${format.percent(before, 1)} → `, h("b", null, format.percent(after, 1))),
      parts.change(after - before, { standard_error: error }, 1),
    );
  };
  return h("ol.movers", null, movers.map(item));
}

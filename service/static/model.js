// A model's source, with the line on which the what-if fails.

import { h } from "./dom.js";
import { counted } from "./format.js";
import { heading } from "./parts.js";

export function drawModel({ board, trial }) {
  const lines = board.written.model.trimEnd().split(/\r\n?|\n/);
  const failing = failingLine(trial.error?.message ?? "", lines);
  const text = (from, to) => lines.slice(from, to).map((line) => `${line}\n`).join("");
  const source =
    failing < 0 ? text(0) : [text(0, failing), h("mark", null, text(failing, failing + 1)), text(failing + 1)];
  const about = failing < 0 ? counted(lines.length, "line") : `The what-if fails on line ${failing + 1}`;
  return [
    heading("Model", h("span.grow", { class: failing < 0 ? "quiet" : "down" }, about)),
    h("div.scroll", { tabindex: 0, role: "group", "aria-label": "The model's source" },
      h("pre.numbers", { "aria-hidden": true }, lines.map((_, place) => place + 1).join("\n")),
      h("pre", null, source),
    ),
  ];
}

/** The place of the line that a refusal names, or -1. A model that was gathered from files is
 * refused by a line of its file, and has a comment such as "# from a.py, line 12" above each function. */
function failingLine(message, lines) {
  const [, file, number, quoted] = /^model, (?:(.*), )?line (\d+)[,:].*\n {4}(.*)/.exec(message) ?? [];
  if (!number) return -1;
  if (!file) return number - 1;
  const places = lines.flatMap((line, place) => {
    const [, own, first] = /^# from (.*), line (\d+)$/.exec(line) ?? [];
    return own === file ? [place + 1 + (number - first)] : [];
  });
  return places.find((place) => lines[place]?.trim().startsWith(quoted.replace(/\.\.\.$/, ""))) ?? -1;
}

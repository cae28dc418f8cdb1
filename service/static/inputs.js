// The inputs. By its kind, each has a value, or a chance of being out and a switch, or all three.

import { columns, field, h, named } from "./dom.js";
import { heading } from "./parts.js";
import { fieldsOf, inBrief, inWords, isTrue, KINDS, sameValue, typed } from "./values.js";

const LABELS = { value: "Value of", chance: "Percent chance out of" };
const CHANCE = { least: 0, most: 100, step: 5 };

export const canGoOut = (board) => [...board.inputs.keys()].some((id) => KINDS[board.kindOf(id)].canBeOut);

export function drawInputs(desk) {
  const { isSamples, written: { description, moves } } = desk.board;
  const hasOuts = canGoOut(desk.board);
  const edits = new Map(desk.draft.edits.map((edit) => [edit.id, edit]));
  const rows = [...desk.board.inputs.keys()].map((id) => row(desk, id, edits.get(id), hasOuts));
  const longest = Math.max(0, ...[...desk.board.inputs.values()].map((value) => fieldsOf(value).value.length));
  const head = columns(
    ["Input", { class: "text" }],
    !isSamples && ["Value", { class: "value", title: moves && "Multiplies the weight of the input's moves" }],
    hasOuts && ["% out", { title: "The chance that the input is out" }],
    hasOuts && ["Out", { title: `Conditions that need it are void${moves ? ", and it makes no moves" : ""}` }],
  );
  return [
    heading("Inputs"),
    h("div.scroll", null, h("table", { "--longest": Math.max(longest, moves ? 0 : 8) }, head, h("tbody", null, rows))),
    description && h("p.about", { dir: "auto", title: description }, description),
  ];
}

function row(desk, id, edit, hasOuts) {
  const kind = desk.board.kindOf(id);
  const { canBeOut } = KINDS[kind];
  const { out } = desk.draft.fields(id);
  const onchange = (event) => desk.draft.edit(id, { out: event.target.checked });
  const applied = desk.board.inputs.get(id);
  const was = edit ? applied : (desk.former.get(id) ?? applied);
  const hasMoved = edit || !sameValue(was, applied);
  const title = `Applied: ${inWords(applied)}`;
  const states = [edit ? "edited" : hasMoved && "changed", out && "out"];
  return h("tr", { class: states.filter(Boolean).join(" "), title, "data-key": id },
    h("th.text", { scope: "row" },
      h("span", null, named(id), hasMoved && h("small", null, `was ${inBrief(was)}`)),
    ),
    !desk.board.isSamples && h("td", null, valueControl(desk.draft, id, kind, edit)),
    hasOuts && h("td", null, canBeOut && stepper(desk.draft, id, "chance", CHANCE, edit)),
    hasOuts && h("td", null,
      canBeOut && h("input", { type: "checkbox", "aria-label": `${id} is out`, checked: out, onchange }),
    ),
  );
}

function valueControl(draft, id, kind, edit) {
  if (kind !== "bool") return kind !== "presence" && stepper(draft, id, "value", KINDS[kind], edit);
  return h("input", {
    type: "checkbox",
    "aria-label": `${LABELS.value} ${id}`,
    checked: isTrue(draft.fields(id)),
    onchange: (event) => draft.edit(id, { value: String(event.target.checked) }),
  });
}

/** A model's numbers may have any scale, so one steps by the second digit of its applied value. */
function stepFor(applied) {
  return Number(applied) ? 10 ** (Math.floor(Math.log10(Math.abs(applied))) - 1) : 0.1;
}

function stepper(draft, id, name, { least, most, step = stepFor(draft.inPlay(id)) }, edit) {
  const fields = draft.fields(id);
  const isMixed = fieldsOf(draft.inPlay(id)).value === "";
  const type = (text) => draft.type(id, name, text);
  const onkeydown = (event) => {
    const sign = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!sign) return;
    event.preventDefault();
    const next = (typed(draft.fields(id), name) || 0) + sign * step;
    const kept = Math.max(least, Math.min(most, next));
    draft.edit(id, { [name]: String(Math.abs(kept) < step * 1e-9 ? 0 : Number(kept.toPrecision(14))) });
  };
  return field(`${LABELS[name]} ${id}`, fields[name], type, {
    inputmode: least < 0 ? "text" : "decimal",
    "aria-invalid": edit?.field === name,
    placeholder: name === "chance" ? "–" : isMixed && "mixed",
    disabled: fields.out,
    onkeydown,
    onblur: () => draft.stopTyping(),
  });
}

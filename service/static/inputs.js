// The inputs: each has a value, a chance of being out, and a switch that puts it out.

import { columns, field, h, named } from "./dom.js";
import { heading } from "./parts.js";
import { fieldsOf, inBrief, inWords, sameValue, typed } from "./values.js";

const FIELDS = {
  value: { label: "Value of", step: 0.1 },
  chance: { label: "Percent chance out of", step: 5 },
};

export function drawInputs(desk) {
  const { isSamples, written: { description } } = desk.board;
  const edits = new Map(desk.draft.edits.map((edit) => [edit.id, edit]));
  const rows = [...desk.board.inputs.keys()].map((id) => row(desk, id, edits.get(id)));
  const head = columns(
    ["Input", { class: "text" }],
    !isSamples && ["Value", { title: "Multiplies the weight of the input's moves" }],
    ["% out", { title: "The chance that the input is out" }],
    ["Out", { title: `Conditions that need it are void${isSamples ? "" : ", and it makes no moves"}` }],
  );
  return [
    heading("Inputs"),
    h("div.scroll", null, h("table", null, head, h("tbody", null, rows))),
    description && h("p.about", { dir: "auto", title: description }, description),
  ];
}

function row(desk, id, edit) {
  const { out } = desk.draft.fields(id);
  const onchange = (event) => desk.draft.edit(id, { out: event.target.checked });
  const applied = desk.board.inputs.get(id);
  const was = edit ? applied : (desk.former.get(id) ?? applied);
  const hasMoved = edit || !sameValue(was, applied);
  const title = `Applied: ${inWords(applied)}`;
  const states = [edit ? "edited" : hasMoved && "changed", out && "out"];
  return h("tr", { class: states.filter(Boolean).join(" "), title },
    h("th.text", { scope: "row" },
      h("span", null, named(id), hasMoved && h("small", null, `was ${inBrief(was)}`)),
    ),
    !desk.board.isSamples && h("td", null, stepper(desk.draft, id, "value", edit)),
    h("td", null, stepper(desk.draft, id, "chance", edit)),
    h("td", null, h("input", { type: "checkbox", "aria-label": `${id} is out`, checked: out, onchange })),
  );
}

function stepper(draft, id, name, edit) {
  const fields = draft.fields(id);
  const isMixed = fieldsOf(draft.inPlay(id)).value === "";
  const type = (text) => draft.edit(id, { [name]: text });
  const onkeydown = (event) => {
    const sign = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!sign) return;
    event.preventDefault();
    const next = (typed(draft.fields(id), name) || 0) + sign * FIELDS[name].step;
    type(String(Number(Math.max(0, Math.min(100, next)).toFixed(12))));
  };
  return field(`${FIELDS[name].label} ${id}`, fields[name], type, {
    inputmode: "decimal",
    maxlength: 24,
    "aria-invalid": edit?.field === name,
    placeholder: name === "chance" ? "–" : isMixed && "mixed",
    disabled: fields.out,
    onkeydown,
  });
}

// The inputs: each has a value, a chance of being out, and a switch that puts it out.

import { columns, h, named } from "./dom.js";
import { heading } from "./parts.js";
import { fieldsOf, inBrief, inWords, sameValue, typed } from "./values.js";

const FIELDS = {
  value: { label: "Value of", step: 0.1 },
  chance: { label: "Percent chance out of", step: 5 },
};

export function drawInputs(desk) {
  const { description } = desk.board;
  const edits = new Map(desk.edits.map((edit) => [edit.id, edit]));
  const rows = [...desk.board.inputs.keys()].map((id) => row(desk, id, edits.get(id)));
  const head = columns(
    ["Input", { class: "text" }],
    ["Value", { title: "Multiplies the weight of the input's moves" }],
    ["% out", { title: "The chance that the input is out" }],
    ["Out", { title: "It makes no moves, and conditions that need it are void" }],
  );
  return [
    heading("Inputs"),
    h("div.scroll", null, h("table", null, head, h("tbody", null, rows))),
    description && h("p.about", { dir: "auto", title: description }, description),
  ];
}

function row(desk, id, edit) {
  const { out } = desk.fields(id);
  const onchange = (event) => desk.edit(id, { out: event.target.checked });
  const applied = desk.board.inputs.get(id);
  const was = edit ? applied : (desk.former.get(id) ?? applied);
  const hasMoved = edit || !sameValue(was, applied);
  const title = `Applied: ${inWords(applied)}`;
  const states = [edit ? "edited" : hasMoved && "changed", out && "out"];
  return h("tr", { class: states.filter(Boolean).join(" "), title },
    h("th.text", { scope: "row" },
      h("span", null, named(id), hasMoved && h("small", null, `was ${inBrief(was)}`)),
    ),
    h("td", null, field(desk, id, "value", edit)),
    h("td", null, field(desk, id, "chance", edit)),
    h("td", null, h("input", { type: "checkbox", "aria-label": `${id} is out`, checked: out, onchange })),
  );
}

function field(desk, id, name, edit) {
  const fields = desk.fields(id);
  const isMixed = fieldsOf(desk.board.inputs.get(id)).value === "";
  const onkeydown = (event) => {
    const sign = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!sign) return;
    event.preventDefault();
    const next = (typed(desk.fields(id)[name]) || 0) + sign * FIELDS[name].step;
    desk.edit(id, { [name]: String(Number(Math.max(0, Math.min(100, next)).toFixed(6))) });
  };
  return h("input", {
    type: "text",
    inputmode: "decimal",
    autocomplete: "off",
    maxlength: 12,
    "aria-label": `${FIELDS[name].label} ${id}`,
    "aria-invalid": edit?.field === name,
    placeholder: name === "chance" ? "–" : isMixed && "mixed",
    disabled: fields.out,
    value: fields[name],
    oninput: (event) => desk.edit(id, { [name]: event.target.value }),
    onkeydown,
  });
}

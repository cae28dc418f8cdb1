// Build elements and patch them into the page. Strings only ever become text nodes.

const LIVE_PROPERTIES = ["value", "checked"];

/** An element, such as h("td.number", {title}, text). A false or null child or attribute is absent. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.append(...nodes(children));
  element.wanted = {};
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on") || LIVE_PROPERTIES.includes(name)) {
      element[name] = element.wanted[name] = value;
    } else if (name.startsWith("--")) {
      element.style.setProperty(name, value);
    } else if (name === "class") {
      if (value) classes.push(value);
    } else if (value != null && (value !== false || name.startsWith("aria-"))) {
      element.setAttribute(name, value);
    }
  }
  if (classes.length) element.className = classes.join(" ");
  return element;
}

/** A user's name for something. It cannot turn the direction of the text around it. */
export const named = (text) => h("bdi.name", null, breakable(text));

// Names differ at their ends, so they wrap, and at a joint if they have one.
const breakable = (text) =>
  text.split(/(?<=[_.])(?=\p{L})/u).map((part, place) => [place > 0 && h("wbr"), part]);

/** A line of text. `type(text)` is called with each change. */
export function field(label, value, type, attributes) {
  const oninput = (event) => type(event.target.value);
  const length = String(value || attributes?.placeholder || "").length;
  const usual = { type: "text", autocomplete: "off", "aria-label": label, "--length": length };
  return h("input", { ...usual, value, oninput, ...attributes });
}

/** A button that keeps the focus while it is `off`. */
export function button(label, onclick, { off = false, ...attributes } = {}) {
  const state = { type: "button", "aria-disabled": off, onclick: off ? null : onclick };
  return h("button", { ...state, ...attributes }, label);
}

/** A drop-down list. A choice is a value, or a [value, label] pair. A `select` cannot wrap its
 * text, so it lies unseen over a copy that can. */
export function chooser(label, choices, value, choose) {
  const texts = new Map(choices.map((choice) => [choice, choice].flat().slice(0, 2).map(String)));
  const options = [...texts].map(([own, text]) => h("option", { value: own }, text));
  const onchange = (event) => choose(event.target.value);
  return h("span.chooser", null,
    h("bdi", { "aria-hidden": true }, breakable(texts.get(String(value)) ?? "")),
    h("select", { "aria-label": label, value: String(value), onchange }, options),
  );
}

/** A table's head. A column is a label, or [label, attributes]. */
export function columns(...heads) {
  const cell = (head) => {
    const [label, attributes] = Array.isArray(head) ? head : [head];
    return h("th", { scope: "col", ...attributes }, label);
  };
  return h("thead", null, h("tr", null, heads.filter(Boolean).map(cell)));
}

/** Make `parent` hold `children`, changing only what differs, so that focus, scrolling, a selection
 * and a half-made click all survive an update. Children that each have a `data-key` are matched by
 * it, and others by their place. */
export function patch(parent, ...children) {
  const fresh = nodes(children);
  if (fresh.length && fresh.every((node) => node.dataset?.key !== undefined)) alignByKey(parent, fresh);
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
  const stale = [...parent.childNodes];
  fresh.forEach((node, place) => {
    const old = stale[place];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (!(old instanceof Text)) patchElement(old, node);
    else if (old.data !== node.data) old.data = node.data;
  });
}

// Moving an element would take the focus from it, so those in its way make room.
function alignByKey(parent, fresh) {
  const olds = new Map([...parent.children].map((old) => [old.dataset.key, old]));
  fresh.forEach((node, place) => {
    const own = olds.get(node.dataset.key) ?? document.createElement(node.localName);
    if (own.contains(document.activeElement)) {
      while (parent.childNodes[place] !== own) parent.childNodes[place].remove();
    } else if (parent.childNodes[place] !== own) {
      parent.insertBefore(own, parent.childNodes[place] ?? null);
    }
  });
}

function patchElement(old, node) {
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value; // the page's policy forbids the attribute
    else old.setAttribute(name, value);
  }
  patch(old, [...node.childNodes]);
  for (const name of Object.keys({ ...old.wanted, ...node.wanted })) {
    const value = node.wanted[name] ?? null;
    if (old[name] === value) continue;
    if (name === "value" && old === document.activeElement && old.type === "text") retype(old, value);
    else old[name] = value;
  }
  old.wanted = node.wanted;
}

/** Change the text of the field that has the focus, so that the next key does what the user meant. */
function retype(field, text) {
  const { selectionStart: start, selectionEnd: end, value: { length } } = field;
  field.value = text;
  const kept = (place) => (place === length ? field.value.length : place);
  field.setSelectionRange(kept(start), kept(end));
}

// An absent child keeps its place, so that its siblings are matched with their own old selves.
function nodes(children) {
  const text = (child) => new Text(child == null || child === false ? "" : child);
  return children.flat(Infinity).map((child) => (child instanceof Node ? child : text(child)));
}

// The dialog that takes an API key. It fires "key" on the window when the key changes.

import { hasKey, setKey } from "./api.js";
import { button, h } from "./dom.js";
import { heading, note } from "./parts.js";

const dialog = document.getElementById("key");

function use(key) {
  setKey(key);
  dialog.close();
  window.dispatchEvent(new Event("key"));
}

export function askForKey() {
  const field = h("input", { type: "password", autocomplete: "off", "aria-label": "Key" });
  const fault = h("div", { role: "alert" });
  const onsubmit = (event) => {
    event.preventDefault();
    const key = field.value.trim();
    if (/^[!-~]+$/.test(key)) return use(key);
    const words = "A key is made of plain letters, digits and signs, without spaces.";
    fault.replaceChildren(h("p.message.bad", null, words));
  };
  dialog.replaceChildren(
    h("form", { onsubmit },
      heading("API key"),
      note("It is kept until this tab closes. A read-only key can try what-ifs, but not apply them."),
      field,
      fault,
      h("div.actions", null,
        hasKey() && button("Forget key", () => use("")),
        button("Cancel", () => dialog.close()),
        h("button.primary", null, "Use key"),
      ),
    ),
  );
  dialog.showModal();
}

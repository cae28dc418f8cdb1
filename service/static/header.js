// The top line: the board, whether it is live, the engine, the scan time and the settings.

import { hasKey } from "./api.js";
import { button, chooser, h } from "./dom.js";
import { duration } from "./format.js";
import { askForKey } from "./key.js";
import { recall, remember } from "./memory.js";
import { redraw } from "./redraw.js";
import { selfTestButton } from "./selftest.js";

const LINKS = { connecting: "Connecting", live: "Live", behind: "Behind", lost: "Reconnecting" };
const THEMES = [["auto", "Auto theme"], ["light", "Light"], ["dark", "Dark"]];

const root = document.documentElement;
root.dataset.theme = recall("local", "theme") ?? "auto";

function setTheme(theme) {
  root.dataset.theme = theme;
  remember("local", "theme", theme);
  redraw();
}

export function drawHeader(names, desk, link, readiness) {
  const shown = desk?.shown;
  const engine = shown?.engine ?? readiness?.engine;
  const fact = (label, value, attributes) =>
    value && h("span.fact", attributes, label, " ", h("b", null, value));
  const choices = desk ? names : [["", "Choose a board"], ...names];
  return [
    h("h1", null, h("img", { src: "static/icon.svg", alt: "" }), "jointrank"),
    names.length > 0 && chooser("Board", choices, desk?.name ?? "", (name) => (location.hash = name)),
    h("div.facts", null,
      desk && h("span.link", { class: link, role: "status" }, LINKS[link]),
      fact("Engine", engine?.toUpperCase(), { id: "engine", title: readiness?.reason }),
      fact("Scan", shown?.scanMs != null && duration(shown.scanMs), {
        id: "scan",
        title: "The engine's time for the ranking on show",
      }),
      fact("Hash", shown?.hash.slice(0, 8), { id: "hash", title: shown?.hash }),
    ),
    h("div.tools", null,
      selfTestButton(),
      button(hasKey() ? "Key set" : "Key", askForKey),
      chooser("Theme", THEMES, root.dataset.theme, setTheme),
    ),
  ];
}

// The self-test: it runs on request, and its dialog lists the checks.

import { call } from "./api.js";
import { button, columns, h, patch } from "./dom.js";
import { counted } from "./format.js";
import { failure, heading, note } from "./parts.js";
import { redraw } from "./redraw.js";

const PURPOSE = "Independent implementations answer the same questions, byte for byte.";
const ENGINES = { gpu: "the GPU", cpu: "the CPU engine", plain: "plain Python" };

const dialog = document.getElementById("selftest");
let [running, report, error] = [false, null, null];

async function run() {
  [running, report, error] = [true, null, null];
  drawDialog();
  try {
    report = await call("v1/selftest", { report: true });
  } catch (thrown) {
    error = thrown;
  }
  running = false;
  drawDialog();
}

export function selfTestButton() {
  const open = () => {
    if (!running && !report) run();
    dialog.showModal();
  };
  const state = running ? " running…" : report ? (report.ok ? " passed" : " failed") : "";
  return button(`Self-test${state}`, open, { class: report && (report.ok ? "up" : "down") });
}

function drawDialog() {
  patch(dialog,
    heading("Self-test",
      h("span.grow"),
      button("Run again", run, { off: running }),
      button("Close", () => dialog.close()),
    ),
    running && h("progress", { "aria-label": "Running the self-test" }),
    h("div", { role: "status" }, note(report ? verdict(report) : PURPOSE)),
    failure(error),
    report && checks(report),
  );
  redraw();
}

function verdict({ ok, engines, checks }) {
  const who = new Intl.ListFormat("en").format(engines.map((name) => ENGINES[name] ?? name));
  if (ok) return `Passed: ${who} gave the same bytes in ${counted(checks.length, "check")}.`;
  const failed = checks.filter((check) => !check.ok).length;
  return failed
    ? `Failed: ${who} disagree in ${counted(failed, "check")}.`
    : "Failed: fewer than two implementations ran.";
}

function checks(report) {
  const row = ({ name, ok, detail }) =>
    h("tr", null,
      h("th.text", { scope: "row" }, name, detail && h("p.down", null, detail)),
      h("td", { class: ok ? "up" : "down" }, ok ? "same" : "failed"),
    );
  return h("div.scroll", { tabindex: 0, role: "group", "aria-label": "Checks" },
    h("table", null,
      columns(["Check", { class: "text" }], "Bytes"),
      h("tbody", null, report.checks.map(row)),
    ),
  );
}

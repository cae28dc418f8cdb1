// Have the server read a sheet of lines. The API's own list of market rows needs no reading.

import { boardPath, call, Problem } from "./api.js";

const ROW_KEYS = ["of", "leg", "outcomes"];

/** {market, event, notes, unmatched} for a sheet, which is text or a file. `flags` are options of
 * `jointrank lines`, since the reader's messages name those. */
export async function readSheet(name, sheet, flags, signal) {
  const market = typeof sheet === "string" && marketIn(sheet);
  if (market) return { market, notes: [], unmatched: [] };
  return call(boardPath(name, "/sheet", parametersOf(flags)), { body: new Blob([sheet]), signal });
}

function marketIn(text) {
  try {
    const given = JSON.parse(text.trim());
    const rows = [given.market ?? given].flat();
    return rows.length > 0 && rows.every((row) => ROW_KEYS.some((key) => key in row)) && rows;
  } catch {
    return false;
  }
}

/** "--where book=A --keep" as [["where", "book=A"], ["keep", "true"]]. */
function parametersOf(flags) {
  return flags.split(/\s+(?=--)/).filter((flag) => flag.trim()).map((flag) => {
    const [, name, value] = /^--([a-z-]+)(?:[\s=]+(.*))?$/.exec(flag.trim()) ?? [];
    if (!name) throw new Problem(`“${flag.trim()}” is not an option such as --where book=A.`, { status: 422 });
    return [name.replaceAll("-", "_"), value?.replace(/(^|=)(["'])(.*)\2$/, "$1$3") ?? "true"];
  });
}

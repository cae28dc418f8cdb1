// Read a pasted market: a sheet with a header, rows of words, or the API's own list.

import { fixed, isolated, sum, tidy } from "./format.js";
import { writtenSum } from "./legs.js";
import * as read from "./reading.js";
import { sameValue } from "./values.js";

const { attempt, refuse } = read;

const FORMS =
  "write a measure, its line and both odds; or a condition with both odds, a chance such as 55%, or “hold”";
const TITLES = {
  name: ["player", "player name", "participant", "description", "input", "name", "team"],
  market: ["market", "stat", "stat type", "prop", "counter", "measure", "of"],
  side: ["side", "over under", "o u", "direction", "label", "outcome", "name"],
  line: ["line", "point", "total", "threshold"],
  odds: ["odds", "price", "american odds", "decimal odds"],
  over: ["over", "over odds", "over price"],
  under: ["under", "under odds", "under price"],
};
// Where a row's line and odds stand among its sides (S) and numbers (N): [side, line, odds] each.
// Without a place, the first side is the over and the second is the other one.
const LINES = {
  NNN: [[null, 0, 1], [null, 0, 2]],
  SNNN: [[0, 1, 2], [null, 1, 3]],
  SNN: [[0, 1, 2]],
  NSN: [[1, 0, 2]],
  SNNSNN: [[0, 1, 2], [3, 4, 5]],
  SNNSN: [[0, 1, 2], [3, 1, 4]],
  NSNSN: [[1, 0, 2], [3, 0, 4]],
};
const BOOK = [0.9, 1.5]; // what the chances implied by all the outcomes' odds may add up to

/** {market} as the API takes it, and {faults}: a sentence for each row that is not in it. */
export function readMarket(text, board) {
  if (/^\s*(\[\s*)?\{/.test(text)) return readJson(text);
  const names = { measures: board.measures, conditions: [...board.conditions.keys()] };
  const [found, faults] = [new Map(), []];
  const trying = (number, step) => {
    const { value, fault } = attempt(step);
    if (fault) faults.push([number, fault]);
    return value ? [value] : [];
  };
  for (const { number, words } of rowsOf(text)) {
    trying(number, () => readRow(words, names).forEach((part) => gather(found, part, number)));
  }
  const market = [...found.values()].flatMap(({ number, row }) => trying(number, () => finished(row)));
  faults.sort(([one], [other]) => one - other);
  return { market, faults: faults.map(([number, fault]) => `Row ${number}: ${fault}.`) };
}

/** A label for each target of a `market` that the server has accepted, in its order. */
export function labelsOf(market) {
  const ofLeg = (leg) => {
    if (!leg.of) return leg.condition ?? leg;
    const bounds = ["min", "over", "max", "under"].filter((bound) => leg[bound] != null);
    return [sum(leg.of), ...bounds.map((bound) => `${bound} ${leg[bound]}`)].join(" ");
  };
  return market.flatMap(({ outcomes, leg, of, line }) =>
    outcomes ? Object.keys(outcomes) : ofLeg(leg ?? { of, over: line }),
  );
}

function readJson(text) {
  try {
    const given = JSON.parse(text.trim());
    return { market: [String(Object.keys(given)) === "market" ? given.market : given].flat(), faults: [] };
  } catch (error) {
    return { market: [], faults: [`This starts as JSON, but is not: ${error.message}.`] };
  }
}

// A table copied from a web page often has a line for each cell, so figures join the row above.
function rowsOf(text) {
  const rows = [];
  let arrange = null;
  text.split(/\r\n?|\n/).forEach((line, place) => {
    if (!/[\p{L}\p{N}]/u.test(line)) return;
    const header = readHeader(line);
    if (header) return (arrange = header);
    const words = read.wordsOf(arrange?.(line) ?? line);
    if (!arrange && rows.length && words.every(kindOf)) rows.at(-1).words.push(...words);
    else rows.push({ number: place + 1, words });
  });
  return rows;
}

/** If `line` is a header, a function that puts a row's cells in the usual order. */
function readHeader(line) {
  const gap = ["\t", ";", "\\|", ",", " {2,}"].find((gap) => new RegExp(gap).test(line));
  if (!gap || /\d/.test(line)) return null;
  const cellsOf = (row) => row.split(new RegExp(`${gap}(?=(?:[^"]*"[^"]*")*[^"]*$)`));
  const titles = cellsOf(line).map((cell) => read.foldedWords(cell).join(" "));
  const places = {};
  for (const [role, spellings] of Object.entries(TITLES)) {
    const place = titles.indexOf(spellings.find((spelling) => titles.includes(spelling)));
    if (place >= 0) [places[role], titles[place]] = [place, null];
  }
  const isPaired = "over" in places && "under" in places;
  if (!("line" in places && (isPaired || "odds" in places))) return null;
  return (row) => {
    const cells = cellsOf(row);
    if (cells.length > titles.length && cells.slice(titles.length).join("").trim()) return row;
    const at = (role) => cells[places[role]] ?? "";
    const prices = isPaired
      ? [at("line"), "over", at("over"), "under", at("under")]
      : [at("side"), at("line"), at("odds")];
    return [at("name"), at("market"), ...prices].join(" ");
  };
}

function kindOf(word) {
  if (read.isFigure(word)) return word.endsWith("%") ? "P" : "N";
  return read.sideOf(word) ? "S" : /^hold$/i.test(word) ? "H" : "";
}

// A name may end in a number, so each place where the figures could start is tried.
function readRow(words, names) {
  const first = Math.max(1, words.findLastIndex((word) => !kindOf(word)) + 1);
  const readings = words.slice(first).map((_, more) =>
    attempt(() => readFigures(words.slice(0, first + more).join(" "), words.slice(first + more), names)),
  );
  const best = readings.find((reading) => reading.value) ?? readings[0];
  return best?.value ?? readOutcomes(words, names) ?? refuse(best?.fault ?? FORMS);
}

function readFigures(name, figures, { measures, conditions }) {
  const shape = figures.map(kindOf).join("");
  const chance = () => {
    const percent = read.readNumber(figures.at(-1).slice(0, -1));
    return percent >= 0 && percent <= 100 ? tidy(percent / 100) : refuse("a chance is from 0% to 100%");
  };
  if (shape === "SNP" || shape in LINES) {
    const of = read.readSum(name, measures);
    if (of.includes("clock")) refuse("the clock cannot be anchored");
    if (shape === "SNP") {
      const bound = { [read.sideOf(figures[0])]: read.readNumber(figures[1]) };
      return [{ leg: { of: writtenSum(of), ...bound }, probability: chance() }];
    }
    if (shape === "NNN" && /^[+-]/.test(figures[0])) {
      refuse(`${figures[0]} may be a handicap or a line; write “over” and the value to beat`);
    }
    const other = read.sideOf(figures[0]) === "under" ? "over" : "under";
    return LINES[shape].map(([side, line, odds], place) => ({
      of,
      line: read.readNumber(figures[line]),
      [side === null ? ["over", other][place] : read.sideOf(figures[side])]: figures[odds],
    }));
  }
  if (shape === "N") refuse("put all the outcomes on one row, each with its odds");
  if (!["NN", "P", "H"].includes(shape)) refuse(FORMS);
  const mayBeLine = shape === "NN" && !conditions.includes(name) && /^[\d.,]+$/.test(figures[0]);
  if (mayBeLine && read.namesLike(name, measures).length) refuse("a line needs the odds of both its sides");
  const id = read.readName(name, conditions, "condition");
  if (shape === "NN") return [{ outcomes: { [id]: figures[0], [`!${id}`]: figures[1] } }];
  return [shape === "P" ? { leg: id, probability: chance() } : { leg: id }];
}

/** Conditions of which exactly one holds, each followed by its odds. */
function readOutcomes(words, { conditions }) {
  const shape = words.map((word) => kindOf(word) || "w").join("");
  if (!/^(w+N){2,}$/.test(shape)) return null;
  const outcome = ({ 0: part, index }) => {
    const own = words.slice(index, index + part.length);
    return [read.readName(own.slice(0, -1).join(" "), conditions, "condition"), own.at(-1)];
  };
  const outcomes = [...shape.matchAll(/w+N/g)].map(outcome);
  if (new Map(outcomes).size < outcomes.length) refuse("it names one condition twice");
  return [{ outcomes: Object.fromEntries(outcomes) }];
}

/** Join the two sides of a line, which a sheet may have in different rows. */
function gather(found, part, number) {
  const { leg, of, line, outcomes } = part;
  const key = JSON.stringify(leg ?? (of ? [of.toSorted(), line] : Object.keys(outcomes).sort()));
  const earlier = found.get(key) ?? { number, row: {} };
  const differs = (field) => field in part && field in earlier.row && !sameValue(part[field], earlier.row[field]);
  if (["over", "under", "outcomes", "probability"].some(differs)) {
    refuse(`it repeats row ${earlier.number} at another price; keep one of them`);
  }
  found.set(key, { number: earlier.number, row: { ...earlier.row, ...part } });
}

function finished(row) {
  if (row.leg) return row;
  if (row.outcomes) return { outcomes: withOdds(row.outcomes) };
  const { of, line, ...sides } = row;
  const missing = ["over", "under"].find((side) => !sides[side]);
  if (missing) refuse(`${isolated(sum(of))} at ${line} needs the odds of its ${missing} too`);
  return { of: writtenSum(of), line, ...withOdds(sides) };
}

// A spreadsheet drops the plus of American odds, which then shows only by the minus beside it.
function withOdds(outcomes) {
  const isAmerican = Object.values(outcomes).some((text) => /^\(?[+-]/.test(text));
  const signed = (text) => (isAmerican && /^\d{3,}$/.test(text) ? `+${text}` : text);
  const odds = Object.entries(outcomes).map(([name, text]) => [name, read.readOdds(signed(text))]);
  const book = odds.reduce((total, [, { decimal }]) => total + 1 / decimal, 0);
  if (book < BOOK[0] || book > BOOK[1]) {
    refuse(`its odds make chances that add up to ${fixed(book * 100, 0)}%, so one is wrong or missing`);
  }
  return Object.fromEntries(odds.map(([name, { written }]) => [name, written]));
}

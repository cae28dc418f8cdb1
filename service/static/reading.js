// Read numbers, odds and names as people type and paste them. What is unclear throws `Unreadable`.

import { listed } from "./format.js";

export const MOST_ODDS = 1e15;

const MOST_SUGGESTED = 3;
const FRACTIONS = { "½": ".5", "¼": ".25", "¾": ".75" };
const SIDES = { over: /^(over|o|ov|above|higher|>)$/i, under: /^(under|u|un|below|lower|<)$/i };
const EVENS = /^\(?(evens?|evs?)\)?$/i;
const FILLERS = ["player", "jr", "sr"];

class Unreadable extends Error {}

export function refuse(words) {
  throw new Unreadable(words);
}

/** {value} of `read()`, or its {fault} in words. */
export function attempt(read) {
  try {
    return { value: read() };
  } catch (error) {
    if (error instanceof Unreadable) return { fault: error.message };
    throw error;
  }
}

/** Without what copying adds: unseen marks, and other forms of digits, spaces and the minus. */
export const clean = (text) =>
  text
    .replace(/(?<=\d) ?[½¼¾]|[½¼¾]/g, (sign) => FRACTIONS[sign.trim()])
    .normalize("NFKC")
    .replace(/\p{Cf}/gu, "")
    .replace(/[\u2010-\u2015\u2212]/g, "-")
    .trim();

const GROUPED = /^[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/;

/** A comma that may mark either thousands or decimals, as in 1,086. */
export const hasUnclearComma = (text) => /^[+-]?[1-9]\d{0,2},\d{3}$/.test(text);

/** A number such as 2.5, 2,5, 1,086.9 or 4e-7, or else NaN. */
export function unsigned(text) {
  if (hasUnclearComma(text)) return NaN;
  if (GROUPED.test(text)) return Number(text.replaceAll(",", ""));
  return /^(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i.test(text) ? Number(text.replace(",", ".")) : NaN;
}

export const unclearComma = (text) =>
  `“${text}” may be ${text.replace(",", "")} or ${text.replace(",", ".")}; write one of those`;

function refuseUnclearComma(text) {
  if (hasUnclearComma(text)) refuse(unclearComma(text));
}

export function readNumber(given) {
  const text = clean(given);
  refuseUnclearComma(text);
  if (!text) refuse("a number is missing");
  const size = unsigned(text.replace(/^[+-]/, ""));
  if (!Number.isFinite(size)) refuse(`“${text}” is not a number`);
  return text.startsWith("-") ? -size : size;
}

/** {written} as the API takes them, and {decimal}. */
export function readOdds(given) {
  const text = clean(String(given)).replace(/^@|\s/g, "").replace(/^\((.*)\)$/, "$1");
  const american = /^([+-])(\d{3,}|\d{1,3}(?:,\d{3})+)$/.exec(text);
  const fraction = /^(\d+)[/⁄](\d+)$/.exec(EVENS.test(text) ? "1/1" : text);
  const cents = /^([\d.]+)[¢c]$/.exec(text);
  let written, decimal;
  if (american) {
    const size = Number(american[2].replaceAll(",", ""));
    written = american[1] + size;
    decimal = size >= 100 && 1 + (american[1] === "+" ? size / 100 : 100 / size);
  } else if (fraction) {
    [written, decimal] = [`${fraction[1]}/${fraction[2]}`, 1 + fraction[1] / fraction[2]];
  } else if (/^[1-9]\d{2,}$/.test(text)) {
    refuse(`“${text}” may be American or decimal odds; write +${text} or ${text}.0`);
  } else {
    refuseUnclearComma(text);
    written = decimal = cents ? 100 / cents[1] : unsigned(text);
  }
  if (decimal > 1 && decimal <= MOST_ODDS) return { written, decimal };
  refuse(`“${text}” is not odds such as 2.5, +150, -110 or 5/2, which pay above 1 and up to 1e15`);
}

export const sideOf = (word) => Object.keys(SIDES).find((side) => SIDES[side].test(word));

/** The words of a typed line. A comma never separates two numbers, since it may be part of one. */
export function wordsOf(text) {
  const spaced = clean(text).replace(/(?<=\d) (?=¢)/g, "").replace(/[<>]/g, " $& ").replace(/@\s*/g, " @");
  const words = spaced.split(/[\s;|"“”]+/).map((word) => word.replace(/[,:]+$/, ""));
  const sideAndLine = (word) => /^([ou])([+-]?[\d.,]*\d(?:e[+-]?\d+)?)$/i.exec(word)?.slice(1);
  return words.flatMap((word) => sideAndLine(word) ?? word).filter(Boolean);
}

const foldedWords = (text) =>
  clean(text).normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().match(/[\p{L}\p{N}]+|\+/gu) ?? [];

const foldings = new WeakMap(); // each list of names, folded once

/** Those of `names` that `text` may mean: itself, else its spelling apart, else with more words. */
function namesLike(text, names) {
  if (names.includes(text)) return [text];
  if (!foldings.has(names)) foldings.set(names, names.map(foldedWords));
  const [words, folded] = [foldedWords(text), foldings.get(names)];
  const telling = words.filter((word) => !FILLERS.includes(word));
  const tests = [
    (own) => own.join("") === words.join(""),
    (own) => words.every((word) => own.includes(word)),
    (own) => telling.length > 0 && telling.every((word) => own.includes(word)),
  ];
  const found = tests.map((test) => names.filter((_, place) => words.length && test(folded[place])));
  return found.find((some) => some.length) ?? [];
}

function readName(text, names, noun) {
  const found = namesLike(text, names);
  if (found.length === 1) return found[0];
  if (!found.length) refuse(`the board has no ${noun} like “${text}”`);
  const some = [...found.slice(0, MOST_SUGGESTED), ...(found.length > MOST_SUGGESTED ? ["others"] : [])];
  refuse(`“${text}” may be ${listed(some, "disjunction")}`);
}

/** The measures to add up. In "Ann points + rebounds", both are Ann's. */
export function readSum(text, measures) {
  const isOne = namesLike(text, measures).length > 0;
  const [first, ...rest] = isOne ? [text] : text.split("+").map((part) => part.trim());
  const head = readName(first, measures, "measure");
  const owner = head.slice(0, head.lastIndexOf(".") + 1);
  const owned = measures.filter((name) => owner && name.startsWith(owner));
  const isOwned = (part) => !measures.includes(part) && namesLike(part, owned).length > 0;
  const of = [head, ...rest.map((part) => readName(part, isOwned(part) ? owned : measures, "measure"))];
  return new Set(of).size === of.length ? of : refuse(`“${text}” names one measure twice`);
}

// A ticket's leg as the page keeps it: {condition}, or a line {of, side, line}. Either may have
// `odds`, and a `board` if it is not the open one. `line` and `odds` are text, as typed.

import { termsOf, tidy } from "./format.js";
import { MOST_ODDS, readNumber, readOdds, readSum, refuse, sideOf, wordsOf } from "./reading.js";

export const MOST_LEGS = 32;

export const idOf = (literal) => literal.replace(/^!/, "");

export function isLeg(leg) {
  const isText = (value) => typeof value === "string";
  const { board = "", odds = "", condition, of, side, line } = leg ?? {};
  if (!isText(board) || !isText(odds)) return false;
  if (condition !== undefined) return isText(condition) && condition !== "" && !of && !side;
  const isSum = Array.isArray(of) && of.length > 0 && of.every(isText);
  return isSum && isText(line) && ["over", "under"].includes(side);
}

/** A line from words such as "ann points + rebounds over 30.5 -110". */
export function readLine(text, board) {
  const words = wordsOf(text);
  const place = words.findLastIndex(sideOf);
  const [line, odds, ...more] = words.slice(place + 1);
  if (place < 1 || !line || more.length) {
    refuse("write a measure, then over or under, then the line, and perhaps its odds");
  }
  if (/^[+-]?\d{1,3}$/.test(line) && /^\d{3}([.,]\d+)?$/.test(odds)) {
    refuse(`“${line} ${odds}” may be one number; write ${line}${odds}, or put @ before the odds`);
  }
  const of = readSum(words.slice(0, place).join(" "), board.measures);
  readNumber(line);
  if (odds) readOdds(odds);
  return { of, side: sideOf(words[place]), line, ...(odds && { odds: odds.replace("@", "") }) };
}

export function opposite(leg) {
  const { condition, side, odds, ...rest } = leg; // its odds were for the other side
  if (!condition) return { ...rest, side: side === "over" ? "under" : "over" };
  return { ...rest, condition: condition === idOf(condition) ? `!${condition}` : idOf(condition) };
}

/** What a leg tests, {of, needs} among it, or nothing if its `board` no longer has that. */
export function subjectOf(leg, board) {
  if (leg.condition) return board.conditions.get(idOf(leg.condition));
  return leg.of.every((name) => board.measures.includes(name)) ? leg : undefined;
}

/** A sum as the API takes it, whose lists hold only counters. */
function writtenSum(of) {
  if (of.length === 1) return of[0];
  return of.includes("level") || of.includes("clock") ? Object.fromEntries(termsOf(of)) : of;
}

/** The leg as the API takes it. */
export function written({ board, condition, of, side, line, odds }) {
  const test = condition ? { condition } : { of: writtenSum(of), [side]: readNumber(line) };
  return { ...test, ...(board && { board }), ...(odds?.trim() && { odds: readOdds(odds).written }) };
}

/** The odds that `board` itself offers for these legs together, as its ranking counts them. */
export function offered(legs, board) {
  const ids = new Set(legs.map((leg) => !leg.board && leg.condition));
  if (ids.size < legs.length || ![...ids].every((id) => board.conditions.has(id))) return undefined;
  const isThese = ({ conditions }) => conditions.length === ids.size && conditions.every((id) => ids.has(id));
  const isOwn = legs.length === 1 && legs[0].odds?.trim();
  const quote = !isOwn && board.quotes.find(isThese);
  if (quote) return quote.odds;
  const each = [...ids].map((id) => board.conditions.get(id).odds);
  if (board.written.payout !== "product" || ids.size < 2 || !each.every(Boolean)) return undefined;
  const decimal = (odds) => (Number.isFinite(odds) ? odds : readOdds(odds).decimal);
  const product = each.reduce((total, odds) => total * decimal(odds), 1);
  return product <= MOST_ODDS ? tidy(product) : undefined;
}

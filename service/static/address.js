// The address: "#board", then "?" and whatever the user has chosen of the ranking and the ticket.

import { isLeg, MOST_LEGS } from "./legs.js";

export const ORDERS = ["lift", "edge", "probability"];
export const MOST_SHOWN = 100;

// Each default comes first. An empty `push` is not sent, which leaves it to the venues' custom.
const RULES = { push: ["", "lose", "drop"], scratch: ["void", "drop"] };

export function partsOf(hash) {
  const [, name, query] = /^#?([^?]*)\??(.*)/s.exec(hash);
  return { name, query };
}

/** {rank, ticket, unread}. `legs` is null for a ticket that follows the best result. */
export function viewOf(query) {
  const [given, unread] = [new URLSearchParams(query), []];
  const take = (name, isGood) => {
    if (given.has(name) && isGood(given.get(name))) return given.get(name);
    if (given.has(name)) unread.push(name);
  };
  const by = take("by", (text) => ORDERS.includes(text));
  const top = take("top", (text) => /^[1-9]\d*$/.test(text) && Number(text) <= MOST_SHOWN);
  const legs = given.getAll("leg").filter(Boolean).map(readLeg);
  const hasLegs = take("leg", () => legs.every(isLeg) && legs.length <= MOST_LEGS) != null;
  const ticket = { legs: hasLegs ? legs : null, odds: (hasLegs && given.get("odds")) || "" };
  for (const [name, words] of Object.entries(RULES)) {
    ticket[name] = take(name, (text) => words.includes(text)) ?? words[0];
  }
  return { rank: { ...(by && { by }), ...(top && { top: Number(top) }) }, ticket, unread };
}

export function queryOf({ rank, ticket }) {
  const query = new URLSearchParams(rank);
  if (ticket.legs?.length === 0) query.append("leg", "");
  for (const leg of ticket.legs ?? []) {
    const isPlain = Object.keys(leg).length === 1 && !leg.condition.startsWith("{");
    query.append("leg", isPlain ? leg.condition : JSON.stringify(leg));
  }
  if (ticket.odds) query.append("odds", ticket.odds);
  for (const [name, [usual]] of Object.entries(RULES)) {
    if (ticket[name] !== usual) query.append(name, ticket[name]);
  }
  return String(query);
}

function readLeg(text) {
  try {
    return text.startsWith("{") ? JSON.parse(text) : { condition: text };
  } catch {
    return null;
  }
}

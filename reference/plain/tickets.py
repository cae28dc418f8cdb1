"""Tickets in plain Python and exact fractions, path by path, from the boards as they were written.

It takes well-formed requests only, and knows no budgets.
"""

import math
from collections import Counter
from fractions import Fraction
from typing import Any, NamedTuple

from jointrank.reference.plain.numbers import (
    Document,
    PlainBet,
    StakeShares,
    decimal_odds,
    measures_of,
    ticks_of,
)
from jointrank.reference.plain.walk import PlainWalker, scenarios

_MOST_PATHS = 2**23

Measures = dict[str, int]
Payment = tuple[Fraction, Fraction, bool]
"""On one path: the share of the odds that is paid, the stake not lost, and whether any leg won."""


class _Path(NamedTuple):
    weight: int
    out: set[str]
    measures: Measures


class PlainTickets:
    def __init__(self, boards: dict[str, Document]) -> None:
        self._boards = boards
        self._walked: dict[tuple[str, int], list[_Path]] = {}

    def price(self, request: Document) -> list[Document | None]:
        """Each ticket's figures, or None where its `given` never hold."""
        return [self._deep_enough(request, ticket) for ticket in request["tickets"]]

    def _deep_enough(self, request: Document, ticket: Document) -> Document | None:
        legs = [self._spelt_out(request, leg) for leg in ticket["legs"]]
        given = [self._spelt_out(request, leg) for leg in ticket.get("given", [])]
        if len(legs) == 1 and "odds" in ticket:
            legs[0]["odds"] = ticket["odds"]
        odds = legs[0].get("odds") if len(legs) == 1 else ticket.get("odds")
        names = [x["board"] for x in legs + given if "result" not in x]
        paths = {name: self._boards[name].get("paths", 10_000) for name in names}
        is_lost = any(leg.get("result") == "lost" for leg in legs)
        while True:
            result = self._figures(legs, given, odds, paths, request.get("scratch", "void"))
            wanted, more = request.get("precision"), {k: 4 * n for k, n in paths.items()}
            more = paths | {name: count for name, count in more.items() if count <= _MOST_PATHS}
            if not wanted or more == paths or result == {"void": True} or (result and is_lost):
                return result
            if result and result["price"] and result["standard_error"] <= wanted * result["price"]:
                return result
            paths = more

    def _spelt_out(self, request: Document, written: Any) -> Document:
        leg: Document = {"condition": written} if isinstance(written, str) else written
        if "result" in leg:
            return leg | {"board": None, "needs": set()}
        leg = {"board": request.get("board")} | leg
        board = self._boards[leg["board"]]
        if "legs" in leg:
            members = [self._spelt_out({"board": leg["board"]}, each) for each in leg["legs"]]
            return leg | {"legs": members, "needs": set().union(*(m["needs"] for m in members))}
        if name := leg.get("condition"):
            found = {c["id"]: c for c in board["conditions"]}[name.removeprefix("!")]
            opposite = name.startswith("!")
            leg = {k: v for k, v in found.items() if k != "odds" or not opposite} | leg
            leg["opposite"] = opposite
        bet = PlainBet(leg, ticks_of(board), measures_of(board))
        return {"push": request.get("push")} | leg | {"bet": bet, "needs": bet.needs}

    def _paths(self, name: str, count: int) -> list[_Path]:
        if (name, count) not in self._walked:
            board, walked = self._boards[name], self._walked.setdefault((name, count), [])
            for scenario in scenarios(board):
                walker = PlainWalker(board, scenario, lambda: None)
                ends = (walker.walk(path).measures for path in range(count))
                walked += (_Path(scenario.weight, scenario.out, end) for end in ends)
        return self._walked[name, count]

    def _figures(
        self,
        legs: list[Document],
        given: list[Document],
        odds: Any,
        paths: dict[str, int],
        scratch: str,
    ) -> Document | None:
        parts: list[tuple[Any, ...]] = []
        for name, count in paths.items():
            own, conditions = ([x for x in some if x["board"] == name] for some in (legs, given))
            needs = set().union(*(x["needs"] for x in conditions + own * (scratch == "void")))
            every = self._paths(name, count)
            kept = [path for path in every if not needs & path.out]
            held = [p for p in kept if all(_holds(x, p.measures) for x in conditions)]
            weights = [sum(path.weight for path in some) for some in (every, kept, held)]
            parts.append((own, held, count, *weights))
        if decided := [leg for leg in legs if "result" in leg]:  # on one path, which is no sample
            parts.append((decided, [_Path(1, set(), {})], 0, 1, 1, 1))
        if not all(part[4] for part in parts):
            return {"void": True}
        if not all(part[5] for part in parts):
            return None

        price = all_won = independent = stands = Fraction(1)
        payments: dict[Payment, Fraction] = {(Fraction(1), Fraction(1), False): Fraction(1)}
        variance, lacks_odds = Fraction(0), False
        for own, held, count, whole, kept_weight, held_weight in parts:
            rows = [[_shares(leg, path) for leg in own] for path in held]

            def mean(values: Any, held: list[_Path] = held, weight: int = held_weight) -> Fraction:
                return Fraction(
                    sum(p.weight * v for p, v in zip(held, values, strict=True)), weight
                )

            wons = [mean(row[n][0] for row in rows) for n in range(len(own))]
            backs = [mean(row[n][1] for row in rows) for n in range(len(own))]
            fair = [w / (1 - b) if b < 1 else Fraction(1) for w, b in zip(wons, backs, strict=True)]
            offered = [
                1 / _odds(x["odds"]) if "odds" in x else f for x, f in zip(own, fair, strict=True)
            ]
            xs = [_worth(row, fair) for row in rows]
            price *= (worth := mean(xs))
            here = [(_payment(row, offered), p.weight) for row, p in zip(rows, held, strict=True)]
            payments = _joined(payments, here)
            all_won *= mean(all(won == 1 for won, _ in row) for row in rows)
            independent *= math.prod(fair)
            stands *= Fraction(kept_weight, whole)
            lacks_odds |= any(b == 1 and "odds" not in x for x, b in zip(own, backs, strict=True))
            if worth and count:
                n, b = (
                    count * Fraction(held_weight, kept_weight),
                    max((b for b in backs if b < 1), default=0),
                )
                spread = mean((x - worth) ** 2 for x in xs) / worth**2
                variance += max(spread, 1 / n) / (n * (1 - b) ** 2)
        has_edge = odds is not None and not lacks_odds
        edge = _paid(payments, _odds(odds)) - 1 if has_edge else None
        figures = {
            "price": price,
            "fair_odds": 1 / price if price else None,
            "standard_error": price * math.sqrt(variance) if price else None,
            "probability": all_won,
            "independent": independent,
            "lift": price / independent if price else None,
            "odds": None if odds is None else _odds(odds),
            "edge": edge,
            "stands": stands,
        }
        floats = {name: None if value is None else float(value) for name, value in figures.items()}
        return {"void": False, "paths": paths, **floats}


def _worth(row: list[StakeShares], rates: list[Fraction]) -> Fraction:
    return Fraction(math.prod(won + back * c for (won, back), c in zip(row, rates, strict=True)))


def _payment(row: list[StakeShares], rates: list[Fraction]) -> Payment:
    return _worth(row, rates), _worth(row, [Fraction(1)] * len(row)), any(won for won, _ in row)


def _joined(
    earlier: dict[Payment, Fraction], paths: list[tuple[Payment, int]]
) -> dict[Payment, Fraction]:
    """Give the chance of each payment once one more board's paths, with their weights, count."""
    weights: Counter[Payment] = Counter()
    for payment, weight in paths:
        weights[payment] += weight
    joined: dict[Payment, Fraction] = {}
    for (share, stake, won), chance in earlier.items():
        for (more_share, more_stake, more_won), weight in weights.items():
            both = (share * more_share, stake * more_stake, won or more_won)
            joined[both] = joined.get(both, Fraction(0)) + chance * weight / weights.total()
    return joined


def _paid(payments: dict[Payment, Fraction], odds: Fraction) -> Fraction:
    each = payments.items()
    return Fraction(
        sum(p * (max(odds * share, stake) if won else stake) for (share, stake, won), p in each)
    )


def _holds(leg: Document, measures: Measures) -> bool:
    if "legs" in leg:
        return bool(sum(_holds(member, measures) for member in leg["legs"]) >= leg["at_least"])
    return bool(leg["bet"].holds(measures) != bool(leg.get("opposite")))


def _shares(leg: Document, path: _Path) -> StakeShares:
    if leg["needs"] & path.out or leg.get("result") == "void":
        return Fraction(0), Fraction(1)
    if "result" in leg:
        return Fraction(leg["result"] == "won"), Fraction(0)
    if "legs" in leg:
        return Fraction(_holds(leg, path.measures)), Fraction(0)
    shares: StakeShares = leg["bet"].shares(path.measures, leg["push"], bool(leg.get("opposite")))
    return shares


def _odds(odds: Any) -> Fraction:
    return Fraction(decimal_odds(odds))

"""The steps from a checked request to its reply."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import orjson

from jointrank.board.compiled import NONE
from jointrank.engine.sample import MAX_PART_BYTES
from jointrank.engine.stopping import stop_point
from jointrank.errors import BadInput, JointrankError, OverBudget
from jointrank.operations import Version
from jointrank.pricing import settlement
from jointrank.pricing.legs import SettledLeg, Test, inside, measures_of, settle
from jointrank.pricing.settlement import NEVER_GIVEN, NO_TOTALS, PRICED, VOID, Floats
from jointrank.tickets.paths import Steps, deepest, tested
from jointrank.tickets.reading import ReadTicket, TicketRequest

MAX_MEASURES = 1024

_BRIEF_LEGS, _BRIEF_VALUES = 32, 2**19
_NIL = "No path won, so the price of 0 may only mean that it is rare; ask for a `precision`."
_IMPRECISE = "`precision` was not reached within the limits on paths."
_CUT_SHORT = "Paths of %s were cut short, so totals may be too low; raise its `steps`."
_LACKS_ODDS = "`edge` needs the odds of a leg that always drops out; give that leg `odds`."
_UNSTATED_PUSH = (
    'A whole or quarter line was settled with `push` as "lose". Most venues refund a push: '
    'say `"push": "drop"` for that, or "lose" to keep this.'
)


class _Leg(NamedTuple):
    board: str
    settled: SettledLeg
    measures: set[int]
    is_unstated: bool  # it can push, and no rule was given


class _Part(NamedTuple):
    """A ticket's legs and `given` on one board."""

    ticket: int
    legs: list[_Leg]
    given: list[_Leg]


class TicketsOperation:
    """`versions` has each board of the request, after its what-if, or why it is missing."""

    def __init__(
        self,
        request: TicketRequest,
        versions: Mapping[str, Version[Any] | JointrankError],
        engine: str,
    ) -> None:
        self._request, self._engine, self._failures = request, engine, versions
        self._versions = {k: v for k, v in versions.items() if not isinstance(v, JointrankError)}
        self._legs: dict[int, _Leg] = {}  # by number; as a `given`, by ~number
        self._parts: dict[int, dict[str, _Part]] = {}
        self._odds = np.zeros(len(request.tickets), np.int64)
        self._cut_short: set[tuple[str, int]] = set()
        self._results: list[Any] = [None] * len(request.tickets)
        for number, ticket in enumerate(request.tickets):
            try:
                self._parts[number] = self._divide(number, ticket)
            except JointrankError as error:
                self._results[number] = {"error": error.problem()}
        values = self._check_work()
        self.is_brief = (
            request.size <= _BRIEF_LEGS and values <= _BRIEF_VALUES and not request.rules.precision
        )

    def steps(self) -> Steps[bytes]:
        waiting = {number: dict.fromkeys(parts, 0) for number, parts in self._parts.items()}
        while waiting:
            rows = yield from self._price(waiting)
            waiting = {n: at for n, at in waiting.items() if not self._finish(n, at, rows[n])}
        versions = self._versions.items()
        reply = {
            "versions": {name: version.number for name, version in versions},
            "warnings": [f"{name}: {w}" for name, v in versions for w in v.named.board.warnings],
            "results": self._results,
        }
        return orjson.dumps(reply)

    def _divide(self, number: int, ticket: ReadTicket | BadInput) -> dict[str, _Part]:
        if isinstance(ticket, BadInput):
            raise ticket
        parts: dict[str, _Part] = {}
        for place, key in enumerate(ticket.legs + [~each for each in ticket.given]):
            leg = self._legs.get(key) or self._settle(
                key, number, place - len(ticket.legs) * (key < 0)
            )
            part = parts.get(leg.board) or parts.setdefault(leg.board, _Part(number, [], []))
            (part.given if key < 0 else part.legs).append(leg)
        lone = self._legs[ticket.legs[0]].settled.odds_ppm if len(ticket.legs) == 1 else 0
        self._odds[number] = ticket.odds_ppm or lone
        return parts

    def _settle(self, key: int, ticket: int, place: int) -> _Leg:
        board, written = self._request.legs[max(key, ~key)]
        if isinstance(version := self._failures[board], JointrankError):
            raise type(version)(str(version))
        push = written.push or self._request.rules.push
        try:
            settled = settle(
                version.named.board, version.state, written, drops=key >= 0 and push == "drop"
            )
        except BadInput as error:
            field = f"tickets[{ticket}].{'given' if key < 0 else 'legs'}[{place}]"
            raise inside(field, error) from None
        is_unstated = settled.could_push and push is None
        self._legs[key] = _Leg(board, settled, measures_of(settled.wins), is_unstated)
        return self._legs[key]

    def _check_work(self) -> int:
        """Gives how many values the distinct legs read."""
        by_board, values = defaultdict[str, list[_Leg]](list), 0
        for leg in self._legs.values():
            by_board[leg.board].append(leg)
        measures = 0
        for name, legs in by_board.items():
            named, _, state, _ = self._versions[name]
            paths, terms = state.choices * named.board.paths, sum(len(leg.measures) for leg in legs)
            named.budgets.check_table(named.board, state)
            named.budgets.check_part("terms of legs", paths, terms, named.budgets.conditions)
            measures += len(set[int]().union(*(leg.measures for leg in legs)))
            values += paths * terms
        if measures > MAX_MEASURES:
            raise OverBudget(
                f"tickets: they read {measures:,} distinct measures and the limit is "
                f"{MAX_MEASURES:,}; split the request"
            )
        return values

    def _price(self, depths: dict[int, dict[str, int]]) -> Steps[list[list[float]]]:
        """Boards go in the order of their names, so no ticket's figures depend on another."""
        groups = defaultdict[tuple[str, int], list[_Part]](list)
        for number, by_board in depths.items():
            for place in by_board.items():
                groups[place].append(self._parts[number][place[0]])
        totals = NO_TOTALS[None].repeat(len(self._odds), axis=0)
        for (name, depth), parts in sorted(groups.items()):
            for batch in self._batches(name, depth, parts):
                stop_point()
                yield from self._add(name, depth, batch, totals)
        rows = np.empty((len(totals), 10))
        settlement.figures(totals, self._odds, rows)
        listed: list[list[float]] = rows.tolist()
        return listed

    def _batches(self, name: str, depth: int, parts: list[_Part]) -> Iterator[list[_Part]]:
        """Each with planes and values of bounded size, unless one part alone needs more."""
        named, _, state, _ = self._versions[name]
        room_bits = 8 * MAX_PART_BYTES // (state.choices * named.board.paths * 4**depth)
        if 2 * self._request.size + 32 * len(named.board.measures) <= room_bits:
            yield parts
            return
        first, legs, measures = 0, 0, set[int]()
        for place, part in enumerate(parts):
            own = set[int]().union(*(leg.measures for leg in part.legs + part.given))
            count = len(part.legs) + len(part.given)
            if place > first and 2 * (legs + count) + 32 * len(measures | own) > room_bits:
                yield parts[first:place]
                first, legs, measures = place, 0, set()
            legs, measures = legs + count, measures | own
        yield parts[first:]

    def _add(self, name: str, depth: int, parts: list[_Part], totals: Floats) -> Steps[None]:
        tests: dict[Test, int] = {}
        places: dict[int, int] = {}
        table: list[int] = []

        def enter(leg: _Leg) -> int:
            wins, needs, odds, _, lands, halves_won, halves_back = leg.settled
            first = tests.setdefault(wins, len(tests) + 1)
            second = tests.setdefault(lands, len(tests) + 1) if lands else NONE
            table.extend(
                (first, second, halves_won, halves_back, needs - (needs >> 63 << 64), odds)
            )
            return places.setdefault(id(leg), len(places))

        entries: list[int] = []
        rows: list[int] = []
        for number, legs, given in parts:
            first, ticket = len(entries), self._request.tickets[number]
            entries += [places.get(id(leg), NONE) + 1 or enter(leg) + 1 for leg in legs + given]
            lone = (
                ticket.odds_ppm if isinstance(ticket, ReadTicket) and len(ticket.legs) == 1 else 0
            )
            rows += (number, first, first + len(legs), len(entries), lone)
        planes, values = yield from tested(self._versions[name], self._engine, list(tests), depth)
        if values.cut_short:
            self._cut_short.add((name, depth))
        settlement.add_board(
            planes,
            values.weights.copy(),
            values.out.astype(np.int64),
            np.array(table).reshape(-1, 6),
            np.array(entries) - 1,
            np.array(rows).reshape(-1, 5),
            self._request.rules.scratch == "void",
            totals,
        )

    def _finish(self, number: int, depths: dict[str, int], row: list[float]) -> bool:
        """Write a ticket's result, or else deepen its boards."""
        status, price, fair_odds, error, probability, independent, lift, odds, edge, stands = row
        precision, parts = self._request.rules.precision, self._parts[number]
        is_rough = bool(precision and not (status == PRICED and error <= precision * price))
        if status == VOID:
            self._results[number] = {"void": True}
            return True
        if is_rough and self._deepen(parts, depths):
            return False
        if status == NEVER_GIVEN:
            never = BadInput(
                f"tickets[{number}].given: it holds on no path; loosen it"
                + ("" if precision else ", or ask for a `precision`")
            )
            self._results[number] = {"error": never.problem()}
            return True
        warnings = [] if price else [_NIL]
        if is_rough:
            warnings.append(_IMPRECISE)
        if self._cut_short:
            warnings += (_CUT_SHORT % at[0] for at in depths.items() if at in self._cut_short)
        if math.isnan(edge) and not math.isnan(odds):
            warnings.append(_LACKS_ODDS)
        if any(leg.is_unstated for part in parts.values() for leg in part.legs):
            warnings.append(_UNSTATED_PUSH)
        self._results[number] = {  # NaN is written as null
            "void": False,
            "price": price,
            "fair_odds": fair_odds,
            "standard_error": error,
            "probability": probability,
            "independent": independent,
            "lift": lift,
            "odds": odds,
            "edge": edge,
            "stands": stands,
            "paths": {k: self._versions[k].named.board.paths << 2 * at for k, at in depths.items()},
            "warnings": warnings,
        }
        return True

    def _deepen(self, parts: dict[str, _Part], depths: dict[str, int]) -> bool:
        before = sum(depths.values())
        for name, part in parts.items():
            legs = part.legs + part.given
            measures = len(set[int]().union(*(leg.measures for leg in legs)))
            last = deepest(self._versions[name], measures, 2 * len(legs))
            depths[name] = min(depths[name] + 1, last)
        return sum(depths.values()) > before

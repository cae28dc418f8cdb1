"""The prices of a checked request's tickets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from jointrank.errors import BadInput, OverBudget
from jointrank.pricing import settlement
from jointrank.pricing.settlement import NEVER_GIVEN, PRICED, VOID, Totals
from jointrank.questions.needs import Steps
from jointrank.questions.tickets.paths import deepest
from jointrank.questions.tickets.reading import TicketRequest
from jointrank.questions.tickets.settling import (
    CUT_SHORT,
    Boards,
    Settler,
    after_what_ifs,
    measures_of_legs,
)

MAX_MEASURES = 1024

_NIL = "No path won, so the price of 0 may only mean that it is rare; ask for a `precision`."
_IMPRECISE = "`precision` was not reached within the limits on paths."
_LACKS_ODDS = "`edge` needs the odds of a leg that always drops out; give that leg `odds`."

Depths = dict[str, int]


def tickets(request: TicketRequest, boards: Boards) -> Steps[bytes]:
    """Price tickets. `boards` has each board's latest version, or else why it is missing."""
    boards = yield from after_what_ifs(request, boards)
    settler = Settler(request, boards, is_deep=bool(request.precision))
    if settler.measures > MAX_MEASURES:
        raise OverBudget(
            f"tickets: they read {settler.measures:,} distinct measures and the limit is "
            f"{MAX_MEASURES:,}; split the request"
        )
    return (yield from _Pricing(request, settler).steps())


class _Pricing:
    """Prices one request's tickets, a board and a depth at a time."""

    def __init__(self, request: TicketRequest, settler: Settler) -> None:
        self._request, self._settler, self._versions = request, settler, settler.versions
        self._results: list[Any] = [None] * len(request.odds)
        for number, error in settler.errors.items():
            self._results[number] = {"error": error.problem()}

    def steps(self) -> Steps[bytes]:
        """Price every ticket, and then again on more paths those that lack their `precision`."""
        settler = self._settler
        yield settler.work
        waiting = self._finish((yield from settler.totals()), settler.good, {})
        while waiting:
            groups = defaultdict[tuple[str, int], list[int]](list)
            for number, depths in waiting.items():
                for place in depths.items():
                    groups[place].append(number)
            totals = settler.begin(list(waiting))
            for (name, depth), some in sorted(groups.items()):
                yield from settler.add(name, depth, some, settler.legs_of(name, some), totals)
            waiting = self._finish(totals, list(waiting), waiting)
        return orjson.dumps(settler.opening() | {"results": self._results})

    def _finish(
        self, totals: Totals, tickets: Sequence[int], depths: Mapping[int, Depths]
    ) -> dict[int, Depths]:
        """Write the results, and return the tickets that need more paths, with their depths."""
        request, precision, deeper = self._request, self._request.precision, {}
        rows = settlement.figures(totals.sums, totals.spreads).tolist()
        cut_short, decided = self._settler.cut_short, self._settler.decided
        only = (
            dict.fromkeys(request.boards, 0) if len(request.boards) == 1 and not decided else None
        )
        only_paths = only and self._versions and self._paths(only)
        for number in tickets:
            status, price, fair, error, won, independent, lift, odds, edge, stands = rows[number]
            at = depths.get(number) or only or dict.fromkeys(request.boards_of([number]), 0)
            is_lost = not price and decided and self._settler.is_lost(number)
            is_rough = precision and not (
                status == PRICED and (is_lost or error <= precision * price)
            )
            if status == VOID:
                self._results[number] = {"void": True}
            elif is_rough and (next_depths := self._deepened(number, at)) != at:
                deeper[number] = next_depths
            elif status == NEVER_GIVEN:
                remedy = "loosen it" if precision else "loosen it, or ask for a `precision`"
                never = BadInput(f"tickets[{number}].given: it holds on no path; {remedy}")
                self._results[number] = {"error": never.problem()}
            else:
                warnings = [] if price or is_lost else [_NIL]
                if is_rough:
                    warnings.append(_IMPRECISE)
                if cut_short:
                    warnings += (CUT_SHORT % p[0] for p in at.items() if p in cut_short)
                if edge != edge and odds == odds:  # NaN stands for null, and is written so
                    warnings.append(_LACKS_ODDS)
                self._results[number] = {
                    "void": False,
                    "price": price,
                    "fair_odds": fair,
                    "standard_error": error,
                    "probability": won,
                    "independent": independent,
                    "lift": lift,
                    "odds": odds,
                    "edge": edge,
                    "stands": stands,
                    "paths": only_paths if at is only else self._paths(at),
                    "warnings": warnings,
                }
        return deeper

    def _paths(self, depths: Depths) -> dict[str, int]:
        return {name: self._versions[name].board.paths << 2 * at for name, at in depths.items()}

    def _deepened(self, ticket: int, depths: Depths) -> Depths:
        """Return a ticket's depths, each one deeper where its board's budgets allow."""

        def step(name: str, depth: int) -> int:
            legs = self._settler.legs_of(name, [ticket])
            return min(
                depth + 1, deepest(self._versions[name], len(measures_of_legs(legs)), 2 * len(legs))
            )

        return {name: step(name, depth) for name, depth in depths.items()}

"""The prices of a checked request's tickets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from jointrank.board.compiled import Floats, Ints
from jointrank.errors import BadInput, OverBudget
from jointrank.pricing import settlement
from jointrank.pricing.settlement import LACKS_ODDS, NEVER_GIVEN, NIL, VOID
from jointrank.questions.needs import Steps
from jointrank.questions.tickets.paths import deepest
from jointrank.questions.tickets.reading import TicketRequest
from jointrank.questions.tickets.resolved import count_measures
from jointrank.questions.tickets.settling import (
    CUT_SHORT,
    Boards,
    Settler,
    after_what_ifs,
)
from jointrank.questions.tickets.writing import fixed_form, priced_form, reply

MAX_MEASURES = 1024

_NIL = "No path won, so the price of 0 may only mean that it is rare; ask for a `precision`."
_IMPRECISE = "`precision` was not reached within the limits on paths."
_LACKS_ODDS = "`edge` needs the odds of a leg that always drops out; give that leg `odds`."
_VOID = fixed_form({"void": True})
_PRICE, _ERROR = map(settlement.FIGURES.index, ("price", "standard_error"))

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
        self._forms = [b""] * len(request.odds)
        for number, error in settler.errors.items():
            self._forms[number] = fixed_form({"error": error.problem()})

    def steps(self) -> Steps[bytes]:
        """Price every ticket, and then again on more paths those that lack their `precision`."""
        settler = self._settler
        yield settler.work
        totals = yield from settler.totals()
        flaws, figures = settlement.figures(totals.sums, totals.spreads)
        waiting = self._finish(flaws, figures, settler.good.tolist(), {})
        while waiting:
            groups = defaultdict[tuple[str, int], list[int]](list)
            for number, depths in waiting.items():
                for place in depths.items():
                    groups[place].append(number)
            totals = settler.begin(np.array(again := list(waiting)))
            for (name, depth), some in sorted(groups.items()):
                legs = settler.legs_of(name, some)
                yield from settler.add(name, depth, np.array(some), legs, totals)
            flaws, deeper = settlement.figures(totals.sums, totals.spreads)
            figures[again] = deeper[again]
            waiting = self._finish(flaws, figures, again, waiting)
        return reply(settler.opening(), self._forms, figures)

    def _finish(
        self, flaws: Ints, figures: Floats, tickets: Sequence[int], depths: Mapping[int, Depths]
    ) -> dict[int, Depths]:
        """Choose the results' forms. Return the tickets that need more paths, with their depths."""
        request, precision, forms, deeper = self._request, self._request.precision, self._forms, {}
        decided, listed = self._settler.decided, flaws.tolist()
        only = {request.boards[0]: 0} if len(request.boards) == 1 and not decided else None
        usual = self._priced(only, []) if only and tickets and not precision else None
        for number in tickets:
            if not (flaw := listed[number]) and usual:
                forms[number] = usual
                continue
            at = depths.get(number) or only or dict.fromkeys(request.boards_of([number]), 0)
            is_lost = flaw & NIL and decided and self._settler.is_lost(number)
            is_rough = precision and (
                flaw & NEVER_GIVEN
                or not (is_lost or figures[number, _ERROR] <= precision * figures[number, _PRICE])
            )
            if flaw & VOID:
                forms[number] = _VOID
            elif is_rough and (next_depths := self._deepened(number, at)) != at:
                deeper[number] = next_depths
            elif flaw & NEVER_GIVEN:
                remedy = "loosen it" if precision else "loosen it, or ask for a `precision`"
                never = BadInput(f"tickets[{number}].given: it holds on no path; {remedy}")
                forms[number] = fixed_form({"error": never.problem()})
            else:
                warnings = [_NIL] if flaw & NIL and not is_lost else []
                if is_rough:
                    warnings.append(_IMPRECISE)
                forms[number] = self._priced(at, warnings, flaw)
        return deeper

    def _priced(self, depths: Depths, warnings: list[str], flaw: int = 0) -> bytes:
        """Return the form of a result that has figures, and add its last warnings."""
        if cut_short := self._settler.cut_short:
            warnings += (CUT_SHORT % place[0] for place in depths.items() if place in cut_short)
        if flaw & LACKS_ODDS:
            warnings.append(_LACKS_ODDS)
        paths = [(name, self._versions[name].board.paths << 2 * at) for name, at in depths.items()]
        return priced_form(tuple(paths), tuple(warnings))

    def _deepened(self, ticket: int, depths: Depths) -> Depths:
        """Return a ticket's depths, each one deeper where its board's budgets allow."""

        def step(name: str, depth: int) -> int:
            legs = self._settler.legs_of(name, [ticket])
            sizes = (count_measures(legs), 2 * len(legs), self._settler.model_work[name])
            return min(depth + 1, deepest(self._versions[name], *sizes))

        return {name: step(name, depth) for name, depth in depths.items()}

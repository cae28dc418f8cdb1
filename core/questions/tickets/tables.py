"""The legs that a request has on one board, as the arrays that settle them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jointrank.board.compiled import NONE, Floats, Ints, State
from jointrank.board.ticket_models import Leg
from jointrank.pricing.settlement import LEG_COLUMNS
from jointrank.questions.tickets.resolved import Legs, TestKey
from jointrank.units import decimal_odds

EVERY_PATH, NO_PATH = range(2)
DECIDED_PLANES = np.array([[[1]], [[0]]], np.uint64)
"""A leg that has its result is settled as if on a board of one path, which has these two rows."""

_DECIDED = {
    "won": (EVERY_PATH, NONE, 0, 0, 0),
    "lost": (NO_PATH, NONE, 0, 0, 0),
    "void": (NO_PATH, EVERY_PATH, 0, 2, 0),  # as a line that always lands
}


class LegTable(NamedTuple):
    numbers: Ints  # [leg] -> its number among the request's distinct legs
    columns: Ints  # [leg, LEG_COLUMNS]
    odds: Floats  # [leg] -> its own, or 0


def table_of(legs: Legs, state: State) -> tuple[LegTable, dict[TestKey, int]]:
    """Tabulate legs, and give each of their distinct tests a row of planes from 1 on."""
    tests: dict[TestKey, int] = {}
    columns: list[int] = []
    odds, offered = [], state.prices.odds
    for wins, lands, halves_won, halves_back, needs, own_odds, condition, _, _, _ in legs.values():
        columns += (
            tests.setdefault(wins, len(tests) + 1),
            tests.setdefault(lands, len(tests) + 1) if lands else NONE,
            halves_won,
            halves_back,
            needs,
        )
        odds.append(own_odds or (0.0 if condition == NONE else offered[condition]))
    return _table(legs, columns, odds), tests


def decided_table(legs: Mapping[int, Leg]) -> LegTable:
    """Tabulate legs that have their results, for `DECIDED_PLANES`."""
    columns = [cell for leg in legs.values() for cell in _DECIDED[str(leg.result)]]
    odds = [0.0 if leg.odds is None else decimal_odds(leg.odds) for leg in legs.values()]
    return _table(legs, columns, odds)


def _table(legs: Mapping[int, object], columns: list[int], odds: list[float]) -> LegTable:
    numbers, cells = np.array(list(legs), np.int64), np.array(columns, np.int64)
    return LegTable(numbers, cells.reshape(-1, LEG_COLUMNS), np.array(odds, np.float64))

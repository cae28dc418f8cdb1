"""The legs that a request has on one board, as the arrays that settle them."""

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jointrank.board.compiled import NONE, Floats, Ints, State, ints
from jointrank.board.ticket_models import Leg
from jointrank.pricing.settlement import LEG_COLUMNS
from jointrank.questions.tickets.resolved import Legs, TestKey
from jointrank.units import decimal_odds

EVERY_PATH, NO_PATH = range(2)
DECIDED_PLANES = np.array([[[1]], [[0]]], np.uint64)
"""A leg that has its result is settled as if on a board of one path, which has these two rows."""

_ROW = struct.Struct("2q24s")  # of `LEG_COLUMNS`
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
    each, offered = legs.values(), (*state.prices.odds, 0.0)  # the last is for NONE
    rows: dict[Any, int] = {None: NONE}
    cells = [
        _ROW.pack(
            rows.setdefault(leg.wins, len(rows)), rows.setdefault(leg.lands, len(rows)), leg.cells
        )
        for leg in each
    ]
    columns: Ints = np.ndarray((len(legs), LEG_COLUMNS), np.int64, bytearray().join(cells))
    del rows[None]
    return _table(legs, columns, [leg.odds or offered[leg.condition] for leg in each]), rows


def decided_table(legs: Mapping[int, Leg]) -> LegTable:
    """Tabulate legs that have their results, for `DECIDED_PLANES`."""
    columns = ints([_DECIDED[str(leg.result)] for leg in legs.values()], LEG_COLUMNS)
    odds = [0.0 if leg.odds is None else decimal_odds(leg.odds) for leg in legs.values()]
    return _table(legs, columns, odds)


def _table(legs: Mapping[int, object], columns: Ints, odds: list[float]) -> LegTable:
    return LegTable(np.fromiter(legs, np.int64, len(legs)), columns, np.array(odds, np.float64))

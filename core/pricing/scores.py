"""Turn a chance into its standard error, its cautious score and the grade that orders scores."""

import math

import numpy as np

from jointrank.board.compiled import Ints
from jointrank.caches import inlined
from jointrank.engine.protocol import CHANCE, ERROR, MASS, STANDING

BY_PROBABILITY, BY_LIFT, BY_EDGE = range(3)
BY = {"probability": BY_PROBABILITY, "lift": BY_LIFT, "edge": BY_EDGE}

_DROPPED_BITS, _LEAST_EXPONENT, _SURE = 20, 1023 - 256, 1 << 41
_MOST_FIGURE = 2.0**255  # only weights can take a figure past what a grade holds


@inlined
def double_at(row: Ints, column: int) -> float:
    return float(np.int64(row[column]).view(np.float64))


@inlined
def chance_of(row: Ints, is_weighted: bool) -> float:
    return double_at(row, CHANCE) if is_weighted else float(row[MASS] / row[STANDING])


@inlined
def standard_error(row: Ints, chance: float, paths: float, is_weighted: bool) -> float:
    """Return the standard error of a row's chance, which is never less than one path's worth."""
    if is_weighted:
        return double_at(row, ERROR)
    one_path = 1 / paths
    return math.sqrt(max(chance * (1 - chance), one_path) * one_path)


@inlined
def reduced(chance: float, error: float, caution: float) -> float:
    """Return a chance less `caution` standard errors, but not below 0."""
    return max(chance - caution * error, 0.0)


@inlined
def figure_of(by: int, chance: float, independent: float, payout: float) -> float:
    """Return what a ranking orders by. For an edge, that is the return on a stake of 1."""
    return chance / independent if by == BY_LIFT else chance * payout if by == BY_EDGE else chance


@inlined
def grade_of(
    by: int, chance: float, independent: float, payout: float, error: float, caution: float
) -> int:
    """Return 42 bits that order scores. Those reduced to nothing go by their unreduced figure."""
    sure = reduced(chance, error, caution)
    figure = figure_of(by, sure or chance, independent, payout)
    bits = np.float64(min(max(figure, 1 / _MOST_FIGURE), _MOST_FIGURE)).view(np.int64)
    rounded = (bits + (1 << _DROPPED_BITS - 1) >> _DROPPED_BITS) - (_LEAST_EXPONENT << 32)
    return int(rounded + _SURE * (sure > 0))

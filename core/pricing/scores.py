"""From a chance to its standard error, its cautious score and the grade that orders scores."""

import math

import numpy as np

from jointrank.caches import inlined

BY_PROBABILITY, BY_LIFT, BY_EDGE = range(3)
BY = {"probability": BY_PROBABILITY, "lift": BY_LIFT, "edge": BY_EDGE}

_DROPPED_BITS, _LEAST_EXPONENT, _SURE = 20, 1023 - 256, 1 << 41


@inlined
def standard_error(chance: float, paths: int) -> float:
    """It is never less than one path's worth."""
    one_path = 1 / paths
    return math.sqrt(max(chance * (1 - chance), one_path) * one_path)


@inlined
def reduced(chance: float, paths: int, caution: float) -> float:
    return max(chance - caution * standard_error(chance, paths), 0.0)


@inlined
def figure_of(by: int, chance: float, independent: float, payout: float) -> float:
    """Return what a ranking orders by. For an edge, that is the return on a stake of 1."""
    return chance / independent if by == BY_LIFT else chance * payout if by == BY_EDGE else chance


@inlined
def grade_of(
    by: int, chance: float, independent: float, payout: float, paths: int, caution: float
) -> int:
    """Return 42 bits that order scores. Those reduced to nothing go by their unreduced figure."""
    sure = reduced(chance, paths, caution)
    bits = np.float64(figure_of(by, sure or chance, independent, payout)).view(np.int64)
    rounded = (bits + (1 << _DROPPED_BITS - 1) >> _DROPPED_BITS) - (_LEAST_EXPONENT << 32)
    return int(rounded + _SURE * (sure > 0))

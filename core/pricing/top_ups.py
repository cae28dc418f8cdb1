"""Pay a winning ticket at least its stake, however many of its legs drop out.

A leg that drops out multiplies the ticket's odds by its own chance. The product of those is the
*ratio* of a path, and the floor applies where the odds times the ratio are under 1. That ties a
ticket's boards together, so each gives a *spread*: its ratios, rising, with the stake on each.
"""

import numpy as np

from jointrank.board.compiled import Floats
from jointrank.caches import inlined, jit
from jointrank.pricing.payout_rule import payout

MOST_RATIOS = 256
RATIO, STAKE = range(2)


@inlined
def add_ratio(spread: Floats, count: int, ratio: float, stake: float, odds: float) -> int:
    """Add to the first `count` rows of a spread, and return their new number.

    In a full spread, a new ratio joins a neighbour on its own side of the floor, at their mean.
    """
    at, end = 0, count
    while at < end:
        middle = (at + end) // 2
        at, end = (middle + 1, end) if spread[middle, RATIO] < ratio else (at, middle)
    if at < count and spread[at, RATIO] == ratio:
        spread[at, STAKE] += stake
        return count
    if count == MOST_RATIOS:
        at = min(max(at - (ratio * odds < 1), 0), count - 1)
        spread[at, STAKE] += stake
        spread[at, RATIO] += (ratio - spread[at, RATIO]) * (stake / spread[at, STAKE])
        return count
    for row in range(count, at, -1):
        spread[row, RATIO], spread[row, STAKE] = spread[row - 1, RATIO], spread[row - 1, STAKE]
    spread[at, RATIO], spread[at, STAKE] = ratio, stake
    return count + 1


@inlined
def combine(spread: Floats, count: int, other: Floats, odds: float, earlier: Floats) -> int:
    """Multiply a ticket's spread by that of one more board, and return its new length.

    `earlier` is scratch memory as large as a spread.
    """
    for row in range(count):
        earlier[row, RATIO], earlier[row, STAKE] = spread[row, RATIO], spread[row, STAKE]
    length = int(np.int64(0))  # so that Numba sees no literal
    for first in range(count):
        for second in range(len(other)):
            ratio = earlier[first, RATIO] * other[second, RATIO]
            stake = earlier[first, STAKE] * other[second, STAKE]
            if stake:
                length = add_ratio(spread, length, ratio, stake, odds)
    return length


@jit
def top_up(spread: Floats, odds: float) -> float:
    """Return what the floor adds to the ticket's mean payout."""
    added = 0.0
    for row in range(len(spread)):
        ratio = spread[row, RATIO]
        added += spread[row, STAKE] * (payout(odds, ratio, 1.0, True) - odds * ratio)
    return added

"""Turn bounds into tests of whole numbers, and find where a line can land exactly."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from jointrank.board.compiled import OPEN, CompiledBoard, Ints, Landing, Lines, PriceList, Sum
from jointrank.board.models import Bounded, Condition, Push
from jointrank.board.sums import kept_bound


def bounds_of(item: Bounded, total: Sum) -> tuple[int, int]:
    """Return the least and the greatest kept value that pass."""
    low, high = -OPEN, OPEN
    if item.min is not None:
        low = max(low, math.ceil(kept_bound(item.min, total)))
    if item.over is not None:
        low = max(low, math.floor(kept_bound(item.over, total)) + 1)
    if item.max is not None:
        high = min(high, math.floor(kept_bound(item.max, total)))
    if item.under is not None:
        high = min(high, math.ceil(kept_bound(item.under, total)) - 1)
    return min(low, OPEN), max(high, -OPEN)


def line_of(item: Bounded, total: Sum) -> float | None:
    """Return an item's `over` or `under`, if that is its only bound and it ignores the clock."""
    if item.min is not None or item.max is not None or total.reads_clock:
        return None
    return item.under if item.over is None else item.over if item.under is None else None


def landing_of(item: Bounded, total: Sum, push: Push | None, is_over: bool) -> Landing | None:
    """Find where one side of a line gets any of its stake back, under the rule `push`.

    With no rule, every line refunds but one at 0, which is how people write "wins" or "any loss".
    """
    line = line_of(item, total)
    if line is None or push == "lose" or (push is None and line == 0):
        return None
    if total.is_whole and line % 0.5 == 0.25:  # half the stake is on each line beside it
        return Landing(round(line), int((round(line) > line) == is_over), 1)
    value = kept_bound(line, total)
    return Landing(int(value), 0, 2) if value % 1 == 0 and -OPEN < value < OPEN else None


def lines_of(board: CompiledBoard, conditions: Sequence[Condition]) -> Lines:
    """Compile the conditions' bounds. `with_prices` then adds the tests for refunds."""
    low, high = np.zeros((2, len(conditions)), np.int64)
    blank = Lines(tuple(conditions), low, high, {}, frozenset(), None)
    return moved(board, blank, dict(enumerate(conditions)))


def moved(board: CompiledBoard, lines: Lines, changes: Mapping[int, Condition]) -> Lines:
    """Replace the conditions with these numbers. The caller must then call `with_prices`."""
    conditions, landings = list(lines.conditions), dict(lines.landings)
    low, high = lines.low[: len(conditions)].copy(), lines.high[: len(conditions)].copy()
    for number, item in changes.items():
        total = board.sums[number]
        conditions[number], (low[number], high[number]) = item, bounds_of(item, total)
        if landing := landing_of(item, total, item.push, item.over is not None):
            landings[number] = landing
        else:
            landings.pop(number, None)
    return Lines(tuple(conditions), low, high, landings, frozenset(), object())


def with_prices(lines: Lines, prices: PriceList) -> Lines:
    """Add a test for where each line with a price lands. With no change, return `lines` itself."""
    refunded = frozenset(n for n in lines.landings if prices.odds[n] or n in prices.quoted)
    if refunded == lines.refunded:
        return lines
    count = len(lines.conditions)

    def with_landings(own: Ints, nowhere: int) -> Ints:
        added = np.full(count if refunded else 0, nowhere)
        added[list(refunded)] = [lines.landings[number].value for number in refunded]
        return np.concatenate([own[:count], added])

    low, high = with_landings(lines.low, 1), with_landings(lines.high, 0)
    return lines._replace(low=low, high=high, refunded=refunded)

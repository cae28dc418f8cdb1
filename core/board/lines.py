"""What bounds say about whole numbers, and which of them are lines that can land exactly."""

import math
from collections.abc import Sequence

import numpy as np

from jointrank.board.compiled import OPEN, Lines
from jointrank.board.models import Bounded, Condition
from jointrank.units import milli


def bounds_of(item: Bounded) -> tuple[int, int]:
    """The least and the greatest value that pass."""

    def scaled(bound: float | None, absent: int) -> float:
        if bound is None:
            return absent
        return milli(bound) if item.of == "clock" else bound

    return (
        max(math.ceil(scaled(item.min, -OPEN)), math.floor(scaled(item.over, -OPEN)) + 1),
        min(math.floor(scaled(item.max, OPEN)), math.ceil(scaled(item.under, OPEN)) - 1),
    )


def line_of(item: Bounded) -> float | None:
    """Its `over` or `under`, if that is its only bound and it does not read the clock."""
    if item.min is not None or item.max is not None or item.of == "clock":
        return None
    return item.under if item.over is None else item.over if item.under is None else None


def can_push(item: Bounded) -> bool:
    """Whether it is a whole or a quarter line."""
    line = line_of(item)
    return line is not None and line % 1 in (0, 0.25, 0.75)


def lines_of(conditions: Sequence[Condition]) -> Lines:
    low, high = np.array(list(map(bounds_of, conditions)), np.int64).T.copy()
    pushes = frozenset(number for number, item in enumerate(conditions) if can_push(item))
    return Lines(tuple(conditions), low, high, pushes, object())


def moved(lines: Lines, changes: dict[int, Condition]) -> Lines:
    """`lines` with these conditions in their numbers' places."""
    conditions, low, high = list(lines.conditions), lines.low.copy(), lines.high.copy()
    for number, item in changes.items():
        conditions[number], (low[number], high[number]) = item, bounds_of(item)
    pushes = {number for number, item in changes.items() if can_push(item)}
    return Lines(tuple(conditions), low, high, lines.pushes.difference(changes) | pushes, object())

"""What bounds say about whole numbers, and which of them are lines that can land exactly."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from jointrank.board.compiled import OPEN, CompiledBoard, Lines, Sum
from jointrank.board.models import Bounded, Condition
from jointrank.units import milli

_COUNTS = Sum(())


def in_units(bound: float, total: Sum) -> float | Fraction:
    """A bound in the sum's own unit. Only the clock's is rounded."""
    if total.is_clock:
        return milli(bound)
    return Fraction(str(bound)) * Fraction(10) ** total.decimals if total.decimals else bound


def bounds_of(item: Bounded, total: Sum) -> tuple[int, int]:
    """The least and the greatest value that pass."""

    def scaled(bound: float | None, absent: int) -> float | Fraction:
        return absent if bound is None else in_units(bound, total)

    return (
        max(math.ceil(scaled(item.min, -OPEN)), math.floor(scaled(item.over, -OPEN)) + 1),
        min(math.floor(scaled(item.max, OPEN)), math.ceil(scaled(item.under, OPEN)) - 1),
    )


def line_of(item: Bounded, total: Sum) -> float | None:
    """Its `over` or `under`, if that is its only bound and it does not read the clock."""
    if item.min is not None or item.max is not None or total.is_clock:
        return None
    return item.under if item.over is None else item.over if item.under is None else None


def can_push(item: Bounded, total: Sum = _COUNTS) -> bool:
    """Whether it is a whole or a quarter line."""
    line = line_of(item, total)
    return line is not None and line % 1 in (0, 0.25, 0.75)


def lines_of(board: CompiledBoard, conditions: Sequence[Condition]) -> Lines:
    low, high = np.array(list(map(bounds_of, conditions, board.sums)), np.int64).T.copy()
    pushes = frozenset(n for n, item in enumerate(conditions) if can_push(item, board.sums[n]))
    return Lines(tuple(conditions), low, high, pushes, object())


def moved(board: CompiledBoard, lines: Lines, changes: dict[int, Condition]) -> Lines:
    """`lines` with these conditions in their numbers' places."""
    conditions, low, high = list(lines.conditions), lines.low.copy(), lines.high.copy()
    for number, item in changes.items():
        conditions[number], (low[number], high[number]) = item, bounds_of(item, board.sums[number])
    pushes = {number for number, item in changes.items() if can_push(item, board.sums[number])}
    return Lines(tuple(conditions), low, high, lines.pushes.difference(changes) | pushes, object())

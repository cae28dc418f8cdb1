"""On which paths a test holds, from the values that the paths ended with."""

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import OPEN, Terms
from jointrank.engine.sample import Bits, Values
from jointrank.pricing.legs import Group, Range, Test
from jointrank.units import MAX


def total(values: Values, terms: Terms) -> NDArray[np.int32] | NDArray[np.int64]:
    """[scenario, path]."""
    (first, factor), *others = terms
    if factor == 1 and not others:
        return values.measures[first]
    sums = values.measures[first] * np.int64(factor)
    for measure, factor in others:
        sums += (
            values.measures[measure] if factor == 1 else values.measures[measure] * np.int64(factor)
        )
    return sums


def holds(values: Values, test: Test) -> NDArray[np.bool_]:
    """[scenario, path]."""
    if isinstance(test, Group):
        count: NDArray[np.uint8] = sum(holds(values, m).view(np.uint8) for m in test.members)  # type: ignore[assignment]
        return count >= test.at_least
    truth = _within(total(values, test.terms), test)
    return ~truth if test.opposite else truth


def plane_of(values: Values, test: Test) -> Bits:
    return packed(holds(values, test))


def packed(truth: NDArray[np.bool_]) -> Bits:
    """[scenario, path // 64] -> bit `path % 64`, with zeros past the last path."""
    some = np.packbits(truth, axis=1, bitorder="little")
    plane = np.zeros((len(truth), (truth.shape[1] + 63) // 64), "<u8")
    plane.view(np.uint8)[:, : some.shape[1]] = some
    return plane


def _within(sums: NDArray[np.int32] | NDArray[np.int64], test: Range) -> NDArray[np.bool_]:
    limit = MAX if sums.itemsize == 4 else OPEN - 1  # no sum is larger
    if test.high >= limit:
        return sums >= test.low
    return sums <= test.high if test.low <= -limit else (sums >= test.low) & (sums <= test.high)

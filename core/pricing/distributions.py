"""Tabulate how a measure or a sum ends. All follows from its exact histogram."""

import itertools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import EXACT, Floats, Ints, Sum
from jointrank.board.sums import ordinal, shown
from jointrank.caches import jit
from jointrank.engine.protocol import Distributions
from jointrank.engine.weights import tail_edge

_CUT_DIGITS = 15  # thresholds between doubles are decimals no longer than this
_INFINITE = int(ordinal(np.array(math.inf)))


class Histogram(NamedTuple):
    values: Ints  # those that some path has, rising, as their sum keeps them
    mass: NDArray[Any]  # of each: its paths, each counting its scenario's weight or its own
    whole: float | None = None  # what chances are shares of, where the paths have their own weights


class Summary(NamedTuple):
    """A sum's range, quantiles and thresholds, as it keeps them. See `Distributions`."""

    least: int
    greatest: int
    quantiles: list[int]
    cuts: Ints  # [threshold]
    reaching: NDArray[Any]  # [threshold] -> mass(value >= threshold)
    mass: float  # of all the values


class Moments(NamedTuple):
    """A sum's mean, deviation and tails, in the user's unit. Infinite values leave some NaN."""

    mean: float
    standard_deviation: float
    shortfalls: list[float]
    fair_line: tuple[int, float] | None  # the kept value, and its chance


@jit
def _add_counts(row: NDArray[Any], least: int, weight: int, mass: Ints) -> None:
    for value in row:
        mass[value - least] += weight


def histogram_of(rows: Sequence[NDArray[Any]], weights: Sequence[int]) -> Histogram | None:
    """Merge the scenarios' values into one weighted histogram, or return None if there are none."""
    parts = [(row, weight) for row, weight in zip(rows, weights, strict=True) if len(row)]
    if not parts:
        return None
    least, greatest = min(int(r.min()) for r, _ in parts), max(int(r.max()) for r, _ in parts)
    if greatest - least < max(len(row) for row, _ in parts):
        mass = np.zeros(greatest - least + 1, np.int64)
        for row, weight in parts:
            _add_counts(row.astype(np.int64), least, weight, mass)
        return _of_consecutive(least, mass)
    counted = [np.unique(row, return_counts=True) for row, _ in parts]
    values = (
        np.unique(np.concatenate([some for some, _ in counted])) if parts[1:] else counted[0][0]
    )
    mass = np.zeros(len(values), np.int64)
    for (some, counts), (_, weight) in zip(counted, parts, strict=True):
        mass[np.searchsorted(values, some) if parts[1:] else slice(None)] += weight * counts
    return Histogram(values.astype(np.int64), mass)


def _of_consecutive(least: int, mass: Ints) -> Histogram:
    (places,) = mass.nonzero()
    return Histogram(least + places, mass[places])


def summary_in(found: Distributions, measure: int) -> tuple[Summary, float] | None:
    """Read an engine's summary of a measure, and the chance that it stands, unless it is void."""
    standing, whole, least, greatest, stride, count, *quantiles = found.summary[measure].tolist()
    if not count:
        return None
    cuts = (least // stride + np.arange(count)) * stride
    reaching = found.table[measure, :count]
    return Summary(least, greatest, quantiles, cuts, reaching, standing), standing / whole


def histogram_in(summary: Summary) -> Histogram | None:
    """Recover the exact histogram from a summary, if it has a threshold at every value."""
    if (
        len(summary.cuts) != summary.greatest - summary.least + 1
        or summary.cuts[0] != summary.least
    ):
        return None
    reaching = summary.reaching
    return _of_consecutive(summary.least, reaching - np.append(reaching[1:], 0))


def summarise(
    histogram: Histogram, total: Sum, thresholds: int, shares: Sequence[Fraction]
) -> Summary:
    """Find a histogram's range, its quantiles and the mass that reaches each threshold."""
    values, mass, whole = histogram
    least, greatest = int(values[0]), int(values[-1])
    if total.kind == EXACT:
        stride = stride_between(least, greatest, thresholds)
        cuts = np.arange(least // stride, greatest // stride + 1) * stride
    else:
        finite = values[np.abs(values) < _INFINITE]
        low, high = shown(finite[[0, -1]], total).tolist() if len(finite) else (0.0, 0.0)
        cuts = ordinal(_decimal_cuts(low, high, thresholds))
    if whole is not None:
        places = [_weighted_quantile(mass, float(share), whole) for share in shares]
        reaching = np.append(mass[::-1].cumsum()[::-1], 0)[np.searchsorted(values, cuts)]
        return Summary(least, greatest, values[places].tolist(), cuts, reaching, whole)
    up_to = np.append(0, mass.cumsum())
    everything = int(up_to[-1])
    goals = [-(-share.numerator * everything // share.denominator) for share in shares]
    quantiles = values[np.searchsorted(up_to[1:], np.array(goals, np.int64))].tolist()
    reaching = everything - up_to[np.searchsorted(values, cuts)]
    return Summary(least, greatest, quantiles, cuts, reaching, everything)


def _weighted_quantile(mass: Floats, share: float, whole: float) -> int:
    """Return the place of the least value at or below which `share` of the mass lies."""
    place, taken = tail_edge(mass, share, whole)
    is_past = share >= 0.5 and taken == 1  # the upper tail has all of that value's mass
    return max(place - is_past, 0)


def stride_between(least: int, greatest: int, thresholds: int) -> int:
    """Return the first of 1, 2, 5, 10, 20, ... that spans two values in so many thresholds."""
    return next(each for each in _strides() if greatest // each - least // each < thresholds)


def _strides() -> Iterator[int]:
    return (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))


def _decimal_cuts(least: float, greatest: float, thresholds: int) -> Floats:
    """Span two doubles with round decimals, counting in the last digit of the larger one."""
    power = int(f"{max(-least, greatest):e}".partition("e")[2]) + 1 - _CUT_DIGITS
    low, high = (Fraction(str(end)) // Fraction(10) ** power for end in (least, greatest))
    stride = stride_between(low, high, thresholds)
    cuts = [float(f"{n * stride}e{power}") for n in range(low // stride, high // stride + 1)]
    return np.array(cuts).clip(-np.finfo(np.float64).max)


def moments_of(
    histogram: Histogram, total: Sum, quantiles: Sequence[int], shares: Sequence[Fraction]
) -> Moments:
    """Work out the figures that are no counts, on values small enough to square."""
    kept, mass, whole = histogram
    counts = _reduced(mass) if whole is None else mass / whole
    present = counts.sum().item() if whole is None else math.fsum(counts.tolist())
    count = present if whole is None else 1.0
    ends = np.array(quantiles, np.int64)
    if total.kind == EXACT:  # long whole numbers keep their digits when measured from the nearest
        origin, scale = min(max(0, int(kept[0])), int(kept[-1])), 1.0
        values, marks = (kept - origin).astype(np.float64), (ends - origin).astype(np.float64)
    else:
        values = shown(kept, total)
        largest = np.abs(values[np.isfinite(values)]).max(initial=0)
        origin, scale = 0, 2.0 ** (math.frexp(largest)[1] - 1)
        values, marks = values / scale, shown(ends, total) / scale
    sides = [-1 if 2 * share.numerator < share.denominator else 1 for share in shares]
    beyond = np.array(sides, np.float64)
    offset = origin * (present / count - 1)  # likelihood ratios need not add up to their count
    summed, deviation, line, chance = _moments(values, counts, count, offset, marks, beyond)

    shortfalls = []
    for share, side, mark, excess in zip(
        shares, sides, marks.tolist(), beyond.tolist(), strict=True
    ):
        parts = share.numerator if side < 0 else share.denominator - share.numerator
        past = excess and side * excess / count / (parts / share.denominator)
        shortfalls.append((origin + mark + past) * scale / total.unit)
    mean = (origin * present + summed) / (count * total.unit) * scale
    fair_line = (
        (int(kept[line]), chance)
        if 0.25 <= chance <= 0.75 and math.isfinite(values[line])
        else None
    )
    return Moments(mean, deviation * scale / total.unit, shortfalls, fair_line)


@jit
def _reduced(mass: Ints) -> Ints:
    """Divide masses by their common factor, so that more of their products are exact."""
    common = mass[0]
    for each in mass:
        common = math.gcd(common, each) if each % common else common
    counts: Ints = mass // common
    return counts


@jit
def _moments(
    values: Floats, counts: NDArray[Any], count: float, offset: float, marks: Floats, beyond: Floats
) -> tuple[float, float, int, float]:
    """Return the values' sum and deviation, and the fair line's place and chance.

    The deviation is from their mean plus `offset`. Each of `beyond` comes as a side, 1 or -1, and
    leaves as the sum of what lies past its mark. The sums run in one order, so the doubles are the
    same on every machine.
    """
    summed, lost, squares = 0.0, 0.0, 0.0
    line = 0
    line_count = reaching = counts.sum()
    for place in range(len(values)):
        term = values[place] * counts[place]
        rounded = summed + term  # Neumaier's sum keeps what this loses
        lost += summed - rounded + term if abs(summed) >= abs(term) else term - rounded + summed
        summed = rounded
        if abs(2 * reaching - count) < abs(2 * line_count - count):
            line, line_count = place, reaching
        reaching -= counts[place]
    summed += lost
    for place in range(len(values)):
        squares += (values[place] - (summed / count + offset)) ** 2 * counts[place]
    for number in range(len(marks)):
        side, excess = beyond[number], 0.0
        for place in range(len(values)):
            if side * values[place] > side * marks[number]:
                excess += side * (values[place] - marks[number]) * counts[place]
        beyond[number] = excess
    return summed, math.sqrt(squares / count), line, line_count / count

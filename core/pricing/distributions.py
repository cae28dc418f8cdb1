"""Tabulate how a measure or a sum ends. All follows from its exact histogram."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import Ints
from jointrank.caches import jit
from jointrank.engine.protocol import Summary
from jointrank.units import M

_LIMB_BITS, _LIMBS = 16, 4  # a limb times all the mass fits in 64 bits


class Histogram(NamedTuple):
    values: Ints  # those that some path has, rising
    mass: Ints  # of each: its paths, each counting its scenario's weight


class Tails(NamedTuple):
    """In the unit of the values."""

    standard_deviation: float
    shortfalls: list[float]
    fair_line: tuple[int, float] | None  # and its chance


@jit
def _add_counts(row: NDArray[Any], least: int, weight: int, mass: Ints) -> None:
    for value in row:
        mass[value - least] += weight


def histogram_of(rows: Sequence[NDArray[Any]], weights: Sequence[int]) -> Histogram | None:
    """Of each scenario's values, or None if there are none."""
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


def histogram_in(summary: Summary) -> Histogram:
    """Of a summary whose stride is 1."""
    reaching = summary.table[:, 1]
    return _of_consecutive(summary.least, reaching - np.append(reaching[1:], 0))


def _of_consecutive(least: int, mass: Ints) -> Histogram:
    (places,) = mass.nonzero()
    return Histogram(least + places, mass[places])


def summarise(
    histogram: Histogram, stands_ppm: int, thresholds: int, shares_ppm: Sequence[int]
) -> Summary:
    values, mass = histogram
    least, greatest, up_to = int(values[0]), int(values[-1]), np.append(0, mass.cumsum())
    everything = int(up_to[-1])
    strides = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
    stride = next(s for s in strides if greatest // s - least // s < thresholds)
    cuts = np.arange(least // stride, greatest // stride + 1) * stride
    reaching = everything - up_to[np.searchsorted(values, cuts)]
    quantiles = values[np.searchsorted(up_to[1:] * M, np.array(shares_ppm, np.int64) * everything)]
    total = least * everything + sum(
        part << _LIMB_BITS * limb for limb, part in enumerate(_sums_of_limbs(values, mass).tolist())
    )
    table = np.stack([reaching * M // everything, reaching], axis=1)
    mean = total * M // everything
    return Summary(stands_ppm, mean, least, greatest, stride, quantiles.tolist(), table)


@jit
def _sums_of_limbs(values: Ints, mass: Ints) -> Ints:
    sums = np.zeros(_LIMBS, np.int64)
    for place in range(len(values)):
        for limb in range(_LIMBS):
            part = (values[place] - values[0]) >> _LIMB_BITS * limb & 2**_LIMB_BITS - 1
            sums[limb] += part * mass[place]
    return sums


def tails_of(histogram: Histogram, quantiles: Sequence[int], shares_ppm: Sequence[int]) -> Tails:
    shortfalls, pairs = np.empty(len(quantiles)), np.array([quantiles, shares_ppm], np.int64)
    deviation, line, chance = _tails(*histogram, pairs, shortfalls)
    return Tails(deviation, shortfalls.tolist(), (line, chance) if 0.25 <= chance <= 0.75 else None)


@jit
def _tails(
    values: Ints, mass: Ints, quantiles: Ints, shortfalls: NDArray[np.float64]
) -> tuple[float, int, float]:
    """Its sums run in one order, so the doubles are the same on every machine."""
    everything, mean, squares = mass.sum(), 0.0, 0.0
    line, line_mass, reaching = values[0], everything, everything
    for place in range(len(values)):
        mean += float(values[place] - values[0]) * mass[place]
        if abs(2 * reaching - everything) < abs(2 * line_mass - everything):
            line, line_mass = values[place], reaching
        reaching -= mass[place]
    for place in range(len(values)):
        squares += (float(values[place] - values[0]) - mean / everything) ** 2 * mass[place]
    for number in range(len(shortfalls)):
        value, share, beyond = quantiles[0, number], quantiles[1, number], 0.0
        side = -1 if 2 * share < M else 1
        for place in range(len(values)):
            beyond += float(max(side * (values[place] - value), 0)) * mass[place]
        tail = share if side < 0 else M - share
        shortfalls[number] = value + side * (beyond * M / everything / tail)
    return math.sqrt(squares / everything), line, line_mass / everything

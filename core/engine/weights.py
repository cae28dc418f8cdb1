"""The arithmetic of paths' weights, in Numba, so that every sum has one order on every machine."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import Floats, Ints
from jointrank.caches import inlined, jit
from jointrank.engine.sample import Bits
from jointrank.engine.words import popcount

OWN, SQUARED = range(2)
"""A path's mass, and a multiple of its square from which standard errors follow.

Scenarios share their random numbers, so their errors are taken to add up. Dividing each scenario's
squares by the root of their sum makes one sum over any scenarios give that bound: see `spread_of`.
"""

_TOP_EXPONENT = 440  # of the heaviest path. Squares then neither overflow nor vanish for 10^290
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_LEAST_LOG = -1100.0
_SERIES = np.array([1 / math.factorial(power) for power in range(14, -1, -1)])
_ROUNDING = 1e-11  # of a long sum, so that equal weights give the quantiles of a count


@inlined
def _times_two_to(number: float, power: int) -> float:
    """Do as `ldexp` for a power within ±2044, with no call, so that loops can be vectorised."""
    half = power >> 1
    first, second = np.int64(1023 + half << 52), np.int64(1023 + power - half << 52)
    return float(number * first.view(np.float64) * second.view(np.float64))


@inlined
def _scaled_exp(log: float) -> float:
    """Return `exp(log) * 2^_TOP_EXPONENT` for a `log` up to 0, in the same bits on any machine."""
    log = log if log > _LEAST_LOG else _LEAST_LOG  # which gives 0
    twos = np.rint(log * (1 / math.log(2)))
    rest, total = log - twos * _LN2_HIGH - twos * _LN2_LOW, 0.0
    for place in range(len(_SERIES)):
        total = total * rest + _SERIES[place]
    return _times_two_to(total, int(twos) + _TOP_EXPONENT)


@jit
def scaled(weights: Floats, mask: NDArray[np.bool_], is_log: bool, least_top: float) -> float:
    """Scale weights in place, and zero those outside `mask`. Return what 1 has become.

    The scale fits the heaviest path that is left, or `least_top` if that is heavier.
    """
    top = least_top
    flat, counts = weights.reshape(-1), mask.reshape(-1)
    for place in range(len(flat)):
        if counts[place]:
            top = max(top, float(flat[place]))
    shift = 0 if is_log else _TOP_EXPONENT - math.frexp(top)[1]
    for place in range(len(flat)):
        weight = float(flat[place])
        weight = _scaled_exp(weight - top) if is_log else _times_two_to(weight, shift)
        flat[place] = weight if counts[place] else 0.0
    return math.ldexp(1.0, min(shift, _TOP_EXPONENT))


@jit
def summed(masses: Floats) -> tuple[Floats, Floats, float]:
    """Return a `Mass`'s `each`, `totals` and effective paths, from masses by [scenario, path]."""
    scenarios, paths = masses.shape
    each, totals = np.empty((scenarios, paths, 2)), np.zeros((scenarios, 2))
    across, roots = np.zeros(paths), np.empty(scenarios)
    for scenario in range(scenarios):
        across += masses[scenario]
        roots[scenario] = math.sqrt(_sum_of_squares(masses[scenario]))
    for scenario in range(scenarios):
        share, own_total, squared_total = roots[scenario] / roots.max(), 0.0, 0.0
        for path in range(paths):
            own = each[scenario, path, OWN] = masses[scenario, path]
            squared = each[scenario, path, SQUARED] = own * own / share if share > 0 else 0.0
            own_total, squared_total = own_total + own, squared_total + squared
        totals[scenario, OWN], totals[scenario, SQUARED] = own_total, squared_total
    whole, squares = totals[:, OWN].sum(), _sum_of_squares(across)
    return each, totals, min(whole * (whole / squares), paths) if squares else 0.0


@inlined
def _sum_of_squares(masses: Floats) -> float:
    total = 0.0
    for mass in masses:
        total += mass * mass
    return total


@inlined
def spread_of(totals: Floats, squares: float) -> float:
    """Return what multiplies a sum of SQUARED masses, over scenarios whose total is `squares`."""
    return float(squares / totals[:, SQUARED].max())


@jit
def effective_paths(weights: Ints, mask: Bits) -> float:
    """Return the effective paths of a mask, where a path weighs as the scenarios that keep it."""
    shares, whole, squares = weights / weights.max(), 0.0, 0.0
    for first in range(len(mask)):
        for second in range(first + 1):
            both = np.int64(0)
            for word in range(mask.shape[1]):
                both += np.int64(popcount(mask[first, word] & mask[second, word]))
            squares += shares[first] * shares[second] * both * (1 if first == second else 2)
            whole += shares[first] * both * (first == second)
    return whole * (whole / squares) if squares else 0.0


def histogram(
    kept: NDArray[np.integer], masses: Floats, among: NDArray[np.bool_] | None = None
) -> tuple[Ints, Floats]:
    """Return the values that have any mass, rising, and the mass of each."""
    has_mass = masses > 0 if among is None else (masses > 0) & among
    values, places = np.unique(np.broadcast_to(kept, masses.shape)[has_mass], return_inverse=True)
    return values.astype(np.int64), np.bincount(places, masses[has_mass]).astype(np.float64)


def tail_edge(masses: Floats, share: float, whole: float) -> tuple[int, float]:
    """Find where the tail past `share` of a histogram begins, counting from the nearer end.

    Return the place of the last value that the tail reaches, and how much of its mass it takes.
    """
    is_upper, goal = share >= 0.5, _tail_share(share) * whole
    reached = (masses[::-1] if is_upper else masses).cumsum()
    count = min(int(reached.searchsorted(goal * (1 - _ROUNDING))), len(masses) - 1)
    place = len(masses) - 1 - count if is_upper else count
    taken = (goal - (reached[count - 1] if count else 0.0)) / masses[place]
    return place, 1.0 if taken > 1 - 1e3 * _ROUNDING else float(taken)


def tail_histogram(
    kept: NDArray[np.integer], masses: Floats, share: float, whole: float
) -> tuple[Ints, Floats]:
    """Return one end of `histogram`, which is enough for `tail_edge` and far quicker to sort."""
    flat, tail = kept.reshape(-1), _tail_share(share)
    count = math.ceil(2 * tail * len(flat))
    while count < len(flat) // 2:
        place = -count if share >= 0.5 else count
        cut = np.partition(flat, place)[place]
        values, each = histogram(kept, masses, kept >= cut if share >= 0.5 else kept <= cut)
        if each.sum() > tail * whole:
            return values, each
        count *= 8
    return histogram(kept, masses)


def _tail_share(share: float) -> float:
    return float(1 - Fraction(str(share))) if share >= 0.5 else share

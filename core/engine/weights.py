"""The arithmetic of paths' weights, in Numba, so that every sum has one order on every machine."""

import functools
import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import Floats, Ints
from jointrank.caches import inlined, jit
from jointrank.engine.sample import Bits
from jointrank.engine.words import lowest_bit, popcount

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
def scaled(
    weights: Floats, counts: NDArray[np.bool_], chances: Floats, is_log: bool, least_top: float
) -> tuple[Floats, float]:
    """Scale weights into a `Mass.each` for `summed`. Also return what a weight of 1 has become.

    A path's OWN mass is its scaled weight times its scenario's chance, or 0 where `counts` is
    false. The scale fits the heaviest path that counts, or `least_top` if that is heavier. Fixed
    paths may have their `weights` as one scenario.
    """
    (scenarios, paths), top = counts.shape, least_top
    for scenario in range(scenarios):
        row = weights[scenario % len(weights)]
        for path in range(paths):
            if row[path] > top and counts[scenario, path]:
                top = row[path]
    shift = 0 if is_log else _TOP_EXPONENT - math.frexp(top)[1]
    each = np.empty((scenarios, 2 * paths))
    for scenario in range(scenarios):
        row, pairs, chance = weights[scenario % len(weights)], each[scenario], chances[scenario]
        for path in range(paths):
            weight = _scaled_exp(row[path] - top) if is_log else _times_two_to(row[path], shift)
            pairs[2 * path + OWN] = weight * chance if counts[scenario, path] else 0.0
            pairs[2 * path + SQUARED] = 0.0
    return each.reshape(scenarios, paths, 2), math.ldexp(1.0, min(shift, _TOP_EXPONENT))


@jit
def summed(each: Floats, among: Bits) -> tuple[Bits, Floats, float]:
    """Fill in the SQUARED masses of `each`, which must be all zeros outside the paths `among`.

    Return a `Mass`'s `mask`, `totals` and effective paths.
    """
    scenarios, paths, _ = each.shape
    mask, totals, shares = among.copy(), np.zeros((scenarios, 2)), np.ones(scenarios)
    squares = _across_scenarios(each, shares) if scenarios > 1 else 0.0
    for scenario in range(scenarios):
        share, own_total, squared_total = shares[scenario], 0.0, 0.0
        for word in range(among.shape[1]):
            bits = among[scenario, word]
            while bits:
                path, rest = 64 * word + lowest_bit(bits), bits & (bits - np.uint64(1))
                own = each[scenario, path, OWN]
                squared = own * own if share == 1 else own * own / share if share > 0 else 0.0
                each[scenario, path, SQUARED] = squared
                own_total, squared_total = own_total + own, squared_total + squared
                if not own > 0:
                    mask[scenario, word] ^= bits ^ rest
                bits = rest
        totals[scenario, OWN], totals[scenario, SQUARED] = own_total, squared_total
    whole, squares = totals[:, OWN].sum(), squares if scenarios > 1 else totals[0, SQUARED]
    return mask, totals, min(whole * (whole / squares), paths) if squares else 0.0


@inlined
def _across_scenarios(each: Floats, shares: Floats) -> float:
    """Return the sum of the squares of the paths' whole masses.

    Also set `shares` to each scenario's root of its sum of squares, over the greatest such root.
    """
    across = np.zeros(each.shape[1])
    for scenario in range(len(each)):
        across += each[scenario, :, OWN]
        shares[scenario] = math.sqrt(_sum_of_squares(each[scenario, :, OWN]))
    shares /= shares.max()
    return _sum_of_squares(across)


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
def paths_in(mask: Bits) -> Ints:
    """Count each scenario's paths."""
    counts = np.zeros(len(mask), np.int64)
    for scenario in range(len(mask)):
        for word in range(mask.shape[1]):
            counts[scenario] += np.int64(popcount(mask[scenario, word]))
    return counts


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


def histogram(kept: NDArray[np.integer], masses: Floats) -> tuple[Ints, Floats]:
    """Return the values that have any mass, rising, and the mass of each."""
    kept = np.broadcast_to(kept, masses.shape)
    if not (has_mass := masses > 0).all():
        kept, masses = kept[has_mass], masses[has_mass]
    values, places = np.unique(kept.ravel(), return_inverse=True)
    amounts = np.bincount(places, masses.ravel())
    return values.astype(np.int64, copy=False), amounts.astype(np.float64, copy=False)


def tail_edge(masses: Floats, share: float, whole: float) -> tuple[int, float]:
    """Find where the tail past `share` of a histogram begins, counting from the nearer end.

    Return the place of the last value that the tail reaches, and how much of its mass it takes.
    """
    is_upper, goal = share >= 0.5, tail_share(share) * whole
    reached = (masses[::-1] if is_upper else masses).cumsum()
    count = min(int(reached.searchsorted(goal * (1 - _ROUNDING))), len(masses) - 1)
    place = len(masses) - 1 - count if is_upper else count
    taken = (goal - (reached[count - 1] if count else 0.0)) / masses[place]
    return place, 1.0 if taken > 1 - 1e3 * _ROUNDING else float(taken)


def tail_cuts(kept: NDArray[np.integer], share: float) -> Iterator[int]:
    """Yield values ever further from the tail's end. Every path reaches the last of them.

    The first is usually past the tail, and the paths beyond it are far quicker to sort than all.
    """
    flat = kept.reshape(-1)
    count = math.ceil(2 * tail_share(share) * len(flat))
    while count < len(flat) // 2:
        place = -count if share >= 0.5 else count
        yield int(np.partition(flat, place)[place])
        count *= 8
    yield int(flat.min() if share >= 0.5 else flat.max())


@functools.lru_cache(256)
def tail_share(share: float) -> float:
    """Return the size of the tail past `share`, without the rounding of `1 - share`."""
    return float(1 - Fraction(str(share))) if share >= 0.5 else share

"""Split each move into time bins, so that a skewed duration keeps its shape."""

import heapq
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from jointrank.fit.tally import Floats, Tally, sums
from jointrank.fit.times import BUCKETS, MOST_ROUNDING

_SEEN_PER_BIN = 2
_MOST_PARTS = 86_400  # of a unit, in a time such as 1/360


class Bins(NamedTuple):
    """Sorted by move and time."""

    move: list[int]
    share: list[float]  # of the move's weight
    time: list[float]  # the mean, as a whole number of ticks
    ticks: int  # in a unit of time


def time_bins(tally: Tally, most_each: int, most_in_all: int) -> Bins:
    """Cut, one at a time, wherever that most lowers the variance of the root of the time.

    On that scale a spike, such as a timer that closes tickets, gets a bin to itself; equal counts
    would blur it, and plain times would spend every bin on the tail.
    """
    totals = tally.totals
    keys, cell = np.unique(tally.move * BUCKETS + totals.bucket, return_inverse=True)
    mass = sums(cell, tally.entry_mass, len(keys))
    time = sums(cell, totals.time_milli * tally.recency[totals.run], len(keys))
    root = np.sqrt(time / mass)
    move = keys // BUCKETS
    seen = sums(tally.move, totals.count, len(tally.moves))
    cuts_left = np.minimum(most_each, np.ceil(seen / _SEEN_PER_BIN)) - 1

    starts = np.flatnonzero(np.diff(move, prepend=-1)).tolist()
    queue: list[tuple[float, int, int, int]] = []

    def offer(low: int, high: int) -> None:
        if high - low > 1 and cuts_left[move[low]] > 0:
            gain, place = _best_cut(mass[low:high], root[low:high])
            heapq.heappush(queue, (-gain, low, low + place, high))

    for low, high in zip(starts, [*starts[1:], len(keys)], strict=True):
        offer(low, high)
    while queue and len(starts) < most_in_all:
        _, low, cut, high = heapq.heappop(queue)
        if cuts_left[move[low]] > 0:
            cuts_left[move[low]] -= 1
            starts.append(cut)
            offer(low, cut)
            offer(cut, high)

    starts.sort()
    bin_mass = np.add.reduceat(mass, starts)
    mean_milli = np.add.reduceat(time, starts) / bin_mass
    is_fine = bool((totals.time_milli % 1).any())
    ticks = (is_fine and _exact_ticks(mean_milli / 1000)) or _decimal_ticks(mean_milli, bin_mass)
    share = bin_mass / tally.mass[move[starts]]
    means = np.rint(mean_milli * (ticks / 1000)) / ticks
    return Bins(move[starts].tolist(), share.tolist(), means.tolist(), ticks)


def _exact_ticks(times: Floats) -> int | None:
    """Find a tick of which every time is a multiple, if all are simple fractions such as 1/360."""
    parts = 1
    for time in set(times.tolist()):
        parts = math.lcm(parts, Fraction(time).limit_denominator(3600).denominator)
        if parts > _MOST_PARTS or abs(time - round(time * parts) / parts) > 1e-9:
            return None
    return math.lcm(parts, 1000)


def _decimal_ticks(times_milli: Floats, mass: Floats) -> int:
    """Find the coarsest decimal tick, from a thousandth, to which times round at little cost."""

    def is_enough(finer: int) -> bool:
        scaled = times_milli * finer
        return bool(np.abs(scaled - scaled.round()) @ mass <= MOST_ROUNDING * (scaled @ mass))

    return 1000 * next(filter(is_enough, (10**n for n in range(6))), 10**6)


def _best_cut(mass: Floats, values: Floats) -> tuple[float, int]:
    def running(order: slice) -> tuple[Floats, Floats]:
        weight = np.cumsum(mass[order])[:-1]
        return weight[order], (np.cumsum((mass * values)[order])[:-1] / weight)[order]

    (left, left_mean), (right, right_mean) = running(slice(None)), running(slice(None, None, -1))
    gains = left * right / (left + right) * (left_mean - right_mean) ** 2
    best = int(gains.argmax())
    return float(gains[best]), best + 1

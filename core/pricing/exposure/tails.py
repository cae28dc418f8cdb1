"""The tail of a book's losses, and how one more bet would change it.

The *shortfall* is the mean loss over the worst outcomes that together have the tail's mass.
Outcomes that tie at its edge share the mass that remains.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from jointrank.board.compiled import Floats, Ints
from jointrank.board.sums import ordinal
from jointrank.caches import borrowing, inlined, jit
from jointrank.pricing.exposure.joining import Picks

_ROUNDING = 1e-10  # what a long sum of masses may be off by, as a share of itself
_LIGHTEST = 2.0**-1000  # stands in for a weight that has underflowed
_MOST_STEPS = 200


class Tail(NamedTuple):
    """Outcomes in the order of falling loss, of which the first few are the tail."""

    order: Ints  # [place] -> outcome
    losses: Floats  # [place]
    weights: Floats  # [place]
    mass: float
    shares: Floats  # [place in the tail] -> its share of the tail

    @property
    def value_at_risk(self) -> float:
        return float(self.losses[len(self.shares) - 1])

    @property
    def shortfall(self) -> float:
        beyond = self.losses[: len(self.shares)] - self.value_at_risk
        return self.value_at_risk + float((beyond * self.shares).sum())


def beyond(share: float) -> float:
    """Return `1 - share`, without the error of `share` as a double."""
    return float(1 - Fraction(str(share)))


def tail_of(losses: Floats, weights: Floats, share: float) -> Tail:
    """Find the tail past `share`. Weights need not add up to 1, so count from the nearer end."""
    mass = beyond(share) if share >= 0.5 else max(float(weights.sum()) - share, math.ulp(1))
    order = _falling(losses)
    losses, weights = losses[order], np.maximum(weights[order], _LIGHTEST)
    passed = int(np.searchsorted(weights.cumsum(), mass * (1 + _ROUNDING), "right"))
    (tied,) = np.nonzero(losses == losses[min(passed, len(losses) - 1)])
    shares = weights[: tied[-1] + 1] / mass
    left = max(1 - shares[: tied[0]].sum(), 0)
    shares[tied] = left * (weights[tied] / weights[tied].sum())
    return Tail(order, losses, weights, mass, shares)


def _falling(losses: Floats) -> Ints:
    """Do a stable `argsort` of the negated losses, mostly with NumPy's far quicker plain sort.

    That sorts keys whose last bits are the outcome. Only losses that differ in no other bits are
    then out of order, so the stable sort has next to nothing left to do.
    """
    last_bits = (1 << len(losses).bit_length()) - 1
    order: Ints = np.sort(ordinal(-losses) & ~last_bits | np.arange(len(losses))) & last_bits
    return order[np.argsort(-losses[order], kind="stable")]


class Runs(NamedTuple):
    """Outcomes sorted into runs, on each of which one bet pays the same. A run's outcomes rise."""

    outcomes: Picks
    bounds: Ints  # [run] -> where it starts and ends in `outcomes`
    payouts: Floats  # [run] -> for each unit staked


@borrowing
def _sift(heap: Ints, size: int, keys: Floats, start: int) -> None:
    """Move a run down a heap that has the worst first, by first keys and then by second ones."""
    at, run = start, heap[start]
    while 2 * at + 1 < size:
        child = _worse_child(heap, size, keys, at)
        if not _is_worse(keys, heap[child], run):
            break
        heap[at], at = heap[child], child
    heap[at] = run


@inlined
def _worse_child(heap: Ints, size: int, keys: Floats, at: int) -> int:
    """Return the place in a heap of the worse run below this place, or else the last place."""
    first, second = min(2 * at + 1, size - 1), min(2 * at + 2, size - 1)
    return first + _is_worse(keys, heap[second], heap[first])


@inlined
def _is_worse(keys: Floats, run: int, other: int) -> bool:
    ours, theirs = keys[run, 0], keys[other, 0]
    return bool((ours > theirs) | (ours == theirs) & (keys[run, 1] > keys[other, 1]))


@jit
def tangent(
    losses: Floats, weights: Floats, mass: float, runs: Runs, count: int, stake: float, times: float
) -> tuple[float, float]:
    """Return the book's part and the bet's in the shortfall of the book with `times` the bet.

    The bet's part is for one `stake`, and `times` may be infinite. `losses` fall, so the outcomes
    of each of the `count` runs are in order already, and the tail is found by merging the runs.
    """
    outcomes, bounds, payouts = runs
    heap, heads, keys = np.empty(count, np.int64), np.empty(count, np.int64), np.empty((count, 2))
    on_book, on_bet = (0.0, stake) if times == math.inf else (1.0, stake * times)
    for run in range(count):
        heap[run], heads[run] = run, bounds[run, 0]
        keys[run, 1] = losses[outcomes[heads[run]]]
        keys[run, 0] = on_book * keys[run, 1] + on_bet * (1 - payouts[run])
    for at in range(count // 2 - 1, -1, -1):
        _sift(heap, count, keys, at)
    left, book, bet = mass, 0.0, 0.0
    while True:
        run, rival = heap[0], heap[_worse_child(heap, count, keys, 0)]
        head, loss, lost = np.uint64(heads[run]), keys[run, 1], 1 - payouts[run]
        end, bar = np.uint64(bounds[run, 1]), (keys[rival, 0], keys[rival, 1])
        while True:  # take from one run for as long as it is the worst
            weight, head = weights[outcomes[head]], head + np.uint64(1)
            if left - weight < _ROUNDING * mass or (head == end and count == 1):
                return (book + left * loss) / mass, stake * (bet + left * lost) / mass
            left, book, bet = left - weight, book + weight * loss, bet + weight * lost
            if head == end:
                count -= 1
                heap[0] = heap[count]
                break
            loss = losses[outcomes[head]]
            key = (on_book * loss + on_bet * lost, loss)
            if count > 1 and bar > key:
                heads[run], keys[run, 0], keys[run, 1] = head, key[0], loss
                break
        _sift(heap, count, keys, int(np.int64(0)))


@jit
def greatest_multiple(
    losses: Floats, weights: Floats, mass: float, runs: Runs, count: int, stake: float, limit: float
) -> float:
    """Return the largest multiple of a bet that keeps the shortfall within `limit`, or infinity.

    The shortfall is convex in the multiple and made of straight pieces. So Newton's method, begun
    on the last piece, comes down to the answer in a few steps and never passes it.
    """
    times, flat = math.inf, _ROUNDING * abs(stake)
    for _ in range(_MOST_STEPS):
        book, bet = tangent(losses, weights, mass, runs, count, stake, times)
        if bet <= flat:  # no smaller multiple does better than this one
            is_hedge = bet < -flat and times == math.inf
            return times if is_hedge or book <= limit + _ROUNDING * abs(limit) else 0.0
        fits = (limit - book) / bet
        if not 0 < fits < times:
            return max(min(fits, times), 0.0)
        times = fits
    return times

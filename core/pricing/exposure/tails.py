"""The tail of a book's losses, and how one more bet would change it.

The *shortfall* is the mean loss over the worst outcomes that together have the tail's mass.
Outcomes that tie at its edge share the mass that remains.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from jointrank.board.compiled import Floats, Ints
from jointrank.caches import borrowing, jit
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
    """Do a stable `argsort` of the negated losses, with two of NumPy's far quicker plain sorts."""
    order = np.argsort(losses)[::-1]
    ranks = np.append(0, np.diff(losses[order]) != 0).cumsum()
    stable: Ints = np.sort(ranks << 32 | order) & 2**32 - 1
    return stable


class Runs(NamedTuple):
    """Outcomes sorted into runs, on each of which one bet pays the same. A run's outcomes rise."""

    outcomes: Picks
    bounds: Ints  # [run] -> where it starts and ends in `outcomes`
    payouts: Floats  # [run] -> for each unit staked


@borrowing
def _sift(heap: Ints, size: int, keys: Floats, start: int) -> None:
    """Move a run down a heap that has the worst first, by first keys and then by second ones."""
    at, child, run = start, 2 * start + 1, heap[start]
    while child < size:
        child += _is_worse(keys, heap[min(child + 1, size - 1)], heap[child])
        if not _is_worse(keys, heap[child], run):
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at] = run


@borrowing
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
    while left > 0:
        run = heap[0]
        weight = min(weights[outcomes[heads[run]]], left)
        heads[run] += 1
        is_spent = heads[run] == bounds[run, 1]
        if (is_spent and count == 1) or left - weight < _ROUNDING * mass:
            weight = left
        left -= weight
        book, bet = book + weight * keys[run, 1], bet + weight * (1 - payouts[run])
        if is_spent:
            count -= 1
            heap[0] = heap[count]
        else:
            keys[run, 1] = losses[outcomes[heads[run]]]
            keys[run, 0] = on_book * keys[run, 1] + on_bet * (1 - payouts[run])
        _sift(heap, count, keys, int(np.int64(0)))
    return book / mass, stake * bet / mass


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

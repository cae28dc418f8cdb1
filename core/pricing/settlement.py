"""Sum what tickets pay over one board's paths, and turn the sums into figures, in Numba.

A path on which every leg is won outright pays 1, so those are counted 64 at a time. Only a path
on which some line lands exactly is visited alone.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import NONE, Ints
from jointrank.board.ticket_models import MAX_TICKET_LEGS
from jointrank.caches import inlined, jit
from jointrank.engine.sample import Bits
from jointrank.pricing.combinations import popcount
from jointrank.units import M

Floats = NDArray[np.float64]

# A leg: the rows of its planes, and then as in `SettledLeg`. One of another board has no `_WINS`.
_WINS, _LANDS, _HALF, _BACK, _HALVES_BACK, _NEEDS, _ODDS = range(LEG_COLUMNS := 7)
# A ticket's totals. Those before `_VARIANCE` are products over its boards, and the rest are sums.
_PRICE, _ALL_WON, _OWN, _STANDS, _OFFERED_WORTH, _ALL_BACK, _OFFERED = range(7)
_VARIANCE, _VOID, _NEVER_GIVEN, _LACKS_ODDS, _LONE_ODDS = range(7, 12)
NO_TOTALS = np.array([[1.0] * _VARIANCE + [0.0] * 5])

PRICED, VOID, NEVER_GIVEN = range(3)

_ONE = np.uint64(1)


class _Part(NamedTuple):
    """One ticket on one board, and room to work on it."""

    legs: Ints  # [place, LEG_COLUMNS]
    given: Ints  # [place] -> row
    kept: Ints  # [scenario] -> its weight, or 0
    halves: Ints  # [place] -> of the stake on all paths, by weight: won, back
    rates: Floats  # [place] -> its own chance, and the offered one
    mask: Bits  # [word]
    outright: Bits


@inlined
def _restrict(planes: Bits, part: _Part, givens: int, scenario: int) -> int:
    """Mask and count the paths on which all `given` hold. Row 0 has every path."""
    mask = part.mask
    for word in range(len(mask)):
        mask[word] = planes[0, scenario, word]
    for place in range(givens):
        for word in range(len(mask)):
            mask[word] &= planes[part.given[place], scenario, word]
    return _count(planes, 0, scenario, mask)


@inlined
def _count(planes: Bits, row: int, scenario: int, mask: Bits) -> int:
    count = np.int64(0)
    for word in range(len(mask)):
        count += np.int64(popcount(mask[word] & planes[row, scenario, word]))
    return int(count)


@jit
def _weigh(planes: Bits, counts: Ints, outs: Ints, part: _Part, size: int, givens: int) -> int:
    """Fill in `halves`, and give the weight of the paths that count."""
    legs, halves, mass = part.legs, part.halves, 0
    halves[:size] = 0
    for scenario, weight in enumerate(part.kept):
        paths = _restrict(planes, part, givens, scenario) if givens else counts[0, scenario]
        mass += weight * paths
        for place in range(size if weight else 0):
            if legs[place, _NEEDS] & outs[scenario]:
                halves[place, 1] += 2 * weight * paths
                continue
            for column in (_WINS, _HALF, _BACK):
                row = legs[place, column]
                if row != NONE:
                    on = (
                        _count(planes, row, scenario, part.mask)
                        if givens
                        else counts[row, scenario]
                    )
                    if column == _BACK:
                        halves[place, 1] += legs[place, _HALVES_BACK] * weight * on
                    else:
                        halves[place, 0] += (2 if column == _WINS else 1) * weight * on
    return mass


@jit
def _pay(
    planes: Bits, part: _Part, size: int, out: int, scenario: int
) -> tuple[float, float, float, int, int]:
    """Over the masked paths: x, its square, x at the offered odds; all won, and all back."""
    legs, rates, mask, outright = part.legs, part.rates, part.mask, part.outright
    fair, offered, voids, landing = 1.0, 1.0, 0, 0
    for word in range(len(mask)):
        outright[word] = mask[word]
    for place in range(size):
        wins, lands = legs[place, _WINS], legs[place, _LANDS]
        if legs[place, _NEEDS] & out:
            fair, offered, voids = fair * rates[place, 0], offered * rates[place, 1], voids + 1
            continue
        landing, either = landing | (lands != NONE) << place, wins if lands == NONE else lands
        for word in range(len(mask)):
            outright[word] &= planes[wins, scenario, word]
        for word in range(len(mask)):
            mask[word] &= planes[wins, scenario, word] | planes[either, scenario, word]
    count = _count(planes, 0, scenario, outright)
    sums, squares, offers, all_back = (
        float(count),
        float(count),
        float(count),
        count * (voids == size),
    )
    for word in range(len(mask) if landing else 0):
        left, some, some_squares, some_offers = mask[word] & ~outright[word], 0.0, 0.0, 0.0
        while left:
            bit = left & (~left + _ONE)
            left, x, offer, halves_back = left ^ bit, 1.0, 1.0, 2 * voids
            for place in range(size):
                if landing >> place & 1 and planes[legs[place, _LANDS], scenario, word] & bit:
                    half, back = legs[place, _HALF], legs[place, _BACK]
                    won = (half != NONE and planes[half, scenario, word] & bit != 0) / 2
                    is_back = back != NONE and planes[back, scenario, word] & bit != 0
                    halves = legs[place, _HALVES_BACK] * is_back
                    x *= won + halves / 2 * rates[place, 0]
                    offer *= won + halves / 2 * rates[place, 1]
                    halves_back += halves
            some, some_squares, some_offers = some + x, some_squares + x * x, some_offers + offer
            all_back += halves_back == 2 * size
        sums, squares, offers = sums + some, squares + some_squares, offers + some_offers
    return fair * sums, fair * fair * squares, offered * offers, count * (not voids), all_back


@jit
def _add_part(
    planes: Bits, counts: Ints, outs: Ints, part: _Part, size: int, givens: int, total: Floats
) -> None:
    halves, rates, most_back = part.halves, part.rates, 0.0
    mass = _weigh(planes, counts, outs, part, size, givens)
    if not mass:
        total[_NEVER_GIVEN] = 1
        return
    for place in range(size):
        at_stake, odds = 2 * mass - halves[place, 1], part.legs[place, _ODDS]
        rates[place, 0] = halves[place, 0] / at_stake if at_stake else 1.0
        rates[place, 1] = M / odds if odds else rates[place, 0]
        most_back = max(most_back, halves[place, 1] / (2 * mass) if at_stake else 0.0)
        total[_LACKS_ODDS] += not (at_stake or odds)
        total[_OWN] *= rates[place, 0]
        total[_OFFERED] *= rates[place, 1]

    worth, squares, offered, all_won, all_back = 0.0, 0.0, 0.0, 0, 0
    for scenario, weight in enumerate(part.kept):
        if weight:
            _restrict(planes, part, givens, scenario)
            paid = _pay(planes, part, size, outs[scenario], scenario)
            worth, squares = worth + weight * paid[0], squares + weight * paid[1]
            offered, all_won = offered + weight * paid[2], all_won + weight * paid[3]
            all_back += weight * paid[4]
    total[_PRICE] *= worth / mass
    total[_ALL_WON] *= all_won / mass
    total[_OFFERED_WORTH] *= offered / mass
    total[_ALL_BACK] *= all_back / mass
    if worth:
        paths = mass / part.kept.sum()
        spread = max(squares / worth * (mass / worth) - 1, 1 / paths)
        total[_VARIANCE] += spread / (paths * (1 - most_back) ** 2)


@jit
def add_board(
    planes: Bits,
    weights: Ints,
    outs: Ints,
    legs: Ints,
    entries: Ints,
    spans: Ints,
    tickets: Ints,
    voids: bool,
    totals: Floats,
) -> None:
    """`planes` is [row, scenario, word]; see `TicketRequest` too. `voids` is the scratch rule."""
    (rows, scenarios, words), most = planes.shape, MAX_TICKET_LEGS
    counts, kept = np.empty((rows, scenarios), np.int64), np.empty(scenarios, np.int64)
    own, given = np.empty((most, LEG_COLUMNS), np.int64), np.empty(most, np.int64)
    halves, masks = np.empty((most, 2), np.int64), np.empty((2, words), np.uint64)
    part = _Part(own, given, kept, halves, np.empty((most, 2)), masks[0], masks[1])
    for scenario in range(scenarios):
        for row in range(rows):
            counts[row, scenario] = _count(planes, row, scenario, planes[0, scenario])
    for ticket in tickets:
        first, first_given, end = spans[4 * ticket], spans[4 * ticket + 1], spans[4 * ticket + 2]
        size, givens, needed, total = 0, 0, 0, totals[ticket]
        for entry in range(first, end):
            at = entries[entry] * LEG_COLUMNS
            if legs[at + _WINS] != NONE and entry < first_given:
                for column in range(LEG_COLUMNS):
                    own[size, column] = legs[at + column]
                size, needed = size + 1, needed | legs[at + _NEEDS] * voids
            elif legs[at + _WINS] != NONE:
                given[givens], givens, needed = (
                    legs[at + _WINS],
                    givens + 1,
                    needed | legs[at + _NEEDS],
                )
        if size and first_given - first == 1:
            total[_LONE_ODDS] = own[0, _ODDS] = spans[4 * ticket + 3] or own[0, _ODDS]
        for scenario in range(scenarios):
            kept[scenario] = 0 if outs[scenario] & needed else weights[scenario]
        total[_STANDS] *= kept.sum() / weights.sum()
        total[_VOID] += not kept.sum()
        if size + givens:
            _add_part(planes, counts, outs, part, size, givens, total)


@jit
def figures(totals: Floats, spans: Ints) -> Floats:
    """Each ticket's status and then its figures in the order of the reply, with NaN for null."""
    rows = np.empty((len(totals), 10))
    for ticket in range(len(totals)):
        total, row = totals[ticket], rows[ticket]
        price, refunded = total[_PRICE], total[_ALL_BACK]
        odds = (spans[4 * ticket + 3] or total[_LONE_ODDS] or math.nan) / M
        unless_nil = price or math.nan
        paid = odds * (total[_OFFERED_WORTH] - refunded * total[_OFFERED]) + refunded
        row[0] = VOID if total[_VOID] else NEVER_GIVEN if total[_NEVER_GIVEN] else PRICED
        row[1], row[2], row[3] = price, 1 / unless_nil, unless_nil * math.sqrt(total[_VARIANCE])
        row[4], row[5], row[6] = total[_ALL_WON], total[_OWN], unless_nil / total[_OWN]
        row[7], row[8], row[9] = odds, math.nan if total[_LACKS_ODDS] else paid - 1, total[_STANDS]
    return rows

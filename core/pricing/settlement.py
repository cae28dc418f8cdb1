"""Sum what tickets pay over one board's paths, and turn the sums into figures, in Numba.

A path on which every leg is won outright pays 1, so those are counted 64 at a time. Only a path
on which some line lands exactly is visited alone.
"""

import math

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import NONE, Ints
from jointrank.caches import jit
from jointrank.engine.sample import Bits
from jointrank.pricing.combinations import popcount
from jointrank.units import M

Floats = NDArray[np.float64]

# A leg: the rows of its planes, then the fields of `SettledLeg`.
WINS, LANDS, HALVES_WON, HALVES_BACK, NEEDS, ODDS = range(6)
# A part, which is one ticket's legs on one board. Its `given` follow its legs among the entries.
TICKET, FIRST, GIVEN, END, LONE_ODDS = range(5)
# A ticket's totals. Those before `VARIANCE` are products over its boards, and the rest are sums.
_PRICE, _ALL_WON, _OWN, _STANDS, _OFFERED_WORTH, _ALL_BACK, _OFFERED = range(7)
_VARIANCE, _VOID, _NEVER_GIVEN, _LACKS_ODDS = range(7, 11)
NO_TOTALS = np.array([1.0] * _VARIANCE + [0.0] * 4)

PRICED, VOID, NEVER_GIVEN = range(3)

_ONE, _NO_BITS = np.uint64(1), np.uint64(0)


@jit
def _count(mask: Bits, plane: Bits) -> int:
    count = 0
    for word in range(len(mask)):
        count += np.int64(popcount(mask[word] & plane[word]))
    return count


@jit
def _restrict(planes: Bits, legs: Ints, given: Ints, scenario: int, mask: Bits) -> None:
    """The paths on which all `given` hold. Plane 0 has every path."""
    mask[:] = planes[0, scenario]
    for leg in given:
        mask &= planes[legs[leg, WINS], scenario]


@jit
def _pay(
    planes: Bits, legs: Ints, own: Ints, rates: Floats, out: int, scenario: int, mask: Bits
) -> tuple[float, float, float, int, int]:
    """Over the paths of `mask`: x, its square, x at the offered odds; all won, and all back."""
    outright, landing = mask.copy(), False
    fair, offered, all_void = 1.0, 1.0, True
    for place, leg in enumerate(own):
        if legs[leg, NEEDS] & out:
            fair, offered = fair * rates[place, 0], offered * rates[place, 1]
            continue
        all_void, wins = False, planes[legs[leg, WINS], scenario]
        outright &= wins
        if legs[leg, LANDS] == NONE:
            mask &= wins
        else:
            landing, lands = True, planes[legs[leg, LANDS], scenario]
            for word in range(len(mask)):
                mask[word] &= wins[word] | lands[word]
    count = _count(outright, outright)
    sums, squares, offers, all_back = float(count), float(count), float(count), count * all_void
    for word in range(len(mask) if landing else 0):
        left, some, some_squares, some_offers = mask[word] & ~outright[word], 0.0, 0.0, 0.0
        while left:
            bit = left & (~left + _ONE)
            left, x, offer, is_all_back = left ^ bit, 1.0, 1.0, True
            for place, leg in enumerate(own):
                if legs[leg, NEEDS] & out:
                    continue
                if planes[legs[leg, WINS], scenario, word] & bit:
                    is_all_back = False
                else:
                    won, back = legs[leg, HALVES_WON] / 2, legs[leg, HALVES_BACK] / 2
                    x, offer = (
                        x * (won + back * rates[place, 0]),
                        offer * (won + back * rates[place, 1]),
                    )
                    is_all_back &= back == 1
            some, some_squares, some_offers = some + x, some_squares + x * x, some_offers + offer
            all_back += is_all_back
        sums, squares, offers = sums + some, squares + some_squares, offers + some_offers
    for leg in own:
        count *= not legs[leg, NEEDS] & out
    return fair * sums, fair * fair * squares, offered * offers, count, all_back


@jit
def _add_part(
    planes: Bits,
    kept: Ints,
    outs: Ints,
    legs: Ints,
    own: Ints,
    given: Ints,
    lone: int,
    total: Floats,
) -> None:
    """`kept` has each scenario's weight, or 0."""
    mask, halves, mass = np.empty(planes.shape[2], np.uint64), np.zeros((len(own), 2), np.int64), 0
    for scenario in np.flatnonzero(kept):
        _restrict(planes, legs, given, scenario, mask)
        weight = kept[scenario]
        paths = _count(mask, mask)
        mass += weight * paths
        for place, leg in enumerate(own):
            if legs[leg, NEEDS] & outs[scenario]:
                halves[place, 1] += 2 * weight * paths
                continue
            halves[place, 0] += 2 * weight * _count(mask, planes[legs[leg, WINS], scenario])
            if legs[leg, LANDS] != NONE:
                landed = weight * _count(mask, planes[legs[leg, LANDS], scenario])
                halves[place, 0] += legs[leg, HALVES_WON] * landed
                halves[place, 1] += legs[leg, HALVES_BACK] * landed
    if not mass:
        total[_NEVER_GIVEN] = 1
        return

    rates, most_back = np.empty((len(own), 2)), 0.0  # each leg's own chance, and the offered one
    for place, leg in enumerate(own):
        at_stake, odds = 2 * mass - halves[place, 1], lone or legs[leg, ODDS]
        rates[place, 0] = halves[place, 0] / at_stake if at_stake else 1.0
        rates[place, 1] = M / odds if odds else rates[place, 0]
        most_back = max(most_back, halves[place, 1] / (2 * mass) if at_stake else 0.0)
        total[_LACKS_ODDS] += not (at_stake or odds)
        total[_OWN] *= rates[place, 0]
        total[_OFFERED] *= rates[place, 1]

    worth, squares, offered, all_won, all_back = 0.0, 0.0, 0.0, 0, 0
    for scenario in np.flatnonzero(kept):
        _restrict(planes, legs, given, scenario, mask)
        weight, paid = (
            kept[scenario],
            _pay(planes, legs, own, rates, outs[scenario], scenario, mask),
        )
        worth, squares = worth + weight * paid[0], squares + weight * paid[1]
        offered, all_won = offered + weight * paid[2], all_won + weight * paid[3]
        all_back += weight * paid[4]
    total[_PRICE] *= worth / mass
    total[_ALL_WON] *= all_won / mass
    total[_OFFERED_WORTH] *= offered / mass
    total[_ALL_BACK] *= all_back / mass
    if worth:
        paths = mass / kept.sum()
        spread = max(squares / worth * (mass / worth) - 1, 1 / paths)
        total[_VARIANCE] += spread / (paths * (1 - most_back) ** 2)


@jit
def add_board(
    planes: Bits,
    weights: Ints,
    outs: Ints,
    legs: Ints,
    entries: Ints,
    parts: Ints,
    voids: bool,
    totals: Floats,
) -> None:
    """`planes` is [row, scenario, word]. With `voids`, a void leg voids its ticket."""
    for part in parts:
        own, given = entries[part[FIRST] : part[GIVEN]], entries[part[GIVEN] : part[END]]
        needed, total = 0, totals[part[TICKET]]
        for leg in entries[part[FIRST if voids else GIVEN] : part[END]]:
            needed |= legs[leg, NEEDS]
        kept = weights * (outs & needed == 0)
        total[_STANDS] *= kept.sum() / weights.sum()
        if kept.any():
            _add_part(planes, kept, outs, legs, own, given, part[LONE_ODDS], total)
        else:
            total[_VOID] = 1


@jit
def figures(totals: Floats, odds_ppm: Ints, rows: Floats) -> None:
    """Each ticket's status and then its figures in the order of the reply, with NaN for null."""
    for ticket in range(len(totals)):
        total, odds = totals[ticket], odds_ppm[ticket] / M if odds_ppm[ticket] else math.nan
        price, refunded = total[_PRICE], total[_ALL_BACK]
        unless_nil = price if price else math.nan
        paid = odds * (total[_OFFERED_WORTH] - refunded * total[_OFFERED]) + refunded
        row = rows[ticket]
        row[0] = VOID if total[_VOID] else NEVER_GIVEN if total[_NEVER_GIVEN] else PRICED
        row[1], row[2], row[3] = price, 1 / unless_nil, unless_nil * math.sqrt(total[_VARIANCE])
        row[4], row[5], row[6] = total[_ALL_WON], total[_OWN], unless_nil / total[_OWN]
        row[7], row[8], row[9] = odds, math.nan if total[_LACKS_ODDS] else paid - 1, total[_STANDS]

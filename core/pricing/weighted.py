"""Price combinations on paths that differ in weight, in Numba.

Doubles depend on the order of their sum, so every engine keeps to one. The words of a plane are cut
into `RUNS` runs. Each run adds up its paths, scenario after scenario, and the runs are then added.
"""

import math
from typing import NamedTuple

import numpy as np

from jointrank.board.compiled import OPPOSITE, Floats, Ints
from jointrank.caches import inlined, jit
from jointrank.engine.protocol import (
    CHANCE,
    ERROR,
    HITS,
    INDEPENDENT,
    PAYOUT,
    PRICED,
    REDUNDANT,
    REFUND,
    STANDS,
    STATUS,
    VOID,
)
from jointrank.engine.sample import Bits
from jointrank.engine.weights import OWN, SQUARED, add_masses, spread_of
from jointrank.engine.words import lowest_bit, popcount, recast
from jointrank.pricing.combinations import Literals, size_and_needs, unquoted_payout
from jointrank.pricing.refunds import gain_of, worth_of

RUNS = 128
LEAST_INDEPENDENT = 1e-300  # so that a lift is finite

_NO_BITS, _ONE, _ALL = np.uint64(0), np.uint64(1), np.uint64(2**64 - 1)


class WeightedPaths(NamedTuple):
    """Everything that pricing reads. Any thread may fill in `singles` as it needs them."""

    bits: Bits  # [scenario, test, word]
    mask: Bits
    each: Floats
    totals: Floats
    out: Bits
    singles: Floats  # [scenario, test, is opposite] -> its mass, or NaN
    paths: int
    effective_paths: float
    is_ratio: bool
    needs: Bits
    odds: Floats
    halves: Ints  # [condition] -> won, back; empty if no line is refunded
    product_payout: bool


@inlined
def _words_of(run: int, words: int) -> range:
    size = (words + RUNS - 1) // RUNS
    return range(run * size, min(run * size + size, words))


@jit
def _mass_in(plane: Bits, flip: np.uint64, mask: Bits, each: Floats) -> float:
    total = 0.0
    for run in range(RUNS):
        own = 0.0
        for word in _words_of(run, len(mask)):
            own = add_masses(each, word, (plane[word] ^ flip) & mask[word], own, 0.0)[0]
        total += own
    return total


@jit
def _single(on: WeightedPaths, needed: np.uint64, test: int, is_opposite: int) -> float:
    """Return the mass on which one test holds, or fails, where the needed inputs are in."""
    total, flip = 0.0, _ALL if is_opposite else _NO_BITS
    for scenario in range(len(on.out)):
        if needed & on.out[scenario]:
            continue
        known = on.singles[scenario, test]
        if math.isnan(known[is_opposite]):
            plane = on.bits[scenario, test]
            known[is_opposite] = _mass_in(plane, flip, on.mask[scenario], on.each[scenario])
        total += known[is_opposite]
    return total


@jit
def _tally(
    on: WeightedPaths, needed: np.uint64, members: Literals
) -> tuple[float, float, int, int]:
    """Return both masses of the hits, their number, and a bit for each member that matters."""
    own_total, squared_total, hits, matters = 0.0, 0.0, 0, 0
    sides, every = np.empty(len(members), np.uint64), (1 << len(members)) - 1
    for run in range(RUNS):
        own = squared = 0.0
        for scenario in range(len(on.out)):
            if needed & on.out[scenario]:
                continue
            planes, each = on.bits[scenario], on.each[scenario]
            for word in _words_of(run, on.mask.shape[1]):
                joint, one_fails = on.mask[scenario, word], _NO_BITS
                for place, literal in enumerate(members):
                    plane = planes[literal % OPPOSITE, word]
                    side = sides[place] = ~plane if literal >= OPPOSITE else plane
                    joint, one_fails = joint & side, one_fails & side | joint & ~side
                for place in range(len(members) if matters != every else 0):
                    matters |= (one_fails & ~sides[place] != 0) << place
                hits += int(np.int64(popcount(joint)))
                own, squared = add_masses(each, word, joint, own, squared)
        own_total, squared_total = own_total + own, squared_total + squared
    return own_total, squared_total, hits, matters


@jit
def _refund(
    on: WeightedPaths, needed: np.uint64, members: Literals, payout: float, standing: float
) -> float:
    """Return what lines that land add to the chance of the whole payout, as `refunds` does."""
    count, worths, can_land = len(on.needs), np.empty(len(members)), False
    for place, member in enumerate(members):
        test, side = (
            int(np.int64(member)),
            int(np.int64(0)),
        )  # of the types that `_single` is compiled for
        holds, lands = _single(on, needed, test, side), _single(on, needed, count + test, side)
        quoted = payout if len(members) == 1 else on.odds[member]
        worths[place] = worth_of(on.halves[member], quoted, holds, lands, standing)
        can_land = can_land or lands > 0
    total = 0.0
    for run in range(RUNS if can_land else 0):
        own = 0.0
        for scenario in range(len(on.out)):
            planes = on.bits[scenario]
            for word in _words_of(run, 0 if needed & on.out[scenario] else planes.shape[1]):
                alive, landed = on.mask[scenario, word], _NO_BITS
                for member in members:
                    lands_at = planes[count + member, word]
                    alive, landed = alive & (planes[member, word] | lands_at), landed | lands_at
                left = alive & landed
                while left:
                    bit, pattern = lowest_bit(left), 0
                    for place, member in enumerate(members):
                        pattern |= (
                            planes[count + member, word] >> np.uint64(bit) & _ONE != 0
                        ) << place
                    gain = gain_of(pattern, members, on.halves, worths, 1 / payout)
                    own += on.each[scenario, 64 * word + bit, OWN] * gain
                    left &= left - _ONE
        total += own
    return math.nan if can_land and np.isnan(worths).any() else total / standing


@jit
def price_weighted(on: WeightedPaths, literals: Literals, quoted: Floats, rows: Ints) -> None:
    """Fill in zeroed rows, all but their SLOT and GRADE."""
    doubles = recast(rows, np.float64)
    for row in range(len(literals)):
        size, needed = size_and_needs(literals, row, on.needs)
        members, whole, standing, squares = literals[row, :size], 0.0, 0.0, 0.0
        for scenario in range(len(on.out)):
            whole += on.totals[scenario, OWN]
            if not needed & on.out[scenario]:
                standing += on.totals[scenario, OWN]
                squares += on.totals[scenario, SQUARED]
        if not standing:
            rows[row, STATUS] = VOID
            continue
        mass, squared, hits, matters = _tally(on, needed, members)
        chance, stands, independent = mass / standing, standing / whole, 1.0
        for literal in members:
            independent *= _single(on, needed, literal % OPPOSITE, literal // OPPOSITE) / standing
        times = spread_of(on.totals, squares)
        if on.is_ratio:
            spread = squared * times - mass * (mass / on.paths)
        else:
            misses = chance * (squares - squared) * chance
            spread = ((1 - chance) * squared * (1 - chance) + misses) * times
        error = math.sqrt(max(spread, 0.0)) / standing
        if not hits or chance > 0.5:  # the paths that would show the error are few or none
            error = max(error, 1 / on.effective_paths)

        payout = quoted[row] or unquoted_payout(on.product_payout, on.odds, members)
        if payout and len(on.halves):
            doubles[row, REFUND] = _refund(on, needed, members, payout, standing)
        rows[row, HITS], doubles[row, PAYOUT] = hits, payout
        doubles[row, CHANCE], doubles[row, STANDS], doubles[row, ERROR] = chance, stands, error
        doubles[row, INDEPENDENT] = max(independent, LEAST_INDEPENDENT) if hits else independent
        rows[row, STATUS] = REDUNDANT if size > 1 and matters != (1 << size) - 1 else PRICED

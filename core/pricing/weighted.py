"""Price combinations on paths that differ in weight, in Numba.

Doubles depend on the order of their sum, so every engine keeps to one. The words of a plane are cut
into `RUNS` runs. Each run adds up its paths, scenario after scenario, and the runs are then added.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from jointrank.board.compiled import OPPOSITE, Floats, Ints
from jointrank.caches import borrowing, inlined, jit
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
from jointrank.engine.weights import OWN, SQUARED, spread_of
from jointrank.engine.words import lowest_bit, recast
from jointrank.pricing.combinations import (
    TALLY_HITS,
    Literals,
    holds_in,
    is_redundant,
    size_and_needs,
    unquoted_payout,
)
from jointrank.pricing.refunds import gain_of, worth_of

RUNS = 128
LEAST_INDEPENDENT = 1e-300  # so that a lift is finite

_NO_BITS, _ONE, _ALL = np.uint64(0), np.uint64(1), np.uint64(2**64 - 1)
# Numba would compile a function anew for each plain constant that it is given.
_HOLDS, _FAILS = cast(tuple[int, int], np.arange(2))
_ROWS_AT_ONCE, _WORDS_AT_ONCE = 64, 64  # their hits fit in the fastest cache

_Path = tuple[np.uint64, float, float]
"""A path's bit within its word, and its two masses."""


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
            bits = (plane[word] ^ flip) & mask[word]
            while bits:
                own, bits = own + each[64 * word + lowest_bit(bits), OWN], bits & bits - _ONE
        total += own
    return total


@jit
def _mass_of(on: WeightedPaths, scenario: int, test: int, is_opposite: int) -> float:
    """Return the mass of one scenario on which a test holds, or fails."""
    known, flip = on.singles[scenario, test], _ALL if is_opposite else _NO_BITS
    if math.isnan(known[is_opposite]):
        plane = on.bits[scenario, test]
        known[is_opposite] = _mass_in(plane, flip, on.mask[scenario], on.each[scenario])
    return float(known[is_opposite])


@jit
def _single(on: WeightedPaths, needed: np.uint64, test: int, is_opposite: int) -> float:
    """Return the mass on which one test holds, or fails, where the needed inputs are in."""
    total = 0.0
    for scenario in range(len(on.out)):
        if not needed & on.out[scenario]:
            total += _mass_of(on, scenario, test, is_opposite)
    return total


@jit
def _at_stake(on: WeightedPaths, needed: np.uint64, member: int) -> float:
    """Return the mass of the halves of a leg's stake that do not come back, as a ticket does."""
    total, back, landing = 0.0, on.halves[member, 1], len(on.needs) + member
    for scenario in range(len(on.out)):
        if not needed & on.out[scenario]:
            whole, lands = on.totals[scenario, OWN], _mass_of(on, scenario, landing, _HOLDS)
            if 2 * lands > whole:  # the difference would be mostly the error of `lands`
                total += 2 * _mass_of(on, scenario, landing, _FAILS) + (2 - back) * lands
            else:
                total += 2 * whole - back * lands
    return total


@jit
def _masses_of_hits(on: WeightedPaths, literals: Literals) -> Floats:
    """Return, by [OWN or SQUARED, row], the masses of the paths on which each combination holds."""
    words, totals = on.mask.shape[1], np.zeros((2, len(literals)))
    run_words = len(_words_of(0, words))
    for top in range(0, len(literals), _ROWS_AT_ONCE):
        some = literals[top : top + _ROWS_AT_ONCE]
        sums = np.zeros(((words - 1) // run_words + 1, 2, len(some)))
        hits = np.empty((len(some), _WORDS_AT_ONCE), np.uint64)
        one_word = np.empty(len(some), np.uint64)
        for scenario in range(len(on.out)):
            for word in range(words):
                if word % _WORDS_AT_ONCE == 0:
                    _find_hits(on, some, scenario, word, min(words - word, _WORDS_AT_ONCE), hits)
                if on.mask[scenario, word]:
                    for row in range(len(some)):
                        one_word[row] = hits[row, word % _WORDS_AT_ONCE]
                    _add_word(on.each[scenario], word, one_word, sums[word // run_words])
        for run in sums:
            for row in range(len(some)):
                totals[OWN, top + row] += run[OWN, row]
                totals[SQUARED, top + row] += run[SQUARED, row]
    return totals


@borrowing
def _find_hits(
    on: WeightedPaths, literals: Literals, scenario: int, first: int, count: int, hits: Bits
) -> None:
    """Write the paths on which each combination holds, for `count` words from `first`."""
    planes, start, words = on.bits[scenario], np.uint64(first), np.uint64(count)
    for row in range(len(literals)):
        size, needed = size_and_needs(literals, row, on.needs)
        stands = _NO_BITS if needed & on.out[scenario] else _ALL
        for word in range(words):
            hits[row, word] = on.mask[scenario, start + word] & stands
        for member in range(size):
            literal = literals[row, member]
            for word in range(words):
                hits[row, word] &= holds_in(planes, literal, start + word)


@borrowing
def _add_word(each: Floats, word: int, hits: Bits, totals: Floats) -> None:
    """Add the masses of one word's paths, in order, to the `totals` of the rows that hit them.

    One row's additions must wait for each other, so the processor's vectors go across the rows.
    """
    own, squared, wanted, last = totals[OWN], totals[SQUARED], _NO_BITS, len(each) - 1
    for bits in hits:
        wanted |= bits
    while wanted:
        first, wanted = _lowest(each, word, wanted, last)
        second, wanted = _lowest(each, word, wanted, last)
        third, wanted = _lowest(each, word, wanted, last)
        fourth, wanted = _lowest(each, word, wanted, last)
        for row in range(len(hits)):
            sums = _added(_added((own[row], squared[row]), hits[row], first), hits[row], second)
            own[row], squared[row] = _added(_added(sums, hits[row], third), hits[row], fourth)


@inlined
def _lowest(each: Floats, word: int, bits: np.uint64, last: int) -> tuple[_Path, np.uint64]:
    """Take the first path from a word's `bits`. If none is left, the path has no bit."""
    path, rest = np.uint64(min(64 * word + lowest_bit(bits), last)), bits & bits - _ONE
    return (bits ^ rest, each[path, OWN], each[path, SQUARED]), rest


@inlined
def _added(sums: tuple[float, float], hits: np.uint64, path: _Path) -> tuple[float, float]:
    bit, own, squared = path
    return (sums[0] + own, sums[1] + squared) if hits & bit else sums


@jit
def _refund(
    on: WeightedPaths, needed: np.uint64, members: Literals, payout: float, standing: float
) -> float:
    """Return what lines that land add to the chance of the whole payout, as `refunds` does."""
    count, worths, can_land = len(on.needs), np.empty(len(members)), False
    for place, member in enumerate(members):
        test = int(np.int64(member))  # the type that `_single` takes
        holds, lands = _single(on, needed, test, _HOLDS), _single(on, needed, count + test, _HOLDS)
        quoted = payout if len(members) == 1 else on.odds[member]
        worths[place] = worth_of(
            on.halves[member], quoted, holds, lands, _at_stake(on, needed, test)
        )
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
def price_weighted(
    on: WeightedPaths, literals: Literals, quoted: Floats, tallies: Ints, rows: Ints
) -> None:
    """Fill in zeroed rows, all but their SLOT and GRADE, from their tallies on the masked paths."""
    doubles, masses = recast(rows, np.float64), _masses_of_hits(on, literals)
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
        mass, squared, hits = masses[OWN, row], masses[SQUARED, row], tallies[row, TALLY_HITS]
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
        rows[row, STATUS] = REDUNDANT if is_redundant(tallies, row, size) else PRICED

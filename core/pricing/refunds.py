"""Work out what lines that land exactly add to a combination's return, as a ticket settles them.

A path's *pattern* has a bit for each member whose line lands there, where all the others win.
Paths are counted by pattern and the patterns added up in order, so every engine gets one double.
"""

import math

import numpy as np

from jointrank.board.compiled import CompiledBoard, Floats, Ints, State
from jointrank.caches import jit
from jointrank.engine.protocol import PAYOUT, REFUND, STANDING
from jointrank.engine.sample import Bits, Planes
from jointrank.engine.words import recast
from jointrank.pricing.combinations import Literals, size_and_needs

_ONE = np.uint64(1)


def add_refunds(
    board: CompiledBoard, state: State, planes: Planes, literals: Literals, rows: Ints
) -> None:
    """Fill in the REFUND of priced rows. The state must have lines that are refunded."""
    assert state.lines.refunded
    weights, out, bits, held = planes.weights, planes.out, planes.bits, planes.held
    prices = (np.array(state.prices.odds), state.lines.halves())
    _add_refunds(board.needs, *prices, weights, out, bits, held, literals, rows)


@jit
def _add_refunds(
    needs: Bits,
    odds: Floats,
    halves: Ints,
    weights: Ints,
    out: Bits,
    bits: Bits,
    held: Ints,
    literals: Literals,
    rows: Ints,
) -> None:
    doubles, count = recast(rows, np.float64), len(needs)
    worths, kept = np.empty(literals.shape[1]), np.empty(len(weights), np.int64)
    for row in range(len(rows)):
        payout, standing = doubles[row, PAYOUT], rows[row, STANDING]
        if not payout:
            continue
        size, needed = size_and_needs(literals, row, needs)
        members, can_land = literals[row, :size], False
        for scenario in range(len(weights)):
            kept[scenario] = 0 if out[scenario] & needed else weights[scenario]
        for place, member in enumerate(members):
            holds, lands = _mass(kept, held, member), _mass(kept, held, count + member)
            quoted = payout if size == 1 else odds[member]
            at_stake = 2 * standing - halves[member, 1] * lands
            worths[place] = worth_of(halves[member], quoted, holds, lands, at_stake)
            can_land = can_land or lands > 0
        if not can_land:
            continue
        total = 0.0
        for stands in np.flatnonzero(kept):
            for pattern, paths in enumerate(_count_patterns(bits[stands], members)):
                if paths:
                    gain = gain_of(pattern, members, halves, worths, 1 / payout)
                    total += paths * kept[stands] * gain
        doubles[row, REFUND] = math.nan if np.isnan(worths[:size]).any() else total / standing


@jit
def worth_of(halves: Ints, odds: float, holds: float, lands: float, at_stake: float) -> float:
    """Return the share of its odds that a leg pays where it lands.

    The last three are masses, and `at_stake` counts the halves of the stake that do not come back.
    """
    won, back = halves
    # A leg without odds drops out at its own fair chance, if it has one. Ratios may take it past 1.
    chance = 1 / odds if odds else (2 * holds - won * lands) / at_stake
    return float(won / 2 + back / 2 * (1.0 if chance > 1 and not odds else chance))


@jit
def _mass(weights: Ints, held: Ints, test: int) -> int:
    mass = 0
    for scenario in range(len(weights)):
        mass += weights[scenario] * held[scenario, test]
    return mass


@jit
def _count_patterns(planes: Bits, members: Literals) -> Ints:
    """Count one scenario's paths by pattern, leaving out those on which no line lands."""
    patterns, count = np.zeros(1 << len(members), np.int64), len(planes) // 2
    for word in range(planes.shape[1]):
        alive, landed = ~np.uint64(0), np.uint64(0)
        for member in members:
            lands = planes[count + member, word]
            alive, landed = alive & (planes[member, word] | lands), landed | lands
        left = alive & landed
        while left:
            bit, pattern = left & (~left + _ONE), 0
            for place in range(len(members)):
                pattern |= (planes[count + members[place], word] & bit != 0) << place
            patterns[pattern] += 1
            left ^= bit
    return patterns


@jit
def gain_of(pattern: int, members: Literals, halves: Ints, worths: Floats, stake: float) -> float:
    """Return the share of the payout that a pattern pays, less the 1 that a hit counts already."""
    share, wins, is_hit = 1.0, False, True
    for place in range(len(members)):
        won, back = halves[members[place]]
        if pattern >> place & 1:
            share, stake = share * worths[place], stake * ((won + back) / 2)
            is_hit = is_hit and won > 0
        wins = wins or won > 0 or not pattern >> place & 1
    return (max(share, stake) if wins else stake) - is_hit

"""Sum what tickets pay over one board's paths, and turn the sums into figures, in Numba.

A path on which every leg is won outright pays 1, so those are counted 64 at a time. So are
paths on which the same lines land exactly. Where paths have weights of their own, `each` is one of
their two masses by [scenario, path], and counts become sums. Otherwise it is None.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import NONE, Floats, Ints
from jointrank.board.ticket_models import MAX_TICKET_LEGS
from jointrank.caches import inlined, jit
from jointrank.engine.sample import Bits
from jointrank.engine.weights import OWN, SQUARED, spread_of
from jointrank.engine.words import lowest_bit, popcount
from jointrank.pricing.payout_rule import after_leg, payout
from jointrank.pricing.top_ups import MOST_RATIOS, STAKE, add_ratio, combine, top_up

# A leg: the rows of its planes, and then as in `SettledLeg`.
WINS, LANDS, HALVES_WON, HALVES_BACK, NEEDS = range(LEG_COLUMNS := 5)
# A ticket's totals. Those before `VARIANCE` start at 1, and most are products over its boards.
_PRICE, _ALL_WON, _OWN, _STANDS, _OFFERED_WORTH, _NONE_WON, _OFFERED, _RATIOS = range(8)
VARIANCE, _VOID, _NEVER_GIVEN, _LACKS_ODDS, _ODDS = range(8, 13)
_NO_TOTALS = np.array([[1.0] * VARIANCE + [0.0] * 5])

FIGURES = (
    *("price", "fair_odds", "standard_error", "probability", "independent"),
    *("lift", "odds", "edge", "stands"),
)
VOID, NEVER_GIVEN, NIL, LACKS_ODDS = 1, 2, 4, 8
"""The bits of a ticket's flaws. `NIL` makes its price 0, and `LACKS_ODDS` leaves it no edge."""

_ONE = np.uint64(1)
_TINY = 1e-100  # a share whose square can still divide a variance
_SWEEPS = 8  # patterns of landed lines that are looked for in all the words, and not just in one


_ONE_RATE = np.ones(1)


class Totals(NamedTuple):
    """What the boards that have been added so far say about each ticket."""

    sums: Floats  # [ticket, column]
    spreads: Floats  # [ratio, ticket, 2], so that only the memory of ratios in use is touched
    rates: Floats  # [entry] -> 1 over that leg's odds, or else its own chance

    @classmethod
    def of(cls, odds: Floats, entries: int) -> "Totals":
        """Begin the totals of tickets with these odds, of which 0 is none."""
        sums, spreads = _NO_TOTALS.repeat(len(odds), axis=0), np.empty((MOST_RATIOS, len(odds), 2))
        sums[:, _ODDS], spreads[0] = odds, 1
        return cls(sums, spreads, _ONE_RATE.repeat(entries))


class _Part(NamedTuple):
    """One ticket on one board, and room to work on it."""

    legs: Ints  # [place, LEG_COLUMNS]
    odds: Floats  # [place]
    given: Ints  # [place] -> row
    kept: NDArray[Any]  # [scenario] -> its weight, or 0
    halves: NDArray[Any]  # [place] -> of the stake on all paths, by weight: won, not back
    rates: Floats  # [place] -> its own chance, and the offered one
    mask: Bits  # [word]
    spare: Bits  # [word]
    pattern: Ints  # rows, of which each line that can land has one: where it wins, or else lands
    spread: Floats
    spare_spread: Floats


class Weights(NamedTuple):
    """What settling reads of a `Mass` whose paths differ in weight."""

    squared: Floats  # the `each` from which errors follow
    totals: Floats
    ratio_paths: int  # their number if the weights are likelihood ratios, or else 0
    effective_paths: float


@inlined
def _restrict(planes: Bits, each: Floats | None, part: _Part, givens: int, scenario: int) -> Any:
    """Mask and count the paths on which all `given` hold. Row 0 has every path that counts."""
    mask = part.mask
    for word in range(len(mask)):
        mask[word] = planes[0, scenario, word]
    for place in range(givens):
        for word in range(len(mask)):
            mask[word] &= planes[part.given[place], scenario, word]
    return _count(planes, each, 0, scenario, mask)


@inlined
def _plus(mass: Any, each: Floats | None, scenario: int, word: Any, bits: Any) -> Any:
    """Add to `mass` the number of one word's paths, or else their weights."""
    if each is None:
        return mass + np.int64(popcount(bits))
    while bits:
        mass += each[scenario, 64 * np.int64(word) + lowest_bit(bits)]
        bits &= bits - _ONE
    return mass


@inlined
def _count(planes: Bits, each: Floats | None, row: int, scenario: int, mask: Bits) -> Any:
    """Count or weigh a row's masked paths."""
    mass = 0
    for word in range(len(mask)):
        mass = _plus(mass, each, scenario, word, mask[word] & planes[row, scenario, word])
    return mass


@inlined
def _outside(
    planes: Bits, each: Floats | None, part: _Part, givens: int, scenario: int, row: int
) -> Any:
    """Weigh the paths that count and are not in a row.

    Where they are the lesser part, subtracting the row from the whole would leave mostly its error,
    which with likelihood ratios can even be negative.
    """
    mass = 0
    for word in range(planes.shape[2]):
        among = part.mask[word] if givens else planes[0, scenario, word]
        mass = _plus(mass, each, scenario, word, among & ~planes[row, scenario, word])
    return mass


@inlined
def _take(
    planes: Bits, each: Floats | None, part: _Part, lines: int, scenario: int, first: int, end: int
) -> Any:
    """Remove the pattern's paths from some words of the mask, and count or weigh them."""
    mask, rows, mass = part.mask, part.pattern, 0
    words = range(np.uint64(first), np.uint64(end))  # unsigned, for speed
    one = planes[rows[0] if lines else 0, scenario]
    other = planes[rows[lines - 1] if lines else 0, scenario]
    for line in range(1, lines - 1):
        for word in words:
            part.spare[word] = one[word] & planes[rows[line], scenario, word]
        one = part.spare
    for word in words:
        bits = mask[word] & one[word] & other[word]
        mask[word] ^= bits
        mass = _plus(mass, each, scenario, word, bits)
    return mass


@inlined
def _weigh(
    planes: Bits,
    each: Floats | None,
    counts: NDArray[Any],
    outs: Ints,
    part: _Part,
    size: int,
    givens: int,
) -> Any:
    """Fill in each leg's `halves`, and return the weight of the paths that count."""
    legs, halves, mass = part.legs, part.halves, 0
    for place in range(size):
        halves[place, 0] = halves[place, 1] = 0
    for scenario, weight in enumerate(part.kept):
        paths = _restrict(planes, each, part, givens, scenario) if givens else counts[0, scenario]
        mass += weight * paths
        for place in range(size if weight else 0):
            if legs[place, NEEDS] & outs[scenario]:
                continue
            at_stake = 2 * paths
            for column in (WINS, LANDS):
                row = legs[place, column]
                if row != NONE:
                    on = (
                        _count(planes, each, row, scenario, part.mask)
                        if givens
                        else counts[row, scenario]
                    )
                    if column == WINS:
                        halves[place, 0] += 2 * weight * on
                    else:
                        halves[place, 0] += legs[place, HALVES_WON] * weight * on
                        at_stake -= legs[place, HALVES_BACK] * on
                        if each is not None and 2 * on > paths:
                            rest = _outside(planes, each, part, givens, scenario, row)
                            at_stake = 2 * rest + (2 - legs[place, HALVES_BACK]) * on
            halves[place, 1] += weight * at_stake
    return mass


@inlined
def _pay(
    planes: Bits,
    each: Floats | None,
    part: _Part,
    size: int,
    out: int,
    scenario: int,
    odds: float,
    ratios: int,
) -> tuple[float, float, float, int, float, int]:
    """Settle the masked paths of one scenario.

    Return the sums of the fair payout, its square, the offered payout, the outright wins and the
    stake that comes back with nothing won. Last is the new length of the spread, from `ratios`.
    """
    legs, rates, mask, pattern = part.legs, part.rates, part.mask, part.pattern
    fair, offered, voids, weight = 1.0, 1.0, 0, float(part.kept[scenario])
    landing, lines = 0, 0  # a bit for the place of each line that can land, and their number
    for place in range(size):
        wins, lands = legs[place, WINS], legs[place, LANDS]
        if legs[place, NEEDS] & out:
            fair, offered, voids = fair * rates[place, 0], offered * rates[place, 1], voids + 1
            continue
        if lands != NONE:
            pattern[lines], landing, lines = wins, landing | 1 << place, lines + 1
        either = wins if lands == NONE else lands
        for word in range(len(mask)):
            mask[word] &= planes[wins, scenario, word] | planes[either, scenario, word]
    count = _take(planes, each, part, lines, scenario, 0, len(mask))
    sums, squares, offers = float(count), float(count), float(count)
    none_won, patterns = float(count * (voids == size)), 0
    if odds and count:
        ratios = add_ratio(part.spread, ratios, offered, weight * count, odds)
    for word in range(len(mask) if lines else 0):
        while mask[word]:  # settle its first path, and all others on which the same lines land
            bit, x, offer, stake, not_won = mask[word] & (~mask[word] + _ONE), 1.0, 1.0, 1.0, voids
            line = 0
            for place in range(size):
                if landing >> place & 1:
                    row = legs[place, WINS]
                    if not planes[row, scenario, word] & bit:
                        won, back = legs[place, HALVES_WON] / 2, legs[place, HALVES_BACK] / 2
                        x = after_leg(x, stake, won, back, rates[place, 0])[0]
                        offer, stake = after_leg(offer, stake, won, back, rates[place, 1])
                        not_won, row = not_won + (not won), legs[place, LANDS]
                    pattern[line], line = row, line + 1
            end = len(mask) if patterns < _SWEEPS else word + 1
            mass = _take(planes, each, part, lines, scenario, word, end)
            sums, squares, offers = sums + mass * x, squares + mass * x * x, offers + mass * offer
            none_won, patterns = none_won + mass * stake * (not_won == size), patterns + 1
            if odds:
                ratios = add_ratio(
                    part.spread, ratios, offered * offer / stake, weight * mass * stake, odds
                )
        if patterns == (1 << lines) - 1 < _SWEEPS:  # every pattern has been swept away
            break
    all_won = count * (not voids)
    return fair * sums, fair * fair * squares, offered * offers, all_won, none_won, ratios


@partial(jit, _nrt=True)  # unlike its caller, it must count references
def _weighted_variance(
    planes: Bits,
    weights: Weights,
    outs: Ints,
    part: _Part,
    size: int,
    givens: int,
    worth: float,
    mass: float,
) -> float:
    """Return the variance of the weighted mean `worth / mass`, as a share of its square."""
    each, mean = weights.squared, worth / mass
    everything, sums, squares, standing = 0.0, 0.0, 0.0, 0.0
    for scenario in range(len(part.kept)):
        if not part.kept[scenario]:
            continue
        everything += _restrict(planes, each, part, givens, scenario)
        paid = _pay(planes, each, part, size, outs[scenario], scenario, 0.0, int(np.int64(0)))
        sums, squares = sums + paid[0], squares + paid[1]
        standing += weights.totals[scenario, SQUARED]
    times = spread_of(weights.totals, standing)
    if weights.ratio_paths and not givens:
        variance = squares * times / worth / worth - 1 / weights.ratio_paths
    else:
        variance = (squares - 2 * mean * sums + mean * everything * mean) * times / worth / worth
    return max(variance, (mean > 0.5) / weights.effective_paths**2)


@partial(jit, _nrt=False, forceinline=True)  # as `inlined`, but it counts no references
def _add_part(
    planes: Bits,
    each: Floats | None,
    weights: Weights | None,
    counts: NDArray[Any],
    outs: Ints,
    part: _Part,
    size: int,
    givens: int,
    total: Floats,
    spread: Floats,
) -> None:
    """Multiply what one board says of one ticket into that ticket's `total` and `spread`."""
    halves, rates, least_staked = part.halves, part.rates, 1.0
    mass = _weigh(planes, each, counts, outs, part, size, givens)
    if not mass:
        total[_NEVER_GIVEN] = 1
        return
    for place in range(size):
        at_stake, odds = halves[place, 1], part.odds[place]
        rates[place, 0] = halves[place, 0] / at_stake if at_stake else 1.0
        rates[place, 1] = 1 / odds if odds else min(rates[place, 0], 1.0)  # ratios may pass 1
        least_staked = min(least_staked, max(at_stake / (2 * mass), _TINY) if at_stake else 1.0)
        total[_LACKS_ODDS] += not (at_stake or odds)
        total[_OWN] *= rates[place, 0]
        total[_OFFERED] *= rates[place, 1]

    worth, squares, offered, all_won, none_won, ratios = 0.0, 0.0, 0.0, 0, 0.0, int(np.int64(0))
    for scenario, weight in enumerate(part.kept):
        if weight:
            _restrict(planes, each, part, givens, scenario)
            paid = _pay(planes, each, part, size, outs[scenario], scenario, total[_ODDS], ratios)
            worth, squares = worth + weight * paid[0], squares + weight * paid[1]
            offered, all_won = offered + weight * paid[2], all_won + weight * paid[3]
            none_won, ratios = none_won + weight * paid[4], paid[5]
    total[_PRICE] *= worth / mass
    total[_ALL_WON] *= all_won / mass
    total[_OFFERED_WORTH] *= offered / mass
    total[_NONE_WON] *= none_won / mass
    if total[_ODDS]:
        for row in range(ratios):
            part.spread[row, STAKE] /= mass
        own, count = part.spread[:ratios], int(total[_RATIOS])
        total[_RATIOS] = combine(spread, count, own, total[_ODDS], part.spare_spread)
    if not worth:
        return
    if weights is None:
        paths = mass / part.kept.sum()
        variance = max(squares / worth * (mass / worth) - 1, 1 / paths)
        total[VARIANCE] += variance / (paths * least_staked**2)
    else:
        variance = _weighted_variance(planes, weights, outs, part, size, givens, worth, mass)
        total[VARIANCE] += variance / least_staked**2


@jit
def add_board(
    planes: Bits,
    scenario_weights: NDArray[Any],
    each: Floats | None,
    weights: Weights | None,
    outs: Ints,
    distinct: int,
    numbers: Ints,
    legs: Ints,
    leg_odds: Floats,
    entries: Ints,
    spans: Ints,
    tickets: Ints,
    voids: bool,
    totals: Floats,
    spreads: Floats,
    entry_rates: Floats,
) -> None:
    """Add one board to the `Totals` of these tickets. `voids` is the scratch rule.

    `planes` is [row, scenario, word], and `TicketList` explains `spans`. `numbers` places this
    board's `legs` among the request's `distinct` ones. With `weights`, which allow for the
    scenarios, each scenario's own weight is the double 1.
    """
    (rows, scenarios, words), most = planes.shape, MAX_TICKET_LEGS
    amount = scenario_weights.dtype
    counts, kept = np.empty((rows, scenarios), amount), np.empty(scenarios, amount)
    own, given = np.empty((most, LEG_COLUMNS), np.int64), np.empty(most, np.int64)
    halves, masks = np.empty((most, 2), amount), np.empty((2, words), np.uint64)
    odds, rates, spread = np.empty(most), np.empty((most, 2)), np.empty((2, MOST_RATIOS, 2))
    own_entries, places = np.empty(most, np.int64), np.empty(distinct, np.int64)
    places[:] = NONE
    for place, number in enumerate(numbers):
        places[number] = place
    scratch = (masks[0], masks[1], np.empty(most, np.int64), spread[0], spread[1])
    part = _Part(own, odds, given, kept, halves, rates, *scratch)
    for scenario in range(scenarios):
        for row in range(rows):
            counts[row, scenario] = _count(planes, each, row, scenario, planes[0, scenario])
        if weights is not None:
            counts[0, scenario] = weights.totals[scenario, OWN]
    for ticket in tickets:
        first, first_given, end = spans[3 * ticket], spans[3 * ticket + 1], spans[3 * ticket + 2]
        is_here = False
        for entry in range(first, end):  # with no branch, since most tickets may be elsewhere
            is_here |= places[entries[entry]] != NONE
        if not is_here:
            continue
        size, givens, needed, total = 0, 0, 0, totals[ticket]
        for entry in range(first, end):
            at = places[entries[entry]]
            if at != NONE and entry < first_given:
                for column in range(LEG_COLUMNS):
                    own[size, column] = legs[at, column]
                odds[size], own_entries[size] = leg_odds[at], entry
                size, needed = size + 1, needed | legs[at, NEEDS] * voids
            elif at != NONE:
                given[givens], givens = legs[at, WINS], givens + 1
                needed |= legs[at, NEEDS]
        if size and first_given - first == 1:
            total[_ODDS] = odds[0] = total[_ODDS] or odds[0]
        standing = whole = 0
        for scenario, weight in enumerate(scenario_weights):
            is_kept = counts[0, scenario] and not outs[scenario] & needed
            kept[scenario] = weight if is_kept else 0
            standing += kept[scenario] * counts[0, scenario]
            whole += weight * counts[0, scenario]
        total[_STANDS] *= standing / whole
        total[_VOID] += not standing
        _add_part(
            planes, each, weights, counts, outs, part, size, givens, total, spreads[:, ticket]
        )
        for place in range(size if standing else 0):
            entry_rates[own_entries[place]] = rates[place, 1]


@jit
def figures(totals: Floats, spreads: Floats) -> tuple[Ints, Floats]:
    """Return each ticket's flaws and its `FIGURES`, with NaN for null."""
    flaws, rows = np.empty(len(totals), np.int64), np.empty((len(totals), len(FIGURES)))
    for ticket in range(len(totals)):
        total, row = totals[ticket], rows[ticket]
        price, odds = total[_PRICE], total[_ODDS] or math.nan
        unless_nil = price or math.nan
        paid = odds * total[_OFFERED_WORTH] + top_up(spreads[: int(total[_RATIOS]), ticket], odds)
        paid -= total[_NONE_WON] * (payout(odds, total[_OFFERED], 1.0, True) - 1)  # all refunded
        row[0], row[1], row[2] = price, 1 / unless_nil, unless_nil * math.sqrt(total[VARIANCE])
        row[3], row[4], row[5] = total[_ALL_WON], total[_OWN], unless_nil / total[_OWN]
        edge = 0.0 if abs(paid - 1) < 1e-14 else paid - 1  # what is left would be rounding alone
        row[6], row[7], row[8] = odds, math.nan if total[_LACKS_ODDS] else edge, total[_STANDS]
        flaw = VOID if total[_VOID] else NEVER_GIVEN if total[_NEVER_GIVEN] else 0
        lacks_odds = math.isnan(row[7]) and not math.isnan(odds)
        flaws[ticket] = flaw | NIL * (not price) | LACKS_ODDS * lacks_odds
    return flaws, rows

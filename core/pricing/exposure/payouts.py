"""What tickets pay on each outcome, and the sums of that which a book needs, in Numba.

Most outcomes lose a ticket, and those are passed over 64 at a time. The rest are sorted into
`Runs` by their *pattern*. That has a bit for each way in which a leg can be neither won nor lost,
in the order of the legs: first that it drops out, and then that its line lands.
"""

from typing import NamedTuple

import numpy as np

from jointrank.board.compiled import Floats, Ints
from jointrank.caches import borrowing, inlined, jit
from jointrank.engine.sample import Bits
from jointrank.engine.words import lowest_bit, popcount
from jointrank.pricing.exposure.joining import Picks
from jointrank.pricing.exposure.tails import Runs, greatest_multiple, tangent
from jointrank.pricing.payout_rule import after_leg, payout

# A leg: the rows on which it wins outright, lands and is out; and its halves where it lands.
WINS, LANDS, OUT, HALVES_WON, HALVES_BACK = range(LEG_COLUMNS := 5)
NOWHERE, EVERYWHERE = range(2)
"""The first two rows of the planes, which have no outcome and every outcome."""

_ONE, _SIX, _LOW_SIX = np.uint64(1), np.uint64(6), np.uint64(63)
_AT_ONCE = 8  # bits of a word that are listed before any branch


class Bets(NamedTuple):
    """Tickets, as in `TicketList`, with what they need to be paid."""

    legs: Ints  # [leg, LEG_COLUMNS]
    entries: Ints
    spans: Ints
    rates: Floats  # [entry] -> what multiplies the odds where that leg drops out
    odds: Floats  # [ticket]
    stakes: Floats  # [ticket]
    voids: bool  # a leg that is out voids its ticket


class Room(NamedTuple):
    """Scratch memory in which one ticket at a time is paid."""

    runs: Runs
    spare: Picks
    patterns: Ints  # [run]
    masks: Bits  # [4, word]: the outcomes that are not lost, won outright, and void; and a spare

    @classmethod
    def of(cls, outcomes: int) -> "Room":
        most = outcomes + _AT_ONCE
        listed, spare = np.empty((2, most), np.uint32)
        runs = Runs(listed, np.empty((most, 2), np.int64), np.empty(most))
        masks = np.empty((4, -(-outcomes // 64)), np.uint64)
        return cls(runs, spare, np.empty(most, np.int64), masks)


@borrowing
def _add_run(runs: Runs, count: int, mask: Bits, paid: float) -> int:
    """Make a run of the outcomes in `mask`, if there are any, and return the number of runs."""
    outcomes, bounds, payouts = runs
    start = np.uint64(0)
    for run in range(count):
        start = max(start, np.uint64(bounds[run, 1]))
    end = start
    for word in range(len(mask)):
        bits, at = mask[word], end
        end += popcount(bits)
        while True:  # writing a few too many is quicker than a branch for each
            for _ in range(_AT_ONCE):
                outcomes[at] = 64 * word + lowest_bit(bits)
                bits, at = bits & bits - _ONE, at + _ONE
            if not bits:
                break
    bounds[count, 0], bounds[count, 1], payouts[count] = start, end, paid
    return count + int(end > start)


@inlined
def _split(room: Room, count: int, plane: Bits, mark: int) -> int:
    """Part each run by a plane, which adds `mark` to a pattern, and return their new number."""
    (outcomes, bounds, _), spare, patterns, _ = room
    for run in range(count):
        start, end = np.uint64(bounds[run, 0]), np.uint64(bounds[run, 1])
        kept, moved = start, np.uint64(0)
        for at in range(start, end):
            outcome = outcomes[kept] = spare[moved] = outcomes[at]
            bit = plane[outcome >> _SIX] >> (outcome & _LOW_SIX) & _ONE
            kept, moved = kept + (bit ^ _ONE), moved + bit
        if not moved:
            continue
        for at in range(moved):
            outcomes[kept + at] = spare[at]
        new = run
        if kept > start:
            new, count = count, count + 1
            bounds[run, 1], bounds[new, 0], bounds[new, 1] = kept, kept, end
        patterns[new] = patterns[run] | mark
    return count


@inlined
def payout_on(bets: Bets, ticket: int, pattern: int) -> float:
    """Return what a ticket pays on the outcomes of a pattern, if it is neither lost nor void."""
    offer, stake, has_won, bits = 1.0, 1.0, False, pattern
    for entry in range(bets.spans[3 * ticket], bets.spans[3 * ticket + 1]):
        leg, won, back = bets.legs[bets.entries[entry]], 1.0, 0.0
        if leg[OUT] != NOWHERE and not bets.voids:
            won, back = (0.0, 1.0) if bits & 1 else (won, back)
            bits >>= 1
        if leg[LANDS] != NOWHERE:
            if bits & 1 and won:
                won, back = leg[HALVES_WON] / 2, leg[HALVES_BACK] / 2
            bits >>= 1
        offer, stake = after_leg(offer, stake, won, back, bets.rates[entry] if back else 0.0)
        has_won |= won > 0
    return payout(bets.odds[ticket], offer, stake, has_won)


@borrowing
def _pay(planes: Bits, bets: Bets, ticket: int, room: Room) -> int:
    """Fill `room.runs` with the outcomes on which a ticket pays anything, and count the runs."""
    first, end, odds = bets.spans[3 * ticket], bets.spans[3 * ticket + 1], bets.odds[ticket]
    alive, outright, void = room.masks[0], room.masks[1], room.masks[2]
    words, is_plain, may_be_void = range(len(alive)), True, False
    for word in words:
        alive[word] = outright[word] = planes[EVERYWHERE, word]
        void[word] = 0
    for entry in range(first, end):
        leg = bets.legs[bets.entries[entry]]
        wins, lands, out = planes[leg[WINS]], planes[leg[LANDS]], planes[leg[OUT]]
        for word in words:
            alive[word] &= wins[word] | lands[word] | out[word]
        for word in words:
            outright[word] &= wins[word] & ~out[word]
        if bets.voids and leg[OUT] != NOWHERE:
            may_be_void = True
            for word in words:
                void[word] |= out[word]
        is_plain &= leg[LANDS] == NOWHERE and (bets.voids or leg[OUT] == NOWHERE)

    count = int(np.int64(0))  # so that Numba sees no literal
    if not is_plain:
        count = _add_partly_won(planes, bets, ticket, room)
    if may_be_void:
        for word in words:
            alive[word] |= void[word]
        count = _add_run(room.runs, count, void, 1.0)
    return _add_run(room.runs, count, outright, odds)


@inlined
def _add_partly_won(planes: Bits, bets: Bets, ticket: int, room: Room) -> int:
    """Begin the runs with the outcomes on which a ticket is neither lost, void nor won outright."""
    alive, outright, void, some = room.masks[0], room.masks[1], room.masks[2], room.masks[3]
    for word in range(len(some)):
        some[word] = alive[word] & ~outright[word] & ~void[word]
    count, mark = _add_run(room.runs, int(np.int64(0)), some, 0.0), int(np.int64(1))
    room.patterns[0] = 0
    for entry in range(bets.spans[3 * ticket], bets.spans[3 * ticket + 1]):
        leg = bets.legs[bets.entries[entry]]
        lands, out = planes[leg[LANDS]], planes[leg[OUT]]
        if leg[OUT] != NOWHERE and not bets.voids:
            count, mark = _split(room, count, out, mark), mark << 1
        if leg[LANDS] != NOWHERE:
            for word in range(len(some)):
                some[word] = lands[word] & ~out[word]
            count, mark = _split(room, count, some, mark), mark << 1
    for run in range(count):
        room.runs.payouts[run] = payout_on(bets, ticket, room.patterns[run])
    return count


@inlined
def in_units(stake: float, paid: float, unit: float) -> int:
    """Return a stake's payout as a whole number, so that sums do not depend on their order."""
    return int(np.int64(np.rint(stake * paid * unit)))


@borrowing
def add_payouts(
    planes: Bits, bets: Bets, tickets: Ints, room: Room, unit: float, paid: Ints, best: Floats
) -> None:
    """Add the `unit`s that tickets pay on each outcome to `paid`, and note their `best` payouts."""
    outcomes, bounds, payouts = room.runs
    for ticket in tickets:
        for run in range(_pay(planes, bets, ticket, room)):
            amount = in_units(bets.stakes[ticket], payouts[run], unit)
            for at in range(np.uint64(bounds[run, 0]), np.uint64(bounds[run, 1])):
                paid[outcomes[at]] += amount
            best[ticket] = max(best[ticket], payouts[run])


@jit
def mean_losses(planes: Bits, bets: Bets, tickets: Ints, room: Room, shares: Floats) -> Floats:
    """Return each ticket's mean loss over outcomes whose `shares` add up to 1."""
    (outcomes, bounds, payouts), losses = room.runs, np.empty(len(tickets))
    for place, ticket in enumerate(tickets):
        paid = 0.0
        for run in range(_pay(planes, bets, ticket, room)):
            share = 0.0
            for at in range(bounds[run, 0], bounds[run, 1]):
                share += shares[outcomes[at]]
            paid += share * payouts[run]
        losses[place] = bets.stakes[ticket] * (1 - paid)
    return losses


@jit
def with_each(
    planes: Bits,
    bets: Bets,
    tickets: Ints,
    room: Room,
    losses: Floats,
    weights: Floats,
    mass: float,
    limit: float,
    best: Floats,
) -> Floats:
    """Try each ticket alone on a book whose `losses` fall from one outcome to the next.

    Return the book's shortfall with it, and its greatest multiple within `limit`, which is NaN if
    the limit is. Note its `best` payout as well.
    """
    rows, lost = np.empty((len(tickets), 2)), room.masks[0]
    for place, ticket in enumerate(tickets):
        count, stake, listed = _pay(planes, bets, ticket, room), bets.stakes[ticket], 0.0
        words = 0  # of the outcomes that lose the ticket, only the first few can be in the tail
        while words < len(lost) and listed <= mass:
            bits = lost[words] = planes[EVERYWHERE, words] & ~lost[words]
            while bits:
                listed += weights[64 * words + lowest_bit(bits)]
                bits &= bits - _ONE
            words += 1
        count = _add_run(room.runs, count, lost[:words], 0.0)
        book, bet = tangent(losses, weights, mass, room.runs, count, stake, 1.0)
        rows[place, 0], rows[place, 1] = book + bet, limit
        for run in range(count):
            best[ticket] = max(best[ticket], room.runs.payouts[run])
        if not np.isnan(limit):
            rows[place, 1] = greatest_multiple(
                losses, weights, mass, room.runs, count, stake, limit
            )
    return rows

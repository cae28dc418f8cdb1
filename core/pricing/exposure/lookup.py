"""Add up what a book pays on each outcome, several tickets at a time, by looking the sums up.

Most tickets' payouts follow from a few bits of an outcome: whether the ticket is still alive, and
its pattern. Those planes of many tickets are transposed, which gives each outcome a word. Each byte
of it is a place in a table, which has the sum of what that byte's tickets pay.
"""

import numpy as np

from jointrank.board.compiled import NONE, Floats, Ints
from jointrank.caches import borrowing, jit
from jointrank.engine.sample import Bits
from jointrank.pricing.exposure.payouts import (
    EVERYWHERE,
    LANDS,
    NOWHERE,
    OUT,
    WINS,
    Bets,
    in_units,
    payout_on,
)
from jointrank.pricing.exposure.tiles import TILE, WIDTH, aligned, copy, place_in_tiles, transpose

_MOST_BITS = 4  # a ticket that needs more is quicker to pay from a list of its outcomes
_BYTE = np.uint64(255)


@borrowing
def _pattern_rows(bets: Bets, ticket: int, rows: Ints) -> int:
    """List the planes that make a ticket's pattern in `rows`, and return their number.

    That is `_MOST_BITS`, which rules a look-up out, if there are more or the ticket can be void.
    """
    count = 0
    for leg in bets.entries[bets.spans[3 * ticket] : bets.spans[3 * ticket + 1]]:
        if bets.voids and bets.legs[leg, OUT] != NOWHERE:
            return _MOST_BITS
        for row in (bets.legs[leg, OUT], bets.legs[leg, LANDS]):
            if row != NOWHERE and count < _MOST_BITS:
                rows[count], count = row, count + 1
    return count


@borrowing
def _find_alive(planes: Bits, bets: Bets, ticket: int, rows: Ints, alive: Bits) -> bool:
    """Mark the outcomes that do not lose a ticket, and say whether any wins it outright."""
    copy(planes[EVERYWHERE], alive)
    for leg in bets.entries[bets.spans[3 * ticket] : bets.spans[3 * ticket + 1]]:
        own = bets.legs[leg]
        wins, lands, out = planes[own[WINS]], planes[own[LANDS]], planes[own[OUT]]
        for word in range(len(alive)):
            alive[word] &= wins[word] | lands[word] | out[word]
    for word in range(len(alive)):
        outright = alive[word]
        for row in rows:
            outright &= ~planes[row, word]
        if outright:
            return True
    return False


@borrowing
def _look_up(planes: Bits, rows: Ints, alive: Bits, tables: Ints, tile: Bits, sums: Ints) -> None:
    """Add what the tables say to `sums`, which are in tiles. A `NONE` row is that of `alive`."""
    for start in range(0, planes.shape[1], WIDTH):
        for bit, row in enumerate(rows):
            plane = alive[bit] if row == NONE else planes[row]
            copy(plane[start : start + WIDTH], tile[bit * WIDTH :])
        transpose(tile)
        own = sums[64 * start :]
        for at in range(TILE):
            total, word = own[at], tile[at]
            for byte in range(8):
                total += tables[np.uint64(256 * byte) + (word >> np.uint64(8 * byte) & _BYTE)]
            own[at] = total


@borrowing
def _tabulate(bets: Bets, ticket: int, unit: float, first: int, size: int, table: Ints) -> None:
    """Add a ticket to a byte's table. The ticket takes the `size` bits from bit `first` on."""
    for bits in range(1, 1 << size):
        paid = payout_on(bets, ticket, bits >> 1) if bits & 1 else 0.0
        amount, longer = in_units(bets.stakes[ticket], paid, unit), table[bits << first :]
        for earlier in range(1 << first):
            longer[earlier] = table[earlier] + amount


@jit
def add_by_lookup(
    planes: Bits, bets: Bets, tickets: Ints, unit: float, paid: Ints, best: Floats
) -> Ints:
    """Add the `unit`s that tickets pay to `paid`, and return those left for `add_payouts`.

    A ticket is taken only if some outcome wins it outright, and its odds are noted as its `best`.
    """
    words, left, count = planes.shape[1], np.empty(len(tickets), np.int64), 0
    sums, tile = np.zeros(-(-words // WIDTH) * TILE, np.int64), aligned(TILE)
    alive, tables = aligned(64 * words).reshape(64, words), np.zeros(8 * 256, np.int64)
    rows, own = np.full(64, NOWHERE), np.empty(_MOST_BITS, np.int64)
    used = np.zeros(9, np.int64)  # bits of each byte, and of a ninth that ends the search for room
    for ticket in tickets:
        pattern = own[: _pattern_rows(bets, ticket, own)]
        size, byte = 1 + len(pattern), 0
        while used[byte] + size > 8:
            byte += 1
        if byte == 8:
            _look_up(planes, rows, alive, tables, tile, sums)
            rows[:], used[:], byte = NOWHERE, 0, 0
        first = 8 * byte + used[byte]
        if size > _MOST_BITS or not _find_alive(planes, bets, ticket, pattern, alive[first]):
            left[count], count = ticket, count + 1
            continue
        rows[first] = NONE
        for at, row in enumerate(pattern):
            rows[first + 1 + at] = row
        _tabulate(bets, ticket, unit, used[byte], size, tables[256 * byte :])
        used[byte], best[ticket] = used[byte] + size, bets.odds[ticket]
    _look_up(planes, rows, alive, tables, tile, sums)
    for outcome in range(len(paid)):
        paid[outcome] += sums[place_in_tiles(outcome)]
    return left[:count]

"""Reorder the bits of planes, from one for each path of a board to one for each outcome.

Moving single bits would be slow. So 64 planes at a time are transposed, which makes a word of each
path. Those words are moved, and then transposed back.
"""

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import NONE, Ints
from jointrank.caches import borrowing, jit
from jointrank.engine.sample import Bits
from jointrank.pricing import settlement
from jointrank.pricing.exposure.joining import Picks
from jointrank.pricing.exposure.payouts import HALVES_BACK, HALVES_WON, LANDS, NOWHERE, WINS
from jointrank.pricing.exposure.tiles import TILE, WIDTH, aligned, copy, place_in_tiles, transpose


@jit
def place_legs(
    numbers: Ints, table: Ints, planes: int, used: NDArray[np.bool_], legs: Ints, first: int
) -> Ints:
    """Copy the used legs of a board's table to `legs`, and list the planes that they read.

    The copies refer to those planes as they will be once gathered, in rows from `first` on.
    """
    rows, places, count = np.empty(planes, np.int64), np.full(planes + 1, NONE), 0
    places[NONE] = NOWHERE
    for at, number in enumerate(numbers):
        if used[number]:
            for ours, theirs in ((WINS, settlement.WINS), (LANDS, settlement.LANDS)):
                row = table[at, theirs]
                if places[row] == NONE:
                    rows[count], places[row], count = row, first + count, count + 1
                legs[number, ours] = places[row]
            legs[number, HALVES_WON] = table[at, settlement.HALVES_WON]
            legs[number, HALVES_BACK] = table[at, settlement.HALVES_BACK]
    return rows[:count]


@jit
def gather(planes: Bits, rows: Ints, picks: Picks, gathered: Bits) -> None:
    """Fill `gathered` with these rows of `planes`, moving each one's bit `picks[n]` to bit `n`."""
    words, new_words = planes.shape[1], gathered.shape[1]
    nothing = (64 * words & -TILE) + TILE  # a zero, past the tiles
    paths, tile = aligned(nothing + 1), aligned(TILE)
    sources, paths[nothing] = np.empty(-(-new_words // WIDTH) * TILE, np.uint32), 0
    for at in range(len(picks)):
        sources[at] = place_in_tiles(np.int64(picks[at]))
    sources[len(picks) :] = nothing
    _move(planes, rows, sources, paths, tile, gathered)


@borrowing
def _move(
    planes: Bits, rows: Ints, sources: Picks, paths: Bits, tile: Bits, gathered: Bits
) -> None:
    """Do the work of `gather`, 64 rows at a time, with `paths` and `tile` as scratch memory."""
    words, new_words = planes.shape[1], gathered.shape[1]
    for first in range(0, len(rows), 64):
        count = min(len(rows) - first, 64)
        for start in range(0, words, WIDTH):
            own = paths[64 * start : 64 * start + TILE]
            for row in range(count):
                copy(planes[rows[first + row], start : start + WIDTH], own[row * WIDTH :])
            transpose(own)
        for start in range(0, new_words, WIDTH):
            places, width = sources[64 * start :], min(WIDTH, new_words - start)
            for bit in range(64):
                for word in range(WIDTH):
                    tile[bit * WIDTH + word] = paths[places[64 * word + bit]]
            transpose(tile)
            for row in range(count):
                copy(tile[row * WIDTH : row * WIDTH + width], gathered[first + row, start:])

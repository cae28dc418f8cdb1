"""Reorder the bits of planes, from one for each path of a board to one for each outcome.

Moving single bits would be slow. So 64 planes at a time are transposed, which makes a word of each
path. Those words are moved, and then transposed back.
"""

import numpy as np

from jointrank.board.compiled import Ints
from jointrank.caches import inlined, jit
from jointrank.engine.sample import Bits
from jointrank.pricing.exposure.joining import Picks

_WIDTH = 32  # words of each plane in a tile, which then fits in the fastest cache
_TILE = 64 * _WIDTH


@inlined
def _swap(tile: Bits, step: int, mask: int) -> None:
    """In each square of twice `step` bits, swap the two quarters that lie off its diagonal."""
    half = np.uint64(step * _WIDTH)
    for square in range(32 // step):
        for place in range(half):
            upper = np.uint64(2 * square) * half + place
            differ = (tile[upper] >> np.uint64(step) ^ tile[upper + half]) & np.uint64(mask)
            tile[upper] ^= differ << np.uint64(step)
            tile[upper + half] ^= differ


@jit
def _transpose(tile: Bits) -> None:
    """Transpose the 64 by 64 bits in each column of a tile."""
    step, mask = 32, 2**32 - 1
    while step:
        _swap(tile, step, mask)
        step //= 2
        mask ^= mask << step


@inlined
def _place_in_tiles(bit: int) -> int:
    """Return where the word for one bit of the planes lies, once their tiles are transposed."""
    word = bit >> 6
    return word // _WIDTH * _TILE + (bit & 63) * _WIDTH + word % _WIDTH


@jit
def gather(planes: Bits, rows: Ints, picks: Picks, gathered: Bits) -> None:
    """Fill `gathered` with these rows of `planes`, moving each one's bit `picks[n]` to bit `n`."""
    words, new_words = planes.shape[1], gathered.shape[1]
    nothing = _place_in_tiles(64 * words) // _TILE * _TILE + _TILE  # a zero, past the tiles
    paths, tile = np.zeros(nothing + 1, np.uint64), np.zeros(_TILE, np.uint64)
    sources = np.empty(-(-new_words // _WIDTH) * _TILE, np.uint32)
    for at in range(len(sources)):
        sources[at] = nothing
    for at in range(len(picks)):
        sources[np.uint64(_place_in_tiles(at))] = _place_in_tiles(int(np.int64(picks[at])))
    for first in range(0, len(rows), 64):
        count = min(len(rows) - first, 64)
        for start in range(0, words, _WIDTH):
            for row in range(count):
                source, to = rows[first + row], np.uint64(64 * start + row * _WIDTH)
                for word in range(np.uint64(min(_WIDTH, words - start))):
                    paths[to + word] = planes[source, np.uint64(start) + word]
            _transpose(paths[64 * start : 64 * start + _TILE])
        for start in range(0, new_words, _WIDTH):
            for at in range(np.uint64(_TILE)):
                tile[at] = paths[sources[np.uint64(64 * start) + at]]
            _transpose(tile)
            for row in range(count):
                for word in range(np.uint64(min(_WIDTH, new_words - start))):
                    moved = tile[np.uint64(row * _WIDTH) + word]
                    gathered[first + row, np.uint64(start) + word] = moved

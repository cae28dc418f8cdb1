"""Reorder the bits of planes, from one for each path of a board to one for each outcome.

Moving single bits would be slow. So 64 planes at a time are transposed, which makes a word of each
path. Those words are moved, and then transposed back.
"""

from typing import Any

import numpy as np

from jointrank.board.compiled import Ints
from jointrank.caches import borrowing, inlined, jit
from jointrank.engine.sample import Bits
from jointrank.pricing.exposure.joining import Picks

_WIDTH = 32  # words of each plane in a tile, which then fits in the fastest cache
_TILE = 64 * _WIDTH
_ALL = np.uint64(2**64 - 1)


@inlined
def _swap(upper: Any, lower: Any, size: int) -> tuple[Any, Any]:
    """Swap the squares of this size that lie off the diagonal, in two rows that far apart."""
    differ = (upper >> np.uint64(size) ^ lower) & _ALL // np.uint64((1 << size) + 1)
    return upper ^ differ << np.uint64(size), lower ^ differ


@inlined
def _swap_squares(tile: Bits, size: int) -> None:
    """Swap the squares of twice this size and then of this size, with one pass over the tile."""
    step = size * _WIDTH
    for start in range(0, _TILE, 4 * step):
        for at in range(start, start + step):
            a, c = _swap(tile[at], tile[at + 2 * step], 2 * size)
            b, d = _swap(tile[at + step], tile[at + 3 * step], 2 * size)
            tile[at], tile[at + step] = _swap(a, b, size)
            tile[at + 2 * step], tile[at + 3 * step] = _swap(c, d, size)


@borrowing
def _transpose(tile: Bits) -> None:
    """Transpose the 64 by 64 bits in each column of a tile, by swapping ever smaller squares."""
    _swap_squares(tile, 16)
    _swap_squares(tile, 4)
    _swap_squares(tile, 1)


@borrowing
def _copy(words: Bits, to: Bits) -> None:
    for at in range(len(words)):
        to[at] = words[at]


@inlined
def _place_in_tiles(bit: Any) -> Any:
    """Return where the word for one bit of the planes lies, once their tiles are transposed."""
    return bit & -_TILE | (bit & 63) * _WIDTH | bit >> 6 & _WIDTH - 1


@jit
def gather(planes: Bits, rows: Ints, picks: Picks, gathered: Bits) -> None:
    """Fill `gathered` with these rows of `planes`, moving each one's bit `picks[n]` to bit `n`."""
    words, new_words = planes.shape[1], gathered.shape[1]
    nothing = (64 * words & -_TILE) + _TILE  # a zero, past the tiles
    paths, tile = np.zeros(nothing + 1, np.uint64), np.zeros(_TILE, np.uint64)
    sources = np.full(-(-new_words // _WIDTH) * _TILE, nothing, np.uint32)
    for at in range(len(picks)):
        sources[np.uint64(_place_in_tiles(at))] = _place_in_tiles(np.int64(picks[at]))
    _move(planes, rows, sources, paths, tile, gathered)


@borrowing
def _move(
    planes: Bits, rows: Ints, sources: Picks, paths: Bits, tile: Bits, gathered: Bits
) -> None:
    """Do the work of `gather`, 64 rows at a time, with `paths` and `tile` as scratch memory."""
    words, new_words = planes.shape[1], gathered.shape[1]
    for first in range(0, len(rows), 64):
        count = min(len(rows) - first, 64)
        for start in range(0, words, _WIDTH):
            own = paths[64 * start : 64 * start + _TILE]
            for row in range(count):
                _copy(planes[rows[first + row], start : start + _WIDTH], own[row * _WIDTH :])
            _transpose(own)
        for start in range(0, new_words, _WIDTH):
            places, width = sources[64 * start :], min(_WIDTH, new_words - start)
            for at in range(_TILE):
                tile[at] = paths[places[at]]
            _transpose(tile)
            for row in range(count):
                _copy(tile[row * _WIDTH : row * _WIDTH + width], gathered[first + row, start:])

"""Turn 64 planes into a word for each of their bits, and back.

A *tile* has `WIDTH` words of each plane, one plane after another, and is transposed in place.
"""

from typing import Any

import numpy as np

from jointrank.caches import borrowing, inlined
from jointrank.engine.sample import Bits

WIDTH = 32  # words of each plane in a tile, which then fits in the fastest cache
TILE = 64 * WIDTH
LINE = 8  # words in a line of the cache
_ALL = np.uint64(2**64 - 1)


@inlined
def aligned(words: int) -> Bits:
    """Return an unset array that starts on a line of the cache, so that vectors load quickly."""
    more = np.empty(words + LINE, np.uint64)
    return more[-np.int64(more.ctypes.data) // 8 % LINE :][:words]


@inlined
def _swap(upper: Any, lower: Any, size: int) -> tuple[Any, Any]:
    """Swap the squares of this size that lie off the diagonal, in two rows that far apart."""
    differ = (upper >> np.uint64(size) ^ lower) & _ALL // np.uint64((1 << size) + 1)
    return upper ^ differ << np.uint64(size), lower ^ differ


@inlined
def _swap_squares(tile: Bits, size: int) -> None:
    """Swap the squares of twice this size and then of this size, with one pass over the tile."""
    step = size * WIDTH
    for start in range(0, TILE, 4 * step):
        for at in range(start, start + step):
            a, c = _swap(tile[at], tile[at + 2 * step], 2 * size)
            b, d = _swap(tile[at + step], tile[at + 3 * step], 2 * size)
            tile[at], tile[at + step] = _swap(a, b, size)
            tile[at + 2 * step], tile[at + 3 * step] = _swap(c, d, size)


@borrowing
def transpose(tile: Bits) -> None:
    """Transpose the 64 by 64 bits in each column of a tile, by swapping ever smaller squares."""
    _swap_squares(tile, 16)
    _swap_squares(tile, 4)
    _swap_squares(tile, 1)


@borrowing
def copy(words: Bits, to: Bits) -> None:
    """Copy some words to the start of `to`, which may be longer."""
    for at in range(len(words)):
        to[at] = words[at]


@inlined
def place_in_tiles(bit: Any) -> Any:
    """Return where the word for one bit of the planes lies, once their tiles are transposed."""
    return bit & -TILE | (bit & 63) * WIDTH | bit >> 6 & WIDTH - 1

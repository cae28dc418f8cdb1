"""Cut a board's slots into the tiles that price/tally.cu counts.

A slot is a prefix of conditions and then a last one. A family's prefixes are put in the order of
their final places in its pool, so that neighbours are followed by nearly the same last conditions.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CompiledBoard, Ints
from jointrank.gpu.runtime.arena import round_up
from jointrank.gpu.runtime.sources import struct_dtype

_TILE = struct_dtype("price/tally.cu", "Tile")
_ROWS, _COLUMNS = 16, 32  # as in tally.cu
_CHOOSE = np.array([[math.comb(n, k) for n in range(257)] for k in range(5)])


class Tiling(NamedTuple):
    tiles: NDArray[np.void]
    first_prefixes: list[int]  # of each family, and then the count of all


def tiling_of(board: CompiledBoard) -> Tiling:
    """Tile all of a board's families."""
    tiles, first_prefixes, slots = [np.zeros(0, _TILE)], [0], 0
    for size, pool in board.families:
        prefixes = 0
        if len(pool) >= size:
            tiles.append(_family_tiles(size, np.array(pool)))
            tiles[-1]["first_slots"] += slots
            tiles[-1]["first_prefix"] += first_prefixes[-1]
            slots += math.comb(len(pool), size)
            prefixes = round_up(math.comb(len(pool), size - 1), _ROWS)
        first_prefixes.append(first_prefixes[-1] + prefixes)
    return Tiling(np.concatenate(tiles), first_prefixes)


def _family_tiles(size: int, pool: Ints) -> NDArray[np.void]:
    count = len(pool)
    prefixes = math.comb(count, size - 1)
    # The last prefix has no slots, unless it is the empty one, so it also pads the last tile.
    numbers = np.arange(round_up(prefixes, _ROWS))
    members, after, first_slots = _decoded(numbers.clip(max=prefixes - 1), size, pool)
    after[prefixes:] = count

    starts = after[::_ROWS]
    across = np.maximum((count - starts + _COLUMNS - 1) // _COLUMNS, 1)
    row = np.repeat(np.arange(len(starts)), across)
    first = starts[row] + _COLUMNS * (np.arange(len(row)) - (np.cumsum(across) - across)[row])
    tiles = np.zeros(len(row), _TILE)
    tiles["prefixes"] = members.reshape(-1, _ROWS)[row]
    tiles["first_slots"] = first_slots.reshape(-1, _ROWS)[row] + first[:, None]
    tiles["first_columns"] = (after.reshape(-1, _ROWS)[row] - first[:, None]).clip(0, _COLUMNS)
    tiles["lasts"] = pool.take(first[:, None] + np.arange(_COLUMNS), mode="clip")
    tiles["columns"] = (count - first).clip(max=_COLUMNS)
    tiles["prefix_size"], tiles["first_prefix"] = size - 1, row * _ROWS
    tiles["is_first"] = first == starts[row]
    return tiles


def _decoded(numbers: Ints, size: int, pool: Ints) -> tuple[Ints, Ints, Ints]:
    """Decode the numbers of prefixes.

    For each, return its members as a word, the first place in the pool that may follow it, and
    the number that its slot would have if the last condition were at place 0.
    """
    count, members, after = len(pool), np.zeros_like(numbers), np.zeros_like(numbers)
    first_slots = np.full_like(numbers, math.comb(count, size) - count)
    for member in reversed(range(size - 1)):
        place = np.searchsorted(_CHOOSE[member + 1], numbers, "right") - 1
        numbers = numbers - _CHOOSE[member + 1, place]
        first_slots -= _CHOOSE[size - member, count - 1 - place]
        if member == size - 2:
            members, after = pool[place] * (0x01010101 >> 8 * member), place + 1
        else:
            members = members << 8 | pool[place]
    return members, after, first_slots

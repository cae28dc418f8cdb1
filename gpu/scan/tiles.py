"""Cut a board's slots into the tiles that price/tally.cu counts.

A slot is a prefix of conditions and then a last one. A family's prefixes are put in the order of
their final places in its pool, so that neighbours are followed by nearly the same last conditions.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CompiledBoard, Ints
from jointrank.gpu.runtime.arena import divide_up
from jointrank.gpu.runtime.sources import struct_dtype

_TILE = struct_dtype("price/tally.cu", "Tile")
_FAMILY = struct_dtype("common/plan.cuh", "FamilyIndex")
_ROWS, _COLUMNS, _FEWEST_COLUMNS = 16, 32, 8  # as in tally.cu
_FEW_PATHS = 2**15
_CHOOSE = np.array([[math.comb(n, k) for n in range(257)] for k in range(5)])


class Tiling(NamedTuple):
    tiles: NDArray[np.void]
    families: NDArray[np.void]
    prefixes: int


def tiling_of(board: CompiledBoard, multiprocessors: int) -> Tiling:
    """Tile a board's families. With few tiles and few paths, narrow ones reach more of the GPU."""
    families = [(size, pool) for size, pool in board.families if len(pool) >= size]
    rows = [divide_up(math.comb(len(pool), size - 1), _ROWS) for size, pool in families]
    is_small = sum(rows) < multiprocessors and board.paths <= _FEW_PATHS
    width = _FEWEST_COLUMNS if is_small else _COLUMNS
    index, tiles = np.zeros(len(families), _FAMILY), [np.zeros(0, _TILE)]
    slots = prefixes = 0
    for entry, (size, pool), count in zip(index, families, rows, strict=True):
        own = _family_tiles(size, np.array(pool), width)
        own["first_slots"] += slots
        own["first_prefix"] += prefixes
        tiles.append(own)
        slots += math.comb(len(pool), size)
        entry["end_slot"], entry["first_prefix"] = slots, prefixes
        entry["places"][list(pool)] = range(len(pool))
        prefixes += count * _ROWS
    return Tiling(np.concatenate(tiles), index, prefixes)


def _family_tiles(size: int, pool: Ints, width: int) -> NDArray[np.void]:
    count = len(pool)
    prefixes = math.comb(count, size - 1)
    # The last prefix has no slots, unless it is the empty one, so it also pads the last tile.
    numbers = np.arange(divide_up(prefixes, _ROWS) * _ROWS)
    members, after, first_slots = _decoded(numbers.clip(max=prefixes - 1), size, pool)
    after[prefixes:] = count

    starts = after[::_ROWS]
    across = np.maximum((count - starts + width - 1) // width, 1)
    row = np.repeat(np.arange(len(starts)), across)
    first = starts[row] + width * (np.arange(len(row)) - (np.cumsum(across) - across)[row])
    tiles = np.zeros(len(row), _TILE)
    tiles["prefixes"] = members.reshape(-1, _ROWS)[row]
    tiles["first_slots"] = first_slots.reshape(-1, _ROWS)[row] + first[:, None]
    tiles["first_columns"] = (after.reshape(-1, _ROWS)[row] - first[:, None]).clip(0, _COLUMNS)
    tiles["lasts"] = pool.take(first[:, None] + np.arange(_COLUMNS), mode="clip")
    tiles["columns"] = (count - first).clip(max=width)
    tiles["prefix_size"], tiles["first_prefix"] = size - 1, row * _ROWS
    tiles["is_first"] = first == starts[row]
    return tiles


def _decoded(numbers: Ints, size: int, pool: Ints) -> tuple[Ints, Ints, Ints]:
    """Return each prefix's members, the place after its own, and the slot that place 0 would be."""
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

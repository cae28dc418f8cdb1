"""One scenario's tables: from a regime, a phase and a random word to a move."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CompiledBoard, Ints
from jointrank.caches import jit
from jointrank.units import M

Records = NDArray[np.void]

STUCK = -2
"""The phase after a draw from an empty table."""

# `link` is the shift in its high half and the next phase in its low half, both signed.
_ENTRY = np.dtype([(name, np.uint32) for name in ("last_word", "move", "time", "link")])
_MAX_GUIDE_ENTRIES = 2**16


class Tables(NamedTuple):
    """There is a table for each regime and phase, in that order.

    An entry is a move as one table holds it. It is drawn by the words up to its `last_word` that
    no earlier entry takes. The last entry, which is no move, stands for any empty table.
    """

    entries: Records
    guide: NDArray[np.uint32]  # [table, a word's top bits], flat -> where the search starts
    guide_bits: int


class TableMaker:
    def __init__(self, board: CompiledBoard) -> None:
        regimes, moves = board.share.shape
        entries = np.zeros(moves, _ENTRY)
        entries["move"], entries["time"] = np.arange(moves), board.move_time
        entries["link"] = board.move_shift << 16 | board.move_next & 0xFFFF
        empty = np.array((2**32 - 1, moves, 0, STUCK & 0xFFFF), _ENTRY)
        self._entries = entries.tobytes() * regimes + empty.tobytes()  # records are slow to copy

        sizes = np.tile(np.diff(board.phase_start), regimes)
        guide_size = min(64 * int(sizes.max()), _MAX_GUIDE_ENTRIES // len(sizes))
        self._guide_bits = guide_size.bit_length() - 1
        self._table_start = np.concatenate([[0], sizes.cumsum()])
        self._board = board

    def tables(self, values: Ints) -> Tables:
        board = self._board
        tops = np.append(values * (M + board.spread) // M, M)  # the last is for NONE
        widths = (board.share * tops[board.move_by] // M).ravel()
        entries = np.frombuffer(bytearray(self._entries), _ENTRY)
        guide = np.empty((len(self._table_start) - 1, 1 << self._guide_bits), np.uint32)
        _fill(self._table_start, widths, entries, guide)
        return Tables(entries, guide.ravel(), self._guide_bits)


@jit
def _fill(table_start: Ints, widths: Ints, entries: Records, guide: NDArray[np.uint32]) -> None:
    """Give each entry its words, and note the first entry that a word's top bits allow."""
    running, bucket_words = np.zeros(len(entries), np.int64), 2**32 // guide.shape[1]
    for table in range(len(guide)):
        first, end, total = table_start[table], table_start[table + 1], 0
        for entry in range(first, end):
            total += widths[entry]
            running[entry] = total
        if not total:
            first = end = len(entries) - 1
        while total and not running[first]:
            first += 1
        for entry in range(first, end):
            # The last word for which `word * total >> 32` is below the running sum.
            scaled = (np.uint64(running[entry]) << np.uint64(32)) - np.uint64(1)
            entries[entry]["last_word"] = scaled // np.uint64(total)
        for top_bits in range(guide.shape[1]):
            while entries[first]["last_word"] < top_bits * bucket_words:
                first += 1
            guide[table, top_bits] = first

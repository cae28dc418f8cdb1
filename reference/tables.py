"""One scenario's tables: from a regime, a phase and a random word to a move."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CompiledBoard, Ints
from jointrank.caches import jit
from jointrank.units import M

Words = NDArray[np.uint32]

CROWDED = 2**15

_LAST_WORD = 2**32 - 1
_BUCKETS_PER_MOVE = 32
_MAX_HINTS = 2**16


class Tables(NamedTuple):
    """There is a table for each regime and phase. An empty one draws the move after the last.

    A word's top bits are its bucket, which has a hint. The hint's low 15 bits are the first move
    that the bucket draws. Its high half is the next 16 bits of the last word there that draws it.
    Later words draw the following move, unless the hint has the bit `CROWDED`.
    """

    last_word: Words  # [regime, move]: it takes the words up to this that no earlier move takes
    hints: Words  # [regime, phase, bucket]
    bucket_bits: int


def make_tables(board: CompiledBoard, share: Ints, values: Ints) -> Tables:
    (regimes, moves), phases = share.shape, len(board.phases)
    tops = np.append(values * (M + board.spread) // M, M)  # the last is for NONE
    widths = share * tops[board.move_by] // M
    wanted = _BUCKETS_PER_MOVE * int(np.diff(board.phase_start).max())
    bits = min(wanted, _MAX_HINTS // (regimes * phases)).bit_length() - 1
    last_word = np.empty((regimes, moves + 1), np.uint32)
    hints = np.empty((regimes, phases, 1 << bits), np.uint32)
    _fill(board.phase_start, widths, last_word, hints, bits)
    return Tables(last_word, hints, bits)


@jit
def _fill(phase_start: Ints, widths: Ints, last_word: Words, hints: Words, bits: int) -> None:
    no_move = widths.shape[1]
    for regime in range(len(widths)):
        lasts = last_word[regime]
        lasts[no_move] = _LAST_WORD
        for phase in range(len(phase_start) - 1):
            first, end, total, running = phase_start[phase], phase_start[phase + 1], 0, 0
            for move in range(first, end):
                total += widths[regime, move]
            while first < end and not widths[regime, first]:
                first += 1
            for move in range(first, end):
                running += widths[regime, move]
                # The last word for which `word * total >> 32` is below the running sum.
                scaled = (np.uint64(running) << np.uint64(32)) - np.uint64(1)
                lasts[move] = scaled // np.uint64(total)
            _hint(lasts, first if total else no_move, hints[regime, phase], bits)


@jit
def _hint(lasts: Words, move: int, hints: Words, bits: int) -> None:
    """Fill one table's hints, from the first move that it draws."""
    bucket, shift = 0, 32 - bits
    while bucket < len(hints):
        last = np.int64(lasts[move])
        whole = hints[bucket : (last + 1) >> shift]
        for place in range(len(whole)):
            whole[place] = 0xFFFF0000 | move
        bucket += len(whole)
        if bucket << shift <= last:
            is_crowded = lasts[move + 1] < ((bucket + 1) << shift) - 1
            hints[bucket] = (last << bits) & 0xFFFF0000 | CROWDED * is_crowded | move
            bucket += 1
        move += 1

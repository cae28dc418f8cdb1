"""One scenario's tables: from a regime, a phase and a random word to a move."""

import math
import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import Floats, Ints
from jointrank.board.sources.moves import Moves
from jointrank.caches import inlined, jit
from jointrank.units import M

Words = NDArray[np.uint32]

CROWDED = 2**15

_LAST_WORD = 2**32 - 1
_WIDTH_BITS, _LEAST_SIZE = 48, sys.float_info.min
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


def make_tables(source: Moves, move_weights: Floats, values: Floats) -> Tables:
    (regimes, moves), phases = move_weights.shape, len(source.phases)
    tops = np.append(values * ((M + source.spread) / M), 1)  # the last is for NONE
    edges = edges_of(move_weights * tops[source.move_by], source.phase_start)
    wanted = _BUCKETS_PER_MOVE * int(np.diff(source.phase_start).max())
    bits = min(wanted, _MAX_HINTS // (regimes * phases)).bit_length() - 1
    last_word = np.empty((regimes, moves + 1), np.uint32)
    hints = np.empty((regimes, phases, 1 << bits), np.uint32)
    _fill(source.phase_start, edges, last_word, hints, bits)
    return Tables(last_word, hints, bits)


@jit
def edges_of(sizes: Floats, phase_start: Ints) -> Ints:
    """From each [regime, move]'s size, find the least word that passes it by; 0 in an empty table.

    Each table is scaled by the power of two that gives its widest move 48 bits, and rounded down.
    """
    edges = np.empty(sizes.shape, np.int64)
    for regime in range(len(sizes)):
        for phase in range(len(phase_start) - 1):
            first, end, widest, total = phase_start[phase], phase_start[phase + 1], 0.0, 0
            for move in range(first, end):
                widest = max(widest, sizes[regime, move])
            shift = _WIDTH_BITS - math.frexp(widest)[1]
            for move in range(first, end):
                if sizes[regime, move] >= _LEAST_SIZE:
                    total += int(math.ldexp(sizes[regime, move], shift))
                edges[regime, move] = total
            for move in range(first, end if total else first):
                edges[regime, move] = _words_in_share(edges[regime, move], total)
    return edges


@inlined
def _words_in_share(part: int, whole: int) -> int:
    """Return `ceil(part * 2^32 / whole)`, from an estimate and its remainder, which may wrap."""
    close = np.uint64(part / whole * 2.0**32)
    rest = np.int64((np.uint64(part) << np.uint64(32)) - close * np.uint64(whole))
    return int(np.int64(close) + (rest > 0) + (rest > whole))


@jit
def _fill(phase_start: Ints, edges: Ints, last_word: Words, hints: Words, bits: int) -> None:
    no_move = edges.shape[1]
    for regime in range(len(edges)):
        lasts = last_word[regime]
        for move in range(no_move):  # assigning a slice would take seconds to compile
            lasts[move] = edges[regime, move] - 1
        lasts[no_move] = _LAST_WORD
        for phase in range(len(phase_start) - 1):
            first, end = phase_start[phase], phase_start[phase + 1]
            while first < end and not edges[regime, first]:
                first += 1
            _hint(lasts, first if first < end else no_move, hints[regime, phase], bits)


@inlined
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

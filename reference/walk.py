"""Walk paths to their ends, in Numba.

Numba's cache does not notice a change in another file, so compiled functions call only their
neighbours. Unsigned numbers never meet signed ones here, since Numba would make the result a float.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.caches import jit
from jointrank.compiled import CLOCK, FIRST_COUNTER, LEVEL, NONE, OPEN, CompiledBoard, Ints, Origin
from jointrank.units import MAX, M

Words = NDArray[np.uint32]
Ends = NDArray[np.int32]
"""[measure, path]: how each path ended."""

BATCH = 64
"""Random words made at once, so that Philox runs in vector registers."""

_MOVES_STREAM, _SPREAD_STREAM = 0, 1
_BY, _TIME, _SHIFT, _NEXT, _RETIRE = range(5)
_MAX_GUIDE_ENTRIES = 2**16
_LOW_HALF, _HALF = np.uint64(0xFFFFFFFF), np.uint64(32)


class Process(NamedTuple):
    """What a walk reads of the board."""

    seed: int
    steps: int
    overtime_milli: int
    can_end: bool  # some move has no next phase
    guide_bits: int
    spread: Ints
    regime_rows: Ints
    phase_start: Ints
    share: Ints
    moves: Ints  # [move] -> by, time, shift, next, retire
    credits: Ints  # [move, credit] -> counter, amount


class Start(NamedTuple):
    phase: int
    clock_milli: int
    level: int
    horizon_milli: int  # OPEN for none
    counters: Ints


def process_of(board: CompiledBoard) -> Process:
    # Every move makes as many credits as the busiest, so that the loop is predictable. The
    # padding goes to spare counters past the real ones.
    columns = int((board.credit_counter != NONE).sum(axis=1).max())
    counter, amount = board.credit_counter[:, :columns], board.credit_amount[:, :columns]
    counter = np.where(counter == NONE, len(board.counters) + np.arange(columns), counter)
    longest_table = int(np.diff(board.phase_start).max())
    room = _MAX_GUIDE_ENTRIES // (len(board.regimes) * len(board.phases))
    moves = board.move_by, board.move_time, board.move_shift, board.move_next, board.move_retire
    return Process(
        seed=board.seed,
        steps=board.steps,
        overtime_milli=board.overtime_milli,
        can_end=bool((board.move_next == NONE).any()),
        guide_bits=min(32 * longest_table, room).bit_length() - 1,
        spread=board.spread,
        regime_rows=board.regime_rows,
        phase_start=board.phase_start,
        share=board.share,
        moves=np.stack(moves, axis=1),
        credits=np.stack([counter, amount], axis=2),
    )


def start_of(origin: Origin) -> Start:
    horizon = OPEN if origin.horizon_milli == NONE else origin.horizon_milli
    counters = np.array(origin.counters, dtype=np.int64)
    return Start(origin.phase, origin.clock_milli, origin.level, horizon, counters)


@jit
def philox(a: int, b: int, c: int, d: int, key: int) -> tuple[np.uint64, ...]:
    """Philox4x32-10 of the counter (a, b, c, d)."""
    w, x, y, z = np.uint64(a), np.uint64(b), np.uint64(c), np.uint64(d)
    k0, k1 = np.uint64(key), np.uint64(key) >> _HALF
    for _ in range(10):
        p = np.uint64(0xD2511F53) * (w & _LOW_HALF)
        q = np.uint64(0xCD9E8D57) * (y & _LOW_HALF)
        w, x, y, z = (q >> _HALF) ^ x ^ k0, q, (p >> _HALF) ^ z ^ k1, p
        k0, k1 = k0 + np.uint64(0x9E3779B9), k1 + np.uint64(0xBB67AE85)
    return w & _LOW_HALF, x & _LOW_HALF, y & _LOW_HALF, z & _LOW_HALF


@jit
def _fill(words: Words, seed: int, path: int, first: int, stream: int) -> None:
    """Make a path's words from number `first` on."""
    for n in range(len(words) // 4):
        a, b, c, d = philox(path, (first >> 2) + n, stream, 0, seed)
        words[4 * n], words[4 * n + 1], words[4 * n + 2], words[4 * n + 3] = a, b, c, d


@jit
def _scale(word: int, total: int) -> int:
    return int(np.int64(np.uint64(word) * np.uint64(total) >> _HALF))


@jit
def _build_tables(process: Process, values: Ints, running: Ints, total: Ints, guide: Words) -> None:
    """Sum each table's widths, and note the first move that a word's top bits allow."""
    for regime in range(total.shape[0]):
        for phase in range(total.shape[1]):
            first, widths = process.phase_start[phase], 0
            for move in range(first, process.phase_start[phase + 1]):
                by = process.moves[move, _BY]
                top = M if by == NONE else values[by] * (M + process.spread[by]) // M
                widths += process.share[regime, move] * top // M
                running[regime, move] = widths
            total[regime, phase] = widths
            for entry in range(guide.shape[2] if widths else 0):
                while running[regime, first] <= _scale(entry << (32 - process.guide_bits), widths):
                    first += 1
                guide[regime, phase, entry] = first


@jit
def _regime(rows: Ints, clock: int, level: int) -> int:
    for row in range(len(rows)):
        if rows[row, 1] <= clock <= rows[row, 2] and rows[row, 3] <= level <= rows[row, 4]:
            return int(rows[row, 0])
    return 0


@jit
def _walk(
    process: Process,
    start: Start,
    path: int,
    tables: tuple[Ints, Ints, Words],
    words: Words,
    keep: Ints,
    counters: Ints,
) -> tuple[int, int, bool]:
    """One path. Adds to `counters`; returns the level, the clock and whether it was cut short."""
    running, total, guide = tables
    moves, credits = process.moves, process.credits
    phase, clock, level, horizon, _ = start
    made = draw = 0
    while phase != NONE:
        if clock >= horizon:
            if level != 0 or process.overtime_milli == 0:
                break
            horizon = clock + process.overtime_milli
        if made == process.steps:
            return level, clock, horizon != OPEN or process.can_end
        regime = _regime(process.regime_rows, clock, level)
        if draw == 16 * process.steps + 256 or total[regime, phase] == 0:
            return level, clock, True

        if draw % BATCH == 0:
            _fill(words, process.seed, path, draw, _MOVES_STREAM)
        word = np.int64(words[draw % BATCH])
        draw += 1
        target = _scale(word, total[regime, phase])
        move = np.int64(guide[regime, phase, word >> (32 - process.guide_bits)])
        while running[regime, move] <= target:
            move += 1

        by = moves[move, _BY]
        if (word * 0x9E3779B9 & 0xFFFFFFFF) >> 16 > keep[by]:
            continue
        if clock + moves[move, _TIME] > horizon:
            clock = min(horizon, MAX)
            continue
        clock = min(clock + moves[move, _TIME], MAX)
        level += moves[move, _SHIFT]
        for credit in range(credits.shape[1]):
            counters[credits[move, credit, 0]] += credits[move, credit, 1]
        if moves[move, _RETIRE]:
            keep[by] = -1
        phase = moves[move, _NEXT]
        made += 1
    return level, clock, False


@jit
def _walk_all(
    process: Process, start: Start, tables: tuple[Ints, Ints, Words], first: int, ends: Ends
) -> int:
    inputs, real_counters = len(process.spread), len(start.counters)
    words = np.zeros(BATCH, np.uint32)
    counters = np.zeros(real_counters + process.credits.shape[1], np.int64)
    # The last entry, which `keep[NONE]` reads, lets every move without a `by` through.
    keep = np.zeros(inputs + 1, np.int64)
    keep[NONE] = 65535
    lowest = np.zeros(inputs, np.int64)
    varies = False
    for number, spread in enumerate(process.spread):
        lowest[number] = (M - spread) * 65535 // (M + spread)
        varies |= spread > 0
    cut_short = 0
    for place in range(ends.shape[1]):
        if varies:
            _fill(words, process.seed, first + place, 0, _SPREAD_STREAM)
        for number in range(inputs):
            keep[number] = lowest[number] + _scale(words[number], 65536 - lowest[number])
        level, clock, cut = _walk(process, start, first + place, tables, words, keep, counters)
        ends[LEVEL, place], ends[CLOCK, place] = level, clock
        cut_short += cut
        # Credits are never negative, so saturating once is the same as saturating every time.
        for counter in range(real_counters):
            amount = start.counters[counter] + counters[counter]
            ends[FIRST_COUNTER + counter, place], counters[counter] = min(amount, MAX), 0
    return cut_short


def simulate(process: Process, start: Start, values: Ints, paths: range) -> tuple[Ends, int]:
    """How these paths of one scenario end, and how many were cut short."""
    running = np.empty_like(process.share)
    total = np.empty((len(running), len(process.phase_start) - 1), np.int64)
    guide = np.empty((*total.shape, 1 << process.guide_bits), np.uint32)
    _build_tables(process, values, running, total, guide)
    ends = np.empty((FIRST_COUNTER + len(start.counters), len(paths)), np.int32)
    return ends, _walk_all(process, start, (running, total, guide), paths.start, ends)

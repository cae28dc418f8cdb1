"""Walk paths to their ends, in Numba.

Numba's cache does not notice a change in another file, so compiled functions call only their
neighbours. Unsigned numbers never meet signed ones here, since Numba would make the result a float.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.caches import jit
from jointrank.compiled import CLOCK, FIRST_COUNTER, LEVEL, NONE, OPEN, CompiledBoard, Ints, Origin
from jointrank.compiler import MAX_CREDITS
from jointrank.units import MAX, M

Words = NDArray[np.uint32]
Records = NDArray[np.void]
Ends = NDArray[np.int32]
"""[measure, path]: how each path ended."""

BATCH = 64
"""Random words made at once, so that Philox runs in vector registers."""

_MOVES_STREAM, _SPREAD_STREAM = 0, 1
_MAX_GUIDE_ENTRIES = 2**16
_LOW_HALF, _HALF = np.uint64(0xFFFFFFFF), np.uint64(32)


# A move as one regime's table holds it. It is drawn by the words up to `last_word` that no earlier
# move takes. Unsigned fields are indexes: Numba need not test them for counting from the end.
_ENTRY = np.dtype(
    [
        ("last_word", np.uint32),
        ("by", np.uint32),  # the number of inputs stands for none
        ("time", np.int32),
        ("shift", np.int32),
        ("next", np.int32),
        ("retire", np.bool_),
        ("counter", np.uint16, MAX_CREDITS),
        ("amount", np.uint32, MAX_CREDITS),
    ],
    align=True,
)
_EMPTY_TABLE = 2**32 - 1


class Process(NamedTuple):
    """What a walk reads of the board. There is a table for each regime and phase, in that order."""

    seed: int
    steps: int
    overtime_milli: int
    can_end: bool  # some move has no next phase
    phases: int
    credits: int  # the most that a move makes
    guide_bits: int
    spread: Ints
    regime_rows: Ints
    table_start: Ints  # [table + 1] -> entry
    share: Ints  # [entry]


class Start(NamedTuple):
    phase: int
    clock_milli: int
    level: int
    horizon_milli: int  # OPEN for none
    counters: Ints


def _process_of(board: CompiledBoard) -> tuple[Process, Records]:
    """The process, and its entries without their words."""
    regimes, moves = board.share.shape
    entries = np.zeros((regimes, moves), _ENTRY)
    entries["by"] = np.where(board.move_by == NONE, len(board.inputs), board.move_by)
    entries["time"], entries["shift"] = board.move_time, board.move_shift
    entries["next"], entries["retire"] = board.move_next, board.move_retire
    # Every move makes as many credits as the busiest, so that the loop is predictable. The
    # padding goes to spare counters past the real ones.
    unused, spare = board.credit_counter == NONE, len(board.counters) + np.arange(MAX_CREDITS)
    entries["counter"] = np.where(unused, spare, board.credit_counter)
    entries["amount"] = board.credit_amount

    sizes = np.tile(np.diff(board.phase_start), regimes)
    guide_size = min(64 * int(sizes.max()), _MAX_GUIDE_ENTRIES // len(sizes))
    process = Process(
        seed=board.seed,
        steps=board.steps,
        overtime_milli=board.overtime_milli,
        can_end=bool((board.move_next == NONE).any()),
        phases=len(board.phases),
        credits=int((~unused).sum(axis=1).max()),
        guide_bits=guide_size.bit_length() - 1,
        spread=board.spread,
        regime_rows=board.regime_rows,
        table_start=np.concatenate([[0], sizes.cumsum()]),
        share=board.share.flatten(),
    )
    return process, entries.ravel()


def start_of(origin: Origin) -> Start:
    horizon = OPEN if origin.horizon_milli == NONE else origin.horizon_milli
    counters = np.array(origin.counters, dtype=np.int64)
    return Start(origin.phase, origin.clock_milli, origin.level, horizon, counters)


@jit
def philox(words: Words, key: int, counter: tuple[int, int, int, int]) -> None:
    """Fill `words` from Philox4x32-10, raising the counter's second part after every four."""
    for block in range(len(words) // 4):
        a, b = np.uint64(counter[0]), np.uint64(counter[1] + block)
        c, d = np.uint64(counter[2]), np.uint64(counter[3])
        k0, k1 = np.uint64(key), np.uint64(key) >> _HALF
        for _ in range(10):
            p = np.uint64(0xD2511F53) * (a & _LOW_HALF)
            q = np.uint64(0xCD9E8D57) * (c & _LOW_HALF)
            a, b, c, d = (q >> _HALF) ^ b ^ k0, q, (p >> _HALF) ^ d ^ k1, p
            k0, k1 = k0 + np.uint64(0x9E3779B9), k1 + np.uint64(0xBB67AE85)
        at = 4 * block
        words[at], words[at + 1], words[at + 2], words[at + 3] = a, b, c, d


@jit
def _build_tables(process: Process, values: Ints, entries: Records, guide: Words) -> None:
    """Give each entry its words, and note the first entry that a word's top bits allow."""
    running = np.zeros(len(entries), np.int64)
    for table in range(len(guide)):
        first, end, total = process.table_start[table], process.table_start[table + 1], 0
        for entry in range(first, end):
            by = entries[entry]["by"]
            top = values[by] * (M + process.spread[by]) // M if by < len(values) else M
            total += process.share[entry] * top // M
            running[entry] = total
        while total and not running[first]:
            first += 1
        for entry in range(first, end if total else first):
            # The last word for which `word * total >> 32` is below the running sum.
            scaled = (np.uint64(running[entry]) << _HALF) - np.uint64(1)
            entries[entry]["last_word"] = scaled // np.uint64(total)
        for top_bits in range(guide.shape[1]):
            while total and entries[first]["last_word"] < top_bits << (32 - process.guide_bits):
                first += 1
            guide[table, top_bits] = first if total else _EMPTY_TABLE


@jit
def _regime(rows: Ints, clock: int, level: int) -> int:
    for row in range(len(rows)):
        if rows[row, 1] <= clock <= rows[row, 2] and rows[row, 3] <= level <= rows[row, 4]:
            return int(rows[row, 0])
    return 0


@jit
def _walk(
    process: Process,
    entries: Records,
    guide: Words,
    start: Start,
    path: int,
    words: Words,
    keep: Ints,
    counters: Ints,
) -> tuple[int, int, bool]:
    """One path. Adds to `counters`; returns the level, the clock and whether it was cut short."""
    phase, clock, level, horizon, _ = start
    made = draw = 0
    while phase != NONE:
        if clock >= horizon:
            if level != 0 or process.overtime_milli == 0:
                break
            horizon = clock + process.overtime_milli
        if made == process.steps:
            return level, clock, horizon != OPEN or process.can_end
        if draw % BATCH == 0:
            philox(words, process.seed, (path, draw >> 2, _MOVES_STREAM, 0))
        word = np.int64(words[draw % BATCH])
        table = np.uint64(_regime(process.regime_rows, clock, level) * process.phases + phase)
        entry = np.uint64(guide[table, np.uint64(word >> (32 - process.guide_bits))])
        if draw == 16 * process.steps + 256 or entry == _EMPTY_TABLE:
            return level, clock, True
        draw += 1

        while entries[entry]["last_word"] < word:
            entry += np.uint64(1)
        move = entries[entry]
        if (word * 0x9E3779B9 & 0xFFFFFFFF) >> 16 > keep[move["by"]]:
            continue
        if clock + move["time"] > horizon:
            clock = min(horizon, MAX)
            continue
        clock = min(clock + move["time"], MAX)
        level += move["shift"]
        for credit in range(MAX_CREDITS):
            if credit < process.credits:
                counters[move["counter"][credit]] += move["amount"][credit]
        if move["retire"]:
            keep[move["by"]] = -1
        phase = move["next"]
        made += 1
    return level, clock, False


@jit
def _walk_all(
    process: Process, entries: Records, guide: Words, start: Start, first: int, ends: Ends
) -> int:
    inputs, real_counters = len(process.spread), len(start.counters)
    words = np.zeros(BATCH, np.uint32)
    counters = np.zeros(real_counters + MAX_CREDITS, np.int64)
    keep, lowest = np.zeros(inputs + 1, np.int64), np.zeros(inputs, np.int64)
    keep[inputs] = 65535
    varies = False
    for number, spread in enumerate(process.spread):
        lowest[number] = (M - spread) * 65535 // (M + spread)
        varies |= spread > 0
    cut_short = 0
    for place in range(ends.shape[1]):
        path = first + place
        if varies:
            philox(words, process.seed, (path, 0, _SPREAD_STREAM, 0))
        for number in range(inputs):
            keep[number] = lowest[number] + (words[number] * (65536 - lowest[number]) >> 32)
        level, clock, cut = _walk(process, entries, guide, start, path, words, keep, counters)
        ends[LEVEL, place], ends[CLOCK, place] = level, clock
        cut_short += cut
        # Credits are never negative, so saturating once is the same as saturating every time.
        for counter in range(real_counters):
            amount = start.counters[counter] + counters[counter]
            ends[FIRST_COUNTER + counter, place], counters[counter] = min(amount, MAX), 0
    return cut_short


class Walker:
    """Walks the paths of one board. Any thread may call it."""

    def __init__(self, board: CompiledBoard) -> None:
        self._process, entries = _process_of(board)
        self._entries = entries.tobytes()  # NumPy is slow to copy records

    def walk(self, start: Start, values: Ints, paths: range) -> tuple[Ends, int]:
        """How these paths of one scenario end, and how many were cut short."""
        process, entries = self._process, np.frombuffer(bytearray(self._entries), _ENTRY)
        guide = np.empty((len(process.table_start) - 1, 1 << process.guide_bits), np.uint32)
        _build_tables(process, values, entries, guide)
        ends = np.empty((FIRST_COUNTER + len(start.counters), len(paths)), np.int32)
        return ends, _walk_all(process, entries, guide, start, paths.start, ends)

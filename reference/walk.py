"""Walk paths to their ends, in Numba.

Paths go side by side in lanes, four draws at a time, and then the live ones close up. A path's
credits are worked out at its end, from how often it made each move.

Numba tests a signed index for counting from the end, so those that it cannot see to be positive
are unsigned.
"""

import numpy as np
from numpy import int32, uint32, uint64
from numpy.typing import NDArray

from jointrank.board.compiled import CLOCK, FIRST_COUNTER, LEVEL, NONE, Ints, Origin
from jointrank.board.sources.moves import Moves
from jointrank.caches import jit
from jointrank.reference.draw import COINS, LANES, LANES_RECORD, Lanes, draw, make_words, settle
from jointrank.reference.process import CUT_SHORT, ENDED, Process, WalkStart, process_of, start_of
from jointrank.reference.tables import Tables
from jointrank.reference.vectors import WIDTH, fused, load, local_record, narrow, some, store, wide
from jointrank.units import MAX

Ends = NDArray[np.int32]
"""[measure, path]: how each path ended."""

Tally = NDArray[np.uint16]
"""[move, place], flat: how often it was made since it was last credited."""

_MOVES_STREAM, _SPREAD_STREAM = 0, 1
_DRAWS_PER_CREDIT = 2**15  # so that a tally cannot overflow


@fused
def _begin(lanes: Lanes, count: int, process: Process, start: WalkStart, first: int) -> None:
    for lane in range(LANES):
        lanes.phase[lane], lanes.level[lane] = start.phase if lane < count else ENDED, start.level
        lanes.clock[lane], lanes.horizon[lane] = start.clock, start.horizon
        lanes.left[lane], lanes.place[lane] = process.steps, lane
    for at in range(0, count, WIDTH):
        settle(lanes, at, start, load(lanes.phase, at))
        store(lanes.keep, len(process.lowest_keep) * LANES + at, COINS)
    for number in range(len(process.lowest_keep) * process.can_reject):
        if number % 4 == 0:
            make_words(lanes, count, process.seed, first, number // 4, _SPREAD_STREAM)
        low = process.lowest_keep[number]
        for at in range(0, count, WIDTH):
            word = wide(load(lanes.words, number % 4 * LANES + at))
            store(lanes.keep, number * LANES + at, (word * (COINS - low) >> 32) + low + 1)


@fused
def _retire(lanes: Lanes, count: int, row: int, process: Process) -> None:
    for lane in range(count):
        retired = process.retires[lanes.cells[uint64(row + lane)] // LANES]
        if retired != NONE:
            lanes.keep[retired * LANES + lanes.place[lane]] = 0


@fused
def _count_moves(lanes: Lanes, count: int, tally: Tally) -> None:
    for at in range(0, count, WIDTH):
        for row in range(0, 4 * LANES, LANES):
            for lane in range(WIDTH):
                tally[lanes.cells[uint64(row + at + lane)]] += 1


@fused
def _drop_ended(lanes: Lanes, count: int, totals: Ints) -> tuple[int, int]:
    """Close up the live lanes. Gives their number, and that of the paths that were cut short."""
    cut_short = 0
    for at in range((count - 1) // WIDTH * WIDTH, -1, -WIDTH):
        if not some(load(lanes.phase, at) >= ENDED):
            continue
        for lane in range(min(count, at + WIDTH) - 1, at - 1, -1):
            if lanes.phase[uint64(lane)] >= ENDED:
                count -= 1
                cut_short += _drop(lanes, uint64(lane), uint64(count), totals)
    return count, cut_short


@fused
def _drop(lanes: Lanes, lane: uint64, last: uint64, totals: Ints) -> bool:
    """Give a lane to the last path. Says whether its own was cut short."""
    place, is_cut_short = lanes.place[lane], lanes.phase[lane] == CUT_SHORT
    totals[LEVEL, place] += int32(lanes.level[lane])
    totals[CLOCK, place] += lanes.clock[lane]
    lanes.phase[lane], lanes.level[lane] = lanes.phase[last], lanes.level[last]
    lanes.clock[lane], lanes.horizon[lane] = lanes.clock[last], lanes.horizon[last]
    lanes.left[lane], lanes.place[lane] = lanes.left[last], lanes.place[last]
    lanes.phase[last] = ENDED
    return bool(is_cut_short)


@fused
def _credit(process: Process, start: WalkStart, tally: Tally, totals: Ints) -> None:
    """Add the credits of the moves in `tally` to `totals`, and clear it."""
    measures, amounts = process.credit_measure, process.credit_amount
    for move in range(len(measures)):
        row, ever = move * LANES, narrow(0)
        for at in range(0, LANES, WIDTH):
            ever = ever | load(tally, row + at)
        if not some(ever != 0):
            continue
        for credit in range(int(start.reads_clock), measures.shape[1]):
            measure, amount = measures[move, credit], uint32(amounts[move, credit])
            if measure == NONE:
                break
            for at in range(0, LANES, WIDTH):
                cell = measure * LANES + at
                store(totals, cell, load(totals, cell) + wide(load(tally, row + at)) * amount)
        for at in range(0, LANES, WIDTH):
            store(tally, row + at, 0)


@fused
def _finish(start: WalkStart, totals: Ints, ends: Ends, column: int, count: int) -> None:
    """Clear `totals` into `ends`. Credits are never negative, so saturating once is enough."""
    for measure in range(len(ends)):
        before = start.counters[measure - FIRST_COUNTER] if measure >= FIRST_COUNTER else 0
        for lane in range(count):
            ends[measure, uint64(column + lane)] = min(before + totals[measure, lane], MAX)
            totals[measure, lane] = 0


@jit
def _walk(process: Process, start: WalkStart, tables: Tables, first: int, ends: Ends) -> int:
    """Walk a path for each column of `ends`, from path `first`. Gives how many were cut short."""
    lanes = local_record(LANES_RECORD)
    tally = np.zeros(len(process.links) * LANES, np.uint16)
    totals, cut_short = np.zeros((len(ends), LANES), np.int64), 0
    for column in range(0, ends.shape[1], LANES):
        count = begun = min(LANES, ends.shape[1] - column)
        _begin(lanes, count, process, start, first + column)
        draws = 0
        while count:
            make_words(lanes, count, process.seed, first + column, draws // 4, _MOVES_STREAM)
            for row in range(0, 4 * LANES, LANES):
                for at in range(0, count, WIDTH):
                    draw(lanes, at, row, process, start, tables)
                if process.can_retire:
                    _retire(lanes, count, row, process)
            _count_moves(lanes, count, tally)
            draws += 4
            for lane in range(count if draws == 16 * process.steps + 256 else 0):
                if lanes.phase[lane] < ENDED:
                    lanes.phase[lane] = CUT_SHORT
            count, cut = _drop_ended(lanes, count, totals)
            cut_short += cut
            if not count or draws % _DRAWS_PER_CREDIT == 0:
                _credit(process, start, tally, totals)
        _finish(start, totals, ends, column, begun)
    return cut_short


class Walker:
    """Walks the paths of one board. Any thread may call it."""

    def __init__(self, source: Moves) -> None:
        self.source, self._process = source, process_of(source)

    def start(self, origin: Origin) -> WalkStart:
        return start_of(self._process, origin)

    def walk(self, start: WalkStart, tables: Tables, paths: range) -> tuple[Ends, int]:
        """How these paths of one scenario end, and how many were cut short."""
        ends = np.empty((FIRST_COUNTER + len(start.counters), len(paths)), np.int32)
        return ends, _walk(self._process, start, tables, paths.start, ends)

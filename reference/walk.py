"""Walk paths to their ends, in Numba.

Paths go side by side in lanes, a draw at a time. Each rule is a loop over the lanes with no branch
in it, which the compiler turns into vector instructions. A path's credits are worked out at its
end, from how often it made each move.

Numba's cache does not notice a change in another file, so compiled functions call only their
neighbours. Numba computes in 64 bits, and a cast tells it that 32 will do. It tests a signed index
for counting from the end, so those that it cannot see to be positive are unsigned.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import int32, uint32, uint64
from numpy.typing import NDArray

from jointrank.board.compiled import CLOCK, FIRST_COUNTER, LEVEL, NONE, CompiledBoard, Ints, Origin
from jointrank.caches import inlined, jit
from jointrank.reference.tables import STUCK, TableMaker, Tables
from jointrank.units import MAX, M

Ends = NDArray[np.int32]
"""[measure, path]: how each path ended."""

Grid = NDArray[np.int32]
"""[anything, a path's place among those that began together]."""

LANES = 64

_MOVES_STREAM, _SPREAD_STREAM = 0, 1
_NO_HORIZON = 2**32 - 1
_LOW_HALF, _HALF = uint64(0xFFFFFFFF), uint64(32)

Lanes = Any
"""One record of `_LANES`."""

_LANES = np.dtype(
    [
        *((name, int32, LANES) for name in ("phase", "level", "left", "live", "cut_short")),
        *((name, uint32, LANES) for name in ("clock", "horizon", "place")),
        # The draw under way.
        *((name, int32, LANES) for name in ("link", "kept", "made")),
        *((name, uint32, LANES) for name in ("claim", "bucket", "move", "time", "cell")),
        ("words", uint32, (4, LANES)),
    ]
)


class Process(NamedTuple):
    """What a walk reads of the board, beside its tables."""

    seed: int
    steps: int
    overtime_milli: int
    can_end: bool  # some move has no next phase
    can_reject: bool  # some input has a spread, or some move retires its input
    can_retire: bool
    phases: int
    by: NDArray[uint32]  # [move, then the empty table's] -> input, or their number for none
    retires: Ints
    lowest_keep: Ints  # [input]
    regime_rows: Ints  # with bounds that fit in 32 bits
    credit_counter: Ints
    credit_amount: Ints


class WalkStart(NamedTuple):
    phase: int
    clock_milli: int
    level: int
    horizon_milli: int
    counters: Ints


def start_of(origin: Origin) -> WalkStart:
    horizon = _NO_HORIZON if origin.horizon_milli == NONE else origin.horizon_milli
    counters = np.array(origin.counters, dtype=np.int64)
    return WalkStart(origin.phase, origin.clock_milli, origin.level, horizon, counters)


@inlined
def philox(key: int, counter: tuple[Any, Any, Any, Any]) -> tuple[uint32, uint32, uint32, uint32]:
    """Philox4x32-10."""
    a, b, c, d = uint64(counter[0]), uint64(counter[1]), uint64(counter[2]), uint64(counter[3])
    k0, k1 = uint64(key), uint64(key) >> _HALF
    for _ in range(10):
        p = uint64(0xD2511F53) * (a & _LOW_HALF)
        q = uint64(0xCD9E8D57) * (c & _LOW_HALF)
        a, b, c, d = (q >> _HALF) ^ b ^ k0, q, (p >> _HALF) ^ d ^ k1, p
        k0, k1 = k0 + uint64(0x9E3779B9), k1 + uint64(0xBB67AE85)
    return uint32(a), uint32(b), uint32(c), uint32(d)


@jit
def _make_words(lanes: Lanes, count: int, seed: int, first: int, block: int, stream: int) -> None:
    for lane in range(count):
        four = philox(seed, (first + lanes.place[lane], block, stream, 0))
        lanes.words[0, lane], lanes.words[1, lane] = four[0], four[1]
        lanes.words[2, lane], lanes.words[3, lane] = four[2], four[3]


@jit
def _settle(lanes: Lanes, count: int, overtime: int, is_bounded: bool) -> None:
    """Between two draws: go into overtime, or end. A bounded path should not use every step."""
    for lane in range(count):
        clock, phase, was_live = lanes.clock[lane], lanes.phase[lane], lanes.live[lane] != 0
        is_over = clock >= lanes.horizon[lane]
        is_extended = is_over & (lanes.level[lane] == 0) & (overtime > 0)
        lanes.horizon[lane] = max(lanes.horizon[lane], uint32((clock + overtime) * is_extended))
        goes_on, has_steps = (phase >= 0) & (is_extended | ~is_over), lanes.left[lane] > 0
        is_cut = (phase == STUCK) | (goes_on & ~has_steps & is_bounded)
        lanes.cut_short[lane] |= was_live & is_cut
        lanes.live[lane] = was_live & goes_on & has_steps


@jit
def _find_buckets(lanes: Lanes, count: int, process: Process, guide_bits: int, draw: int) -> None:
    rows = process.regime_rows
    for row in range(len(rows)):
        claim = uint32((len(rows) - row) << 16 | rows[row, 0] * process.phases)  # the first wins
        earliest, latest = uint32(rows[row, 1]), uint32(rows[row, 2])
        lowest, highest = int32(rows[row, 3]), int32(rows[row, 4])
        for lane in range(count):
            clock, level = lanes.clock[lane], lanes.level[lane]
            holds = (earliest <= clock) & (clock <= latest) & (lowest <= level) & (level <= highest)
            lanes.claim[lane] = max(lanes.claim[lane], uint32(claim * holds))
    for lane in range(count):
        table = uint32((lanes.claim[lane] & 0xFFFF) + max(lanes.phase[lane], int32(0)))
        lanes.claim[lane] = 0
        top_bits = lanes.words[draw % 4, lane] >> ((32 - guide_bits) & 31)
        lanes.bucket[lane] = table << (guide_bits & 31) | top_bits


@jit
def _pick(lanes: Lanes, count: int, tables: Tables, draw: int) -> None:
    entries, guide, _ = tables
    for lane in range(count):
        at = uint64(guide[lanes.bucket[lane]])
        while entries[at]["last_word"] < lanes.words[draw % 4, lane]:
            at += uint64(1)
        entry = entries[at]
        move, time, link = entry["move"], entry["time"], entry["link"]
        lanes.move[lane], lanes.time[lane], lanes.link[lane] = move, time, link


@jit
def _reject(lanes: Lanes, count: int, by: NDArray[uint32], keep: Grid, draw: int) -> None:
    for lane in range(count):
        coin = uint32(lanes.words[draw % 4, lane] * uint32(0x9E3779B9)) >> 16
        lanes.kept[lane] = coin <= keep[by[lanes.move[lane]], lanes.place[lane]]


@jit
def _move(lanes: Lanes, count: int) -> None:
    """Make the move, or stop at the horizon. `x & -flag` is x if the flag is 1, and else 0."""
    for lane in range(count):
        clock, horizon, link = lanes.clock[lane], lanes.horizon[lane], lanes.link[lane]
        phase, arrival = lanes.phase[lane], uint32(clock + lanes.time[lane])
        drawn = lanes.live[lane] & lanes.kept[lane]
        made = drawn if arrival <= horizon else int32(0)
        latest = min(min(arrival, horizon), uint32(MAX))
        lanes.clock[lane] = int32(clock) + (int32(latest - clock) & int32(-drawn))
        lanes.level[lane] += int32(link >> 16) & int32(-made)
        lanes.phase[lane] = phase + (int32(np.int16(link) - phase) & int32(-made))
        lanes.left[lane] -= made
        lanes.made[lane] = made
        lanes.cell[lane] = lanes.move[lane] * LANES + lanes.place[lane]


@jit
def _count_moves(lanes: Lanes, count: int, times: NDArray[int32]) -> None:
    for lane in range(count):
        times[lanes.cell[lane]] += lanes.made[lane]


@jit
def _retire(lanes: Lanes, count: int, process: Process, keep: Grid) -> None:
    for lane in range(count):
        move = lanes.move[lane]
        if process.retires[move] and lanes.made[lane]:
            keep[process.by[move], lanes.place[lane]] = -1


@jit
def _drop_ended(lanes: Lanes, count: int, ends: Ends) -> tuple[int, int]:
    """Close up the live lanes. Gives their number, and that of the paths that were cut short."""
    live = cut_short = 0
    for lane in range(count):
        live += lanes.live[lane]
    if live == count:
        return count, 0
    for lane in range(count - 1, -1, -1):
        if not lanes.live[lane]:
            column, count = lanes.place[lane], count - 1
            ends[LEVEL, column], ends[CLOCK, column] = lanes.level[lane], lanes.clock[lane]
            cut_short += lanes.cut_short[lane]
            lanes.phase[lane], lanes.level[lane] = lanes.phase[count], lanes.level[count]
            lanes.clock[lane], lanes.horizon[lane] = lanes.clock[count], lanes.horizon[count]
            lanes.left[lane], lanes.place[lane] = lanes.left[count], lanes.place[count]
            lanes.live[lane], lanes.cut_short[lane] = 1, 0
    return count, cut_short


@jit
def _begin(
    lanes: Lanes, count: int, process: Process, start: WalkStart, first: int, keep: Grid
) -> None:
    for lane in range(count):
        lanes.phase[lane], lanes.level[lane] = start.phase, start.level
        lanes.clock[lane], lanes.horizon[lane] = start.clock_milli, start.horizon_milli
        lanes.left[lane], lanes.place[lane] = process.steps, lane
        lanes.live[lane], lanes.kept[lane], lanes.cut_short[lane] = 1, 1, 0
    for number in range(len(process.lowest_keep) * process.can_reject):
        if number % 4 == 0:
            _make_words(lanes, count, process.seed, first, number // 4, _SPREAD_STREAM)
        low = process.lowest_keep[number]
        for lane in range(count):
            keep[number, lane] = low + (lanes.words[number % 4, lane] * (65536 - low) >> 32)


@jit
def _credit(process: Process, start: WalkStart, times: Grid, ends: Ends) -> None:
    """Turn how often each move was made into counters, and clear `times`.

    Credits are never negative, so saturating once is the same as saturating every time.
    """
    totals = np.zeros((len(start.counters), LANES), np.int64)
    for move in range(len(process.credit_counter)):
        ever = int32(0)
        for lane in range(LANES):
            ever = int32(ever | times[move, lane])
        for credit in range(process.credit_counter.shape[1] if ever else 0):
            counter = process.credit_counter[move, credit]
            amount = process.credit_amount[move, credit]
            for lane in range(0 if counter == NONE else LANES):
                totals[counter, lane] += uint32(amount) * uint32(times[move, lane])
        for lane in range(LANES if ever else 0):
            times[move, lane] = 0
    for counter in range(len(totals)):
        for lane in range(ends.shape[1]):
            total = start.counters[counter] + totals[counter, lane]
            ends[FIRST_COUNTER + counter, lane] = min(total, MAX)


@jit
def _walk(
    lanes: Lanes,
    process: Process,
    tables: Tables,
    start: WalkStart,
    first: int,
    ends: Ends,
    times: Grid,
) -> int:
    """Walk a path for each column of `ends`, from path `first`. Gives how many were cut short."""
    count, cut_short, cells = ends.shape[1], 0, times.ravel()
    keep = np.full((len(process.lowest_keep) + 1, LANES), 65535, int32)
    is_bounded = process.can_end or start.horizon_milli != _NO_HORIZON
    _begin(lanes, count, process, start, first, keep)
    _settle(lanes, count, process.overtime_milli, is_bounded)
    for draw in range(16 * process.steps + 256):
        if draw % 4 == 0:
            count, cut = _drop_ended(lanes, count, ends)
            cut_short += cut
            if not count:
                break
            _make_words(lanes, count, process.seed, first, draw // 4, _MOVES_STREAM)
        _find_buckets(lanes, count, process, tables.guide_bits, draw)
        _pick(lanes, count, tables, draw)
        if process.can_reject:
            _reject(lanes, count, process.by, keep, draw)
        _move(lanes, count)
        _count_moves(lanes, count, cells)
        if process.can_retire:
            _retire(lanes, count, process, keep)
        _settle(lanes, count, process.overtime_milli, is_bounded)
    for lane in range(count):  # out of draws
        lanes.cut_short[lane] |= lanes.live[lane]
        lanes.live[lane] = 0
    return cut_short + _drop_ended(lanes, count, ends)[1]


@jit
def _walk_all(
    lanes: Lanes, process: Process, tables: Tables, start: WalkStart, first: int, ends: Ends
) -> int:
    times = np.zeros((len(process.by), LANES), int32)
    cut_short = 0
    for column in range(0, ends.shape[1], LANES):
        some = ends[:, column : column + LANES]
        cut_short += _walk(lanes, process, tables, start, first + column, some, times)
        _credit(process, start, times, some)
    return cut_short


def _regime_rows(board: CompiledBoard) -> Ints:
    rows = board.regime_rows.copy()
    rows[:, 1::2] = np.maximum(rows[:, 1::2], (0, -MAX))
    rows[:, 2::2] = np.minimum(rows[:, 2::2], MAX)
    return rows[(rows[:, 1::2] <= rows[:, 2::2]).all(axis=1)]


class Walker:
    """Walks the paths of one board. Any thread may call it."""

    def __init__(self, board: CompiledBoard) -> None:
        self.tables = TableMaker(board).tables
        self._process = Process(
            seed=board.seed,
            steps=board.steps,
            overtime_milli=board.overtime_milli,
            can_end=bool((board.move_next == NONE).any()),
            can_reject=bool(board.spread.any() or board.move_retire.any()),
            can_retire=bool(board.move_retire.any()),
            phases=len(board.phases),
            by=(np.append(board.move_by, NONE) % (len(board.inputs) + 1)).astype(uint32),
            retires=np.append(board.move_retire, 0),
            lowest_keep=(M - board.spread) * 65535 // (M + board.spread),
            regime_rows=_regime_rows(board),
            credit_counter=board.credit_counter,
            credit_amount=board.credit_amount,
        )

    def walk(self, start: WalkStart, tables: Tables, paths: range) -> tuple[Ends, int]:
        """How these paths of one scenario end, and how many were cut short."""
        ends = np.empty((FIRST_COUNTER + len(start.counters), len(paths)), np.int32)
        lanes = np.zeros(1, _LANES)[0]
        return ends, _walk_all(lanes, self._process, tables, start, paths.start, ends)

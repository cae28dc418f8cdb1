"""One draw of the walk, for a vector of paths at once.

A rule that a board does not use is skipped. Levels wrap round as unsigned numbers.
"""

from typing import Any

import numpy as np

from jointrank.reference.process import (
    BY_BIT,
    ENDED,
    NO_HORIZON,
    NO_SHIFT,
    SHIFT_BIT,
    Process,
    WalkStart,
)
from jointrank.reference.tables import CROWDED, Tables
from jointrank.reference.vectors import (
    WIDTH,
    Vector,
    fused,
    gather,
    load,
    look_up,
    narrow,
    some,
    store,
    where,
    wide,
)
from jointrank.units import MAX

LANES = 128
COINS = 2**16

Lanes = Any
"""One record of `LANES_RECORD`. A path's `place` is its number among those that began together."""

LANES_RECORD = np.dtype(
    [
        *((name, np.uint32, LANES) for name in ("phase", "level", "clock", "horizon", "left")),
        ("place", np.uint32, LANES),
        # [one of four draws, lane], flat: its random word, and `move * LANES + place`.
        *((name, np.uint32, 4 * LANES) for name in ("words", "cells")),
        # [input, place], flat: how many of the `COINS` let its moves be made.
        ("keep", np.uint32, 65 * LANES),
    ]
)


@fused
def philox(key: int, a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[Vector, ...]:
    """Philox4x32-10, in the low halves of wide vectors."""
    k0, k1 = key, key >> 32
    for _ in range(10):
        p, q = (a & 0xFFFFFFFF) * 0xD2511F53, (c & 0xFFFFFFFF) * 0xCD9E8D57
        a, b, c, d = (q >> 32) ^ b ^ k0, q, (p >> 32) ^ d ^ k1, p
        k0, k1 = k0 + 0x9E3779B9, k1 + 0xBB67AE85
    return a, b, c, d


@fused
def make_words(lanes: Lanes, count: int, seed: int, first: int, block: int, stream: int) -> None:
    for at in range(0, count, WIDTH):
        path = wide(load(lanes.place, at) + first)
        a, b, c, d = philox(seed, path, wide(block), wide(stream), wide(0))
        store(lanes.words, at, a)
        store(lanes.words, at + LANES, b)
        store(lanes.words, at + 2 * LANES, c)
        store(lanes.words, at + 3 * LANES, d)


@fused
def _regime(level: Vector, clock: Vector, process: Process, start: WalkStart) -> Vector:
    regime, rows = narrow(0), process.regime_rows
    for row in range(len(rows)):
        holds = level - rows[row, 3] <= rows[row, 4]
        if start.reads_clock:
            holds = holds & (clock - rows[row, 1] <= rows[row, 2])
        regime = where(holds, rows[row, 0], regime)
    return regime


@fused
def _pick(tables: Tables, regime: Vector, phase: Vector, word: Vector) -> Vector:
    """The hints nearly always settle the moves. If one does not, search on from them."""
    last_word, hints, bits = tables
    hint = gather(hints, (regime * hints.shape[1] + phase) << bits | word >> (32 - bits))
    move, rest = hint & (CROWDED - 1), word << bits
    if not some(((hint & CROWDED) != 0) | ((rest ^ hint) <= 0xFFFF)):
        return where(rest > hint, move + 1, move)
    while True:
        is_past = word > gather(last_word, regime * last_word.shape[1] + move)
        if not some(is_past):
            return move
        move = where(is_past, move + 1, move)


@fused
def settle(lanes: Lanes, at: int, start: WalkStart, phase: Vector) -> None:
    """Between two draws: go on in `phase`, in overtime if need be, or stop."""
    if start.horizon != NO_HORIZON:
        clock, horizon = load(lanes.clock, at), load(lanes.horizon, at)
        is_tied = (clock >= horizon) & (load(lanes.level, at) == 0)
        horizon = where(is_tied, clock + start.overtime, horizon)
        store(lanes.horizon, at, horizon)
        phase = where(clock >= horizon, ENDED, phase)
    is_spent = (phase < ENDED) & (load(lanes.left, at) == 0)
    store(lanes.phase, at, where(is_spent, start.after_steps, phase))


@fused
def draw(
    lanes: Lanes, at: int, row: int, process: Process, start: WalkStart, tables: Tables
) -> None:
    """Draw with the words at `row + at`. A lane that makes no move notes the one after the last."""
    phase, level, clock = load(lanes.phase, at), load(lanes.level, at), load(lanes.clock, at)
    left, place, word = load(lanes.left, at), load(lanes.place, at), load(lanes.words, row + at)
    made = phase < ENDED
    move = _pick(tables, _regime(level, clock, process, start), where(made, phase, 0), word)
    link = look_up(process.links, move)
    if process.can_reject:
        by = (link & (2**SHIFT_BIT - 1)) >> BY_BIT
        made = made & (word * 0x9E3779B9 >> 16 < gather(lanes.keep, by * LANES + place))
    if start.reads_clock:
        arrival, horizon = clock + look_up(process.times, move), load(lanes.horizon, at)
        latest = where(arrival < horizon, arrival, horizon)
        store(lanes.clock, at, where(made, where(latest < MAX, latest, MAX), clock))
        made = made & (arrival <= horizon)
    store(lanes.level, at, where(made, level + (link >> SHIFT_BIT) - NO_SHIFT, level))
    store(lanes.left, at, where(made, left - 1, left))
    store(lanes.cells, row + at, where(made, move, len(process.links) - 1) * LANES + place)
    settle(lanes, at, start, where(made, link & (2**BY_BIT - 1), phase))

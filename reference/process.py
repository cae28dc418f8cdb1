"""A board's rules and a state's start, laid out as the walk reads them."""

from typing import NamedTuple

import numpy as np

from jointrank.board.compiled import CLOCK, FIRST_COUNTER, NONE, Ints, Origin
from jointrank.board.sources.moves import Moves
from jointrank.reference.tables import Words
from jointrank.reference.vectors import word_table
from jointrank.units import MAX, M

ENDED, CUT_SHORT = 256, 257
"""The phases of paths that have stopped, which come after any of a board's."""

# From its low bits up, a move's link is its next phase, its input, and its shift plus `NO_SHIFT`.
BY_BIT, SHIFT_BIT, NO_SHIFT = 9, 16, 2**15

NO_HORIZON = 2**32 - 1


class Process(NamedTuple):
    """The move after the last is an empty table's, and the input after the last is none."""

    seed: int
    steps: int
    can_reject: bool  # some input has a spread, or some move retires its input
    can_retire: bool
    links: Words  # [move]
    times: Words  # [move]
    retires: Ints  # [move] -> input or NONE
    lowest_keep: Ints  # [input]
    regime_rows: Words  # the last first, and with `high - low` in place of each `high`
    credit_measure: Ints  # [move, credit] -> the clock, each counter's measure, then NONE
    credit_amount: Ints


class WalkStart(NamedTuple):
    phase: int
    clock: int
    level: int
    horizon: int
    overtime: int
    counters: Ints
    reads_clock: bool  # if no rule does, a move's time is just one of its credits
    after_steps: int  # the phase of a path that has used every step


def process_of(source: Moves) -> Process:
    phase = np.append(np.where(source.move_next == NONE, ENDED, source.move_next), CUT_SHORT)
    by = np.append(source.move_by, NONE) % (len(source.inputs) + 1)
    shift = np.append(source.move_shift, 0) + NO_SHIFT
    counters = np.where(source.credit_counter == NONE, NONE, FIRST_COUNTER + source.credit_counter)
    return Process(
        seed=source.seed,
        steps=source.steps,
        can_reject=bool(source.spread.any() or source.move_retire.any()),
        can_retire=bool(source.move_retire.any()),
        links=word_table(phase | by << BY_BIT | shift << SHIFT_BIT),
        times=word_table(np.append(source.move_time, 0)),
        retires=np.append(np.where(source.move_retire, source.move_by, NONE), NONE),
        lowest_keep=(M - source.spread) * 65535 // (M + source.spread),
        regime_rows=_regime_rows(source),
        credit_measure=np.insert(counters, 0, CLOCK, axis=1),
        credit_amount=np.insert(source.credit_amount, 0, source.move_time, axis=1),
    )


def start_of(process: Process, origin: Origin) -> WalkStart:
    has_horizon = origin.horizon != NONE
    can_end = has_horizon or (process.links % 2**BY_BIT == ENDED).any()
    return WalkStart(
        phase=origin.phase,
        clock=origin.clock,
        level=origin.level,
        horizon=origin.horizon if has_horizon else NO_HORIZON,
        overtime=origin.overtime,
        counters=np.array(origin.counters, np.int64),
        reads_clock=has_horizon or bool((process.regime_rows[:, 2] < MAX).any()),
        after_steps=CUT_SHORT if can_end else ENDED,
    )


def _regime_rows(source: Moves) -> Words:
    rows = source.regime_rows[::-1].copy()
    rows[:, 1::2] = np.maximum(rows[:, 1::2], (0, -MAX))
    rows[:, 2::2] = np.minimum(rows[:, 2::2], MAX) - rows[:, 1::2]
    return np.array(rows[(rows[:, 2::2] >= 0).all(axis=1)], np.uint32)

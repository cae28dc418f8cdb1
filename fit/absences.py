"""Tell whether a log shows who was away."""

import numpy as np
from numpy.typing import NDArray

from jointrank.fit.events import distinct_rows
from jointrank.fit.tally import Floats, sums
from jointrank.fit.totals import BY, NEXT, NO_NAME, PHASE, Integers, Totals

_LONG_RUN_MOVES = 5
_BITS = 64

Bits = NDArray[np.uint64]
"""Sets of inputs, with a bit for each of the busiest."""


def shows_absences(totals: Totals) -> bool:
    """Whether an input with no move in a run was surely not there.

    A game without a shot says so: it is long, and most of those who shoot take their turns in it.
    A long case that one clerk of many had, or that needed no specialist, does not.
    """
    owned = totals.move_rows[totals.move, BY] != NO_NAME
    if not owned.any():
        return False
    run, move, count = totals.run[owned], totals.move[owned], totals.count[owned]
    by, names = totals.move_rows[move, BY], len(totals.names)
    pairs, pair = np.unique(run * names + by, return_inverse=True)
    moves_each = sums(pair, count, len(pairs))
    inputs_each = np.bincount(pairs // names, minlength=len(totals.runs))
    if np.median(moves_each) < _LONG_RUN_MOVES or np.median(inputs_each) < 2:
        return False
    runs_each = np.bincount(pairs % names, minlength=names)
    made = sums(by, count, names)
    busiest = np.argsort(-made, kind="stable")[:_BITS]
    bit = np.zeros(names, np.uint64)
    bit[busiest] = np.uint64(1) << np.arange(len(busiest), dtype=np.uint64)
    rivals, there = _rivals(totals.move_rows, move, run, bit[by])
    pace = made[busiest] / runs_each[busiest].clip(1)
    # A long bench counts for little, as an input weighs the moves that it makes when it is there.
    attended = (np.bitwise_count(there) > 1) & (_weight(there, pace) >= _weight(rivals, pace) / 2)
    comes_and_goes = (runs_each[by] < len(totals.runs)) & (bit[by] > 0)
    return bool(count[comes_and_goes & attended].sum() >= count[comes_and_goes].sum() / 2)


def nobody_missed_a_run(totals: Totals) -> bool:
    by = totals.move_rows[totals.move, BY]
    run, by = totals.run[by != NO_NAME], by[by != NO_NAME]
    return len(np.unique(run * len(totals.names) + by)) == len(totals.runs) * len(np.unique(by))


def _unions(group: Integers, bits: Bits) -> Bits:
    """Per group, the inputs of all its entries."""
    union = np.zeros(int(group.max()) + 1, np.uint64)
    np.bitwise_or.at(union, group, bits)
    return union


def _rivals(move_rows: Integers, move: Integers, run: Integers, bits: Bits) -> tuple[Bits, Bits]:
    """Per entry, the inputs that also go between its two phases; and those of them in its run.

    An input is a rival only from its first run to its last, so a changing roster is no obstacle.
    """
    step = distinct_rows(move_rows[:, PHASE], move_rows[:, NEXT])[1][move]
    lineups = _unions(run, bits)
    joined, staying = (np.bitwise_or.accumulate(runs) for runs in (lineups, lineups[::-1]))
    rivals = _unions(step, bits)[step] & (joined & staying[::-1])[run]
    return rivals, rivals & lineups[run]


def _weight(bits: Bits, weights: Floats) -> Floats:
    sets, place = np.unique(bits, return_inverse=True)
    total = np.zeros(len(sets))
    for number, weight in enumerate(weights):
        total += weight * (sets >> np.uint64(number) & np.uint64(1))
    return total[place]

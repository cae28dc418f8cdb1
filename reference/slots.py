"""List the slots that a board may rank, grade them, and pick the best."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import NONE, CompiledBoard, Floats, Ints
from jointrank.caches import jit
from jointrank.engine.protocol import (
    GRADE,
    HITS,
    INDEPENDENT,
    PAYOUT,
    PRICED,
    REFUND,
    STATUS,
)
from jointrank.engine.words import recast
from jointrank.pricing.scores import BY_EDGE, chance_of, grade_of, standard_error

UNRANKED = -1
"""The grade of a slot that is not ranked."""


class Candidates(NamedTuple):
    """The slots whose conditions do not clash, rising."""

    slots: NDArray[np.int32]
    literals: NDArray[np.int16]  # [candidate, 4], padded with NONE


@jit
def _list_family(
    members: Ints, size: int, clash: NDArray[np.bool_], literals: NDArray[np.int16]
) -> None:
    """Write the subsets in lexicographic order. One that clashes starts with NONE."""
    places = np.zeros(size, np.int64)
    turning = 0
    for slot in range(len(literals)):
        for column in range(turning + 1, size):
            places[column] = places[column - 1] + 1
        for column in range(size):
            literals[slot, column] = members[places[column]]
            for earlier in range(column):
                if clash[members[places[earlier]], members[places[column]]]:
                    literals[slot, 0] = NONE
        turning = size - 1
        while turning and places[turning] == len(members) - size + turning:
            turning -= 1
        places[turning] += 1


def list_candidates(board: CompiledBoard) -> Candidates:
    literals, first = np.full((board.slots, 4), NONE, np.int16), 0
    for size, members in board.families:
        end = first + math.comb(len(members), size)
        _list_family(np.array(members, np.int64), size, board.clash, literals[first:end])
        first = end
    slots = np.flatnonzero(literals[:, 0] != NONE).astype(np.int32)
    return Candidates(slots, literals.take(slots, axis=0))


def quoted_odds(
    board: CompiledBoard, candidates: Candidates, quotes: Mapping[tuple[int, ...], float]
) -> Floats:
    """Each candidate's quote, or 0."""
    by_slot, end = np.zeros(board.slots), 0
    for size, members in board.families:
        end += math.comb(len(members), size)
        after = {member: len(members) - 1 - place for place, member in enumerate(members)}
        for conditions, odds in quotes.items():
            if len(conditions) == size and all(member in after for member in conditions):
                later = (math.comb(after[member], size - n) for n, member in enumerate(conditions))
                by_slot[end - 1 - sum(later)] = odds
    return by_slot[candidates.slots]


@jit
def grade(rows: Ints, by: int, paths: float, is_weighted: bool, caution_milli: int) -> None:
    """Fill in the GRADE of priced rows."""
    doubles, caution = recast(rows, np.float64), caution_milli / 1000
    for row in range(len(rows)):
        independent, payout = doubles[row, INDEPENDENT], doubles[row, PAYOUT]
        if rows[row, STATUS] != PRICED or not rows[row, HITS] or (by == BY_EDGE and not payout):
            rows[row, GRADE] = UNRANKED
            continue
        chance = chance_of(rows[row], is_weighted)
        chance += doubles[row, REFUND] if by == BY_EDGE else 0.0
        error = standard_error(rows[row], chance, paths, is_weighted)
        rows[row, GRADE] = grade_of(by, chance, independent, payout, error, caution)


def best_first(scores: Ints, count: int) -> NDArray[np.intp]:
    """The places of the `count` highest scores; among equals, the lowest place first."""
    if not count:
        return np.empty(0, np.intp)
    last = np.partition(scores, -count)[-count]
    places = np.concatenate([np.flatnonzero(scores > last), np.flatnonzero(scores == last)[:count]])
    return places[np.argsort(-scores[places], kind="stable")[:count]]

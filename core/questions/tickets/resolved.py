"""Legs as a board resolves them, kept from one request to the next in the form that tables need."""

import functools
import operator
from typing import Any, NamedTuple

from jointrank.board.legs import PushRule, SettledLeg, Test, measures_of, settle
from jointrank.questions.tickets.reading import ReadLeg
from jointrank.version import Version

_MOST_KEPT = 2**14


class TestKey:
    """Stands for a test in a dict. It is hashed by identity, since a test's tuples are slow to."""

    __slots__ = ("measures", "test")

    def __init__(self, test: Test) -> None:
        self.test, self.measures = test, measures_of(test)


key_of = functools.lru_cache(2 * _MOST_KEPT)(TestKey)
"""Return the key that equal tests share. One that has been forgotten is only tested again."""


class ResolvedLeg(NamedTuple):
    """A `SettledLeg`, with the fields that every request reads laid out beside it."""

    wins: TestKey
    lands: TestKey | None
    halves_won: int
    halves_back: int
    needs: int  # as a signed word
    odds: float
    condition: int
    measures: int  # a bit for each
    is_tail: bool
    settled: SettledLeg


Legs = dict[int, ResolvedLeg]
"""Some legs of one board, by their numbers among the request's distinct legs."""

_kept: dict[tuple[object, object, PushRule], ResolvedLeg] = {}


def resolved(version: Version[Any], read: ReadLeg, push: PushRule) -> ResolvedLeg:
    """Resolve a leg, from a cache that lasts while the board's conditions stay."""
    place = version.state.lines.key, read.key, push
    if (found := _kept.get(place)) is None:
        leg = settle(version.board, version.state, read.leg, push)
        found = ResolvedLeg(
            key_of(leg.wins),
            key_of(leg.lands) if leg.lands else None,
            leg.halves_won,
            leg.halves_back,
            leg.needs - (leg.needs >> 63 << 64),
            leg.odds,
            leg.condition,
            sum(1 << measure for measure in leg.measures),
            leg.beyond is not None,
            leg,
        )
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        if read.key:
            _kept[place] = found
    return found


def count_measures(legs: Legs) -> int:
    """Count the distinct measures that some legs read."""
    return functools.reduce(operator.or_, {leg.measures for leg in legs.values()}, 0).bit_count()

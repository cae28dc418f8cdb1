"""Legs as a board resolves them, kept from one request to the next in the form that tables need."""

import functools
import operator
import struct
from collections.abc import Mapping
from typing import Any

from jointrank.board.legs import HOLDS_OR_NOT, PushRule, SettledLeg, Test, measures_of, settle
from jointrank.errors import BadInput, JointrankError
from jointrank.questions.tickets.legs import ReadLeg
from jointrank.version import Version

_MOST_KEYS = 2**15


class TestKey:
    """Stands for a test in a dict. Its hash is its identity, which is quicker than the test's."""

    __slots__ = ("measures", "test")

    def __init__(self, test: Test) -> None:
        self.test, self.measures = test, measures_of(test)


key_of = functools.lru_cache(_MOST_KEYS)(TestKey)
"""Return the key that equal tests share. A test whose key was forgotten is merely run again."""


class ResolvedLeg:
    """A `SettledLeg`, with what every request reads of it worked out beside it."""

    __slots__ = ("cells", "condition", "lands", "measures", "odds", "settled", "terms", "wins")

    def __init__(self, leg: SettledLeg) -> None:
        self.settled, self.odds, self.condition = leg, leg.odds, leg.condition
        self.wins, self.lands = key_of(leg.wins), key_of(leg.lands) if leg.lands else None
        self.measures = sum(1 << measure for measure in leg.measures)  # a bit for each
        self.terms = len(leg.measures)
        # The last three of its `LEG_COLUMNS`, which are the same in every table.
        self.cells = struct.pack("2qQ", leg.halves_won, leg.halves_back, leg.needs)


Legs = dict[int, ResolvedLeg]
"""Some legs of one board, by their numbers among the request's distinct legs."""


def resolve(
    version: Version[Any],
    legs: Mapping[int, ReadLeg],
    rule: PushRule,
    failures: dict[int, JointrankError],
) -> Legs:
    """Resolve a board's legs, and add to `failures` the errors of those that fail.

    Each leg keeps its result, which holds while the board's conditions and the rule stay the same.
    """
    lines, found = version.state.lines.key, {}
    for number, read in legs.items():
        last_lines, last_rule, leg = read.last_resolved
        if last_lines is not lines or last_rule != rule:
            push = HOLDS_OR_NOT if read.is_given else rule
            try:
                leg = ResolvedLeg(settle(version.board, version.state, read.leg, push))
            except BadInput as error:
                failures[number] = error
                continue
            read.last_resolved = lines, rule, leg
        found[number] = leg
    return found


def count_measures(legs: Legs) -> int:
    """Count the distinct measures that some legs read."""
    return functools.reduce(operator.or_, [leg.measures for leg in legs.values()], 0).bit_count()

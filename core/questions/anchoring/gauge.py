"""Simulate a state and read some legs' chances, asking the engine for as little as will do.

Where every leg is one of the board's conditions and paths weigh alike, the engine's counts are
enough. Otherwise the host fetches values and tests them. Both ways give the same doubles.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jointrank.board.compiled import NONE, Floats, Ints, State
from jointrank.board.legs import SettledLeg, read_leg, settle
from jointrank.board.state import has_mass
from jointrank.engine.mass import measures_of_mass
from jointrank.engine.protocol import Resident
from jointrank.engine.sample import Planes, Sample, Values
from jointrank.engine.stopping import stop_point
from jointrank.questions.anchoring.market import Round, chances
from jointrank.version import Version

# The engine counts further paths in runs of the board's own size. With more runs than this, it is
# quicker to fetch the values.
_MOST_RUNS = 4


class Reading(NamedTuple):
    """What one simulation shows."""

    paths: Round  # which has no measures if the chances came from the engine's counts
    chances: Floats  # of each leg


class Gauge:
    """Reads the chances of some legs, at any state that has the lines of the gauge's version.

    `conditions` has, for each leg, the number of a condition with the same chance, or NONE.
    """

    def __init__(self, legs: Sequence[SettledLeg], conditions: Ints, room_bytes: int) -> None:
        self._legs, self._conditions, self._room_bytes = legs, conditions, room_bytes
        self._can_count = NONE not in conditions
        self._needs = np.array([leg.needs for leg in legs], np.uint64)
        self.measures = {measure for leg in legs for measure in leg.measures}

    @classmethod
    def of(cls, version: Version[Any], legs: Sequence[SettledLeg], *, may_count: bool) -> "Gauge":
        """Return a gauge of these legs. Unless it `may_count`, it always fetches values."""
        board, state = version.board, version.state
        names = board.conditions.names if may_count else ()
        own = (settle(board, state, read_leg(name, name), None) for name in names)
        # A condition also holds where its line is half won, so its count is not that of its `wins`.
        numbers = {(leg.wins, leg.needs): n for n, leg in enumerate(own) if not leg.halves_won}
        found = [NONE if leg.lands else numbers.get((leg.wins, leg.needs), NONE) for leg in legs]
        return cls(legs, np.array(found), version.sample.room_bytes)

    def among(self, places: list[int]) -> "Gauge":
        """Return the gauge of only some of the legs."""
        return Gauge([self._legs[n] for n in places], self._conditions[places], self._room_bytes)

    def read(
        self,
        resident: Resident,
        state: State,
        further: range | None = None,
        *,
        with_values: bool = False,
    ) -> Reading:
        """Read the legs on the board's own paths, simulated afresh, or on some `further` ones."""
        stop_point()
        board = resident.board
        has_planes = not further or (
            board.source.has_further_planes and len(further) <= _MOST_RUNS * board.paths
        )
        if self._can_count and has_planes and not (with_values or has_mass(board, state)):
            size = board.paths
            runs = [range(at, at + size) for at in further[::size]] if further else [None]
            planes = [resident.fetch_planes(state, self._sample(run)) for run in runs]
            return self._counted(planes, size)
        measures = sorted(measures_of_mass(board, state) | self.measures)
        values = resident.fetch_values(state, measures, self._sample(further))
        paths = Round.of(board, state, values)
        return Reading(paths, chances(paths, self._legs))

    def _sample(self, further: range | None) -> Sample:
        own = Sample(self._room_bytes)
        return own.beyond(further) if further else own

    def _counted(self, runs: Sequence[Planes], size: int) -> Reading:
        """Read the legs from the counts of some runs, each of `size` paths."""
        weights, out, paths = runs[0].weights, runs[0].out, size * len(runs)
        held = sum(run.held[:, self._conditions] for run in runs)
        amounts, stands = weights * paths, out[:, None] & self._needs == 0
        won, at_stake = weights @ (held * stands), amounts @ stands
        pairs = zip(won.tolist(), at_stake.tolist(), strict=True)  # Python divides them exactly
        found = np.array([part / whole if whole else math.nan for part, whole in pairs])
        values = Values(weights, out, sum(run.cut_short for run in runs), {})
        return Reading(Round(values, None, amounts.tolist(), paths), found)

"""Damped Newton steps on the dials, each judged on paths that no other step has seen.

Once the gaps are down to noise, the steps shrink so as to average the last rounds. That fits the
model, and not one sample's luck. Gaps are differences of the dials' `angles`.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from jointrank.board.compiled import Floats, State
from jointrank.questions.anchoring.dials import Dials
from jointrank.questions.anchoring.gauge import Reading
from jointrank.questions.anchoring.market import Target
from jointrank.render.describe import FEW_PATHS

MOST_ROUNDS = 24
ROUND_PATHS = 8000  # at least

_AVERAGED_PATHS = 40_000
_MOST_HALVINGS = 6  # of a step that leaves too few paths
_SURPRISE = 0.1  # the share of the squared gaps that slopes may mispredict, and still be kept


class Search:
    """One search for the position of the dials that meets some targets.

    `simulate` must give new paths each time, if the board can make any.
    """

    def __init__(
        self,
        dials: Dials,
        state: State,
        targets: Sequence[Target],
        wanted: Floats,
        simulate: Callable[[State], Reading],
    ) -> None:
        self._dials, self._state, self._targets = dials, state, targets
        self._wanted, self._simulate = dials.angles(wanted), simulate
        self.position = dials.aim(targets)
        self.gaps = np.zeros(len(targets))  # what is left, without the noise

    def state(self, position: Floats) -> State:
        return self._dials.turned(self._state, self._dials.settings(position))

    def run(self, reading: Reading, repeat: Callable[[State], Reading]) -> None:
        """Step `position` towards the targets, from a `reading` made before the search.

        `repeat` simulates as `simulate` does, but always from the same random numbers.
        """
        dials, legs = self._dials, [target.leg for target in self._targets]
        if dials.starts_elsewhere:
            reading = self._simulate(self.state(self.position))
        paths, least = max(reading.paths.effective_paths, 1), min(reading.paths.left / 4, FEW_PATHS)

        def probe(state: State) -> Floats | None:
            seen = repeat(state)
            return None if seen.paths.left < least / 2 else dials.angles(seen.chances)

        sloped_at, trust, averaged = self.position + np.inf, 1.0, 0
        expected = last_gaps = np.zeros(len(legs))
        for _ in range(MOST_ROUNDS):
            found = np.where(np.isnan(reading.chances), 0.5, reading.chances)
            gaps = self._wanted - dials.angles(found)
            paths = dials.paths_worth(reading.paths, legs) or paths
            surprise = last_gaps - gaps - trust * expected
            error = surprise @ surprise + self.gaps @ self.gaps
            did_work = error < _SURPRISE * (last_gaps @ last_gaps) + 4 * len(legs) / paths
            is_stale = (np.abs(self.position - sloped_at) > dials.reach).any()
            if is_stale and not (dials.has_costly_slopes and last_gaps.any() and did_work):
                self._slopes = dials.slopes(self.position, reading.paths, found, probe)
                sloped_at = self.position
            if expected @ expected > 25 * len(legs) / paths:  # far above the noise
                achieved = float(expected @ (last_gaps - gaps) / (expected @ expected))
                if not 0.7 < achieved < 1.3:
                    trust = min(max(trust / max(achieved, 0.5), 0.2), 2)
            step = self._step_for(gaps, self.position)
            change = self._slopes @ step
            is_noise = (
                change @ change <= (2 * len(legs) + 6) / paths and (change**2).max() <= 16 / paths
            )
            averaged = averaged + 1 if is_noise or averaged else 0
            self.gaps = gaps - change
            step *= trust / max(averaged, 1)
            step /= max(np.abs(step / dials.reach).max() / 2, 1)
            position = dials.allowed(self.position + step)
            if averaged * paths >= _AVERAGED_PATHS:
                self.position = position
                return
            for _ in range(_MOST_HALVINGS):
                if (seen := self._simulate(self.state(position))).paths.left >= least:
                    reading = seen
                    break
                position = dials.allowed((self.position + position) / 2)
            else:
                position = self.position
            expected, last_gaps = self._slopes @ (position - self.position) / trust, gaps
            self.position = position

    def nudged(self, found: Floats, paths: float) -> Floats:
        """Return a position that brings one unlucky sample back within two standard errors."""
        gaps, allowed = self._wanted - self._dials.angles(found), 2 / math.sqrt(paths)
        is_luck = np.abs(self.gaps) < allowed
        step = self._step_for(is_luck * (gaps - gaps.clip(-allowed, allowed)), 0 * self.position)
        return self._dials.allowed(self.position + step)

    def _step_for(self, gaps: Floats, astray: Floats) -> Floats:
        """Return the step that best closes these gaps, and undoes `astray`.

        A dial that cannot go where it should stops as near as it can, and the rest make up for it.
        """
        slopes, pull = self._slopes, self._dials.pull
        curvature = slopes.T @ slopes + pull * np.eye(len(astray))
        force = slopes.T @ gaps - pull * astray
        step, free = np.zeros(len(astray)), np.ones(len(astray), np.bool_)
        while free.any():
            left = force - curvature @ (step * ~free)
            step[free] = np.linalg.solve(curvature[free][:, free], left[free])
            allowed = self._dials.allowed(wished := self.position + step)
            if not (stopped := free & (allowed != wished)).any():
                break
            step[stopped] = (allowed - self.position)[stopped]
            free &= ~stopped
        return step

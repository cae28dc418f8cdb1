"""Damped Newton steps on the log scales, each judged on paths that no other step has seen.

Once the gaps are down to noise, the steps shrink so as to average the last rounds. That fits the
model, and not one sample's luck. Gaps are in `2 asin(sqrt(chance))`, where noise is the same size
at any chance.
"""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from jointrank.board.compiled import CompiledBoard, Floats, State
from jointrank.board.sources.moves import moves_of
from jointrank.engine.sample import Values
from jointrank.questions.anchoring.market import Round, Target, chances
from jointrank.questions.anchoring.slopes import slopes

MOST_ROUNDS = 24
ROUND_PATHS = 8000  # at least

_AVERAGED_PATHS = 40_000
_PULL_TO_ONE = 0.003  # the weight of the squared log scales, beside the squared gaps
_LONGEST_STEP, _STALE_AFTER = 0.8, 0.4  # in a log scale
_LIMIT = math.log(20)


class Search:
    """One search for the scales that meet some targets.

    `state` must have no scales, and `simulate` must give new paths each time.
    """

    def __init__(
        self,
        board: CompiledBoard,
        state: State,
        targets: Sequence[Target],
        wanted: Floats,
        simulate: Callable[[State], Round],
    ) -> None:
        self._board, self._unscaled, self._targets = board, state, targets
        self._wanted, self._simulate = _angles(wanted), simulate
        self.measures = sorted({measure for target in targets for measure in target.leg.measures})
        self.logs = np.zeros(len(self.measures))
        self.gaps = np.zeros(len(targets))  # what is left, without the noise

    def scales(self, logs: Floats) -> dict[str, float]:
        names, factors = self._board.measures, np.exp(logs).round(6).tolist()
        return {
            names[m]: factor
            for m, factor in zip(self.measures, factors, strict=True)
            if factor != 1
        }

    def state(self, logs: Floats) -> State:
        return with_scales(self._board, self._unscaled, self.scales(logs))

    def run(self, values: Round) -> None:
        """Step `logs` towards the targets, starting from the `values` of paths with no scales."""
        paths, legs = max(values.effective_paths, 1), [target.leg for target in self._targets]
        state, sloped_at, trust, averaged = self._unscaled, self.logs + np.inf, 1.0, 0
        expected = last_gaps = np.zeros(len(legs))
        for _ in range(MOST_ROUNDS):
            found = np.nan_to_num(chances(values, legs), nan=0.5)
            gaps = self._wanted - _angles(found)
            if np.abs(self.logs - sloped_at).max() > _STALE_AFTER:
                self._take_slopes(state, values.values, found, paths)
                sloped_at = self.logs
            if expected @ expected > 25 * len(legs) / paths:  # far above the noise
                achieved = float(expected @ (last_gaps - gaps) / (expected @ expected))
                if not 0.7 < achieved < 1.3:
                    trust = min(max(trust / max(achieved, 0.5), 0.2), 2)
            step = self.step_for(gaps, self.logs)
            change = self._slopes @ step
            is_noise = (
                change @ change <= (2 * len(legs) + 6) / paths and (change**2).max() <= 16 / paths
            )
            averaged = averaged + 1 if is_noise or averaged else 0
            self.gaps = gaps - self._slopes @ ((self.logs + step).clip(-_LIMIT, _LIMIT) - self.logs)
            step *= trust / max(averaged, 1)
            step /= max(np.abs(step).max() / _LONGEST_STEP, 1)
            logs = (self.logs + step).clip(-_LIMIT, _LIMIT)
            expected, last_gaps = self._slopes @ (logs - self.logs) / trust, gaps
            self.logs = logs
            if averaged * paths >= _AVERAGED_PATHS:
                return
            values = self._simulate(state := self.state(self.logs))

    def step_for(self, gaps: Floats, logs: Floats | float = 0) -> Floats:
        """Return the change of log scales that best closes these gaps and draws `logs` to 0."""
        step: Floats = self._inverse @ (self._slopes.T @ gaps - _PULL_TO_ONE * logs)
        return step

    def nudged(self, found: Floats, paths: float) -> Floats:
        """Return log scales that bring one unlucky sample back within two standard errors."""
        gaps, allowed = self._wanted - _angles(found), 2 / math.sqrt(paths)
        is_luck = np.abs(self.gaps) < allowed
        step = self.step_for(is_luck * (gaps - gaps.clip(-allowed, allowed)))
        return (self.logs + step).clip(-_LIMIT, _LIMIT)

    def _take_slopes(self, state: State, values: Values, found: Floats, paths: float) -> None:
        spread = np.maximum(found * (1 - found), 1 / paths)
        rates = slopes(
            moves_of(self._board), state.process, values, self._targets, self.measures, spread.min()
        )
        self._slopes = rates / np.sqrt(spread)[:, None]
        curvature = self._slopes.T @ self._slopes + _PULL_TO_ONE * np.eye(len(self.measures))
        self._inverse = np.linalg.inv(curvature)


def with_scales(board: CompiledBoard, state: State, changes: Mapping[str, float | None]) -> State:
    setup = moves_of(board).rescaled(state.process.setup, changes)
    return state._replace(process=state.process._replace(setup=setup))


def _angles(chances: Floats) -> Floats:
    return 2 * np.arcsin(np.sqrt(chances))

"""Scales as dials. A position is their logarithms, and their slopes come roughly from one sample.

The board's moves say how a scale shifts the mean of each sum that the legs read. The sample says
how a leg's chance follows those means: it is the regression of its truth on the sums.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jointrank.board.compiled import (
    FIRST_COUNTER,
    LEVEL,
    NONE,
    CompiledBoard,
    Floats,
    Ints,
    Process,
    State,
)
from jointrank.board.sources.moves import Moves, moves_of
from jointrank.engine.sample import Values
from jointrank.engine.truths import holds
from jointrank.questions.anchoring.dials import Dials, Probe
from jointrank.questions.anchoring.market import Round, Target

_PATHS_PER_SUM, _LEAST_HITS = 100, 500
_OTHER_REGIMES = 0.05  # their weight beside `normal`
_SHRINKAGE = 1e-3  # for sums that follow from others
_REACH, _WILD, _LIMIT = 0.4, math.log(5), math.log(20)


class Scales(Dials):
    """The scale of each measure that a market reads. All other scales go."""

    field = "scales"
    out_of_reach = "it is out of reach of any sensible scale"
    pull = 0.003
    can_unsettle = has_costly_slopes = False
    reads_values = True

    def __init__(self, board: CompiledBoard, state: State) -> None:
        self._moves, self._state = moves_of(board, "market"), state

    def aim(self, targets: Sequence[Target]) -> Floats:
        self._targets = targets
        self._measures = sorted({measure for target in targets for measure in target.leg.measures})
        self.reach = np.full(len(self._measures), _REACH)
        return np.zeros(len(self._measures))

    def allowed(self, position: Floats) -> Floats:
        return position.clip(-_LIMIT, _LIMIT)

    def settings(self, position: Floats) -> dict[str, float]:
        names, factors = self._moves.measures.names, np.exp(position).round(6).tolist()
        return {
            names[m]: factor
            for m, factor in zip(self._measures, factors, strict=True)
            if factor != 1
        }

    def turned(self, state: State, settings: dict[str, float]) -> State:
        setup = self._moves.rescaled(state.process.setup, self.changes(state, settings))
        return state._replace(process=state.process._replace(setup=setup))

    def changes(self, state: State, settings: dict[str, float]) -> dict[str, Any]:
        return dict.fromkeys(state.process.setup.scales) | settings

    def read(self, state: State) -> dict[str, float]:
        return dict(state.process.setup.scales)

    def slopes(self, position: Floats, paths: Round, found: Floats, probe: Probe) -> Floats:
        spread = np.maximum(found * (1 - found), 1 / max(paths.effective_paths, 1))
        process = self.turned(self._state, self.settings(position)).process
        rates = _rates(
            self._moves, process, paths.values, self._targets, self._measures, spread.min()
        )
        return rates / np.sqrt(spread)[:, None]

    def spoilers(self, position: Floats, gaps: Floats, paths: float) -> set[int]:
        """For each wild scale, find the target that reads it and is furthest from being met."""
        gaps, spoilers = np.abs(gaps), set()
        for measure, log in zip(self._measures, position, strict=True):
            readers = [n for n, each in enumerate(self._targets) if measure in each.leg.measures]
            worst = max(readers, key=gaps.__getitem__)
            if abs(log) > _WILD and gaps[worst] > 3 / math.sqrt(max(paths, 1)):
                spoilers.add(worst)
        return spoilers


def _rates(
    moves: Moves,
    process: Process,
    values: Values,
    targets: Sequence[Target],
    measures: list[int],
    rarest: float,
) -> Floats:
    """Return, by [target, measure], how fast a leg's chance moves with a measure's log scale.

    `rarest` is the least chance of any leg or its opposite.
    """
    sums = list(dict.fromkeys(target.test.total.terms for target in targets))
    factors = np.zeros((len(sums), len(measures)))
    for row, terms in zip(factors, sums, strict=True):
        for measure, factor in terms:
            row[measures.index(measure)] = factor
        row /= np.abs(row).max() or 1
    shares = values.weights / values.weights.sum()
    stands = np.array([values.out & np.uint64(target.leg.needs) == 0 for target in targets])
    paths = max(_PATHS_PER_SUM * len(sums), round(_LEAST_HITS / rarest))
    values = values._replace(measures={m: values.measures[m][:, :paths] for m in measures})

    def centred(rows: Any) -> Any:
        rows -= rows.mean(axis=2, keepdims=True)
        rows *= np.sqrt(shares, dtype=np.float32)[:, None]
        return rows.reshape(len(rows), -1)

    def summed(row: Floats) -> Any:
        return sum(row[n] * values.measures[measures[n]] for n in np.flatnonzero(row))

    ends = centred(np.array(list(map(summed, factors)), np.float32))
    truths = np.array([holds(values, target.test) for target in targets], np.float32)
    truths *= stands[..., None]
    covariance = (ends @ ends.T).astype(np.float64)
    covariance += np.diag(_SHRINKAGE * covariance.diagonal() + 1e-9)
    per_mean = np.linalg.solve(covariance, ends @ centred(truths).T).T / (stands @ shares)[:, None]
    means = np.array([shares @ values.measures[m].mean(axis=1) for m in measures])
    found: Floats = per_mean @ factors @ _shifts_of_means(moves, process, measures, means)
    return found


def _shifts_of_means(moves: Moves, process: Process, measures: list[int], means: Floats) -> Floats:
    """Estimate, by [measure, scaled measure], how a log scale moves a measure's mean.

    It treats the board as a chain with no regimes that ends at a steady rate. A scale favours some
    moves over the others of their phase. Each is then worth its own credit and what is to come
    after it, less what was to come anyway.
    """
    phases, origin = len(moves.phases), process.setup.origin
    phase = np.arange(phases).repeat(np.diff(moves.phase_start))
    strengths = [sum(max(value, 0) * chance for value, chance in each) for each in process.options]

    def within_phases(widths: Floats) -> Floats:
        totals = np.add.reduceat(widths, moves.phase_start[:-1], axis=-1)[..., phase]
        return widths / np.where(totals > 0, totals, 1)

    shares = within_phases(process.setup.move_weights)
    share = shares[0] + _OTHER_REGIMES * shares.mean(axis=0)
    chance = within_phases(share * np.array([*strengths, 1])[moves.move_by])
    ending = np.full(len(phase), 1 / moves.steps)
    if origin.horizon != NONE:
        time_left = max(origin.horizon - origin.clock, 1)
        ending = np.maximum(ending / 10, moves.move_time / (moves.move_time + time_left))
    goes_on = (1 - ending) * (moves.move_next != NONE)

    onward = np.zeros((phases, phases))
    np.add.at(onward, (phase, moves.move_next), chance * goes_on)
    visits = np.linalg.inv(np.eye(phases) - onward)
    gains = _gains(moves, measures)
    ahead = visits @ np.add.reduceat(chance[:, None] * gains, moves.phase_start[:-1])
    worth = gains + goes_on[:, None] * ahead[moves.move_next] - ahead[phase]
    made = visits[origin.phase, phase] * chance
    shifts: Floats = worth.T @ (made[:, None] * np.sign(gains))
    for row, measure in enumerate(measures):  # the sample knows a counter's true size
        if measure != LEVEL and (modelled := ahead[origin.phase, row]) > 0:
            shifts[row] *= (means[row] - origin.counters[measure - FIRST_COUNTER]) / modelled
    return shifts


def _gains(moves: Moves, measures: list[int]) -> Ints:
    """Return, by [move, measure], what a move adds to a measure."""
    columns = np.full(len(moves.measures), len(measures))  # one more takes all the rest
    columns[measures] = range(len(measures))
    gains = np.zeros((len(moves.move_by), len(measures) + 1), np.int64)
    credited = columns[FIRST_COUNTER + moves.credit_counter]  # NONE lands on the clock
    np.put_along_axis(gains, credited, moves.credit_amount, axis=1)
    gains[:, columns[LEVEL]] = moves.move_shift
    return gains[:, :-1]

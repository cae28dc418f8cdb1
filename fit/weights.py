"""Estimate the weight of each move and the spread of each input.

The model is the board's own: in run r, a move m of phase p is drawn with chance

    value[r, by(m)] * weight[m] / (the sum of the same over p's moves)

where the value is 0 in a run that the input missed. Iterative scaling finds the weights of greatest
likelihood. Without absences they are the plain counts.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jointrank.fit.tally import Floats, Tally, numbered, sums
from jointrank.fit.totals import Integers

MAX_SPREAD = 0.75
_MAX_ROUNDS = 500
_TINY = 1e-150


class Scaling:
    """The fit of a log with absences. Arrays by input have a last column for moves by none."""

    def __init__(
        self, tally: Tally, inputs: Sequence[str], effects: Sequence[Mapping[str, Any]]
    ) -> None:
        self._tally = tally
        place: dict[str | None, int] = {name: n for n, name in enumerate([*inputs, None])}
        phases, self._phase = numbered(move.phase for move in tally.moves)
        self._by = np.array([place[move.by] for move in tally.moves])
        self._made = self._per_run(self._by, len(place))
        self._visits = self._per_run(self._phase, len(phases))

        self._value = (self._made > 0).astype(np.float64)
        self._value[:, -1] = 1
        for effect in effects:
            missed = self._made[:, place[effect["without"]]] == 0
            self._value[missed, place[effect["input"]]] *= max(effect["factor"], 1e-6)
        self._row_run = self._split_at_retirements()

        mass = np.zeros((len(phases), len(place)))
        np.add.at(mass, (self._phase, self._by), tally.mass)
        self._weight, self._exposure = self._scaled(mass)

    def weights(self) -> Floats:
        """Per move."""
        weights: Floats = self._tally.mass / self._exposure[self._phase, self._by]
        return weights

    def spreads(self) -> Floats:
        """Per input: how much more its count varies between runs than chance explains.

        With v the binomial variance of its count, and c[j] how much the count falls as input j's
        value rises, the squared residual has mean v + s * v^2 + sum(s[j] * c[j]^2), where s is the
        variance of a value. That is solved by weighted least squares, and as a few runs say little
        of a variance, each estimate is drawn toward the one common to all inputs.
        """
        inputs = self._value.shape[1] - 1
        if not inputs:
            return np.zeros(0)
        common, identity = 0.02, np.eye(inputs)
        for _ in range(3):
            rows = np.array([self._equation(number, common) for number in range(inputs)])
            design, target = rows[:, :-1], rows[:, -1]
            common = float(np.clip(target.sum() / max(design.sum(), _TINY), 0, 0.25))
        pull = 2 / (0.01 + common / 2) ** 2
        variance = np.linalg.lstsq(design + pull * identity, target + pull * common)[0]
        spreads: Floats = np.minimum(np.sqrt(3 * np.maximum(variance, 0)), MAX_SPREAD)
        return spreads

    def _per_run(self, column_of_move: Any, columns: int) -> Floats:
        totals = self._tally.totals
        cells = totals.run * columns + column_of_move[self._tally.move]
        return sums(cells, totals.count, len(totals.runs) * columns).reshape(-1, columns)

    def _split_at_retirements(self) -> Integers:
        """Give a run a row for each stretch between retirements, and return each row's run.

        A stretch has its share of the run's lines, and so of the visits to each phase.
        """
        totals, move = self._tally.totals, self._tally.move
        retired = np.array([move.retire for move in self._tally.moves])[move]
        run_start = np.full(len(totals.runs), np.iinfo(np.int64).max)
        np.minimum.at(run_start, totals.run, totals.first_line)
        run = totals.run[retired]
        done = (totals.first_line[retired] - run_start[run] + 1) / self._visits.sum(axis=1)[run]
        until = np.ones_like(self._value)
        until[run, self._by[move[retired]]] = np.minimum(done, 1)
        ends = np.sort(until, axis=1)
        shares = np.diff(ends, axis=1, prepend=0)
        row_run, stretch = np.nonzero(shares)
        self._value = self._value[row_run] * (until[row_run] >= ends[row_run, stretch, None])
        self._visits = self._visits[row_run] * shares[row_run, stretch, None]
        return row_run

    def _table_sums(self, weight: Floats) -> Floats:
        return np.maximum(self._value @ weight.T, _TINY)

    def _scaled(self, mass: Floats) -> tuple[Floats, Floats]:
        visits = self._visits * self._tally.recency[self._row_run, None]
        weight = mass / mass.sum(axis=1, keepdims=True)
        for _ in range(_MAX_ROUNDS):
            exposure = np.maximum((visits / self._table_sums(weight)).T @ self._value, _TINY)
            exposure *= (mass / exposure).sum(axis=1, keepdims=True)
            before, weight = weight, mass / exposure
            if np.abs(weight - before).max() < 1e-7:
                break
        return weight, exposure

    def _equation(self, number: int, common: float) -> Floats:
        """One input's normal equation: a coefficient for each input's variance, then the target."""
        there, value = self._made[:, number] > 0, self._value
        table_sums = self._table_sums(self._weight)
        by_phase = self._visits * value[:, [number]] * self._weight[:, number] / table_sums
        first_rows = np.flatnonzero(np.diff(self._row_run, prepend=-1))
        expected, response = (
            np.add.reduceat(rows, first_rows)[there]
            for rows in (by_phase.sum(axis=1), value * ((by_phase / table_sums) @ self._weight))
        )
        recency = self._tally.recency[there]
        binomial = np.maximum(expected - response[:, number], 0)
        response[:, number] = binomial
        squares = response[:, :-1] ** 2
        unfitted = 1 - recency / max(recency.sum(), _TINY)  # a run has pulled the fit its own way
        excess = (self._made[there, number] - expected) ** 2 - binomial * unfitted
        trust = recency * binomial**2 / (binomial + common * squares.sum(axis=1) + 1e-6) ** 2
        return np.append((trust * unfitted) @ squares, trust @ excess)

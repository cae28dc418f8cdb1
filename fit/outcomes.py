"""How each run of a log ended, and the conditions that would tell the runs apart."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CLOCK, FIRST_COUNTER, LEVEL, CompiledBoard, State
from jointrank.board.sources.moves import moves_of
from jointrank.engine.truths import kept_values
from jointrank.fit.tally import Flags, Floats, Tally, owner, sums
from jointrank.fit.totals import AMOUNTS, BY, COUNTERS, SHIFT, Totals

COMMON = 0.05  # of the runs
_MAX_PROPOSED = 40


class Outcomes:
    """Each method gives one value per run."""

    def __init__(self, totals: Totals) -> None:
        self._totals = totals
        self._places = {name: place for place, name in enumerate(totals.names)}

    def level(self) -> Floats:
        return self._total(self._totals.move_rows[:, SHIFT])

    def clock_milli(self) -> Floats:
        return sums(self._totals.run, self._totals.time_milli, len(self._totals.runs))

    def moves(self) -> Floats:
        return sums(self._totals.run, self._totals.count, len(self._totals.runs))

    def counter(self, name: str) -> Floats:
        rows = self._totals.move_rows
        return self._total(
            (rows[:, AMOUNTS] * (rows[:, COUNTERS] == self._place(name))).sum(axis=1)
        )

    def present(self, name: str) -> Flags:
        return self._total(self._totals.move_rows[:, BY] == self._place(name)) > 0

    def truths(self, board: CompiledBoard, state: State) -> Flags:
        """[run, condition]: whether it held, had the run begun at the board's start."""
        origin = state.process.setup.origin

        def measure(term: int) -> Floats:
            if term == LEVEL:
                return self.level() + origin.level
            if term == CLOCK:
                return np.rint(self.clock_milli() * (moves_of(board).ticks / 1000)) + origin.clock
            return self.counter(board.measures[term]) + origin.counters[term - FIRST_COUNTER]

        cells = {term: measure(term).astype(np.int64) for term in set(board.terms.tolist())}
        ends = np.array([kept_values(cells, total) for total in board.sums]).T
        low, high = state.lines.low[: len(board.sums)], state.lines.high[: len(board.sums)]
        held: Flags = (low <= ends) & (ends <= high)
        return held

    def _place(self, name: str) -> int:
        return self._places.get(name, len(self._places))

    def _total(self, per_move: NDArray[Any]) -> Floats:
        totals = self._totals
        return sums(totals.run, per_move[totals.move] * totals.count, len(totals.runs))


def propose(tally: Tally, missable: Collection[str], timed: bool) -> list[dict[str, Any]]:
    """The clock at its quartiles, and the level and busiest counters over their even-odds lines.

    The counters of a `missable` input are judged on the runs that it was in.
    """
    outcomes, conditions = Outcomes(tally.totals), list[dict[str, Any]]()
    if timed:
        clock = outcomes.clock_milli() / 1000
        quartiles = np.quantile(
            clock, (0.25, 0.5, 0.75), weights=tally.recency, method="inverted_cdf"
        )
        for bound in dict.fromkeys(float(f"{quartile:.2g}") for quartile in quartiles):
            if _is_open(float(np.average(clock <= bound, weights=tally.recency))):
                conditions.append({"id": f"ends_within_{bound:g}", "of": "clock", "max": bound})
    for name in ["level", *busiest_counters(tally)[: 4 * _MAX_PROPOSED]]:
        values = outcomes.level() if name == "level" else outcomes.counter(name)
        there = outcomes.present(owner(name)) if owner(name) in missable else slice(None)
        line = _even_line(values[there], tally.recency[there])
        if line is not None and len(conditions) < _MAX_PROPOSED:
            taken = [condition["id"] for condition in conditions]
            conditions.append(
                {"id": condition_id(name, "over", line, taken), "of": name, "over": line}
            )
    return conditions or [{"id": "level_at_least_0", "of": "level", "min": 0}]


def condition_id(
    subject: str, side: str, line: float, taken: Collection[str], suffix: str = ""
) -> str:
    """A legal, readable id that is not yet taken."""
    room = min(96, 101 - len(side + suffix))
    stem = f"{subject.replace('.', '_').lstrip('!')[:room]}_{side}_{line:.12g}{suffix}"
    candidates = (stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 2)))
    return next(name for name in candidates if name not in taken)


def busiest_counters(tally: Tally) -> Sequence[str]:
    credited: dict[str, float] = defaultdict(float)
    for move, mass in zip(tally.moves, tally.mass.tolist(), strict=True):
        for name, _ in move.credit:
            credited[name] += mass
    return sorted(credited, key=lambda name: (-credited[name], name))


def _even_line(values: Floats, recency: Floats) -> float | None:
    distinct, place = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return None
    at_most = np.cumsum(sums(place, recency, len(distinct))) / recency.sum()
    best = int(np.abs(at_most[:-1] - 0.5).argmin())
    return float(distinct[best]) + 0.5 if _is_open(at_most[best]) else None


def _is_open(chance: float) -> bool:
    return COMMON <= chance <= 1 - COMMON

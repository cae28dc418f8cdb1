"""What a log's runs did, in the terms of a board that was fitted."""

from collections.abc import Sequence

import numpy as np

from jointrank.board.compiled import CompiledBoard, State
from jointrank.fit.outcomes import Outcomes
from jointrank.fit.tally import Flags, Floats
from jointrank.fit.totals import Integers, Totals
from jointrank.scanner import Scanner

Members = Sequence[int]
"""A combination, as the numbers of its conditions."""


class Record:
    """A run's lineup is the inputs that were in it: all of them, unless the log shows absences."""

    def __init__(self, board: CompiledBoard, state: State, totals: Totals, absences: bool) -> None:
        self.board, outcomes = board, Outcomes(totals)
        self.held = np.ascontiguousarray(outcomes.truths(self.board, state).T)  # [condition, run]
        self._missed = np.zeros(len(totals.runs), np.uint64)  # a bit per input
        for bit, name in enumerate(self.board.inputs.names if absences else ()):
            self._missed[~outcomes.present(name)] |= np.uint64(1 << bit)

    def by_lineup(self) -> list[Integers]:
        """The runs that share each lineup."""
        order = np.argsort(self._missed, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self._missed[order])) + 1)

    def stands(self, members: Members) -> Flags:
        """Per run: whether every input that the combination needs was there."""
        needs = np.bitwise_or.reduce(self.board.needs[list(members)])
        standing: Flags = self._missed & needs == 0
        return standing

    def holds(self, members: Members) -> Flags:
        held: Flags = np.logical_and.reduce(self.held[list(members)])
        return held

    def base_rate(self, members: Members, recency: Floats) -> float:
        """How often it held where it stood, with half a run added each way."""
        stands = self.stands(members)
        hits = recency[stands & self.holds(members)].sum()
        return float((hits + 0.5) / (recency[stands].sum() + 1))

    def chances(
        self, scanner: Scanner, combinations: Sequence[Members], run: int
    ) -> tuple[Floats, int]:
        """With the lineup of `run`, and NaN if void; and how many paths were cut short."""
        missed, ids = int(self._missed[run]), self.board.conditions.names
        values = {
            name: "out" if missed >> bit & 1 else 1
            for bit, name in enumerate(self.board.inputs.names)
        }
        named = [[ids[number] for number in members] for members in combinations]
        answer = scanner.query(named, event={"inputs": values})
        chances = np.array([price.probability for price in answer.results], np.float64)
        return chances, answer.cut_short

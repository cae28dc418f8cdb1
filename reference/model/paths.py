"""The paths of a board with a model, in pieces for the workers."""

import functools

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CompiledBoard, Ints, State
from jointrank.board.sources.model import Simulator
from jointrank.board.table import CELL_TYPES
from jointrank.errors import BadInput
from jointrank.model.typed import STOPPED
from jointrank.reference.model.machine import Failed, machine_for, new_budget
from jointrank.reference.simulation import Block, Cells, Keep, Paths, Spread, cut

_MOST_PIECE_CELLS = 2**17  # so that a piece's measures are still in the cache when they are tested
_PIECE_STEPS = 2**20
_STEPS_OF_AN_OPEN_LOOP = 1000  # a guess, for a model whose paths differ in length


class ModelPaths(Paths):
    def __init__(
        self, source: Simulator, board: CompiledBoard, state: State, spread: Spread, first_path: int
    ) -> None:
        super().__init__(board, state, spread)
        self._source, self._first_path = source, first_path
        self._machine = machine_for(source.program)
        self._rows = np.array([each.ctypes.data for each in source.rows], np.uintp)
        self._budget = new_budget(source.work_left(state.choices * board.paths))
        steps = source.steps + _STEPS_OF_AN_OPEN_LOOP * source.program.reports_work
        most = min(_PIECE_STEPS // steps, _MOST_PIECE_CELLS // len(board.measures))
        self._piece_paths = 64 * max(most // 64, 1)

    @functools.cached_property
    def _types(self) -> Ints:
        types = map(self._source.cell_type, range(len(self.board.measures)))
        return np.array([CELL_TYPES.index(each.str[1:]) for each in types])

    def run(self, batch: list[Block], measures: Ints, keep: Keep) -> None:
        wanted, types = np.unique(measures), self._types

        def simulate(piece: tuple[int, range]) -> None:
            place, within = piece
            scenario, paths = batch[place]
            body = np.empty(8 * len(within) * len(wanted), np.uint8)
            starts, targets = np.zeros(len(types), np.int64), np.zeros(len(types), np.uintp)
            starts[wanted] = 8 * len(within) * np.arange(len(wanted))
            targets[wanted] = body.ctypes.data + starts[wanted]
            self._simulate(prepared[scenario], paths[within.start : within.stop], targets)
            keep(place, within, Cells(body, starts, types))

        try:
            scenarios = list(dict.fromkeys(block.scenario for block in batch))
            prepared = dict(zip(scenarios, self.spread(self._prepared, scenarios), strict=True))
            self.spread(simulate, self._pieces(batch))
        except Failed as failed:
            raise self._first_refusal(failed) from None

    def _prepared(self, scenario: int) -> NDArray[np.float64]:
        return self._machine.prepared(self.scenarios.values[scenario])

    def _simulate(
        self, prepared: NDArray[np.float64], paths: range, targets: NDArray[np.uintp]
    ) -> None:
        numbers = range(self._first_path + paths.start, self._first_path + paths.stop)
        self._machine.run(prepared, self._source.seed, numbers, targets, self._rows, self._budget)

    def _first_refusal(self, failed: Failed) -> BadInput:
        """Find the lowest path that fails in any scenario, as threads finish in any order."""
        last = max(failed.path - self._first_path, 0)
        if failed.code == STOPPED:  # an endless loop on the first path is the more useful news
            last, self._budget = 0, new_budget()
        else:
            self._budget = new_budget(self._source.work_left(0))
        nowhere = np.zeros(len(self.board.measures), np.uintp)
        found: list[tuple[int, int, int]] = []

        def search(scenario: int, paths: range) -> None:
            if not found or self._first_path + paths.start <= min(found)[0]:
                try:
                    self._simulate(self._prepared(scenario), paths, nowhere)
                except Failed as other:
                    if other.code != STOPPED:
                        found.append((max(other.path, self._first_path), scenario, other.code))

        for scenario in range(len(self.scenarios.weights)):
            pieces = cut(range(last + 1), self._piece_paths)
            self.spread(functools.partial(search, scenario), pieces)
        path, _, code = min(found, default=(failed.path, 0, failed.code))
        return self._source.refusal(path, code)

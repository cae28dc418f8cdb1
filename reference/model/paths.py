"""The paths of a board with a model, in pieces for the workers."""

import functools

import numpy as np

from jointrank.board.compiled import CompiledBoard, Ints, State
from jointrank.board.sources.model import Simulator
from jointrank.board.table import I4
from jointrank.errors import BadInput
from jointrank.model.typed import STOPPED, WORK_PER_STEP
from jointrank.reference.model.machine import machine_for
from jointrank.reference.model.run import CACHE_LINE, Failed, Run, new_budget
from jointrank.reference.simulation import BLOCK_PATHS, Block, Cells, Keep, Paths, Spread, cut, part

_MOST_PIECE_CELLS = 2**17  # so that a piece's measures are still in the cache when they are tested
_PIECE_STEPS = 2**22
_USUAL_RUNS = 128  # of each operation: a guess, for a model whose paths differ in length


class ModelPaths(Paths):
    def __init__(
        self, source: Simulator, board: CompiledBoard, state: State, spread: Spread, first_path: int
    ) -> None:
        super().__init__(board, state, spread)
        self._source, self._first_path = source, first_path
        self._machine = machine_for(source.program)
        self._rows = np.array([each.ctypes.data for each in source.rows], np.uintp)
        self._allowed = source.work_left(state.choices * board.paths)
        self._budget = new_budget(self._allowed)
        more = self._machine.size * _USUAL_RUNS // WORK_PER_STEP * source.program.reports_work
        most = min(_PIECE_STEPS // (source.steps + more), _MOST_PIECE_CELLS // len(board.measures))
        paths = min(board.paths, BLOCK_PATHS)
        halvings = (paths // max(most, 64)).bit_length()  # so that cores get equal shares
        self._piece_paths = 64 * -(-paths // (64 << halvings))

    @property
    def work(self) -> int:
        return self._allowed - int(self._budget[0])

    def run(self, batch: list[Block], measures: Ints, keep: Keep) -> None:
        types, (starts, size) = self._machine.cell_types, self._layout(measures)

        def simulate(piece: tuple[int, range]) -> None:
            place, within = piece
            scenario, paths = batch[place]
            body = runs[scenario].cells(self._numbers(paths[part(within)]), size)
            keep(place, within, Cells(body, starts, types))

        try:
            scenarios = list(dict.fromkeys(block.scenario for block in batch))
            begun = self.spread(functools.partial(self._begin, starts), scenarios)
            runs = dict(zip(scenarios, begun, strict=True))
            self.spread(simulate, self._pieces(batch))
        except Failed as failed:
            raise self._first_refusal(failed) from None

    def _layout(self, measures: Ints) -> tuple[Ints, int]:
        """Place these measures among a piece's bytes. Return all the starts, and the size."""
        types, paths = self._machine.cell_types, self._piece_paths
        lines = -(-paths * np.where(types[measures] == I4, 4, 8) // CACHE_LINE)
        sizes = np.zeros(len(types), np.int64)
        sizes[measures] = (lines | 1) * CACHE_LINE  # odd, so that they share out the cache's sets
        ends = sizes.cumsum()
        return np.where(sizes, ends - sizes, -1), int(ends[-1])

    def _begin(self, starts: Ints, scenario: int) -> Run:
        inputs = self.scenarios.values[scenario]
        return Run(self._machine, inputs, self._source.seed, self._rows, starts, self._budget)

    def _numbers(self, paths: range) -> range:
        return range(self._first_path + paths.start, self._first_path + paths.stop)

    def _first_refusal(self, failed: Failed) -> BadInput:
        """Find the lowest path that fails in any scenario, as threads finish in any order."""
        last = max(failed.path - self._first_path, 0)
        if failed.code == STOPPED:  # an endless loop on the first path is the more useful news
            last, self._budget = 0, new_budget()
        else:
            self._budget = new_budget(self._source.work_left(0))
        nowhere = np.full(len(self.board.measures), -1)
        found: list[tuple[int, int, int]] = []

        def search(scenario: int, paths: range) -> None:
            if not found or self._first_path + paths.start <= min(found)[0]:
                try:
                    self._begin(nowhere, scenario).cells(self._numbers(paths), 0)
                except Failed as other:
                    if other.code != STOPPED:
                        found.append((max(other.path, self._first_path), scenario, other.code))

        for scenario in range(len(self.scenarios.weights)):
            pieces = cut(range(last + 1), self._piece_paths)
            self.spread(functools.partial(search, scenario), pieces)
        path, _, code = min(found, default=(failed.path, 0, failed.code))
        return self._source.refusal(path, code)

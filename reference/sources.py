"""The CPU engine's adapter for each source of paths."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jointrank.board.compiled import CompiledBoard, Ints, State
from jointrank.board.sources.model import Simulator
from jointrank.board.sources.moves import Moves
from jointrank.board.sources.source import Source
from jointrank.board.sources.table import Rows
from jointrank.board.table import I4, SampleTable
from jointrank.reference.model.paths import ModelPaths
from jointrank.reference.simulation import Block, Cells, Keep, Paths, Spread
from jointrank.reference.tables import Tables, make_tables
from jointrank.reference.walk import Walker

Adapter = Callable[[CompiledBoard, State, Spread, int], Paths]
"""Makes a board's number of paths for a state, counting from the given first path."""

_TABLES_KEPT = 4


class StoredPaths(Paths):
    """Reads the paths from a table's columns, where they lie."""

    def __init__(
        self,
        table: SampleTable,
        board: CompiledBoard,
        state: State,
        spread: Spread,
        first_path: int,
    ) -> None:
        super().__init__(board, state, spread)
        assert not first_path, "a table has no further paths"
        self._table, self._cell_bytes = table, np.where(table.cell_types == I4, 4, 8)

    def run(self, batch: list[Block], measures: Ints, keep: Keep) -> None:
        def read(piece: tuple[int, range]) -> None:
            place, within = piece
            table, first = self._table, batch[place].paths[within.start]
            starts = table.starts + first * self._cell_bytes
            keep(place, within, Cells(table.body, starts, table.cell_types))

        self.spread(read, self._pieces(batch))


class Simulation(Paths):
    """Walks the paths through a table of moves."""

    def __init__(
        self, walker: Walker, board: CompiledBoard, state: State, spread: Spread, first_path: int
    ) -> None:
        super().__init__(board, state, spread)
        self._walker, self._first_path, self._setup = walker, first_path, state.process.setup
        self._start = walker.start(self._setup.origin)

    def run(self, batch: list[Block], measures: Ints, keep: Keep) -> None:
        @functools.lru_cache(_TABLES_KEPT)
        def tables(scenario: int) -> Tables:
            values = self.scenarios.values[scenario]
            return make_tables(self._walker.source, self._setup.move_weights, values)

        def walk(piece: tuple[int, range]) -> int:
            place, within = piece
            scenario, paths = batch[place]
            first = self._first_path + paths[within.start]
            numbers = range(first, first + len(within))
            ends, cut_short = self._walker.walk(self._start, tables(scenario), numbers)
            starts = np.arange(0, ends.nbytes, ends[0].nbytes)
            keep(place, within, Cells(ends.ravel().view(np.uint8), starts, np.full(len(ends), I4)))
            return cut_short

        self.cut_short += sum(self.spread(walk, self._pieces(batch)))


_ADAPTERS: dict[type[Source], Callable[[Any], Adapter]] = {
    Moves: lambda source: functools.partial(Simulation, Walker(source)),
    Simulator: lambda source: functools.partial(ModelPaths, source),
    Rows: lambda source: functools.partial(StoredPaths, source.table),
}


def adapter_for(source: Source) -> Adapter:
    return _ADAPTERS[type(source)](source)

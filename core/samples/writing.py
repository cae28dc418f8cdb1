"""Write any board's paths as a table that can be uploaded again."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from jointrank.board.compiled import CompiledBoard
from jointrank.board.sums import measure_alone, shown
from jointrank.engine.mass import Mass
from jointrank.engine.resolving import choose_measures
from jointrank.engine.sample import Values
from jointrank.engine.truths import kept_values
from jointrank.errors import BadInput, OverBudget, show
from jointrank.questions.needs import MassOf, Steps, ValuesOf, Work
from jointrank.render.table import text_cell
from jointrank.samples.columns import MAX_CELLS
from jointrank.version import Version

_CELLS_AT_ONCE = 2**18
_BYTES_PER_CELL_IN_A_PIECE = 48  # as a number and as text, with their copies
_LEAST_PARQUET_ROWS = 2**12  # the footer grows with every batch of every column
_LABELS = ("scenario", "weight")


class PathTable:
    """A board's paths, with a row for each scenario and path. Rows are made as they are needed."""

    def __init__(
        self, board: CompiledBoard, values: Values, measures: Sequence[int], mass: Mass | None
    ) -> None:
        self._paths, self._cells = board.paths, values.measures
        self._chances = values.weights / values.weights.sum()
        self._sums = {board.measures[m]: measure_alone(board, m) for m in measures}
        self._own_bytes = (
            0 if board.source.is_fixed else sum(x.nbytes for x in self._cells.values())
        )
        self._labels = _LABELS[len(self._chances) == 1 :] if mass or len(self._chances) > 1 else ()
        self._weights = None if mass is None else mass.shares() * board.paths
        if mass and board.weighting and board.weighting.measure == "weight":
            self._sums.pop("weight", None)  # the table's own column takes its place
        for name in self._sums.keys() & self._labels:
            raise BadInput(
                f"measure: {show(name)} is also the column that tells the scenarios apart or "
                "weighs the rows; choose the other measures"
            )

    @property
    def memory_bytes(self) -> int:
        """Estimate what writing the file holds: the simulated values, and one piece."""
        cells = min(self._paths * len(self._sums), _CELLS_AT_ONCE)
        weights_bytes = 0 if self._weights is None else self._weights.nbytes
        return self._own_bytes + weights_bytes + cells * _BYTES_PER_CELL_IN_A_PIECE

    def to_arrow(self) -> Any:
        """Return the whole table as a PyArrow table."""
        return pa.Table.from_batches(self._batches(self._paths))

    def file_pieces(self, form: str) -> Iterator[bytes]:
        """Yield the table as "parquet" or "csv", a few MiB at a time. Making a piece blocks."""
        schema, written = self._batch(0, slice(1)).schema, io.BytesIO()
        rows = _CELLS_AT_ONCE // len(schema)
        if form == "csv":
            written.write((",".join(map(text_cell, schema.names)) + "\n").encode("utf-8-sig"))
            options = csv.WriteOptions(include_header=False)
            writer = csv.CSVWriter(written, schema, write_options=options)
        else:
            writer, rows = parquet.ParquetWriter(written, schema), max(rows, _LEAST_PARQUET_ROWS)
        with writer:
            for batch in self._batches(rows):
                writer.write(batch)
                yield written.getvalue()
                written.truncate(written.seek(0))  # Arrow counts its position for itself
        yield written.getvalue()

    def _batches(self, most_rows: int) -> Iterator[Any]:
        for scenario in range(len(self._chances)):
            for first in range(0, self._paths, most_rows):
                yield self._batch(scenario, slice(first, min(first + most_rows, self._paths)))

    def _batch(self, scenario: int, paths: slice) -> Any:
        cells = {measure: each[scenario, paths] for measure, each in self._cells.items()}
        columns = {name: shown(kept_values(cells, s), s) for name, s in self._sums.items()}
        rows = len(range(self._paths)[paths])
        weight = (
            self._chances[scenario] if self._weights is None else self._weights[scenario, paths]
        )
        labels = {"scenario": np.full(rows, scenario, np.int16), "weight": np.full(rows, weight)}
        return pa.record_batch({name: labels[name] for name in self._labels} | columns)


def paths_of(version: Version[Any], measures: Sequence[str]) -> Steps[PathTable]:
    """Return a version's paths as a table of the named `measures`, or of all."""
    version.check_budget()
    board, state = version.board, version.state
    chosen = choose_measures(board, (), measures)
    version.named.budgets.check_table(board, state)
    if (cells := state.choices * board.paths * len(chosen)) > MAX_CELLS:
        raise OverBudget(
            f"measure: the table would have {cells:,} cells and the limit is {MAX_CELLS:,}; "
            "choose some measures"
        )
    values = yield from ValuesOf(version, chosen, is_bulk=True)
    mass = (
        (yield from MassOf(version, is_bulk=True)).check_some_left() if version.has_mass else None
    )
    yield Work(is_long=True, is_bulk=True)
    return PathTable(board, values, chosen, mass)

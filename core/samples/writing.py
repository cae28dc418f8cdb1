"""Any board's paths as a table that can be uploaded again."""

from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from jointrank.board.sums import measure_alone, shown
from jointrank.engine.resolving import choose_measures
from jointrank.engine.stopping import stop_point
from jointrank.errors import BadInput, OverBudget, show
from jointrank.pricing.truths import kept_values
from jointrank.questions.needs import Steps, ValuesOf, Work
from jointrank.render.table import text_cell
from jointrank.samples.columns import MAX_CELLS
from jointrank.version import Version

_CELLS_AT_ONCE = 2**24
_OF_SCENARIOS = ("scenario", "weight")


def paths_of(version: Version[Any], measures: Sequence[str]) -> Steps[Any]:
    """Return an Arrow table of the named `measures`, or of all."""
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
    yield Work(is_long=True, is_bulk=True)
    columns: dict[str, Any] = {}
    if len(values.weights) > 1:
        chances = values.weights / values.weights.sum()
        each: Any = (np.arange(len(chances), dtype=np.int16), chances)
        columns = {k: v.repeat(board.paths) for k, v in zip(_OF_SCENARIOS, each, strict=True)}
    for measure in chosen:
        name, total = board.measures[measure], measure_alone(board, measure)
        if name in columns:
            raise BadInput(
                f"measure: {show(name)} is also the column that tells the scenarios apart; "
                "choose the other measures, or make every input certain"
            )
        columns[name] = shown(kept_values(values.measures, total), total).ravel()
    return pa.table(columns)


def write_table(table: Any, file: IO[bytes], form: str) -> None:
    """As "parquet" or "csv"."""
    if form == "csv":
        file.write((",".join(map(text_cell, table.column_names)) + "\n").encode("utf-8-sig"))
        writer = csv.CSVWriter(
            file, table.schema, write_options=csv.WriteOptions(include_header=False)
        )
    else:
        writer = parquet.ParquetWriter(file, table.schema)
    with writer:
        for batch in table.to_batches(max(_CELLS_AT_ONCE // max(table.num_columns, 1), 1)):
            stop_point()
            writer.write(batch)

"""Parquet files and data frames as grids, through Arrow."""

import contextlib
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any

import orjson
import pyarrow as pa
from pyarrow import parquet

from jointrank.errors import BadInput, show
from jointrank.fit.readers.columns import MOST_BYTES, Fault, Row, check_size, clean

_MOST_ROWS = 2**26
_BATCH_ROWS = 2**14


class ArrowGrid:
    """Rows count from 1. `batches` gives the columns at some places, a few rows at a time."""

    unit, delimiter, is_in_order = "row", ",", False

    def __init__(
        self, schema: pa.Schema, size: int, batches: Callable[[Sequence[int]], Iterable[Any]]
    ) -> None:
        if size > _MOST_ROWS:
            raise BadInput(f"it has {size:,} rows and the limit is {_MOST_ROWS:,}; keep fewer")
        self.header, self._batches = [clean(name) for name in schema.names], batches
        self.float32_places: Container[int] = {
            place for place, kind in enumerate(schema.types) if pa.types.is_float32(kind)
        }

    def rows(self, places: Sequence[int], fault: Fault) -> Iterator[Row]:
        number = 0
        with _explained():
            for columns in self._batches(places):
                for cells in zip(*map(_texts, columns), strict=True):
                    number += 1
                    if any(cells):
                        yield number, list(cells)


def parquet_grid(data: bytes, most_bytes: int = MOST_BYTES) -> ArrowGrid:
    with _explained():
        file = parquet.ParquetFile(pa.BufferReader(data))
        names = file.schema_arrow.names
    batch_rows = _BATCH_ROWS
    if most_bytes < MOST_BYTES:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(size := sum(group.total_byte_size for group in groups), most_bytes)
        batch_rows = min(batch_rows, most_bytes // max(size, 1))  # each may repeat the longest cell

    def batches(places: Sequence[int]) -> Iterator[list[Any]]:
        wanted = [names[place] for place in places]
        for batch in file.iter_batches(batch_rows, columns=list(dict.fromkeys(wanted))):
            yield [batch.column(batch.schema.names.index(name)) for name in wanted]

    return ArrowGrid(file.schema_arrow, file.metadata.num_rows, batches)


def frame_grid(frame: Any) -> ArrowGrid:
    if not (hasattr(frame, "__arrow_c_stream__") or isinstance(frame, dict)):
        raise BadInput(f"give a path or a data frame, not {show(type(frame).__name__)}")
    if hasattr(frame, "select_dtypes"):  # pandas lets one column mix text and numbers
        frame = frame.astype({c: "string" for c, kind in frame.dtypes.items() if kind == "object"})
    with _explained():
        table = pa.table(frame)

    def batches(places: Sequence[int]) -> Iterator[list[Any]]:
        return (batch.columns for batch in table.select(places).to_batches(_BATCH_ROWS))

    return ArrowGrid(table.schema, table.num_rows, batches)


def holds_moves(frame: Any) -> bool:
    if not hasattr(frame, "__arrow_c_stream__"):
        return False
    names = getattr(frame, "column_names", None) or getattr(frame, "columns", ())
    return {"run", "phase", "next"} <= set(names)


def move_lines(frame: Any) -> Iterator[bytes]:
    """A frame of moves as JSON Lines, without the nulls that a frame fills its gaps with."""

    def filled(fields: dict[str, Any]) -> dict[str, Any]:
        return {
            key: filled(value) if isinstance(value, dict) else value
            for key, value in fields.items()
            if value is not None or key == "next"
        }

    with _explained():
        for batch in pa.table(frame).to_batches(_BATCH_ROWS):
            yield from map(orjson.dumps, map(filled, batch.to_pylist()))


def _texts(column: Any) -> list[str]:
    if pa.types.is_dictionary(column.type):
        texts = _texts(column.dictionary)
        return ["" if at is None else texts[at] for at in column.indices.to_pylist()]
    if pa.types.is_duration(column.type):  # as bare numbers, they would lose their unit
        column = column.cast(pa.int64()).cast(pa.timestamp(column.type.unit, "UTC"))
    try:
        values = column.cast(pa.large_string()).to_pylist()
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, records and raw bytes
        values = column.to_pylist()
    return ["" if value is None else clean(str(value)) for value in values]


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, TypeError, ValueError) as error:
        raise BadInput(f"the table cannot be read: {error}") from None

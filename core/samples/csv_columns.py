"""Read the columns of a CSV file. They are set aside on disk, since a file holds rows."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from jointrank.amounts import read_amount
from jointrank.board.table import Flaw
from jointrank.charsets import WINDOWS, charset_of
from jointrank.engine.stopping import stop_point
from jointrank.errors import show
from jointrank.samples.columns import (
    HEAD_ROWS,
    MOST_LABELS,
    TAIL_ROWS,
    THREADS,
    Columns,
    Label,
    check_size,
)
from jointrank.samples.csv_layout import Layout, find_layout
from jointrank.samples.csv_numbers import Floats, Habits, Numbers, numbers_of, text_of
from jointrank.samples.csv_quotes import check_cells_closed
from jointrank.samples.csv_rows import batches_of
from jointrank.samples.extra_rows import check_stray_cell
from jointrank.samples.ids import is_id_name
from jointrank.samples.stan import rows_to_skip

_SNIFFED_BYTES = 2**22
_NOT_UNICODE = "The file is not Unicode, so it was read as Windows-1252."


def csv_columns(file: IO[bytes], spool: IO[bytes]) -> Columns:
    """Read a whole CSV file, and keep its numbers in the empty file `spool`."""
    head = file.read(_SNIFFED_BYTES) + file.readline(_SNIFFED_BYTES)
    encoding: str = json.detect_encoding(head)
    if encoding == "utf-8":
        encoding = charset_of(head) or encoding
    file.seek(0)
    text = io.TextIOWrapper(file, encoding, "replace", newline="")
    try:
        layout = find_layout(text)
        skipped = rows_to_skip(layout, text)
    finally:
        text.detach()
    spooled = _Spooled(layout, spool)
    batches = batches_of(file, encoding.removesuffix("-sig"), layout, skipped.rows)
    with ThreadPoolExecutor(THREADS, "samples") as pool:
        batch = next(batches, None)
        while batch is not None:
            stop_point()
            following = pool.submit(next, batches, None)
            spooled.add(batch, pool)
            batch = following.result()
    pa.default_memory_pool().release_unused()
    columns = spooled.columns()
    titles = f"Left out, as titles: {show(layout.titles)}." * bool(layout.titles)
    remarks = (_NOT_UNICODE * (encoding == WINDOWS), titles, skipped.warning)
    return columns._replace(warnings=[*filter(None, remarks), *columns.warnings])


class _Piece(NamedTuple):
    """Where the spool holds one batch's numbers of one column."""

    rows: int
    offset: int
    offset_as_thousands: int


@dataclass(eq=False)
class _Column:
    name: str
    place: int
    habits: Habits = field(default_factory=Habits)
    pieces: list[_Piece] = field(default_factory=list)
    has_number: bool = False
    first_text: tuple[int, str] | None = None  # its row, counted from 1, and the cell
    as_thousands: bool = False
    codes: list[NDArray[np.int64]] = field(default_factory=list)  # of an id that is text


class _Spooled:
    """A file's columns, as far as its batches have been added."""

    def __init__(self, layout: Layout, spool: IO[bytes]) -> None:
        self._delimiter, self._spool = layout.delimiter, spool
        self._columns = [_Column(name, place) for place, name in enumerate(layout.names)]
        self._ids = [column for column in self._columns if is_id_name(column.name)][:MOST_LABELS]
        self._rows = self._filled_rows = 0  # spreadsheets leave empty rows at the end
        self._head: list[Any] = []  # the batches that hold the first rows
        self._tail: list[Any] = []  # and the last rows that are filled

    def add(self, batch: Any, pool: ThreadPoolExecutor) -> None:
        def read(column: _Column) -> Numbers | int:
            return numbers_of(batch.column(column.place), column.habits)

        numeric = [column for column in self._columns if not column.first_text]
        for column, found in zip(numeric, pool.map(read, numeric), strict=True):
            if isinstance(found, int):
                self._note_text(column, batch.column(column.place), found)
            else:
                self._set_aside(column, found)
        for column in self._columns:
            if column.first_text:
                check_cells_closed(batch, column.place, self._delimiter, self._rows)
            if column.first_text and column in self._ids:
                cells = batch.column(column.place).to_pylist()
                column.codes.append(np.fromiter(map(hash, cells), np.int64, len(cells)))
        self._keep_ends(batch)
        self._rows += len(batch)
        check_size(self._rows, sum(bool(c.name) and not c.first_text for c in self._columns))

    def columns(self) -> Columns:
        """Return what was found, once every batch has been added."""
        numeric = [column for column in self._columns if column.name and not column.first_text]
        marks_in_file = set[str]().union(*(column.habits.decimal_marks for column in numeric))
        kept, flaws = list[_Column](), list[Flaw]()
        for column in numeric:
            if flaw := self._settle(column, marks_in_file):
                flaws.append(flaw)
            elif column.has_number or not self._filled_rows:
                kept.append(column)
        known = {column.place for column in kept}
        rest = [column for column in self._columns if column.place not in known]
        flawed = {flaw.column for flaw in flaws}
        others = [_in_words(column) for column in rest if column.name not in flawed]
        labelled = rest[:MOST_LABELS] + [c for c in rest[MOST_LABELS:] if c in self._ids]
        percents = [show(column.name) for column in kept if column.habits.has_percent]
        by_name = {column.name: column for column in kept}
        return Columns(
            self._filled_rows,
            [column.name for column in kept],
            others,
            lambda name: self._read(by_name[name]),
            [self._label(column) for column in labelled if self._filled_rows],
            flaws,
            [f"Percentages are read as shares, so 5% is 0.05: {', '.join(percents[:10])}."]
            * bool(percents),
        )

    def _note_text(self, column: _Column, cells: Any, place: int) -> None:
        row, cell = column.first_text = self._rows + place + 1, text_of(cells[place].as_py()[:200])
        if column.has_number or (place and read_amount(text_of(cells[place - 1].as_py()))):
            check_stray_cell(column.name, column.place, row, cell)

    def _set_aside(self, column: _Column, numbers: Numbers) -> None:
        column.has_number = column.has_number or not np.isnan(numbers.values).all()
        if not column.name:
            return
        offset = other = self._spool.tell()
        self._spool.write(numbers.values.data)
        if numbers.as_thousands is not None:
            other = self._spool.tell()
            self._spool.write(numbers.as_thousands.data)
        column.pieces.append(_Piece(len(numbers.values), offset, other))

    def _keep_ends(self, batch: Any) -> None:
        filled = len(batch)
        while filled and not any(column[filled - 1].as_py() for column in batch.columns):
            filled = min(filled - 1, max(map(_filled, batch.columns)))
        if self._rows < HEAD_ROWS:
            self._head.append(batch[: HEAD_ROWS - self._rows])
        if filled:
            self._filled_rows = self._rows + filled
            earlier = self._tail[-TAIL_ROWS:] if filled < TAIL_ROWS else []
            self._tail = [*earlier, batch[max(filled - TAIL_ROWS, 0) : filled]]

    def _settle(self, column: _Column, marks_in_file: set[str]) -> Flaw | None:
        """Decide how a column's marks are read, or return why its numbers are unclear."""
        habits = column.habits
        if len(habits.currencies) > 1:
            return Flaw(column.name, "currencies")
        if habits.has_percent and habits.has_other_than_percent:
            return Flaw(column.name, "percents")
        if len(habits.decimal_marks) > 1:
            return Flaw(column.name, "two marks")
        if (as_thousands := habits.marks_thousands(self._delimiter, marks_in_file)) is None:
            return Flaw(column.name, "doubtful mark")
        column.as_thousands = as_thousands
        return None

    def _read(self, column: _Column) -> Floats:
        values, first = np.empty(self._rows), 0
        for rows, offset, offset_as_thousands in column.pieces:
            self._spool.seek(offset_as_thousands if column.as_thousands else offset)
            values[first : first + rows] = np.frombuffer(self._spool.read(8 * rows))
            first += rows
        return values[: self._filled_rows]

    def _label(self, column: _Column) -> Label:
        def cells(batches: list[Any]) -> list[str]:
            arrays = (batch.column(column.place).to_pylist() for batch in batches)
            return [text_of(cell).strip() for array in arrays for cell in array]

        head, tail = cells(self._head)[: self._filled_rows], cells(self._tail)[-TAIL_ROWS:]
        is_coded = sum(map(len, column.codes)) == self._rows
        codes = np.concatenate(column.codes)[: self._filled_rows] if is_coded else None
        return Label(column.name, column.place, head, tail, codes)


def _in_words(column: _Column) -> str:
    """Say which column is left out, and why."""
    if not column.name:
        return f"column {column.place + 1}, which has no name"
    if not column.first_text:
        return f"{show(column.name)} (it is empty)"
    row, cell = column.first_text
    return f"{show(column.name)} (row {row:,} is {show(cell[:40])})"


def _filled(cells: Any) -> int:
    """Count the cells up to the last that is not empty."""
    return len(np.trim_zeros(np.asarray(compute.binary_length(cells)), "b"))

"""The columns of a CSV file. They are set aside on disk, since a file holds them row by row."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute, csv

from jointrank.engine.stopping import stop_point
from jointrank.errors import BadInput, OverBudget, show
from jointrank.samples.keeping import MAX_COLUMNS, THREADS, Columns, check_size

_BLOCK_BYTES = 2**22
_MOST_OF_ANY_KIND = 4 * MAX_COLUMNS
_NUMBER = r"(?i)^[-+]?(\d+\.?\d*(e[-+]?\d+)?|\.\d+(e[-+]?\d+)?|inf(inity)?|nan)$"
_WORDS = {"^\u2212": "-", "^true$": "1", "^false$": "0", "^(|na|n/a|#n/a|null|none)$": "nan"}


def csv_columns(file: IO[bytes], spool: IO[bytes]) -> Columns:
    head = file.read(_BLOCK_BYTES)
    encoding = json.detect_encoding(head).removesuffix("-sig")
    line = re.sub('"[^"]*"', "", head.decode(encoding, "replace")).partition("\n")[0]
    delimiter = max(",;\t", key=line.count)
    if line.count(delimiter) >= _MOST_OF_ANY_KIND:
        raise OverBudget(f"samples: the table has too many columns; the limit is {MAX_COLUMNS:,}")
    if "\0" in line or "\ufffd" in line:
        raise BadInput("samples: this is neither Parquet, .npz nor CSV in UTF-8; save it as one")
    # Every cell is read as bytes, since Arrow would take each column's type from its first rows.
    numbers = [f"f{place}" for place in range(_MOST_OF_ANY_KIND)]
    file.seek(0)
    batches = csv.open_csv(
        pa.PythonFile(file, "r"),
        csv.ReadOptions(block_size=_BLOCK_BYTES, autogenerate_column_names=True, encoding=encoding),
        csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=delimiter in line,
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.binary())),
    )
    first = batches.read_next_batch()
    names = [column[0].as_py().decode(errors="replace").strip() for column in first.columns]
    spooled = _Spooled(names, spool, decimal_comma=delimiter == ";")
    with batches, ThreadPoolExecutor(THREADS, "samples") as pool:
        batch = first[1:]
        while batch is not None:
            stop_point()
            following = pool.submit(next, batches, None)
            spooled.add(batch, pool)
            batch = following.result()
    pa.default_memory_pool().release_unused()
    return spooled.columns()


class _Spooled:
    def __init__(self, names: list[str], spool: IO[bytes], *, decimal_comma: bool) -> None:
        self._names, self._spool, self._decimal_comma = names, spool, decimal_comma
        self._pieces = {n: list[tuple[int, int]]() for n, name in enumerate(names) if name}
        self._others = [f"column {n + 1}, which has no name" for n, x in enumerate(names) if not x]
        self._with: dict[str, set[int]] = {"": set(), ".": set(), ",": set()}  # "" is anything
        self._rows = self._filled_rows = 0  # spreadsheets leave empty rows at the end

    def add(self, batch: Any, pool: ThreadPoolExecutor) -> None:
        places = list(self._pieces)
        cells = (batch.column(place) for place in places)
        for place, found in zip(places, pool.map(self._numbers, cells), strict=True):
            if isinstance(found, int):
                cell = show(batch.column(place)[found].as_py()[:40].decode(errors="replace"))
                row = self._rows + found + 1
                self._others.append(f"{show(self._names[place])} (row {row:,} is {cell})")
                del self._pieces[place]
            else:
                self._pieces[place].append((self._spool.tell(), len(found)))
                self._spool.write(found.data)
                self._note_marks(place, batch.column(place))
        filled = len(batch)
        while filled and not any(column[filled - 1].as_py() for column in batch.columns):
            filled = min(filled - 1, max(map(_filled, batch.columns)))
        self._filled_rows = self._rows + filled if filled else self._filled_rows
        self._rows += len(batch)
        check_size(self._rows, len(self._pieces))

    def columns(self) -> Columns:
        for place in list(self._pieces) if self._filled_rows else ():
            is_doubtful = self._with[","] and place in self._with["."]
            if is_doubtful or place not in self._with[""]:
                why = "it has points, beside decimal commas" if is_doubtful else "it is empty"
                self._others.append(f"{show(self._names[place])} ({why})")
                del self._pieces[place]
        names = [self._names[place] for place in self._pieces]
        read = partial(self._read, dict(zip(names, self._pieces.values(), strict=True)))
        return Columns(self._filled_rows, names, self._others, read)

    def _note_marks(self, place: int, cells: Any) -> None:
        for mark, places in self._with.items():
            if place not in places and (self._decimal_comma or not mark):
                found = compute.match_substring_regex(cells, re.escape(mark) or r"\S")
                places.update([place] if compute.any(found).as_py() else ())

    def _read(self, pieces: dict[str, list[tuple[int, int]]], name: str) -> NDArray[Any]:
        column, first = np.empty(self._rows), 0
        for offset, count in pieces[name]:
            self._spool.seek(offset)
            column[first : first + count] = np.frombuffer(self._spool.read(8 * count))
            first += count
        return column[: self._filled_rows]

    def _numbers(self, cells: Any) -> NDArray[Any] | int:
        """Its numbers, or the place of the first cell that is text."""
        try:
            return np.asarray(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            cells = compute.replace_substring_regex(cells, r"^\s+|\s+$", "")
        for word, number in _WORDS.items():
            cells = compute.replace_substring_regex(cells, f"(?i){word}", number)
        if self._decimal_comma:
            cells = compute.replace_substring(cells, ",", ".")
        text: int = compute.index(compute.match_substring_regex(cells, _NUMBER), False).as_py()
        return text if text >= 0 else np.asarray(cells.cast(pa.float64()))


def _filled(cells: Any) -> int:
    """How many there are up to the last that is not empty."""
    return len(np.trim_zeros(np.asarray(compute.binary_length(cells)), "b"))

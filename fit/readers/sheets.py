"""The wanted columns of a table in any format, and a list of its bad rows."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from jointrank.amounts import plain_digits
from jointrank.errors import BadInput, show
from jointrank.fit.readers.columns import HEAD_ROWS, MOST_BYTES, Column, Grid, Row, missing_error
from jointrank.fit.readers.formats import Watch, open_grid

Source: TypeAlias = str | PathLike[str] | bytes | Any
"""A path, a file's bytes, or a data frame that Arrow can take."""

_FAULTS_SHOWN = 10
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_COMMA_OR_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")


def path_of(source: Source) -> Path | None:
    return Path(source) if isinstance(source, str | PathLike) else None


def title_of(source: Source) -> str:
    """What messages call it."""
    return str(path_of(source) or ("the file" if isinstance(source, bytes) else "the data frame"))


class Sheet:
    """Report bad rows to `fault`, then call `finish`."""

    def __init__(
        self,
        source: Source,
        columns: Sequence[Column],
        notes: list[str],
        encoding: str | None = None,
        *,
        takes_odds_api: bool = False,
        watch: Watch = iter,
        most_bytes: int = MOST_BYTES,
    ) -> None:
        self.title, self._notes, self._watch = title_of(source), notes, watch
        self._faults: dict[int, str] = {}
        self._grid: Grid
        with self._titled():
            if isinstance(file := path_of(source) or source, Path | bytes):
                self._grid = open_grid(
                    file, columns, encoding, takes_odds_api, notes, self.fault, watch, most_bytes
                )
            else:
                from jointrank.fit.readers.arrow import frame_grid

                self._grid = frame_grid(source)
        self.header, self.unit = self._grid.header, self._grid.unit
        self.delimiter, self.is_in_order = self._grid.delimiter, self._grid.is_in_order
        self.float32_places = self._grid.float32_places
        if not self.header:
            self.finish(skip_bad_lines=False)
        with self._titled():
            if missing := [column for column in columns if column.is_missing(self.header)]:
                raise missing_error(missing, self.header, "it")
            self.places = [self._place(column) for column in columns]
        self.names = [None if place is None else self.header[place] for place in self.places]

    def rows(self, places: Sequence[int] | None = None) -> Iterator[Row]:
        """Each row's number, and its cells at some of `self.places`, or else all of them."""
        with self._titled():
            wanted = range(len(self.header)) if places is None else places
            yield from self._watch(self._grid.rows(wanted, self.fault))

    def first_of(self, names: Sequence[str]) -> int | None:
        """Return the place of the first of these names that the header has, however spelt."""
        return next(iter(Column("", None, names).places(self.header)), None)

    def head(self) -> list[list[str]]:
        """The first cells of each column, without the empty ones."""
        rows = [cells for _, cells in itertools.islice(self.rows(), HEAD_ROWS)]
        return [[row[place] for row in rows if row[place]] for place in range(len(self.header))]

    def number(self, cell: str) -> float:
        """A finite number, with a decimal point or comma."""
        text = plain_digits(cell)
        if self.delimiter == "," and _COMMA_OR_THOUSANDS.fullmatch(text):
            raise ValueError("the comma may mark decimals or thousands; use a point, or neither")
        if _NUMBER.fullmatch(text := text.replace(",", ".")) and math.isfinite(float(text)):
            return float(text)
        raise ValueError("it is not a number")

    def fault(self, line: int, reason: str) -> None:
        self._faults.setdefault(line, reason)

    def finish(self, skip_bad_lines: bool) -> None:
        """Raise an error that lists the bad lines, or note them if they are to be skipped."""
        if not self._faults:
            return
        lines, unit = sorted(self._faults), self.unit
        listed = "; ".join(f"{unit} {line}: {self._faults[line]}" for line in lines[:_FAULTS_SHOWN])
        if len(lines) > _FAULTS_SHOWN:
            rest = lines[_FAULTS_SHOWN:]
            listed += f"; and {len(rest):,} more, from {unit} {rest[0]} to {unit} {rest[-1]}"
        if not skip_bad_lines:
            raise BadInput(f"{self.title}: {listed}. Correct the file, or pass --skip-bad-lines")
        self._notes.append(f"Bad lines skipped: {len(lines):,} ({listed}).")

    def _place(self, column: Column) -> int | None:
        places = column.places(self.header)
        if len(places) > 1:
            if column.spare and column.given is None:
                return None
            name = show(self.header[places[0]])
            raise BadInput(f"{len(places)} columns are called {name}; rename all but one")
        return places[0] if places else None

    @contextlib.contextmanager
    def _titled(self) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            raise BadInput(f"{self.title}: {error}") from None

"""A table of events as columns of numbers, each distinct cell being read only once."""

import itertools
import math
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.errors import show
from jointrank.fit.readers.moments import SPREADSHEET_EPOCH
from jointrank.fit.readers.sheets import Sheet
from jointrank.fit.tally import Flags, Floats

_BATCH_ROWS = 2**9
_MISSING = {"", "?", "-", "--", "\u2013", "\u2014", "n/a", "n.a.", "#n/a", "#na", "<na>", "\\n"}
_MISSING |= {"null", "(null)", "<null>", "#null!", "none", "(none)", "nil", "undefined", "(blank)"}
_MISSING_AS_SPELT = {"NA", "na", "nan", "NaN", "NAN", "NaT"}  # Na, Nan and Nat are people
_DAY_NUMBER = re.compile(r"[2-7][0-9]{4}([.,]0+)?")
_DAY_FRACTION = re.compile(r"0([.,][0-9]+)?")
_MIDNIGHT = re.compile(r"[T ]00:00(:00(\.0+)?)?$")


def is_missing(cell: str) -> bool:
    return cell in _MISSING_AS_SPELT or (cell.lower() in _MISSING and cell != "Nil")


class Coded(NamedTuple):
    """A column: its distinct cells in order of appearance, and each row's place among them."""

    cells: list[str]
    code: NDArray[np.int32]

    def where(self, test: Callable[[str], object]) -> Flags:
        return np.array([bool(test(cell)) for cell in self.cells], np.bool_)[self.code]


class Cells:
    """The rows of a sheet, and which are still good. A column may join two of the sheet's."""

    def __init__(self, sheet: Sheet, columns: Sequence[tuple[int, ...]]) -> None:
        self.sheet, lines = sheet, array("i")
        places = sorted({place for column in columns for place in column})
        known = {column: defaultdict[str, int](itertools.count().__next__) for column in columns}
        codes = {column: array("i") for column in columns}
        rows = sheet.rows(places)
        while batch := list(itertools.islice(rows, _BATCH_ROWS)):
            numbers, cells = zip(*batch, strict=True)
            lines.extend(numbers)
            by_place = dict(zip(places, zip(*cells, strict=True), strict=True))
            for column, code in codes.items():
                parts = [by_place[place] for place in column]
                texts = parts[0] if len(parts) == 1 else map(_joined, *parts)
                code.extend(map(known[column].__getitem__, texts))
        self.line = np.asarray(lines)
        self.good = np.ones(len(lines), np.bool_)
        self._columns = {c: Coded(list(known[c]), np.asarray(code)) for c, code in codes.items()}

    def column(self, *places: int) -> Coded:
        return self._columns[places]

    def refuse(self, rows: Flags, column: Coded, reason: Callable[[str], str]) -> None:
        """Report these rows, each for what is in its cell."""
        for row in np.flatnonzero(rows & self.good).tolist():
            self.sheet.fault(int(self.line[row]), reason(column.cells[column.code[row]]))
        self.good &= ~rows

    def numbers(self, column: Coded, what: str, read: Callable[[str], float]) -> Floats:
        """NaN for a missing cell, and for a bad one, whose row is reported."""
        values, reasons = np.full(len(column.cells), math.nan), dict[str, str]()
        for place, cell in enumerate(column.cells):
            try:
                values[place] = math.nan if is_missing(cell) else read(cell)
            except (ValueError, OverflowError) as error:
                reasons[cell] = f"the {what} is {show(cell)}, but {error}"
        if reasons:
            self.refuse(column.where(reasons.__contains__), column, reasons.__getitem__)
        return values[column.code]


def _joined(date: str, time: str) -> str:
    """A spreadsheet may give a date as a day number or with midnight, and a time as a fraction."""
    if is_missing(date) or is_missing(time):
        return ""
    if _DAY_NUMBER.fullmatch(date):
        date = str(SPREADSHEET_EPOCH + timedelta(int(date[:5])))
        if _DAY_FRACTION.fullmatch(time):  # beside a written date, 0.30 is half past midnight
            seconds = min(round(float(time.replace(",", ".")) * 86_400), 86_399)
            time = str(timedelta(seconds=seconds))
    return f"{_MIDNIGHT.sub('', date)} {time}"

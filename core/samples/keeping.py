"""Check columns of numbers, and lay them out as a table."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.fields import NAME
from jointrank.board.models import MAX_PATHS
from jointrank.board.table import MAX_DECIMALS, Column, SampleTable, header_of
from jointrank.engine.stopping import stop_point
from jointrank.errors import BadInput, OverBudget, show
from jointrank.samples.cells import cells_of

MAX_COLUMNS, MAX_CELLS = 1028, 2**28
THREADS = 4

_CELLS_AT_ONCE = 2**22
_LISTED = 10


class Columns(NamedTuple):
    """A source whose size is known, and none of whose values need be unpacked yet."""

    rows: int
    names: list[str]  # of the columns of numbers or booleans
    others: list[str]  # the rest, each in words
    read: Callable[[str], NDArray[Any]]  # NaN is an empty cell


class KeptTable(NamedTuple):
    table: SampleTable
    warnings: list[str]


def check_size(rows: int, columns: int) -> None:
    for count, most, what in (
        (rows, MAX_PATHS, "rows"),
        (columns, MAX_COLUMNS, "columns of numbers"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > most:
            raise OverBudget(
                f"samples: the table has at least {count:,} {what} and the limit is {most:,}; "
                "leave some out"
            )


def keep(source: Columns) -> KeptTable:
    rows, names, others, read = source
    check_size(rows, len(names))
    _check_names(names)
    if not (names and rows):
        lack = "rows" if names else "column of numbers or booleans"
        found = f"; it has {_listed(others)}" if others and not names else ""
        raise BadInput(f"samples: the table has no {lack}{found}")
    # The header's length is known last, so it goes at the end of the room that is left for it.
    room = len(header_of(rows, [Column(n, MAX_DECIMALS, -(2**-1022), "f8") for n in names])) + 64
    data, end = np.empty(room + 4 * rows * len(names), np.uint8), room

    def convert(name: str) -> tuple[Column, NDArray[Any], bool]:
        with reading:  # a file has one position
            values = read(name)
        column, cells = cells_of(name, values)
        return column, cells, column.decimals is None and values.dtype.kind != "f"

    reading, columns, rounded = threading.Lock(), list[Column](), list[str]()
    at_once = min(max(_CELLS_AT_ONCE // rows, 1), 4 * THREADS)
    with ThreadPoolExecutor(THREADS, "samples") as pool:
        for first in range(0, len(names), at_once):
            stop_point()
            for column, cells, is_rounded in pool.map(convert, names[first : first + at_once]):
                columns.append(column)
                rounded += [show(column.name)] * is_rounded
                gap, start = end, column.start_after(end)
                end = start + rows * column.dtype.itemsize
                if column.cell != "i4":  # no view of `data` is alive here
                    data.resize(end + 4 * rows * (len(names) - len(columns)), refcheck=False)
                data[gap:start], data[start:end].view(column.dtype)[:] = 0, cells
    header = header_of(rows, columns)
    data[room - len(header) : room] = np.frombuffer(header, np.uint8)

    warnings = [f"Left out, as not numbers: {_listed(others)}."] if others else []
    if rounded:
        warnings.append(f"Kept as doubles, since they reach 2^62: {_listed(rounded)}.")
    if weights := [name for name in names if name.casefold() == "weight"]:
        warnings.append(
            f"Rows weigh alike, and {show(weights[0])} is a column like any other. "
            "If it holds weights, resample by them first."
        )
    return KeptTable(SampleTable(data[room - len(header) :]), warnings)


def _check_names(names: Sequence[str]) -> None:
    for place, name in enumerate(names):
        try:
            NAME.check(name)
        except ValueError as error:
            raise BadInput(f"samples: the column {show(name)}: {error}") from None
        if name in names[:place]:
            raise BadInput(f"samples: two columns are called {show(name)}; rename one")


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(items[:_LISTED]) + more

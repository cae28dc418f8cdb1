"""From columns of numbers to the whole numbers that a table keeps."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.fields import NAME
from jointrank.board.models import MAX_PATHS
from jointrank.board.table import SampleTable, header_of
from jointrank.engine.stopping import stop_point
from jointrank.errors import BadInput, OverBudget, show
from jointrank.units import MAX

MAX_COLUMNS, MAX_CELLS = 1028, 2**28
THREADS = 4

_MOST_DECIMALS = 6
_TRIAL_ROWS = 1024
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
    room = len(header_of(rows, names, [-_MOST_DECIMALS] * len(names), [MAX] * len(names)))
    data = np.empty(room + 4 * rows * len(names), np.uint8)
    values = data[room:].view("<i4").reshape(len(names), rows)

    def convert(place: int) -> tuple[int, int, bool]:
        with reading:  # a file has one position
            column = read(names[place])
        return _convert(column, names[place], values[place])

    reading = threading.Lock()
    found_in_order: list[tuple[int, int, bool]] = []
    threads = min(THREADS, max(_CELLS_AT_ONCE // rows, 1))
    with ThreadPoolExecutor(threads, "samples") as pool:
        for first in range(0, len(names), 4 * threads):
            stop_point()
            found_in_order += pool.map(convert, range(len(names))[first : first + 4 * threads])
    decimals, largest, are_exact = zip(*found_in_order, strict=True)
    header = header_of(rows, names, decimals, largest)
    data[room - len(header) : room] = np.frombuffer(header, np.uint8)

    warnings = [f"Left out, as not numbers: {_listed(others)}."] if others else []
    each = zip(names, decimals, are_exact, strict=True)
    if rounded := [f"{show(name)} to {10.0**-kept:g}" for name, kept, exact in each if not exact]:
        warnings.append(f"Rounded, to fit six decimals and 32 bits: {_listed(rounded)}.")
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


def _convert(column: NDArray[Any], name: str, target: NDArray[np.int32]) -> tuple[int, int, bool]:
    """Fill `target`. Gives its decimals, its greatest size, and whether nothing was lost."""
    size = max(abs(float(column.min())), abs(float(column.max())))
    if not np.isfinite(size):
        row = int(np.argmin(np.isfinite(column)))
        fault = "empty" if np.isnan(column[row]) else "infinite"
        raise BadInput(f"samples: row {row + 1:,} of {show(name)} is {fault}; give it a number")
    every = range(-_MOST_DECIMALS, _MOST_DECIMALS + 1)
    fitting = [each for each in every if _scaled(np.array([size]), each)[0] <= MAX]
    if not fitting:
        row = int(np.argmax(np.abs(column.astype(np.float64))))
        raise BadInput(
            f"samples: row {row + 1:,} of {show(name)} is {column[row]:g}, and the most that can "
            f"be kept is {MAX * 1e6:.3g}; use a larger unit"
        )
    exact = (
        each
        for each in fitting[_MOST_DECIMALS:]
        if _loses_nothing(column[:_TRIAL_ROWS], each) and _loses_nothing(column, each)
    )
    least = next(exact, None)
    decimals = fitting[-1] if least is None else least
    target[:] = _scaled(column, decimals)
    return decimals, int(_scaled(np.array([size]), decimals)[0]), least is not None


def _scaled(column: NDArray[Any], decimals: int) -> NDArray[np.float64]:
    scale = np.multiply if decimals >= 0 else np.divide
    scaled: NDArray[np.float64] = scale(column, 10 ** abs(decimals), dtype=np.float64)
    return np.rint(scaled, out=scaled)


def _loses_nothing(column: NDArray[Any], decimals: int) -> bool:
    """At the column's own precision, so that a 32-bit 0.1 is 0.1."""
    if column.dtype.kind != "f":
        return True
    back = _scaled(column, decimals)
    back /= 10**decimals
    return bool((back.astype(column.dtype, copy=False) == column).all())


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(items[:_LISTED]) + more

"""Check columns of numbers, and lay them out as a table."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.fields import NAME
from jointrank.board.table import MAX_DECIMALS, Column, Flaw, Header, SampleTable
from jointrank.engine.stopping import stop_point
from jointrank.errors import BadInput, show
from jointrank.samples.cells import cells_of
from jointrank.samples.columns import THREADS, Columns, check_size

_CELLS_AT_ONCE = 2**22
_LISTED = 10


class KeptTable(NamedTuple):
    table: SampleTable
    warnings: list[str]


class _Converted(NamedTuple):
    column: Column
    cells: NDArray[Any]
    is_rounded: bool  # whole numbers that had to become doubles


def check_shape(source: Columns) -> None:
    """Refuse a source that is too large or has no rows, or a name that is bad or used twice."""
    check_size(source.rows, len(source.names))
    for name, count in Counter([*source.names, *(flaw.column for flaw in source.flaws)]).items():
        try:
            NAME.check(name)
        except ValueError as error:
            raise BadInput(f"samples: the column {show(name)}: {error}") from None
        if count > 1:
            raise BadInput(f"samples: two columns are called {show(name)}; rename one")
    if not source.rows:
        raise BadInput("samples: the table has no rows")


def keep(source: Columns) -> KeptTable:
    """Lay out the columns of a source that has passed `check_shape`. Flawed ones are left out."""
    rows, names = source.rows, source.names
    # The header's length is known last, so it goes at the end of the room that is left for it.
    longest = tuple(Column(name, MAX_DECIMALS, -(2**-1022), "f8") for name in names)
    room = len(Header(rows, longest, tuple(source.flaws)).encode()) + 128
    data, end = np.empty(room + 4 * rows * len(names), np.uint8), room
    columns, flaws, rounded = list[Column](), list(source.flaws), list[str]()
    for done, found in enumerate(_convert(source), 1):
        if isinstance(found, Flaw):
            flaws.append(found)
            continue
        columns.append(column := found.column)
        rounded += [show(column.name)] * found.is_rounded
        gap, start = end, column.start_after(end)
        end = start + rows * column.dtype.itemsize
        if column.cell != "i4":  # no view of `data` is alive here
            data.resize(end + 4 * rows * (len(names) - done), refcheck=False)
        data[gap:start], data[start:end].view(column.dtype)[:] = 0, found.cells
    if not columns:
        raise _nothing_kept(source.others, flaws)
    header = Header(rows, tuple(columns), tuple(flaws)).encode()
    data.resize(end, refcheck=False)
    data[room - len(header) : room] = np.frombuffer(header, np.uint8)
    return KeptTable(SampleTable(data[room - len(header) :]), _warnings(source, flaws, rounded))


def _flaw_warnings(flaws: Sequence[Flaw]) -> list[str]:
    """Return a warning for each of the first flaws, and one that counts the rest."""
    warnings = [f"Left out, since {flaw.in_words()}." for flaw in flaws[:_LISTED]]
    if rest := [show(flaw.column) for flaw in flaws[_LISTED:]]:
        warnings.append(f"Left out, for such reasons: {_listed(rest)}.")
    return warnings


def _convert(source: Columns) -> Iterator[_Converted | Flaw]:
    """Yield each column in its order. Threads work on a few at a time, which bounds memory."""
    reading = threading.Lock()  # a file has one position

    def convert(name: str) -> _Converted | Flaw:
        with reading:
            values = source.read(name)
        if isinstance(found := cells_of(name, values), Flaw):
            return found
        return _Converted(*found, found[0].decimals is None and values.dtype.kind != "f")

    at_once = min(max(_CELLS_AT_ONCE // source.rows, 1), 4 * THREADS)
    with ThreadPoolExecutor(THREADS, "samples") as pool:
        for first in range(0, len(source.names), at_once):
            stop_point()
            yield from pool.map(convert, source.names[first : first + at_once])


def _warnings(source: Columns, flaws: Sequence[Flaw], rounded: Sequence[str]) -> list[str]:
    warnings = [f"Left out, as not numbers: {_listed(source.others)}."] if source.others else []
    warnings += [*_flaw_warnings(flaws), *source.warnings]
    if rounded:
        warnings.append(f"Kept as doubles, since they reach 2^62: {_listed(rounded)}.")
    return warnings


def _nothing_kept(others: Sequence[str], flaws: Sequence[Flaw]) -> BadInput:
    if flaws:
        return BadInput(f"samples: {flaws[0].in_words()}")
    found = f"; it has {_listed(others)}" if others else ""
    return BadInput(f"samples: the table has no column of numbers or booleans{found}")


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(items[:_LISTED]) + more

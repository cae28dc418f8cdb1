"""What a reader finds in a table of any format, and the limits on a table's size."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from jointrank.board.models import MAX_PATHS
from jointrank.board.table import Flaw
from jointrank.errors import OverBudget

MAX_COLUMNS, MAX_CELLS = 1028, 2**28
MAX_COLUMNS_OF_ANY_KIND = 4 * MAX_COLUMNS
THREADS = 4

HEAD_ROWS, TAIL_ROWS = 4096, 128
MOST_LABELS = 4


class Label(NamedTuple):
    """A column that is not kept, such as text or an index. It tells what the rows are."""

    name: str
    place: int  # among all columns; an index has 0
    head: list[str]  # its first `HEAD_ROWS` cells
    tail: list[str]  # its last `TAIL_ROWS` cells
    codes: NDArray[Any] | None = None  # if it is named as an id: numbers, equal where its cells are


class Columns(NamedTuple):
    """A source whose size is known, and none of whose values need be unpacked yet."""

    rows: int
    names: list[str]  # of the columns of numbers or booleans
    others: list[str]  # the rest, each in words
    read: Callable[[str], NDArray[Any]]  # NaN is an empty cell
    labels: Sequence[Label] = ()  # the first `MOST_LABELS` of the rest, and those named as ids
    flaws: Sequence[Flaw] = ()  # of columns whose numbers are unclear, which `names` leaves out
    warnings: Sequence[str] = ()


def check_size(rows: int, columns: int, of_any_kind: int = 0) -> None:
    """Refuse a table with too many rows, columns of numbers, columns or cells."""
    for count, most, what in (
        (rows, MAX_PATHS, "rows"),
        (columns, MAX_COLUMNS, "columns of numbers"),
        (of_any_kind, MAX_COLUMNS_OF_ANY_KIND, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > most:
            raise OverBudget(
                f"samples: the table has at least {count:,} {what} and the limit is {most:,}; "
                "leave some out"
            )

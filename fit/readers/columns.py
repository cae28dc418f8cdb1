"""Find a table's columns by their names, and tidy its cells."""

import re
import unicodedata
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple, Protocol

from jointrank.errors import BadInput, show, suggest
from jointrank.fit.tally import some

Row = tuple[int, list[str]]
Fault = Callable[[int, str], None]

XES_CASE = "case:concept:name"
MOST_BYTES = 2**31  # of a table once it is unpacked, unless the caller sets a lower limit
HEAD_ROWS = 100
"""Every column can be read this far, even one that nobody asked for."""


class Column(NamedTuple):
    """A column to find: by the name that the user gave with `flag`, or else by its usual names."""

    flag: str
    given: str | None
    usual: Sequence[str] = ()
    required: bool = True
    spare: bool = False  # so that two of its usual name are passed over, and are no error
    standard: str | None = None  # its key in XES, which comes first in a log that uses those keys

    def places(self, header: Sequence[str]) -> list[int]:
        if self.given is None and self.standard in header and XES_CASE in header:
            return [header.index(self.standard)]
        if self.given in header:
            return [place for place, name in enumerate(header) if name == self.given]
        keys = [plain(name) for name in header]
        wanted = map(plain, self.usual if self.given is None else [self.given])
        found = next((key for key in wanted if key and key in keys), None)
        return [place for place, key in enumerate(keys) if key == found]

    def is_missing(self, header: Sequence[str]) -> bool:
        return (self.required or self.given is not None) and not self.places(header)


class Grid(Protocol):
    """Cells of text under column names, from a file of any format."""

    header: list[str]
    unit: str  # what a row's number counts: lines or rows
    delimiter: str
    is_in_order: bool  # whether its format says that each case's rows are oldest first
    float32_places: Container[int]  # the places of columns stored as 32-bit floats

    def rows(self, places: Sequence[int], fault: Fault) -> Iterator[Row]:
        """From the first row each time."""


def check_size(size: int, most_bytes: int) -> None:
    """Refuse a table that takes `size` bytes once it is unpacked, if that is too many."""
    if size > most_bytes:
        raise BadInput(
            f"unpacked, a table holds at most {most_bytes >> 20:,} MiB; keep fewer columns or rows"
        )


def missing_error(missing: Sequence[Column], header: Sequence[str], where: str) -> BadInput:
    if wrong := next((column for column in missing if column.given is not None), None):
        remedy = suggest(str(wrong.given), header)
        return BadInput(f"{wrong.flag}: {where} has no column {show(wrong.given)}; {remedy}")
    return BadInput(
        f"say which column is which with {', '.join(column.flag for column in missing)}; "
        f"{where} has {some(header, 40) or 'no columns'}"
    )


def plain(text: str) -> str:
    """Letters and digits only, in one case."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def words_of(text: str) -> list[str]:
    """Split a name such as `yes_ask` or `startDate` into words, in one case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip("\x00\ufeff\u200b").strip())

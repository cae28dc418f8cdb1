"""A table of a user's own paths, and the bytes that it is kept in: table files 1 to 3.

One line of JSON, padded with spaces to a multiple of 64 bytes, is followed by each column in turn,
little-endian. A table's id is the SHA-256 of all that. In format 1 every column is of 32-bit
integers, with at most six decimals. In format 2 each names its type, and starts at a multiple of
its cells' size, after zeros. Format 3 also lists the `flaws` of the columns that were left out for
one. A table is written in the first format that can hold it.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from jointrank.errors import BadInput, StoreError, show

FORMAT = 3
MAX_UPLOAD_BYTES = 2**30
MAX_DECIMALS = 22
"""The last power of ten that a double holds exactly."""
MAX_WHOLE = 2**62
"""Cells and sums of whole numbers stay below this size, so that any two have a difference."""
MAX_HEADER_BYTES = 2**20
ID_PATTERN = "[0-9a-f]{64}"

CELL_TYPES = ("i4", "i8", "f8")
I4, I8, F8 = range(3)

Buffer = NDArray[np.uint8]

_KIND = "jointrank table"
_FLAWS = {
    "empty": "row {row:,} of {column} is empty; give it a number",
    "infinite": "row {row:,} of {column} is infinite; give it a number",
    "currencies": "{column} mixes currencies; convert it to one",
    "percents": "{column} mixes percentages and plain numbers; write them all in one way",
    "two marks": "{column} mixes decimal points and decimal commas; write its numbers as 1250.5",
    "doubtful mark": (
        "the mark in the numbers of {column}, as in 1.250 or 1,250, may be for decimals or for "
        "thousands, which is ambiguous; save them without thousands marks, or with four decimals"
    ),
}


class DamagedTable(StoreError):
    """A stored table's bytes are not those that its id stands for."""

    def __init__(self, table_id: str) -> None:
        super().__init__(f"the table {table_id} is damaged; upload it again")


def is_table_id(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(ID_PATTERN, value) is not None


class Column(NamedTuple):
    """One column. Its cells hold `x * 10^decimals` as integers, or else `x` itself as a double."""

    name: str
    decimals: int | None
    largest: float  # the greatest size of any cell
    cell: Literal["i4", "i8", "f8"] = "i4"

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"<{self.cell}")

    def start_after(self, end: int) -> int:
        """Return where its cells begin, if the column before it ends at the byte `end`."""
        return end + -end % self.dtype.itemsize


class Flaw(NamedTuple):
    """Why a column of numbers was left out. Only a board that reads that column is refused."""

    column: str
    kind: Literal["empty", "infinite", "currencies", "percents", "two marks", "doubtful mark"]
    row: int = 0  # of the first empty or infinite cell, counted from 1

    def in_words(self) -> str:
        return _FLAWS[self.kind].format(column=show(self.column), row=self.row)


class Header(NamedTuple):
    """What a table's first line says."""

    paths: int
    columns: tuple[Column, ...]
    flaws: tuple[Flaw, ...] = ()

    @classmethod
    def read(cls, data: Buffer, table_id: str) -> "Header":
        """Read the header from a table's first `MAX_HEADER_BYTES`."""
        try:
            found = orjson.loads(_first_line(data))
            if found["format"] > FORMAT:
                raise StoreError(
                    f"the table {table_id} has format {found['format']} and this release reads "
                    f"formats 1 to {FORMAT}; upgrade jointrank"
                )
            columns = tuple(Column(*each) for each in found["columns"])
            return cls(found["paths"], columns, tuple(Flaw(*x) for x in found.get("flaws", ())))
        except (ValueError, KeyError, TypeError):
            raise DamagedTable(table_id) from None

    def encode(self) -> bytes:
        is_narrow = all(each.cell == "i4" and (each.decimals or 0) <= 6 for each in self.columns)
        number = 3 if self.flaws else 1 if is_narrow else 2
        columns = [each[:3] if number == 1 else each[:] for each in self.columns]
        fields = {"kind": _KIND, "format": number, "paths": self.paths, "columns": columns}
        line = orjson.dumps(fields | ({"flaws": [x[:] for x in self.flaws]} if self.flaws else {}))
        return line + b" " * (-(len(line) + 1) % 64) + b"\n"


def _first_line(data: Buffer) -> bytes:
    return data[:MAX_HEADER_BYTES].tobytes().partition(b"\n")[0]


class SampleTable:
    """A table, read in place from `data`. It is damaged if its id is not the `expected` one."""

    def __init__(self, data: Buffer, expected: str | None = None) -> None:
        self.data, self.id = data, hashlib.sha256(data.data).hexdigest()
        if expected is not None and expected != self.id:
            raise DamagedTable(expected)
        self.header = Header.read(data, self.id)
        self.paths, self.columns = self.header.paths, self.header.columns
        self.names = tuple(each.name for each in self.columns)
        self.body: Buffer = data[len(_first_line(data)) + 1 :]
        self.cell_types = np.array([CELL_TYPES.index(each.cell) for each in self.columns])
        self.starts = np.zeros(len(self.columns), np.int64)  # each one's first byte in `body`
        self.values: list[NDArray[Any]] = []  # [column][path]
        end = 0
        for place, each in enumerate(self.columns):
            self.starts[place] = start = each.start_after(end)
            end = start + self.paths * each.dtype.itemsize
            self.values.append(self.body[start:end].view(each.dtype))

    def check_not_flawed(self, name: str, field: str) -> None:
        """Refuse the name of a column that was left out for a flaw, and say what that is."""
        for flaw in self.header.flaws:
            if flaw.column == name:
                raise BadInput(f"{field}: {flaw.in_words()}, and upload the table again")

    def values_of(self, measures: Sequence[int], scenarios: int) -> dict[int, NDArray[Any]]:
        """Return columns as a sample has them. All scenarios share the paths, so none is copied."""
        return {n: np.broadcast_to(self.values[n], (scenarios, self.paths)) for n in measures}

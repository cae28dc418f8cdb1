"""A user's own paths, and the bytes that they are kept in: table files 1 and 2.

One line of JSON, padded with spaces to a multiple of 64 bytes, is followed by each column in turn,
little-endian. A table's id is the SHA-256 of all that. In format 1 every column is of 32-bit
integers, with at most six decimals. In format 2 each names its type, and starts at a multiple of
its cells' size, after zeros. A table that format 1 can hold is written in it.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from jointrank.errors import StoreError

FORMAT = 2
MAX_UPLOAD_BYTES = 2**30
MAX_DECIMALS = 22
"""The last power of ten that a double holds exactly."""
MAX_WHOLE = 2**62
"""Cells and sums of whole numbers stay below this size, so that any two have a difference."""
ID_PATTERN = "[0-9a-f]{64}"

CELL_TYPES = ("i4", "i8", "f8")
I4, I8, F8 = range(3)

Buffer = NDArray[np.uint8]

_KIND = "jointrank table"
_MOST_HEADER_BYTES = 2**20


class DamagedTable(StoreError):
    """Its bytes are not those that its id stands for."""


def is_table_id(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(ID_PATTERN, value) is not None


class Column(NamedTuple):
    """A column's cells hold `x * 10^decimals` as integers, or else `x` itself as a double."""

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


def header_of(paths: int, columns: Sequence[Column]) -> bytes:
    is_first = all(each.cell == "i4" and (each.decimals or 0) <= 6 for each in columns)
    listed = [each[:3] if is_first else each[:] for each in columns]
    header = {"kind": _KIND, "format": 1 if is_first else FORMAT, "paths": paths, "columns": listed}
    line = orjson.dumps(header)
    return line + b" " * (-(len(line) + 1) % 64) + b"\n"


class SampleTable:
    """The table in `data`, which nobody changes afterwards. It must have the id `expected`."""

    def __init__(self, data: Buffer, expected: str | None = None) -> None:
        self.data, self.id = data, hashlib.sha256(data.data).hexdigest()
        if expected not in (None, self.id):
            raise DamagedTable(f"the table {expected} fails its checksum; upload it again")
        line = data[:_MOST_HEADER_BYTES].tobytes().partition(b"\n")[0]
        header = orjson.loads(line)
        if header["format"] > FORMAT:
            raise StoreError(
                f"the table {self.id} has format {header['format']} and this release reads formats "
                f"1 to {FORMAT}; upgrade jointrank"
            )
        self.paths: int = header["paths"]
        self.columns = tuple(Column(*each) for each in header["columns"])
        self.names = tuple(each.name for each in self.columns)
        self.body: Buffer = data[len(line) + 1 :]
        self.cell_types = np.array([CELL_TYPES.index(each.cell) for each in self.columns])
        self.starts = np.zeros(len(self.columns), np.int64)  # each one's first byte in `body`
        self.values: list[NDArray[Any]] = []  # [column][path]
        end = 0
        for place, each in enumerate(self.columns):
            self.starts[place] = start = each.start_after(end)
            end = start + self.paths * each.dtype.itemsize
            self.values.append(self.body[start:end].view(each.dtype))

    def values_of(self, measures: Sequence[int], scenarios: int) -> dict[int, NDArray[Any]]:
        """Return columns as a sample has them. All scenarios share the paths, so none is copied."""
        return {n: np.broadcast_to(self.values[n], (scenarios, self.paths)) for n in measures}

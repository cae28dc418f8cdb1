"""A user's own paths as whole numbers, and the bytes that they are kept in: table file 1.

One line of JSON, padded with spaces to a multiple of 64 bytes, is followed by each column in turn,
as little-endian 32-bit integers. A table's id is the SHA-256 of all that.
"""

import hashlib
import re
from collections.abc import Sequence

import numpy as np
import orjson
from numpy.typing import NDArray

from jointrank.errors import StoreError

FORMAT = 1
MAX_UPLOAD_BYTES = 2**30
ID_PATTERN = "[0-9a-f]{64}"

Buffer = NDArray[np.uint8]

_KIND = "jointrank table"
_MOST_HEADER_BYTES = 2**20


class DamagedTable(StoreError):
    """Its bytes are not those that its id stands for."""


def is_table_id(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(ID_PATTERN, value) is not None


def header_of(
    paths: int, names: Sequence[str], decimals: Sequence[int], largest: Sequence[int]
) -> bytes:
    columns = list(zip(names, decimals, largest, strict=True))
    line = orjson.dumps({"kind": _KIND, "format": FORMAT, "paths": paths, "columns": columns})
    return line + b" " * (-(len(line) + 1) % 64) + b"\n"


class SampleTable:
    """The table in `data`, which nobody changes afterwards. It must have the id `expected`.

    A column keeps `x * 10^decimals`, and `largest` is the greatest size of what it keeps.
    """

    def __init__(self, data: Buffer, expected: str | None = None) -> None:
        self.data, self.id = data, hashlib.sha256(data.data).hexdigest()
        if expected not in (None, self.id):
            raise DamagedTable(f"the table {expected} fails its checksum; upload it again")
        line = data[:_MOST_HEADER_BYTES].tobytes().partition(b"\n")[0]
        header = orjson.loads(line)
        if header["format"] != FORMAT:
            raise StoreError(
                f"the table {self.id} has format {header['format']} and this release reads format "
                f"{FORMAT}; upgrade jointrank"
            )
        self.paths: int = header["paths"]
        self.names: tuple[str, ...] = tuple(name for name, _, _ in header["columns"])
        self.decimals: tuple[int, ...] = tuple(decimals for _, decimals, _ in header["columns"])
        self.largest: tuple[int, ...] = tuple(largest for _, _, largest in header["columns"])
        self.values: NDArray[np.int32] = (  # [column, path]
            data[len(line) + 1 :].view("<i4").reshape(len(self.names), self.paths)
        )

    def values_of(self, measures: Sequence[int], scenarios: int) -> dict[int, NDArray[np.int32]]:
        """As a sample has them. All scenarios have the same paths, so nothing is copied."""
        return {n: np.broadcast_to(self.values[n], (scenarios, self.paths)) for n in measures}

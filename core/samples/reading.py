"""Read a table from a file of Parquet, `.npz` or CSV, or from Python's arrays and frames."""

import contextlib
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray
from pyarrow import parquet

from jointrank.errors import BadInput, show
from jointrank.samples.csv_columns import csv_columns
from jointrank.samples.keeping import Columns, KeptTable, keep

_INDEX = re.compile(r"__index_level_\d+__")  # of a pandas frame
_UNREAD = {
    b"\x93NUMPY": "one array, whose columns have no names; use numpy.savez(file, name=column)",
    b"\x1f\x8b": "compressed with gzip; unpack it, or use Parquet",
    b"ARROW1": "an Arrow file; save it as Parquet",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"\x80": "a pickle, which is never read; use Parquet or numpy.savez",
    b"{": "JSON; send the table itself, as Parquet, CSV or .npz",
}
_DAMAGE = (pa.ArrowException, zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError)


def read_table(file: IO[bytes], scratch: Path | None = None) -> KeptTable:
    """Its first bytes tell its format. A CSV file needs room on disk, in the folder `scratch`."""
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    if not start:
        raise BadInput("samples: it is empty; give a table as Parquet, CSV or .npz")
    for magic, what in _UNREAD.items():
        if start.startswith(magic):
            raise BadInput(f"samples: this is {what}")
    kind = {b"PAR1": "Parquet", b"PK\x03\x04": ".npz"}.get(start[:4], "CSV")
    try:
        with contextlib.ExitStack() as opened:
            if kind == "CSV":
                spool = opened.enter_context(tempfile.TemporaryFile(dir=scratch))
                return keep(csv_columns(file, spool))
            return keep(_parquet_columns(file) if kind == "Parquet" else _npz_columns(file))
    except BadInput:
        raise
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the disk's fault, not the file's
            raise
        raise BadInput(f"samples: it cannot be read as {kind}: {show(str(error))}") from None


def table_of(source: object) -> KeptTable:
    """From a data frame, names with their columns, or an array with a row for each path."""
    table = arrow_table(source)
    return keep(_arrow_columns(table.schema, table.num_rows, table.column))


def arrow_table(source: Any) -> Any:
    """The columns of a plain array are called "0", "1" and so on."""
    try:
        if not (isinstance(source, Mapping) or hasattr(source, "__arrow_c_stream__")):
            array: Any = np.asarray(source)
            if not array.dtype.names and array.ndim != 2:
                raise ValueError("give a file, a data frame, columns by name, or rows of numbers")
            names = array.dtype.names or range(array.shape[1])
            source = {name: array[name] if array.dtype.names else array[:, name] for name in names}
        if isinstance(source, Mapping):
            return pa.table({str(name): column for name, column in source.items()})
        return pa.table(source)
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise BadInput(f"samples: this is no table: {error}") from None


def _arrow_columns(schema: Any, rows: int, column: Callable[[str], Any]) -> Columns:
    def is_kept(field: Any) -> bool:
        kinds = (
            pa.types.is_integer,
            pa.types.is_floating,
            pa.types.is_boolean,
            pa.types.is_decimal,
        )
        return any(kind(field.type) for kind in kinds) and not _INDEX.fullmatch(field.name)

    def read(name: str) -> NDArray[Any]:
        cells = column(name)
        if len(cells) != rows:
            raise ValueError(f"{show(name)} has {len(cells):,} rows, and {rows:,} are declared")
        if pa.types.is_decimal(cells.type):
            cells = cells.cast(pa.string()).cast(pa.float64())  # a direct cast rounds twice
        return np.asarray(cells.cast(pa.float64(), safe=False) if cells.null_count else cells)

    names = [field.name for field in schema if is_kept(field)]
    return Columns(rows, names, [show(field.name) for field in schema if not is_kept(field)], read)


def _parquet_columns(file: IO[bytes]) -> Columns:
    opened = parquet.ParquetFile(file, pre_buffer=False)
    groups = map(opened.metadata.row_group, range(opened.num_row_groups))

    def column(name: str) -> Any:
        return opened.read([name], use_threads=False).column(name)

    rows = sum(group.num_rows for group in groups)
    return _arrow_columns(opened.schema_arrow, rows, column)


def _npz_columns(file: IO[bytes]) -> Columns:
    archive, lengths, others = zipfile.ZipFile(file), dict[str, int](), []
    for member in archive.namelist():
        if not member.endswith(".npy"):
            raise BadInput("samples: this is a ZIP file or a workbook; save the table as CSV")
        with archive.open(member) as array:
            is_short = npy.read_magic(array) == (1, 0)
            header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
            shape, _, kind = header(array)
        if len(shape) == 1 and kind.kind in "biuf":
            lengths[member.removesuffix(".npy")] = shape[0]
        else:
            others.append(f"{show(member.removesuffix('.npy'))} ({kind.name}, of shape {shape})")
    if len(set(lengths.values())) > 1:
        ends = (end(lengths, key=lengths.__getitem__) for end in (min, max))
        found = " and ".join(f"{show(name)} has {lengths[name]:,}" for name in ends)
        raise BadInput(f"samples: the columns need the same number of rows, but {found}")

    def read(name: str) -> NDArray[Any]:
        with archive.open(f"{name}.npy") as array:
            return np.asarray(npy.read_array(array, allow_pickle=False))

    return Columns(max(lengths.values(), default=0), list(lengths), others, read)

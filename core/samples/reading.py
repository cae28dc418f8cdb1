"""Read a table from a file of Parquet, `.npz` or CSV, or from Python's arrays and frames."""

import contextlib
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray

from jointrank.errors import BadInput, show
from jointrank.samples.arrow_columns import frame_columns, parquet_columns
from jointrank.samples.columns import Columns, check_size
from jointrank.samples.csv_columns import csv_columns
from jointrank.samples.extra_rows import check_extra_rows
from jointrank.samples.ids import check_ids
from jointrank.samples.keeping import KeptTable, check_shape, keep

_UNREAD = {
    b"\x93NUMPY": "one array, whose columns have no names; use numpy.savez(file, name=column)",
    b"\x1f\x8b": "compressed with gzip; unpack it, or use Parquet",
    b"ARROW1": "an Arrow file; save it as Parquet",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"\x80": "a pickle, which is never read; use Parquet or numpy.savez",
    b"{": "JSON; send the table itself, as Parquet, CSV or .npz",
}
_DAMAGE = (pa.ArrowException, zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError)


class FoundTable(NamedTuple):
    """A file's table, whose size is known but which has not been built."""

    form: str
    source: Columns

    @property
    def cells(self) -> int:
        return self.source.rows * len(self.source.names)

    def keep(self) -> KeptTable:
        """Check the rows and build the table, which takes four or eight bytes a cell."""
        with _blaming_the_file(self.form):
            return _keep_paths(self.source)


def read_table(file: IO[bytes]) -> KeptTable:
    """Read a file of any format."""
    with tempfile.TemporaryFile() as spool:
        return find_table(file, spool).keep()


def find_table(file: IO[bytes], spool: IO[bytes]) -> FoundTable:
    """Open a file by its first bytes. The numbers of a CSV file wait in the empty file `spool`."""
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    if not start:
        raise BadInput("samples: it is empty; give a table as Parquet, CSV or .npz")
    for magic, what in _UNREAD.items():
        if start.startswith(magic):
            raise BadInput(f"samples: this is {what}")
    form = {b"PAR1": "Parquet", b"PK\x03\x04": ".npz"}.get(start[:4], "CSV")
    with _blaming_the_file(form):
        if form == "CSV":
            return FoundTable(form, csv_columns(file, spool))
        return FoundTable(form, parquet_columns(file) if form == "Parquet" else _npz_columns(file))


@contextlib.contextmanager
def _blaming_the_file(form: str) -> Iterator[None]:
    """Turn what a library raises for a damaged file into a refusal."""
    try:
        yield
    except BadInput:
        raise
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the disk's fault, not the file's
            raise
        raise BadInput(f"samples: it cannot be read as {form}: {show(str(error))}") from None


def table_of(source: object) -> KeptTable:
    """Make a table from a data frame, columns by name, or an array with a row for each path."""
    return _keep_paths(frame_columns(arrow_table(source)))


def arrow_table(source: Any) -> Any:
    """Convert a source to a PyArrow table. A plain array's columns are "0", "1" and so on."""
    try:
        if not (isinstance(source, Mapping) or hasattr(source, "__arrow_c_stream__")):
            array: Any = np.asanyarray(source)
            if not array.dtype.names and array.ndim != 2:
                raise ValueError("give a file, a data frame, columns by name, or rows of numbers")
            names = array.dtype.names or range(array.shape[1])
            source = {name: array[name] if array.dtype.names else array[:, name] for name in names}
        if isinstance(source, Mapping):
            return pa.table({str(name): column for name, column in source.items()})
        return pa.table(source)
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise BadInput(f"samples: this is no table: {error}") from None


def _keep_paths(source: Columns) -> KeptTable:
    """Keep a source as a table, unless there are signs that its rows are not all paths."""
    check_shape(source)
    check_extra_rows(source)
    check_ids(source)
    return keep(source)


def _npz_columns(file: IO[bytes]) -> Columns:
    archive, lengths, others = zipfile.ZipFile(file), dict[str, int](), []
    check_size(0, 0, len(archive.namelist()))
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

    check_size(rows := max(lengths.values(), default=0), len(lengths))
    return Columns(rows, list(lengths), others, read)

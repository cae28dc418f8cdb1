"""Read the columns of a Parquet file or of a data frame, through Arrow."""

import re
from collections import Counter
from collections.abc import Callable
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute, parquet

from jointrank.errors import BadInput, show
from jointrank.samples.columns import HEAD_ROWS, MOST_LABELS, TAIL_ROWS, Columns, Label, check_size
from jointrank.samples.ids import is_id_name

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # of a pandas frame
_MOST_LABEL_BYTES = 2**26
_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
_TEXT = (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view)


def frame_columns(table: Any) -> Columns:
    """Return the columns of a PyArrow table."""
    return _columns(table.schema, table.num_rows, table.column, lambda name: True)


def parquet_columns(file: IO[bytes]) -> Columns:
    """Return the columns of a Parquet file, each of which is unpacked when it is read."""
    metadata = parquet.read_metadata(file)
    groups = [metadata.row_group(n) for n in range(metadata.num_row_groups)]
    rows = sum(group.num_rows for group in groups)
    check_size(rows, 0, metadata.num_columns)
    schema = metadata.schema.to_arrow_schema()
    # As a dictionary, a text that the file holds once is not unpacked once for every row.
    texts = [field.name for field in schema if _holds(field, _TEXT)]
    opened = parquet.ParquetFile(file, metadata=metadata, pre_buffer=False, read_dictionary=texts)

    def column(name: str) -> Any:
        return opened.read([name], use_threads=False).column(name)

    def is_small(name: str) -> bool:
        chunks = (group.column(places[name]) for group in groups)
        return sum(chunk.total_uncompressed_size for chunk in chunks) <= _MOST_LABEL_BYTES

    places = {metadata.schema.column(n).path: n for n in range(metadata.num_columns)}
    return _columns(opened.schema_arrow, rows, column, is_small)


def _columns(
    schema: Any, rows: int, column: Callable[[str], Any], is_small: Callable[[str], bool]
) -> Columns:
    """Sort a schema's columns. One that is not kept is read as a label only if it `is_small`."""

    def read(name: str) -> NDArray[Any]:
        cells = _plain(column(name))
        if len(cells) != rows:
            raise ValueError(f"{show(name)} has {len(cells):,} rows, and {rows:,} are declared")
        if pa.types.is_decimal(cells.type):
            cells = cells.cast(pa.string()).cast(pa.float64())  # a direct cast rounds twice
        return np.asarray(cells.cast(pa.float64(), safe=False) if cells.null_count else cells)

    check_size(rows, 0, len(schema))
    index, uses = _index_of(schema), Counter(schema.names)
    names = [field.name for field in schema if field.name not in index and _holds(field, _NUMERIC)]
    check_size(rows, len(names))
    if twice := [name for name in names if uses[name] > 1]:
        raise BadInput(f"samples: two columns are called {show(twice[0])}; rename one")
    kept = set(names)
    rest = [(0 if x.name in index else n, x) for n, x in enumerate(schema) if x.name not in kept]
    readable = [(n, x.name) for n, x in rest if _holds(x, _TEXT + _NUMERIC) and uses[x.name] == 1]
    readable.sort(key=lambda each: each[0])
    ids = [each for each in readable[MOST_LABELS:] if is_id_name(each[1])][:MOST_LABELS]
    chosen = readable[:MOST_LABELS] + ids if rows else []
    labels = [_label(name, place, column(name)) for place, name in chosen if is_small(name)]
    others = [show(x.name) + " (the frame's index)" * (x.name in index) for _, x in rest]
    return Columns(rows, names, others, read, labels)


def _index_of(schema: Any) -> set[str]:
    """Return the columns that hold a pandas frame's index, whether or not they are named."""
    try:
        listed = (schema.pandas_metadata or {}).get("index_columns", ())
        named = {name for name in listed if isinstance(name, str)}
    except (AttributeError, TypeError):
        raise ValueError("its pandas metadata is damaged") from None
    return named | set(filter(_UNNAMED_INDEX.fullmatch, schema.names))


def _holds(field: Any, kinds: tuple[Callable[[Any], bool], ...]) -> bool:
    held = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    return any(kind(held) for kind in kinds)


def _plain(cells: Any) -> Any:
    return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells


def _label(name: str, place: int, cells: Any) -> Label:
    def texts(some: Any) -> list[str]:
        return ["" if cell is None else str(cell)[:200].strip() for cell in some.to_pylist()]

    codes = None
    if is_id_name(name):
        coded = compute.dictionary_encode(cells).unify_dictionaries().combine_chunks()
        codes = np.asarray(coded.indices.cast(pa.int64()).fill_null(-1))
    name = "" if _UNNAMED_INDEX.fullmatch(name) else name
    return Label(name, place, texts(cells[:HEAD_ROWS]), texts(cells[-TAIL_ROWS:]), codes)

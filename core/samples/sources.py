"""Read a board's `samples` where they are a path, an array or a data frame, and not yet an id."""

import io
import logging
import weakref
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from jointrank.board.sources import check_board, table_id_of
from jointrank.board.table import MAX_UPLOAD_BYTES, SampleTable, is_table_id
from jointrank.errors import BadInput, TooLarge

log = logging.getLogger("jointrank")

# The tables in use are known by id, so that the result of `Scanner.board()` can be loaded again.
_tables = weakref.WeakValueDictionary[str, SampleTable]()


def has_source(document: Any) -> bool:
    """Say whether a board's table has yet to be read, and if so, check its other fields."""
    if not isinstance(document, Mapping) or is_table_id(document.get("samples", "0" * 64)):
        return False
    check_board({**document, "samples": "0" * 64})
    return True


def with_table(document: Any) -> tuple[Any, SampleTable | None]:
    """Return a board with an id in place of its source, and its table if that is at hand."""
    if not has_source(document):
        spec = check_board(document)
        return spec, _tables.get(table_id_of(spec) or "")
    from jointrank.samples.reading import read_table, table_of

    source = document["samples"]
    if isinstance(source, str | PathLike):
        with _open(source) as file:
            table, warnings = read_table(file)
    else:
        table, warnings = table_of(source)
    log_warnings(warnings)
    table = _tables.setdefault(table.id, table)
    return check_board({**document, "samples": table.id}), table


def upload_of(source: object) -> bytes:
    """Return the bytes to upload: a file as it is, and anything else as Parquet."""
    if isinstance(source, bytes):
        return source
    if isinstance(source, str | PathLike):
        with _open(source) as file:
            return file.read()
    from pyarrow import parquet

    from jointrank.samples.reading import arrow_table

    parquet.write_table(arrow_table(source), written := io.BytesIO())
    return written.getvalue()


def log_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        log.warning("samples: %s", warning)


def _open(path: str | PathLike[str]) -> io.BufferedReader:
    try:
        if (size := Path(path).stat().st_size) > MAX_UPLOAD_BYTES:
            raise TooLarge(
                f"samples: {path} has {size:,} bytes and the limit is {MAX_UPLOAD_BYTES:,}; "
                "save it as Parquet, or leave some of it out"
            )
        return Path(path).open("rb")
    except OSError as error:
        raise BadInput(f"samples: {path}: {error.strerror}") from None

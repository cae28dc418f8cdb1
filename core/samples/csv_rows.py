"""Read the rows below a CSV file's names in batches, leaving out comments and repeated names."""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
from pyarrow import compute, csv

from jointrank.errors import BadInput, show
from jointrank.samples.csv_layout import ONE_COLUMN, Layout
from jointrank.samples.csv_numbers import SHEET_ERROR, cell_bytes
from jointrank.samples.csv_quotes import open_quote
from jointrank.samples.stan import saved_warm_up

_BLOCK_BYTES = 2**22


def batches_of(file: IO[bytes], encoding: str, layout: Layout, skipped: int) -> Iterator[Any]:
    """Yield Arrow batches whose cells are bytes, without the first `skipped` rows."""
    left, rows = skipped, 0
    try:
        for batch in _parsed(file, encoding, layout):
            batch = _without_comments(batch)
            unnamed = _without_names(batch, layout)
            if skipped and len(unnamed) < len(batch):
                raise saved_warm_up("the file joins several chains, each with its warm-up")
            batch, left = unnamed[left:], max(left - len(unnamed), 0)
            rows += len(batch)
            if len(batch):
                yield batch
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):  # Arrow's word for a row that is longer than a whole block
            raise open_quote(f"row {rows + 1:,}") from None
        if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
            raise


def _parsed(file: IO[bytes], encoding: str, layout: Layout) -> Iterator[Any]:
    misfits: list[Any] = []

    def judge(row: Any) -> str:
        is_comment = row.text.startswith("#") and len(row.text.splitlines()) == 1
        if is_comment or not row.text.strip(f" \t\0\x1a{layout.delimiter}"):
            return "skip"
        misfits.append(row)
        return "error"

    # Every cell is read as bytes, since Arrow would take each column's type from its first rows.
    places = [str(place) for place in range(len(layout.names))]
    file.seek(0)
    try:
        with csv.open_csv(
            pa.PythonFile(file, "r"),
            csv.ReadOptions(
                block_size=_BLOCK_BYTES,
                skip_rows=layout.lines_above,
                column_names=places,
                encoding=encoding,
            ),
            csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=layout.delimiter != ONE_COLUMN,
                invalid_row_handler=judge,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(places, pa.binary())),
        ) as reader:
            yield from reader
    except pa.ArrowInvalid:
        if not misfits:
            raise
        raise _misfit(misfits[0], layout.delimiter) from None


def _misfit(row: Any, delimiter: str) -> BadInput:
    first = row.text.splitlines()[0]
    if first.count('"') % 2 and row.actual_columns < row.expected_columns:
        return open_quote(f"the row {show(first)}")
    remedy = f"name every column, and quote any cell that holds {show(delimiter)}"
    if row.actual_columns < row.expected_columns:
        remedy = "complete the row, or remove it if it is a note"
    return BadInput(
        f"samples: the row {show(first)} has {row.actual_columns:,} cells under "
        f"{row.expected_columns:,} names; {remedy}"
    )


def _without_comments(batch: Any) -> Any:
    """Drop the comments that happen to have a row's width. A cell such as `#7` is not one."""
    firsts = batch.column(0)
    if b"#" not in cell_bytes(firsts):
        return batch
    start = r"^#(\s|#)" if batch.num_columns > 1 else "^#"
    is_comment = compute.and_not(
        compute.match_substring_regex(firsts, start),
        compute.match_substring_regex(firsts, f"^({SHEET_ERROR}|#{{3,}}$)"),
    )
    return batch.filter(compute.invert(is_comment))


def _without_names(batch: Any, layout: Layout) -> Any:
    """Drop the rows that repeat the names, as files that were joined end to end have."""
    named = [(place, name.encode()) for place, name in enumerate(layout.names) if name]
    if all(name.isdigit() for _, name in named):
        return batch
    is_names = None
    for place, name in reversed(named):
        is_name = compute.equal(batch.column(place), name)
        is_names = is_name if is_names is None else compute.and_(is_names, is_name)
        if not compute.any(is_names).as_py():
            return batch
    return batch.filter(compute.invert(is_names))

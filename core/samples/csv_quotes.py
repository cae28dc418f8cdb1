"""Refuse a quotation mark that is left open, since it makes the rows after it part of one cell."""

import re
from collections.abc import Sequence
from typing import Any

from pyarrow import compute

from jointrank.amounts import read_amount
from jointrank.errors import BadInput
from jointrank.samples.csv_numbers import cell_bytes, text_of

_LINE_END = re.compile(r"\r\n?|\n")


def open_quote(where: str) -> BadInput:
    return BadInput(
        f'samples: {where} has a quotation mark (") that is not closed, so the rows after it would '
        "be lost in one cell; close it or remove it"
    )


def check_names_closed(names: Sequence[str]) -> None:
    """Refuse a name whose later lines are rows, with several cells and a number among them."""
    for line in (line for name in names for line in _LINE_END.split(name)[1:]):
        if len(cells := re.split(r"[,;|\t]", line)) > 1 and any(map(read_amount, cells)):
            raise open_quote("the row of names")


def check_cells_closed(batch: Any, place: int, delimiter: str, rows_before: int) -> None:
    """Refuse a cell of the text column at `place` that has swallowed rows."""
    cells = batch.column(place)
    if b"\n" not in (held := cell_bytes(cells)) and b"\r" not in held:
        return
    is_long_enough = compute.greater_equal(
        compute.count_substring(cells, delimiter), batch.num_columns - 1
    )
    has_lines = compute.match_substring_regex(cells, r"[\r\n]")
    for row in compute.indices_nonzero(compute.and_(is_long_enough, has_lines)).to_pylist():
        texts = [text_of(column[row].as_py()) for column in batch.columns]
        numeric = [n for n, text in enumerate(texts) if read_amount(text)]
        if _holds_rows(texts, delimiter, numeric):
            raise open_quote(f"row {rows_before + row + 1:,}")


def _holds_rows(cells: Sequence[str], delimiter: str, numeric: Sequence[int]) -> bool:
    """Say whether a row's lines would be whole rows, were it not for the quotation marks.

    A note that merely has line breaks and commas lacks the numbers that a row has at `numeric`.
    """
    first, *later = (line.split(delimiter) for line in _LINE_END.split(delimiter.join(cells)))
    return len(first) >= len(cells) and any(
        len(parts) >= len(cells)
        and any(read_amount(parts[n]) for n in numeric or range(len(cells)))
        for parts in later
    )

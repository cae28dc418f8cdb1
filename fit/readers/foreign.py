"""Tables that are not saved as CSV, written out as CSV for the one reader of sheets."""

import csv
import datetime
import io
import itertools
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

from jointrank.board.reading import read_json
from jointrank.errors import BadInput
from jointrank.fit.readers.columns import check_size

_MOST_CELLS = 2**26
_CELL_BYTES = 4  # the least that a filled cell is counted as
_ODDS_API = (
    "it is JSON, but not a reply of The Odds API: events with bookmakers, markets and outcomes"
)


def worksheets(data: bytes, most_bytes: int) -> dict[str, str]:
    """Each visible sheet of an Excel workbook, by its title."""
    import openpyxl

    try:
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
        check_size(sum(member.file_size for member in members), most_bytes)
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            texts: dict[str, str] = {}
            for sheet in shown:
                texts[sheet.title] = _as_csv(_rows(sheet), most_bytes)
                check_size(sum(map(len, texts.values())), most_bytes)
            return texts
    except BadInput:
        raise
    except Exception as error:  # its errors share no base
        raise BadInput(f"this workbook cannot be read ({error}); save the sheet as CSV") from None


def odds_api_table(text: str, most_bytes: int) -> str:
    """A row for each outcome, with the columns that pandas' `json_normalize` would give it."""
    reply = read_json(text.encode())
    events = reply.get("data", reply) if isinstance(reply, dict) else reply
    rows, size = list[dict[str, Any]](), 0
    try:
        outcomes = (
            _plain(event)
            | _plain(book, "bookmakers.")
            | _plain(market, "bookmakers.markets.")
            | _plain(outcome)
            for event in (events if isinstance(events, list) else [events])
            for book in event["bookmakers"]
            for market in book["markets"]
            for outcome in market["outcomes"]
        )
        for row in outcomes:
            rows.append(row)
            check_size(size := size + _CELL_BYTES * len(row), most_bytes)
    except (KeyError, TypeError, AttributeError):
        raise BadInput(_ODDS_API) from None
    header = list(dict.fromkeys(["name", "point", *(key for row in rows for key in row)]))
    cells = ([_text(row.get(key)) for key in header] for row in rows)
    return _as_csv(itertools.chain([header], cells), most_bytes)


def _plain(item: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    return {
        prefix + key: value for key, value in item.items() if not isinstance(value, list | dict)
    }


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs state them wrongly
    cells = 0
    for row in sheet.iter_rows():
        if (cells := cells + len(row) + 1) > _MOST_CELLS:
            raise BadInput(f"a worksheet holds at most {_MOST_CELLS:,} cells; save it as CSV")
        yield [_shown(cell) for cell in row]


def _shown(cell: Any) -> str:
    if type(cell.value) in (int, float):
        if "%" in cell.number_format:
            return f"{cell.value * 100:.10g}%"
        if "?/" in cell.number_format:
            raise BadInput(
                f"cell {cell.coordinate} is shown as a fraction; store odds like 5/2 as text"
            )
    return _text(cell.value)


def _text(value: object) -> str:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)


def _as_csv(rows: Iterable[list[str]], most_bytes: int) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    for row in rows:
        check_size(text.tell() + sum(map(len, row)), most_bytes)
        writer.writerow(row)
    return text.getvalue()

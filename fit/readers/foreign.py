"""Tables that are not saved as CSV, written out as CSV for the one reader of sheets."""

import csv
import datetime
import io
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from jointrank.board.reading import read_json
from jointrank.errors import BadInput

_MOST_CELLS = 2**26
_ODDS_API = (
    "it is JSON, but not a reply of The Odds API: events with bookmakers, markets and outcomes"
)


def worksheets(data: bytes) -> dict[str, str]:
    """Each visible sheet of an Excel workbook, by its title."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return {sheet.title: _as_csv(_rows(sheet)) for sheet in shown}
    except BadInput:
        raise
    except Exception as error:  # its errors share no base
        raise BadInput(f"this workbook cannot be read ({error}); save the sheet as CSV") from None


def odds_api_table(text: str) -> str:
    """A row for each outcome, with the columns that pandas' `json_normalize` would give it."""
    reply = read_json(text.encode())
    events = reply.get("data", reply) if isinstance(reply, dict) else reply
    try:
        rows = [
            _plain(event)
            | _plain(book, "bookmakers.")
            | _plain(market, "bookmakers.markets.")
            | _plain(outcome)
            for event in (events if isinstance(events, list) else [events])
            for book in event["bookmakers"]
            for market in book["markets"]
            for outcome in market["outcomes"]
        ]
    except (KeyError, TypeError, AttributeError):
        raise BadInput(_ODDS_API) from None
    header = list(dict.fromkeys(["name", "point", *(key for row in rows for key in row)]))
    return _as_csv([header, *([_text(row.get(key)) for key in header] for row in rows)])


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


def _as_csv(rows: Iterable[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()

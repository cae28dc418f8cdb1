"""Tell which part of its game each row of a sheet of lines is about."""

import re
from collections.abc import Collection, Sequence

from jointrank.fit.readers.cells import is_missing
from jointrank.fit.readers.columns import plain, words_of
from jointrank.fit.readers.sheets import Sheet

REGULATION = "regular time"
"""The period of a row that covers the whole game, but not its overtime."""

_NAMES = {"period", "periodid", "periodname", "periodnumber", "gameperiod", "half", "quarter"}
_NTH = r"(1st|2nd|3rd|[4-9]th|first|second|third|fourth|[1-9])"
_UNIT = r"(half|quarter|qtr|period|innings?|set|map)"
_PART = re.compile(
    rf"\b({_NTH} ?([1-9] |five )?{_UNIT}|{_UNIT} ?[1-9]|[1-4][hq]|[hq][1-4]|half ?time|f5)\b"
)
_SHORT_PART = re.compile(r"(?!0$|90$|full).*[0-9].*|ht|fh|sh|ot|overtime|extra time|.*\bhalf\b.*")
_REGULATION = re.compile(r"reg|rt|regulation( time)?|regular ?time|[69]0 ?min\w*")
_WHOLE = re.compile(
    r"|0|90|.*\b(full\w*|whole|entire|game|match|total|all|ft|fg|event|incl\w*)\b.*"
)


def is_part_of_a_game(text: str) -> bool:
    """Say whether a market's name, such as `spreads_h1`, names a half or a quarter or the like."""
    return bool(_PART.search(_spaced(text)))


def read_periods(
    sheet: Sheet, rows: Sequence[list[str]], taken: Collection[int | None], chosen: Collection[int]
) -> list[str]:
    """Return each row's period: nothing for the whole game, `REGULATION`, or else `COLUMN=CELL`.

    If `--where` has `chosen` one period, that period is the board's whole game.
    """
    periods = [""] * len(rows)
    for place, name in enumerate(sheet.header):
        cells = {row[place]: "" for row in rows}
        if place in taken or (place in chosen and len(cells) == 1):
            continue
        texts = {cell: "" if is_missing(cell) else _spaced(cell) for cell in cells}
        if plain(name) not in _NAMES and not _holds_periods(texts.values()):
            continue
        for cell, text in texts.items():
            if _REGULATION.fullmatch(text):
                cells[cell] = REGULATION
            elif _is_a_part(text, has_others=len(cells) > 1):
                cells[cell] = f"{name}={cell}"
        periods = [cells[row[place]] or period for row, period in zip(rows, periods, strict=True)]
    return periods


def _spaced(text: str) -> str:
    return " ".join(words_of(text.removesuffix(".0")))


def _is_a_part(text: str, has_others: bool) -> bool:
    """Say whether a period is less than the game. An unknown word is, unless all rows have it."""
    if _PART.search(text) or _SHORT_PART.fullmatch(text):
        return True
    return has_others and not _WHOLE.fullmatch(text)


def _holds_periods(texts: Collection[str]) -> bool:
    """Say whether a column names some part of a game, and mostly holds periods."""
    parts = [text for text in texts if _PART.fullmatch(text) or text == "ht"]
    wholes = [text for text in texts if _WHOLE.fullmatch(text) or _REGULATION.fullmatch(text)]
    return bool(parts) and 2 * (len(parts) + len(wholes)) >= len(texts)

"""Tell which part of its game each row of a sheet of lines is about."""

import re
from collections.abc import Collection, Sequence

from jointrank.fit.readers.cells import is_missing
from jointrank.fit.readers.columns import plain, words_of
from jointrank.fit.readers.sheets import Sheet

REGULATION = "regular time"
"""The period of a row that covers the whole game, but not its overtime."""

_NAMES = {"period", "periodid", "periodname", "periodnumber", "gameperiod", "half", "quarter"}
_TITLES = {"title", "subtitle", "yessubtitle", "question", "markettitle", "eventtitle"}
_TICKERS = {"ticker", "marketticker", "eventticker", "seriesticker"}
_PART_IN_TICKER = re.compile(r"KX[A-Z]+([12]H|[1-4]Q|F5)[A-Z]*(-.*)?")  # as in KXNBA1HTOTAL-...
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
    header, periods = sheet.header, [""] * len(rows)
    cells = {at: {row[at] for row in rows} for at in range(len(header)) if at not in taken}
    found = {at: _periods_of(header[at], own) for at, own in cells.items()}
    # A title or a ticker spells one period in many ways, and repeats what other columns say.
    described = {at for at in cells if plain(header[at]) in _TITLES | _TICKERS}
    whole = {
        at
        for at in cells.keys() & set(chosen)
        if len(found[at]) == len(cells[at]) and (len(cells[at]) == 1 or at in described)
    }
    for at, parts in found.items():
        if parts and not (whole and at in whole | described):
            periods = [parts.get(row[at], was) for row, was in zip(rows, periods, strict=True)]
    return periods


def _periods_of(name: str, cells: Collection[str]) -> dict[str, str]:
    """Return the period of each of a column's distinct cells that is not for the whole game."""
    if plain(name) in _TITLES:
        return {cell: f"{name}={cell}" for cell in cells if is_part_of_a_game(cell)}
    if plain(name) in _TICKERS:
        return {cell: f"{name}={cell}" for cell in cells if _PART_IN_TICKER.fullmatch(cell)}
    texts, found = {cell: "" if is_missing(cell) else _spaced(cell) for cell in cells}, {}
    if plain(name) in _NAMES or _holds_periods(texts.values()):
        for cell, text in texts.items():
            if _REGULATION.fullmatch(text):
                found[cell] = REGULATION
            elif _is_a_part(text, has_others=len(cells) > 1):
                found[cell] = f"{name}={cell}"
    return found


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

"""Read a column of odds. American odds often lose their plus sign, so the column decides."""

import re
from collections.abc import Iterable

from jointrank.fit.readers.sheets import Sheet, plain_digits
from jointrank.units import odds_ppm

_AMERICAN = re.compile(r"([+-]?) ?([0-9]{3,9}|[0-9]{1,3}[,. ][0-9]{3})(?:[.,]00?)?")
_DECIMAL = re.compile(r"[0-9]{1,2}([.,][0-9]+)?")
_EITHER = re.compile(r"[0-9]{1,2}[.,][0-9]{3}")  # 1.200 is 1.2, or +1200 with its thousands marked
_ASK = "may be American or decimal; pass --odds-format american or --odds-format decimal"
_FRACTION = re.compile(r"([0-9]{1,9}) ?(?:/|-|:|to) ?([0-9]{1,9})")
_EVENS = ("even", "evens", "evs", "ev")


class OddsReader:
    """Gives odds as a board spells them. `form` is american, decimal, fractional or None."""

    def __init__(self, sheet: Sheet, cells: Iterable[str], form: str | None) -> None:
        self._sheet, self._form = sheet, form
        texts = [_signed(cell) for cell in set(cells)]
        signed = any(text[:1] in ("+", "-") and _AMERICAN.fullmatch(text) for text in texts)
        decimal = any(_DECIMAL.fullmatch(text) and not _EITHER.fullmatch(text) for text in texts)
        self._is_american = form == "american" or (form is None and signed and not decimal)

    def __call__(self, cell: str) -> float | str:
        odds = self._read(_signed(cell))
        odds_ppm(odds)
        return odds

    def _read(self, text: str) -> float | str:
        if text.lower() in _EVENS:
            return "1/1"
        if self._form in (None, "fractional") and (fraction := _FRACTION.fullmatch(text)):
            return f"{int(fraction[1])}/{int(fraction[2])}"
        if self._form == "fractional" and text.isdecimal():
            return f"{int(text)}/1"
        if self._form is None and self._is_american and _EITHER.fullmatch(text):
            raise ValueError(f"beside American odds, that {_ASK}")
        if self._is_american or text[:1] in ("+", "-"):
            if self._form in (None, "american") and (american := _AMERICAN.fullmatch(text)):
                return f"{american[1] or '+'}{int(re.sub(r'[,. ]', '', american[2]))}"
        elif self._form != "fractional":
            number = self._sheet.number(text)
            if self._form is None and number >= 100:
                raise ValueError(f"a bare number of 100 or more {_ASK}")
            return number
        raise ValueError(f"those are not {self._form or 'American'} odds")


def _signed(cell: str) -> str:
    """With a minus in front, where accountants put brackets or a minus behind."""
    text = plain_digits(cell)
    if negative := re.fullmatch(r"\((.+)\)|(.+)-", text):
        return f"-{negative[1] or negative[2]}"
    return text

"""Read a column of odds. American odds often lose their plus sign, so the column decides."""

import re
from collections.abc import Iterable

from jointrank.errors import show
from jointrank.fit.readers.columns import plain_digits
from jointrank.fit.readers.sheets import Sheet
from jointrank.units import decimal_odds

_AMERICAN = re.compile(r"([+-]?) ?([0-9]{3,9}|[0-9]{1,3}[,. ][0-9]{3})(?:[.,]00?)?")
_DECIMAL = re.compile(r"[0-9]{1,2}([.,][0-9]+)?")
_EITHER = re.compile(r"[0-9]{1,2}[.,][0-9]{3}")  # 1.200 is 1.2, or +1200 with its thousands marked
_ASK = "may be American or decimal; pass --odds-format american or --odds-format decimal"
_FRACTION = re.compile(r"([0-9]{1,9}) ?(?:/|-|:|to) ?([0-9]{1,9})")
_EVENS = ("even", "evens", "evs", "ev")


_CONTRACTS = {"cents": 100, "dollars": 1, "percent": 100}  # what a sure thing costs
_MARKED = {"cents": r"(.+?) ?[¢c]", "dollars": r"\$ ?(0?[.,].+)", "percent": r"(.+?) ?%"}
_NAMED = {
    "cents": r"(?<![a-z])cents?(?![a-z])|¢",
    "dollars": r"dollar|usd",
    "percent": r"percent|pct|%",
    "american": "american",
    "decimal": "decimal",
    "fractional": "fraction",
}
_OF_CONTRACTS = re.compile(r"(yes|no)[ _]?(ask|bid)|prob|chance")


class OddsReader:
    """Gives odds as a board spells them. `form` is one of `_NAMED`, or None to go by the column."""

    def __init__(
        self, sheet: Sheet, title: str, cells: Iterable[str], form: str | None, notes: list[str]
    ) -> None:
        texts = [_signed(cell) for cell in set(cells) if cell]
        self._sheet, self._form = sheet, (form := form or _form_by_name(title.casefold(), texts))
        signed = any(text[:1] in ("+", "-") and _AMERICAN.fullmatch(text) for text in texts)
        decimal = any(_DECIMAL.fullmatch(text) and not _EITHER.fullmatch(text) for text in texts)
        self._is_american = form == "american" or (form is None and signed and not decimal)
        if form is None and texts and all(re.fullmatch("[2-9]|[1-9][0-9]", text) for text in texts):
            notes.append(
                f"{show(title)} holds only whole numbers from 2 to 99, which were read as decimal "
                "odds. If they are prices of contracts, pass --odds-format cents."
            )

    def __call__(self, cell: str) -> float | str:
        odds = self._read(_signed(cell))
        decimal_odds(odds)
        return odds

    def _read(self, text: str) -> float | str:
        for form, pattern in _MARKED.items() if self._form in (None, *_CONTRACTS) else ():
            if marked := re.fullmatch(pattern, text):
                return self._of_contract(self._sheet.number(marked[1]), form)
        if self._form in _CONTRACTS:
            return self._of_contract(self._sheet.number(text), self._form)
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
            if self._form is None and 0 < number < 1:
                raise ValueError(
                    "odds are above 1; for a contract's price, pass --odds-format dollars"
                )
            return number
        raise ValueError(f"those are not {self._form or 'American'} odds")

    @staticmethod
    def _of_contract(price: float, form: str) -> float:
        whole = _CONTRACTS[form]
        if not whole / 100 <= price < whole:
            raise ValueError(
                f"a price in {form} is from {whole / 100:g} to below {whole}; see --odds-format"
            )
        return round(whole / price, 6)


def _form_by_name(title: str, texts: list[str]) -> str | None:
    if named := next((form for form, words in _NAMED.items() if re.search(words, title)), None):
        return named
    if _OF_CONTRACTS.search(title):
        return "dollars" if all(re.match(r"\$? ?0?[.,]", text) for text in texts) else "cents"
    return None


def _signed(cell: str) -> str:
    """With a minus in front, where accountants put brackets or a minus behind."""
    text = plain_digits(cell)
    if negative := re.fullmatch(r"\((.+)\)|(.+)-", text):
        return f"-{negative[1] or negative[2]}"
    return text

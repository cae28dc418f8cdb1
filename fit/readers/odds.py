"""Read a column of odds. American odds often lose their plus sign, so the column decides."""

import re
from collections.abc import Iterable

from jointrank.amounts import plain_digits
from jointrank.errors import show
from jointrank.fit.readers.cells import is_missing
from jointrank.fit.readers.sheets import Sheet
from jointrank.units import decimal_odds

_AMERICAN = re.compile(r"([+-]?) ?([0-9]{3,9}|[0-9]{1,3}[,. ][0-9]{3})(?:[.,]00?)?")
_DECIMAL = re.compile(r"[0-9]{1,2}([.,][0-9]+)?")
_EITHER = re.compile(r"[0-9]{1,2}[.,][0-9]{3}")  # 1.200 is 1.2, or +1200 with its thousands marked
_ASK = "may be American or decimal; pass --odds-format american or --odds-format decimal"
_FRACTION = re.compile(r"([0-9]{1,9}) ?(?:/|-|:|to) ?([0-9]{1,9})")
_PRICE = re.compile(r"[0-9]{1,9}([.,][0-9]*)?|[.,][0-9]+")
_EVENS = ("even", "evens", "evs", "ev")
_NO_OFFER = re.compile(r"[01]([.,]0*)?")  # as odds: a placeholder, or the stake back and no more

_CONTRACTS = {"cents": 100, "dollars": 1, "percent": 100}  # what a sure thing costs
_TICKS = 1000  # in that cost
_MARKED = {
    "cents": r"(.+?) ?[¢c]",
    "dollars": r"(?=\$|.*\$$)\$? ?(0?[.,][^ $]+|[01](?:[.,]0+)?) ?\$?",
    "percent": r"(.+?) ?%",
}
_NAMED = {
    "cents": r"(?<![a-z])cents?(?![a-z])|¢",
    "dollars": r"dollar|usd",
    "percent": r"percent|pct|%",
    "american": "american",
    "decimal": "decimal",
    "fractional": "fraction",
}
_OF_CONTRACTS = re.compile(r"(yes|no)[ _]?(ask|bid)|prob|chance")
_OF_YES_OR_NO = re.compile(r"(yes|no)([ _]?price)?")


class OddsReader:
    """Reads a column's cells as a board spells odds, or as None where there is no offer.

    `form` is one of `_NAMED`, or None to go by the column.
    """

    def __init__(
        self, sheet: Sheet, title: str, cells: Iterable[str], form: str | None, notes: list[str]
    ) -> None:
        texts = [_signed(cell) for cell in cells if not is_missing(cell)]
        prices = [float(text.replace(",", ".")) for text in texts if _PRICE.fullmatch(text)]
        self._sheet, self._form = sheet, form or _form_by_name(title.casefold(), texts, prices)
        self._is_stated, self._has_cents = form is not None, max(prices, default=0) > 1
        offered = {text for text in texts if not _NO_OFFER.fullmatch(text)}
        signed = any(text[:1] in ("+", "-") and _AMERICAN.fullmatch(text) for text in offered)
        decimal = any(_DECIMAL.fullmatch(text) and not _EITHER.fullmatch(text) for text in offered)
        self._is_american = self._form == "american" or (not self._form and signed and not decimal)
        if not self._form and offered and all(re.fullmatch("[0-9]{1,2}", t) for t in offered):
            notes.append(
                f"{show(title)} holds only whole numbers from 2 to 99, which were read as decimal "
                "odds. If they are prices of contracts, pass --odds-format cents."
            )

    def __call__(self, cell: str) -> float | str | None:
        odds = self._read(_signed(cell))
        if odds is not None:
            decimal_odds(odds)
        return odds

    def _read(self, text: str) -> float | str | None:
        for form, pattern in _MARKED.items() if self._form in (None, *_CONTRACTS) else ():
            if marked := re.fullmatch(pattern, text):
                return _of_contract(self._sheet.number(marked[1]), form)
        if self._form in _CONTRACTS:
            if self._looks_like_dollars(price := self._sheet.number(text)):
                raise ValueError(
                    f"that may be a price in {self._form} or in dollars; see --odds-format"
                )
            return _of_contract(price, self._form)
        if _NO_OFFER.fullmatch(text) and not (self._form == "fractional" and text == "1"):
            return None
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

    def _looks_like_dollars(self, price: float) -> bool:
        """Say whether a price of under a cent lacks other cents beside it, or is off their tick."""
        if self._form == "dollars" or self._is_stated or not 0 < price < 1:
            return False
        return not self._has_cents or round(price, 1) != price


def _of_contract(price: float, form: str) -> float | None:
    """Turn a contract's ask into decimal odds. Venues ask nothing, or everything, for no offer."""
    whole = _CONTRACTS[form]
    if price in (0, whole):
        return None
    if not whole / _TICKS <= price < whole:
        raise ValueError(
            f"a price in {form} is from {whole / _TICKS:g} to {whole}; see --odds-format"
        )
    return round(whole / price, 6)


def _form_by_name(title: str, texts: list[str], prices: list[float]) -> str | None:
    """Tell a column's format from its name and, for a contract, its unit from most prices."""
    if named := next((form for form, words in _NAMED.items() if re.search(words, title)), None):
        return named
    low, high = sum(0 < price < 1 for price in prices), sum(price > 1 for price in prices)
    if _OF_CONTRACTS.search(title):
        is_marked = not high and any(re.search("[.,]", text) for text in texts)
        return "dollars" if low > high or is_marked else "cents"
    if _OF_YES_OR_NO.fullmatch(title) and len(prices) == len(texts):  # or a bookmaker's odds
        if low and not high:
            return "dollars"
        if 50 <= max(prices, default=0) <= 100 and not any(price % 1 for price in prices):
            return "cents"
    return None


def _signed(cell: str) -> str:
    """With a minus in front, where accountants put brackets or a minus behind."""
    text = plain_digits(cell)
    if negative := re.fullmatch(r"\((.+)\)|(.+)-", text):
        return f"-{negative[1] or negative[2]}"
    return text

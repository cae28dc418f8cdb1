"""Read a number as spreadsheets show it, with thousands marks, a currency, brackets or percent."""

import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

_DASHES = dict.fromkeys((0x2010, 0x2011, 0x2012, 0x2013, 0x2014, 0x2212), "-")
_CURRENCY = re.compile(
    r"(?:US|AU?|CA?|NZ|HK|R)?\$|[€£¥₹₩₽₺₪]"
    r"|(?<![^\W\d])(?:USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|kr\.?|zł|Kč)(?![^\W\d])"
)
_WITH_GAPS = re.compile(r"(?<![0-9.,])[0-9]{1,3}([ '\u2019][0-9]{3})+(?![0-9])")
_PARTS = re.compile(
    r"(?P<before>[-+(]?) *(?P<digits>[.,]?[0-9][0-9.,]*)(?:[eE](?P<power>[-+]?[0-9]{1,4}))?"
    r" *(?P<percent>%?) *(?P<after>[-)]?)"
)
_SIGNS = {("", ""): "", ("+", ""): "", ("-", ""): "-", ("", "-"): "-", ("(", ")"): "-"}
_IN_THREES = r"[1-9][0-9]{{0,2}}([{0}][0-9]{{3}})+"
_IN_LAKHS = r"[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}"
_FORMS = {  # by the decimal mark
    ".": re.compile(rf"([0-9]*|{_IN_THREES.format(',')}|{_IN_LAKHS})(\.[0-9]*)?"),
    ",": re.compile(rf"([0-9]*|{_IN_THREES.format('.')})(,[0-9]*)?"),
}


class Amount(NamedTuple):
    """What one cell may mean. Only its column can tell whether `1.250` is 1.25 or 1250."""

    by_mark: dict[str, Decimal]  # its value under each decimal mark, "." or ",", that fits it
    currency: str = ""
    is_percent: bool = False  # the values are already divided by 100

    @property
    def shown_mark(self) -> str:
        """Return the decimal mark that this cell proves its writer to use, or "" if none."""
        return next(iter(self.by_mark)) if len(self.by_mark) == 1 else ""

    @property
    def is_doubtful(self) -> bool:
        """Say whether the cell's value depends on which mark is the decimal one."""
        return len(set(self.by_mark.values())) > 1


def read_amount(cell: str) -> Amount | None:
    """Return what a cell such as `($1,250.50)` or `12,5 %` may mean, or None if it is no number."""
    text = plain_digits(cell)
    currencies = _CURRENCY.findall(text)
    text = _CURRENCY.sub("", text).strip()
    text = _WITH_GAPS.sub(lambda found: "".join(filter(str.isdigit, found[0])), text)
    if currencies and text == "-":  # the accounting format shows 0 so
        text = "0"
    parts = _PARTS.fullmatch(text)
    if not parts or len(currencies) > 1:
        return None
    sign = _SIGNS.get((parts["before"], parts["after"]))
    power = int(parts["power"] or 0) - 2 * len(parts["percent"])
    by_mark = {
        mark: Decimal(f"{sign}{parts['digits'].replace(other, '').replace(mark, '.')}e{power}")
        for mark, other in (".,", ",.")
        if sign is not None and _FORMS[mark].fullmatch(parts["digits"])
    }
    return Amount(by_mark, "".join(currencies), bool(parts["percent"])) if by_mark else None


def plain_digits(text: str) -> str:
    """Write full-width digits, typographic minus signs and odd spaces as ASCII does."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_DASHES)

"""The units in which a user's numbers are kept."""

import json
import numbers
import re
from typing import Any

from jointrank.errors import show

M = 1_000_000
MAX = 2**31 - 1
OUT = -1.0
"""Stands in for the value of an input that is out."""
CERTAINTY = 2 * 10**11
"""The weight of a scenario that is certain. Twice this, times the most paths, fits in 63 bits."""
MAX_ODDS = 10**15

_AMERICAN = re.compile(r"([+-])([0-9]{1,18})")
_FRACTION = re.compile(r"([0-9]{1,18})/([0-9]{1,18})")
_ODDS_FORMS = 'a decimal number such as 2.5, or text such as "+150", "-110" or "5/2"'


def plain_number(value: Any) -> Any:
    """Turn one of NumPy's numbers into the Python number that it prints as. Keep anything else."""
    if type(value) in (int, float, bool) or not isinstance(value, numbers.Real):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(str(value) if hasattr(value, "dtype") else value)


def ppm(number: float) -> int:
    """Convert to parts per million, rounding half to even."""
    return round(number * 1e6)


def milli(number: float) -> int:
    """Convert to thousandths, rounding half to even."""
    return round(number * 1e3)


def decimal_odds(odds: object) -> float:
    """Convert decimal, American or fractional odds to decimal odds."""
    if isinstance(odds, str):
        decimal = _odds_in_text(odds)
    elif isinstance(odds, bool) or not isinstance(odds, int | float):
        raise ValueError(f"odds are {_ODDS_FORMS}")
    elif odds < 0:
        raise ValueError(f'decimal odds are above 1; quote American odds, as in "{show(odds)}"')
    else:
        decimal = odds
    if not 1 < decimal <= MAX_ODDS:
        raise ValueError("odds must be above 1 and at most 10^15 in decimal form")
    return float(decimal)


def _odds_in_text(text: str) -> float:
    if american := _AMERICAN.fullmatch(text):
        size = int(american[2])
        if size < 100:
            raise ValueError("American odds are at least 100 in size")
        return (size + 100) / (100 if american[1] == "+" else size)
    if (fraction := _FRACTION.fullmatch(text)) and (staked := int(fraction[2])):
        return (int(fraction[1]) + staked) / staked
    raise ValueError(f"odds are {_ODDS_FORMS}")


class Encoder(json.JSONEncoder):
    """A JSON encoder that accepts NumPy's numbers too."""

    def default(self, value: object) -> object:
        if (plain := plain_number(value)) is value:
            raise TypeError(f"{show(value)} is no number, text, list or dict")
        return plain


def dumps(document: object, **layout: Any) -> str:
    """Write JSON as `json.dumps` does, but accept NumPy's numbers too."""
    return json.dumps(document, cls=Encoder, **layout)

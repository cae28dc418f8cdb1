"""The words that venues use for the two sides of a line."""

import math
import re
from collections.abc import Callable

from jointrank.fit.readers.columns import plain, plain_digits

OVER, UNDER, YES, NO, AT_LEAST, AT_MOST = "over", "under", "yes", "no", "at least", "at most"

_SPELLINGS = {
    OVER: "over|o|ov|more|higher|above|more than|greater than|>",
    UNDER: "under|u|un|less|fewer|lower|below|less than|fewer than|<",
    YES: "yes|y",
    NO: "no|n",
    AT_LEAST: "at least|or more|or over|or higher|and over|plus|+|>=|≥",
    AT_MOST: "at most|or less|or fewer|or under|or lower|and under|<=|≤",
}
_SIDES = {plain(w) or w: side for side, words in _SPELLINGS.items() for w in words.split("|")}
_WORDS_AROUND = re.compile(r"([^0-9+.,-]*)([+-]?[0-9.,]*[0-9])([^0-9]*)")
_FOR_LINES = {"pk": "0", "pick": "0", "pickem": "0"}


def side_of(text: str) -> str | None:
    return _SIDES.get(plain(text) or plain_digits(text).strip())


def read_line(cell: str, number: Callable[[str], float]) -> tuple[str | None, float]:
    """The side that a line's own cell names, as "o7.5" and "10+" do, and its number."""
    text = _FOR_LINES.get(plain(cell)) or plain_digits(cell).replace("1\u20442", ".5").replace(
        " .5", ".5"
    )
    parts = _WORDS_AROUND.fullmatch(text)
    if parts and (side := side_of(parts[1] + parts[3])):
        return side, number(parts[2])
    return None, number(text)


def strict(side: str | None, own: str | None, line: float) -> tuple[str, float]:
    """Over or under, and a line for whole numbers. `own` is what the line's cell said."""
    if own and side not in (None, own, YES, NO):
        if (side, own) not in ((OVER, AT_LEAST), (UNDER, AT_MOST)):
            raise ValueError(f"its side is {side}, but its line says {own}")
    elif not own and side in (YES, NO) and line % 1 == 0:
        raise ValueError(
            f'a yes on {line:g} may mean "{line:g} or more" or "over {line:g}"; '
            f"write {line:g}+ or {line + 0.5:g}"
        )
    meant = own or (OVER if side in (None, YES, NO) else side)
    is_over = meant in (OVER, AT_LEAST)
    if meant in (AT_LEAST, AT_MOST):
        line = math.ceil(line) - 0.5 if is_over else math.floor(line) + 0.5
    elif side == NO and line % 1 == 0:
        line += 0.5 if is_over else -0.5
    return (OVER if is_over != (side == NO) else UNDER), line
